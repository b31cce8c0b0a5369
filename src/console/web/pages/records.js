// The record browser. It reads page after page with a cursor, and a live tail does the same for ever.

import { call, sleep } from "../api.js";
import { h } from "../dom.js";
import { asText, count, number, preview, time } from "../format.js";
import { errorBanner, field, positionPicker, select, table, tableRow, wideField } from "../widgets.js";
import { nullOr, showRecord } from "./record.js";

/** A search stops at this many matches, and "Newest" looks at about as many records. */
const PAGE = 100;
const MAX_ROWS = 500;
const TAIL_PAUSE_MS = 500;
/** A tail that is still behind after this many pages in a row jumps to the end. */
const MAX_PAGES_BEHIND = 10;

function openButton(record) {
  const label = `Open offset ${record.offset} of partition ${record.partition}`;
  return h("button.link", { "aria-label": label, onclick: () => showRecord(record) }, record.offset);
}

const header = ({ name, value }) => `${asText(name)}=${value == null ? "" : preview(value)}`;

const COLUMNS = [
  ["Partition", (record) => record.partition, ".number"],
  ["Offset", openButton, ".number"],
  ["Time", (record) => time(record.timestamp), ".tight"],
  ["Key", (record) => nullOr(record.key, preview), ".mono.clip.short"],
  ["Value", (record) => nullOr(record.value, preview), ".mono.clip.rest"],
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
  // `query` is the search under way, and `running` calls it off.
  let query, running, scanned, matched;

  function run(job) {
    running?.abort();
    running = new AbortController();
    const until = AbortSignal.any([signal, running.signal]);
    more.hidden = true;
    banner.around(() => job(until).catch((error) => until.aborted || Promise.reject(error)));
  }

  /** Forgets the last search, and sets the next one up. */
  async function begin(until, from) {
    const { partitions } = await call("topic", { name: topic }, until);
    const added = partitions.slice(partition.length - 1);
    partition.append(...added.map((it) => h("option", {}, it.partition)));
    const chosen = partition.value ? Number(partition.value) : null;
    const isNewest = from === "newest";
    const each = Math.ceil(PAGE / (chosen == null ? partitions.length : 1));
    query = { topic, partition: chosen, from: isNewest ? `-${each}` : from, filter: filter.value, isNewest };
    scanned = matched = 0;
    rows.replaceChildren();
  }

  async function nextPage(until) {
    const page = await call("records", query, until);
    until.throwIfAborted();
    query.cursor = page.cursor;
    scanned += page.scanned;
    matched += page.records.length;
    const inOrder = page.records.sort((a, b) => a.timestamp - b.timestamp);
    const fresh = inOrder.map((record) => tableRow(COLUMNS, record));
    if (query.isNewest) rows.prepend(...fresh.reverse());
    else rows.append(...fresh);
    while (rows.children.length > MAX_ROWS) (query.isNewest ? rows.lastChild : rows.firstChild).remove();
    return page;
  }

  function report(remark) {
    const found = query.filter ? `${number(matched)} of ${count(scanned, "record")} match` : count(matched, "record");
    const shown = matched > MAX_ROWS ? `, of which the last ${MAX_ROWS} are shown` : "";
    summary.textContent = `${found}${shown}. ${remark}`;
  }

  async function readOn(until) {
    const goal = query.isNewest ? Infinity : matched + PAGE;
    let page;
    do {
      page = await nextPage(until);
      report("Reading…");
      if (!page.scanned && !page.done) await sleep(TAIL_PAUSE_MS);
    } while (!page.done && matched < goal);
    more.hidden = page.done;
    if (query.isNewest) report("These are from the end of each partition, newest first.");
    else report(page.done ? "That is the end." : "There are more.");
  }

  async function follow(until) {
    await begin(until, "newest");
    await readOn(until);
    let [behind, remark] = [0, "Following the topic."];
    while (!until.aborted) {
      report(remark);
      if (query.cursor) query.cursor.ends = {};
      behind = (await nextPage(until)).done ? 0 : behind + 1;
      if (behind > MAX_PAGES_BEHIND) {
        Object.assign(query, { cursor: null, from: "latest" });
        remark = "Following the topic, but skipping records to keep up.";
      }
      await sleep(behind ? TAIL_PAUSE_MS / 5 : TAIL_PAUSE_MS);
    }
  }

  function search() {
    const isLive = tail.ariaPressed === "true";
    summary.ariaLive = isLive ? "off" : "polite";
    run(async (until) => {
      if (isLive) return follow(until).catch((error) => stopTail(until, error));
      await begin(until, start.value());
      await readOn(until);
    });
  }

  function stopTail(until, error) {
    if (!until.aborted) tail.ariaPressed = "false";
    throw error;
  }

  function toggleTail() {
    tail.ariaPressed = String(tail.ariaPressed !== "true");
    if (tail.ariaPressed === "true") return search();
    running.abort();
    if (query) report("Paused.");
  }

  function onsubmit(event) {
    event.preventDefault();
    if (start.value() !== "newest") tail.ariaPressed = "false";
    search();
  }

  addEventListener("produced", () => query?.isNewest && tail.ariaPressed !== "true" && search(), { signal });
  rows.replaceChildren();
  search();
  const controls = [field("Partition", partition), start.fields, wideField("Filter", filter), h("button", {}, "Search"), tail];
  return [h("form.row", { onsubmit }, controls), banner.element, h("div.row.middle", {}, summary, more), list];
}
