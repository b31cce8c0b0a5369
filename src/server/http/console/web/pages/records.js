// The record browser: a search that reads page after page, and a live tail that does so for ever.

import { call, sleep } from "../api.js";
import { h, remember } from "../dom.js";
import { asText, count, number, preview, time } from "../format.js";
import { watched } from "../live.js";
import { errorBanner, field, positionPicker, select, table, tableRow, wideField } from "../widgets.js";
import { nullOr, showRecord } from "./record.js";
import { Backwards, Forwards } from "./search.js";

/** A search stops at this many matches. */
const PAGE = 100;
const MAX_ROWS = 500;
const TAIL_PAUSE_MS = 500;
const SHORT_PAUSE_MS = 100;
/** A tail that is still behind after this many pages in a row jumps to the end. */
const MAX_PAGES_BEHIND = 10;
const RETRY_MS = 2000;
/** The user may not read the topic, or it is gone. A live tail retries after any other failure. */
const FINAL_STATUSES = [400, 403, 404];

const header = ({ name, value }) => `${asText(name)}=${value == null ? "" : preview(value)}`;

const columnsOf = (open) => [
  ["Partition", (record) => record.partition, ".number.optional"],
  ["Offset", (it) => h("button.link", { "aria-label": `Open offset ${it.offset} of partition ${it.partition}`, onclick: () => open(it) }, it.offset), ".number"],
  ["Time", (record) => time(record.timestamp), ".tight.optional"],
  ["Key", (record) => nullOr(record.decoded_key?.json ?? record.key, preview), ".mono.clip.short"],
  ["Value", (record) => nullOr(record.decoded_value?.json ?? record.value, preview), ".mono.clip.rest"],
  ["Headers", (record) => record.headers.slice(0, 3).map(header).join(", "), ".mono.clip.short.quiet.optional"],
];

// In the address, an offset for each partition is written as 0:17,1:4.
const writeOffsets = (offsets) => Object.entries(offsets).map((pair) => pair.join(":")).join();
const readOffsets = (text) => Object.fromEntries([...(text ?? "").matchAll(/(\d+):(\d+)/g)].map(([, index, at]) => [index, Number(at)]));

export function recordsTab(topic, parameters, signal) {
  const banner = errorBanner();
  const partition = select([["", "All"]]);
  const start = positionPicker("Start at", [["newest", "Newest"], ["earliest", "Oldest"]], parameters.get("from"));
  const filter = h("input", { type: "search", maxlength: 64, value: parameters.get("filter"), placeholder: "Text in a key, value or header" });
  const tail = h("button", { type: "button", "aria-pressed": String(parameters.has("live")), onclick: toggleTail }, "Live tail");
  // One button stops a search and goes on with it, so that the focus stays where it is.
  const more = h("button", { hidden: true, onclick: () => (progress.hidden ? run(readOn) : stop()) });
  const turn = h("button", { hidden: true, onclick: turnAround });
  const progress = h("progress", { hidden: true, "aria-label": "Searched" });
  const summary = h("p.quiet.grow", { role: "status", tabindex: -1 });
  const offline = h("p.banner.warning", { role: "status" });
  const columns = columnsOf(openRecord);
  const list = table("Records", columns, [], "");
  const rows = list.querySelector("tbody");
  // The current search. `running` aborts it.
  let query, walk, running, scanned, matched, heldBack, schemaError;
  // The records in the table with their rows, and the offsets up to which rows have left it at the top.
  let [shown, dropped] = [[], {}];
  // The form as it was last submitted.
  let [chosen, from, text] = [parameters.get("partition") ?? "", start.value(), filter.value];
  // Where a walk begins that has turned around: { older: OFFSETS } or { newer: OFFSETS }.
  let turned = Object.fromEntries(["older", "newer"].filter((way) => parameters.has(way)).map((way) => [way, parameters.get(way)]));

  const isLive = () => tail.ariaPressed === "true";

  function openRecord(record) {
    remember({ record: writeOffsets({ [record.partition]: record.offset }) });
    showRecord(topic, record).addEventListener("close", () => signal.aborted || remember({ record: null }));
  }

  async function reopenRecord() {
    const positions = readOffsets(parameters.get("record"));
    const ends = Object.fromEntries(Object.entries(positions).map(([index, offset]) => [index, offset + 1]));
    const { records } = await new Forwards({ topic }, "earliest", { positions, ends }).next(signal);
    if (!records.length) throw new Error("that record no longer exists");
    openRecord(records[0]);
  }

  /** `action` is "Stop", "Load more" or null. */
  function offer(action) {
    if (!action && document.activeElement === more) summary.focus();
    [more.hidden, more.textContent, progress.hidden] = [!action, action, action !== "Stop"];
    const isAtOldest = walk?.query?.from === "earliest" && !turned.newer && matched <= MAX_ROWS;
    turn.hidden = !walk?.origin || isAtOldest || isLive();
    turn.textContent = walk instanceof Backwards ? "Newer records" : "Older records";
  }

  function run(job) {
    running?.abort();
    running = new AbortController();
    const until = AbortSignal.any([signal, running.signal]);
    offer(isLive() ? null : "Stop");
    banner.clear();
    function onFailure(error) {
      if (until.aborted) return;
      offer(walk && !isLive() ? "Load more" : null);
      tail.ariaPressed = "false";
      report("Stopped by an error.");
      banner.show(error);
    }
    job(until).catch(onFailure);
  }

  function stop() {
    running.abort();
    offer(walk ? "Load more" : null);
    report(`Stopped at ${Math.floor(100 * (walk?.progress ?? 0))}%.`);
  }

  /** Forgets the last search, and sets the next one up. */
  async function begin(until, position) {
    [walk, shown, dropped, progress.value] = [null, [], {}, 0];
    rows.replaceChildren();
    report("Reading…");
    const { partitions } = await patiently(until, () => call("topic", { name: topic }, until));
    partition.append(...partitions.slice(partition.length - 1).map((it) => h("option", {}, it.partition)));
    partition.value = chosen;
    const wanted = partitions.filter((it) => chosen === "" || String(it.partition) === chosen);
    if (!wanted.length) throw new Error(`the topic has no partition ${chosen}`);
    const { led = [], lost = [] } = Object.groupBy(wanted, (it) => (it.start_offset == null || it.end_offset == null ? "lost" : "led"));
    const missing = `No leader answers for partition ${lost.map((it) => it.partition).join(", ")}`;
    offline.textContent = lost.length && led.length ? `${missing}, so its records are left out.` : "";
    if (!led.length) throw new Error(missing);
    query = { topic, partitions: led.length < partitions.length ? led.map((it) => it.partition) : [], filter: text };
    [scanned, matched, heldBack, schemaError] = [0, 0, new Set(), null];
    const offsets = (offsetOf) => Object.fromEntries(led.map((it) => [it.partition, offsetOf(it)]));
    const [starts, ends] = [offsets((it) => it.start_offset), offsets((it) => it.end_offset)];
    const given = readOffsets(turned.older ?? turned.newer);
    // A partition that the address lacks was offline, or did not exist. All of it is still to be read.
    const unread = turned.older ? Infinity : 0;
    const positions = offsets((it) => Math.min(Math.max(given[it.partition] ?? unread, it.start_offset), it.end_offset));
    if (turned.newer) walk = new Forwards(query, "earliest", { positions, ends });
    else if (turned.older) walk = new Backwards(query, starts, positions);
    else walk = position === "newest" ? new Backwards(query, starts, ends) : new Forwards(query, position);
  }

  function patiently(until, action) {
    return watched(action, () => until.aborted || report("Waiting for an answer…"));
  }

  /** A page of a live tail goes above all earlier ones, whatever times its records have. */
  async function nextPage(until, source) {
    const page = await patiently(until, () => source.next(until));
    scanned += page.scanned;
    matched += page.records.length;
    schemaError = page.schema_error ?? schemaError;
    const added = page.records.map((record) => ({ record, row: tableRow(columns, record) }));
    if (source === walk) {
      shown.push(...added);
      rows.append(...added.map(({ row }) => row));
      for (const { record, row } of shown.splice(0, shown.length - MAX_ROWS)) {
        dropped[record.partition] = record.offset + (walk instanceof Backwards ? 0 : 1);
        row.remove();
      }
    } else {
      heldBack.clear();
      shown.unshift(...added.reverse());
      rows.prepend(...added.map(({ row }) => row));
      for (const { row } of shown.splice(MAX_ROWS)) row.remove();
    }
    for (const index of page.held_back) heldBack.add(index);
    return page;
  }

  function report(remark) {
    if (!walk) {
      summary.textContent = remark;
      return;
    }
    const found = query.filter ? `${number(matched)} of ${count(scanned, "record")} match` : count(matched, "record");
    const kept = matched > MAX_ROWS ? `, of which the last ${MAX_ROWS} are shown` : "";
    const held = [...heldBack].sort((a, b) => a - b).join(", ");
    const hidden = held && ` An open transaction hides the newest records of partition ${held}.`;
    const undecoded = schemaError ? ` Some are shown as bytes: ${schemaError}.` : "";
    summary.textContent = `${found}${kept}. ${remark}${hidden}${undecoded}`;
  }

  async function readOn(until) {
    const isBackwards = walk instanceof Backwards;
    const goal = matched + (isBackwards && !query.filter ? PAGE / 2 : PAGE);
    let page;
    do {
      page = await nextPage(until, walk);
      progress.value = walk.progress;
      report("Reading…");
      if (!page.scanned && !page.records.length && !page.done) await sleep(SHORT_PAUSE_MS);
    } while (!page.done && matched < goal);
    offer(page.done ? null : "Load more");
    if (isBackwards) report(`Shown newest first. ${page.done ? "There are none older." : "Older ones have not been read."}`);
    else report(page.done ? "That is the end." : "There are more.");
  }

  async function follow(until) {
    await begin(until, "newest");
    while (!walk.newest) await nextPage(until, walk);
    let source = new Forwards(query, "latest", { positions: walk.newest });
    let [behind, remark] = [0, "Following the topic."];
    while (!until.aborted) {
      try {
        behind = (await nextPage(until, source)).done ? 0 : behind + 1;
        source.query.cursor.ends = {};
      } catch (error) {
        if (until.aborted || FINAL_STATUSES.includes(error.status)) throw error;
        banner.show(error);
        report("Not following. Trying again…");
        await sleep(RETRY_MS);
        continue;
      }
      if (behind > MAX_PAGES_BEHIND) {
        source = new Forwards(query, "latest");
        remark = "Following the topic, but skipping records to keep up.";
      }
      banner.clear();
      report(remark);
      await sleep(behind ? SHORT_PAUSE_MS : TAIL_PAUSE_MS);
    }
  }

  function search() {
    const { older, newer } = turned;
    remember({ partition: chosen, from, filter: text, live: isLive() ? "yes" : null, older, newer });
    summary.ariaLive = isLive() ? "off" : "polite";
    run(async (until) => {
      if (isLive()) return follow(until);
      await begin(until, from);
      await readOn(until);
    });
  }

  /** Reads the other way, from the first record in the table. */
  function turnAround() {
    if (!walk?.origin) return;
    turned = { [walk instanceof Backwards ? "newer" : "older"]: writeOffsets({ ...walk.origin, ...dropped }) };
    search();
  }

  function searchAnew() {
    [chosen, from, text, turned] = [partition.value, start.value(), filter.value, {}];
    search();
  }

  function toggleTail() {
    if (!tail.form.reportValidity()) return;
    tail.ariaPressed = String(!isLive());
    if (isLive()) return searchAnew();
    running.abort();
    remember({ live: null });
    report("Paused.");
  }

  function onsubmit(event) {
    event.preventDefault();
    if (start.value() !== "newest") tail.ariaPressed = "false";
    searchAnew();
  }

  addEventListener("produced", () => walk instanceof Backwards && !turned.older && !isLive() && search(), { signal });
  search();
  if (parameters.has("record")) reopenRecord().catch((error) => signal.aborted || banner.show(error));
  const controls = [field("Partition", partition), start.fields, wideField("Filter", filter), h("button", {}, "Search"), tail];
  return [h("form.row", { onsubmit }, controls), banner.element, offline, h("div.row.middle", {}, summary, progress, turn, more), list];
}
