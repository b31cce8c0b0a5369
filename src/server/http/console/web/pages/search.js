// Walks through a topic's records, forwards or backwards. It holds the cursors, and draws nothing.
//
// Each walk has `next`, which gives the next page in the walk's order, `origin`, which is where it
// began in each partition, and `progress`, which goes from 0 to 1.

import { call } from "../api.js";
import { sum } from "../format.js";

/** A first step backwards covers about this many offsets, over all partitions. */
const FIRST_STEP = 100;
/** A step backwards covers this many times more than the last, if that found little. */
const GROWTH = 4;
/** A step backwards that finds more records than this is taken again, shorter. */
const MOST_PER_STEP = 400;
/** A page has at most this many records, as going forwards. */
const MOST_PER_PAGE = 200;

const NOTHING = { scanned: 0, held_back: [] };

const distance = (from, to) => sum(Object.keys(to).map((index) => Math.abs(to[index] - from[index])));
const share = (origin, now, goal) => distance(origin, now) / distance(origin, goal) || 0;

/** `query` has the topic, the filter, and the partitions, of which none means all. */
export class Forwards {
  origin;
  progress = 0;

  constructor(query, from, cursor = null) {
    this.query = { ...query, from, cursor };
  }

  async next(signal) {
    const page = await call("records", this.query, signal);
    signal.throwIfAborted();
    this.query.cursor = page.cursor;
    this.origin ??= page.origin;
    this.progress = share(this.origin, page.cursor.positions, page.cursor.ends);
    return page;
  }
}

/**
 * Kafka reads only forwards, so this reads one stretch of offsets after another, each further back.
 * A record is held until no partition can have a newer one that is still unread. Within a partition,
 * records keep the order of their offsets: each ranks as the oldest time that has been seen so far.
 */
export class Backwards {
  /** Where each partition's first stretch was read up to, which is where a live tail goes on. */
  newest;
  #query;
  #starts;
  /** Where the stretches that are still to be read end. */
  #ends;
  /** For each partition: the records that are held, and the rank that no unread record exceeds. */
  #lanes;
  #shortestStep;
  #step;
  /** The stretch that is being read. */
  #stretch;
  /** The records whose turn has come, newest first. */
  #ready = [];

  /** `starts` and `origin` have an offset for each partition to read. */
  constructor(query, starts, origin) {
    this.origin = origin;
    this.#query = query;
    this.#starts = starts;
    this.#ends = { ...origin };
    this.#lanes = Object.keys(origin).map((index) => ({ index, held: [], bound: Infinity }));
    this.#step = this.#shortestStep = Math.ceil(FIRST_STEP / this.#lanes.length);
  }

  get progress() {
    return share(this.origin, this.#ends, this.#starts);
  }

  async next(signal) {
    const read = this.#ready.length ? NOTHING : await this.#read(signal);
    const records = this.#ready.splice(0, MOST_PER_PAGE);
    return { ...read, records, done: Boolean(this.newest) && !this.#ready.length && !this.#unread().length };
  }

  /** Records are ready only once their whole stretch is read, since the newest come last. */
  async #read(signal) {
    this.#stretch ??= this.#nextStretch();
    const stretch = this.#stretch;
    const page = await stretch.walk.next(signal);
    stretch.records.push(...page.records);
    stretch.scanned += page.scanned;
    stretch.first_times = { ...page.first_times, ...stretch.first_times };
    stretch.schema_error ??= page.schema_error;
    for (const partition of page.held_back) stretch.held_back.add(partition);
    if (stretch.records.length > MOST_PER_STEP && this.#step > this.#shortestStep) {
      this.#step = Math.max(Math.floor(this.#step / GROWTH ** 2), this.#shortestStep);
      this.#stretch = null;
      return NOTHING;
    }
    if (!page.done) return NOTHING;
    this.newest ??= page.cursor.positions;
    // What an open transaction hides has not been read, so a walk the other way begins before it.
    for (const index of stretch.held_back) this.origin[index] = page.cursor.positions[index];
    Object.assign(this.#ends, stretch.starts);
    this.#stretch = null;
    if (stretch.records.length * GROWTH <= MOST_PER_STEP) this.#step *= GROWTH;
    this.#hold(stretch);
    this.#ready = this.#release();
    return { scanned: stretch.scanned, schema_error: stretch.schema_error, held_back: [...stretch.held_back] };
  }

  #unread() {
    return this.#lanes.filter(({ index }) => this.#ends[index] > this.#starts[index]);
  }

  /** A partition that holds enough records waits, which bounds how many are held. */
  #nextStretch() {
    const lanes = this.newest ? this.#unread().filter((lane) => lane.held.length <= this.#shortestStep) : this.#lanes;
    const offsets = (offsetOf) => Object.fromEntries(lanes.map(({ index }) => [index, offsetOf(index)]));
    const starts = offsets((index) => Math.max(this.#ends[index] - this.#step, this.#starts[index]));
    const walk = new Forwards(this.#query, "earliest", { positions: starts, ends: offsets((index) => this.#ends[index]) });
    return { starts, walk, records: [], scanned: 0, first_times: {}, held_back: new Set() };
  }

  #hold({ records, first_times }) {
    const byPartition = Object.groupBy(records.toReversed(), (record) => record.partition);
    for (const lane of this.#lanes) {
      for (const record of byPartition[lane.index] ?? []) {
        lane.bound = Math.min(lane.bound, record.timestamp);
        lane.held.push({ record, rank: lane.bound });
      }
      lane.bound = Math.min(lane.bound, first_times[lane.index] ?? Infinity);
    }
  }

  #release() {
    const bound = this.#unread().reduce((greatest, lane) => Math.max(greatest, lane.bound), -Infinity);
    const released = this.#lanes.flatMap(({ held }) => held.splice(0, held.findLastIndex(({ rank }) => rank >= bound) + 1));
    return released.sort((a, b) => b.rank - a.rank || b.record.offset - a.record.offset).map(({ record }) => record);
  }
}
