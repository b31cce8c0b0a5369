// The record browser: a search that reads page after page, and a live tail that does so for ever.

import { call, sleep } from "../api.js";
import { h } from "../dom.js";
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

function openButton(record) {
  const label = `Open offset ${record.offset} of partition ${record.partition}`;
  return h("button.link", { "aria-label": label, onclick: () => showRecord(record) }, record.offset);
}

const header = ({ name, value }) => `${asText(name)}=${value == null ? "" : preview(value)}`;

const COLUMNS = [
  ["Partition", (record) => record.partition, ".number"],
  ["Offset", openButton, ".number"],
  ["Time", (record) => time(record.timestamp), ".tight"],
  ["Key", (record) => nullOr(record.decoded_key?.json ?? record.key, preview), ".mono.clip.short"],
  ["Value", (record) => nullOr(record.decoded_value?.json ?? record.value, preview), ".mono.clip.rest"],
  ["Headers", (record) => record.headers.slice(0, 3).map(header).join(", "), ".mono.clip.short.quiet"],
];

export function recordsTab(topic, signal) {
  const banner = errorBanner();
  const partition = select([["", "All"]]);
  const start = positionPicker("Start at", [["newest", "Newest"], ["earliest", "Oldest"]]);
  const filter = h("input", { type: "search", maxlength: 64, placeholder: "Text in a key, value or header" });
  const tail = h("button", { type: "button", "aria-pressed": "false", onclick: toggleTail }, "Live tail");
  const more = h("button", { hidden: true, onclick: () => run(readOn) }, "Load more");
  const summary = h("p.quiet.grow", { role: "status" });
  const list = table("Records", COLUMNS, [], "");
  const rows = list.querySelector("tbody");
  // The current search. `running` aborts it.
  let query, walk, running, scanned, matched, heldBack, schemaError;
  // The records in the table with their rows, in the order in which they were read.
  let shown = [];

  function run(job) {
    running?.abort();
    running = new AbortController();
    const until = AbortSignal.any([signal, running.signal]);
    more.hidden = true;
    banner.clear();
    function onFailure(error) {
      if (until.aborted) return;
      more.hidden = !walk || tail.ariaPressed === "true";
      tail.ariaPressed = "false";
      report("Stopped by an error.");
      throw error;
    }
    banner.around(() => job(until).catch(onFailure));
  }

  /** Forgets the last search, and sets the next one up. */
  async function begin(until, from) {
    walk = null;
    shown = [];
    rows.replaceChildren();
    report("Reading…");
    const { partitions } = await patiently(until, () => call("topic", { name: topic }, until));
    const added = partitions.slice(partition.length - 1);
    partition.append(...added.map((it) => h("option", {}, it.partition)));
    const chosen = partition.value ? Number(partition.value) : null;
    query = { topic, partition: chosen, filter: filter.value };
    scanned = matched = 0;
    heldBack = new Set();
    schemaError = null;
    const wanted = partitions.filter((it) => chosen == null || it.partition === chosen);
    walk = from === "newest" ? new Backwards(query, wanted) : new Forwards(query, from);
  }

  function patiently(until, action) {
    return watched(action, () => until.aborted || report("Waiting for an answer…"));
  }

  /** A page of a live tail goes above all earlier ones, whatever times its records have. */
  async function nextPage(until, source, tailPage = 0) {
    const page = await patiently(until, () => source.next(until));
    scanned += page.scanned;
    matched += page.records.length;
    schemaError = page.schema_error ?? schemaError;
    if (tailPage) heldBack.clear();
    for (const index of page.held_back) heldBack.add(index);
    shown.push(...page.records.map((record) => ({ record, tailPage, row: tableRow(COLUMNS, record) })));
    for (const { row } of shown.splice(0, shown.length - MAX_ROWS)) row.remove();
    // Rows that are in place stay untouched, so that they keep the focus.
    const inOrder = shown.toSorted((a, b) => b.tailPage - a.tailPage || walk.compare(a.record, b.record));
    inOrder.forEach(({ row }, place) => {
      if (rows.children[place] !== row) rows.insertBefore(row, rows.children[place] ?? null);
    });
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
    // Without a filter, one step backwards is a page, unless it finds nothing.
    const goal = matched + (isBackwards && !query.filter ? 1 : PAGE);
    let page;
    do {
      page = await nextPage(until, walk);
      report("Reading…");
      if (!page.scanned && !page.done) await sleep(SHORT_PAUSE_MS);
    } while (!page.done && matched < goal);
    more.hidden = page.done;
    if (isBackwards) report(`Shown newest first. ${page.done ? "There are none older." : "Older ones have not been read."}`);
    else report(page.done ? "That is the end." : "There are more.");
  }

  async function follow(until) {
    await begin(until, "newest");
    while (!walk.newest) await nextPage(until, walk);
    let source = new Forwards(query, "latest", { positions: walk.newest });
    let [behind, remark] = [0, "Following the topic."];
    for (let tailPage = 1; !until.aborted; tailPage++) {
      try {
        behind = (await nextPage(until, source, tailPage)).done ? 0 : behind + 1;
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
    const isLive = tail.ariaPressed === "true";
    summary.ariaLive = isLive ? "off" : "polite";
    run(async (until) => {
      if (isLive) return follow(until);
      await begin(until, start.value());
      await readOn(until);
    });
  }

  function toggleTail() {
    tail.ariaPressed = String(tail.ariaPressed !== "true");
    if (tail.ariaPressed === "true") return search();
    running.abort();
    report("Paused.");
  }

  function onsubmit(event) {
    event.preventDefault();
    if (start.value() !== "newest") tail.ariaPressed = "false";
    search();
  }

  addEventListener("produced", () => walk instanceof Backwards && tail.ariaPressed !== "true" && search(), { signal });
  rows.replaceChildren();
  search();
  const controls = [field("Partition", partition), start.fields, wideField("Filter", filter), h("button", {}, "Search"), tail];
  return [h("form.row", { onsubmit }, controls), banner.element, h("div.row.middle", {}, summary, more), list];
}
