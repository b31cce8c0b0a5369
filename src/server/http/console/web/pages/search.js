// Walks through a topic's records, forwards or backwards. It holds the cursors, and draws nothing.
//
// Each walk has `next`, which gives the next page, and `compare`, which puts records in its order.

import { call } from "../api.js";

/** A first step backwards covers about this many offsets, over all partitions. */
const FIRST_STEP = 100;
/** A step backwards covers this many times more than the last, if that found little. */
const GROWTH = 4;
/** A step backwards that finds more records than this is taken again, shorter. */
const MOST_PER_STEP = 400;

const byOffset = (a, b) => a.offset - b.offset || a.partition - b.partition;
const byTime = (a, b) => a.timestamp - b.timestamp || byOffset(a, b);

/** `query` has the topic, the filter, and the partition or null. */
export class Forwards {
  constructor(query, from, cursor = null) {
    this.query = { ...query, from, cursor };
    this.compare = query.partition != null || /^\d+$/.test(from) ? byOffset : byTime;
  }

  async next(signal) {
    const page = await call("records", this.query, signal);
    signal.throwIfAborted();
    this.query.cursor = page.cursor;
    return page;
  }
}

/** Kafka reads only forwards, so this reads one stretch of offsets after another, each further back. */
export class Backwards {
  /** Where each partition's first stretch was read up to, which is where a live tail goes on. */
  newest;
  #query;
  #starts = {};
  /** Where the stretches that are still to be read end. */
  #ends = {};
  #shortestStep;
  #step;
  /** The stretch that is being read. */
  #stretch;

  /** `partitions` are those to read, as the topic describes them. */
  constructor(query, partitions) {
    for (const { partition, start_offset, end_offset } of partitions) {
      if (start_offset == null || end_offset == null) throw new Error(`no leader answers for partition ${partition}`);
      this.#starts[partition] = start_offset;
      this.#ends[partition] = end_offset;
    }
    this.#query = query;
    this.#step = this.#shortestStep = Math.ceil(FIRST_STEP / partitions.length);
    this.compare = (a, b) => (query.partition == null ? byTime(b, a) : byOffset(b, a));
  }

  /** A page has records only once their whole stretch is read, since the newest come last. */
  async next(signal) {
    this.#stretch ??= this.#nextStretch();
    const stretch = this.#stretch;
    const page = await stretch.walk.next(signal);
    stretch.records.push(...page.records);
    stretch.scanned += page.scanned;
    stretch.schema_error ??= page.schema_error;
    for (const partition of page.held_back) stretch.held_back.add(partition);
    const nothingYet = { records: [], scanned: 0, held_back: [], done: false };
    if (stretch.records.length > MOST_PER_STEP && this.#step > this.#shortestStep) {
      this.#step = Math.max(Math.floor(this.#step / GROWTH ** 2), this.#shortestStep);
      this.#stretch = null;
      return nothingYet;
    }
    if (!page.done) return nothingYet;
    this.newest ??= page.cursor.positions;
    this.#ends = stretch.starts;
    this.#stretch = null;
    if (stretch.records.length * GROWTH <= MOST_PER_STEP) this.#step *= GROWTH;
    const done = Object.entries(this.#ends).every(([partition, end]) => end === this.#starts[partition]);
    const { records, scanned, schema_error } = stretch;
    return { records, scanned, schema_error, held_back: [...stretch.held_back], done };
  }

  #nextStretch() {
    const startOf = ([partition, end]) => [partition, Math.max(end - this.#step, this.#starts[partition])];
    const starts = Object.fromEntries(Object.entries(this.#ends).map(startOf));
    const walk = new Forwards(this.#query, "earliest", { positions: starts, ends: this.#ends });
    return { starts, walk, records: [], scanned: 0, held_back: new Set() };
  }
}
