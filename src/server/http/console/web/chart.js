// Live charts. Their points are gathered by this page while it is open.

import { h } from "./dom.js";
import { UNKNOWN, compact, measured, sum } from "./format.js";

const LONGEST_SPAN_MS = 300_000;
const SHORTEST_SPAN_MS = 20_000;

export class Series {
  points = [];
  #last;

  /** Null is for a value that is unknown. It leaves a gap in the curve. */
  add(value, at = performance.now()) {
    this.points.push({ at, value });
    this.points = this.points.filter((point) => at - point.at <= LONGEST_SPAN_MS);
  }

  /** Adds the growth per second of `counters`, a Map. A new counter adds nothing; null is unknown. */
  addRate(counters) {
    const at = performance.now();
    const growth = [...counters].map(([name, value]) => {
      const before = this.#last?.counters.has(name) ? this.#last.counters.get(name) : value;
      return value == null || before == null ? null : Math.max(value - before, 0);
    });
    const total = sum(growth);
    if (total == null) this.add(null, at);
    else if (this.#last) this.add((total * 1000) / (at - this.#last.at), at);
    this.#last = { at, counters };
  }
}

/** The runs of points that lie between the gaps. */
function knownRuns(points) {
  const runs = [[]];
  for (const point of points) {
    if (point.value == null) runs.push([]);
    else runs.at(-1).push(point);
  }
  return runs.filter((run) => run.length);
}

/** The top of the axis: the smallest round number at or above `value` whose half is also round. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return unit * [2, 4, 6, 8, 10].find((factor) => factor * unit >= value);
}

export function chart(title, unit, { points }) {
  const latest = points.at(-1);
  const span = Math.max(latest ? latest.at - points[0].at : 0, SHORTEST_SPAN_MS);
  const top = roundUp(Math.max(0, ...points.map((point) => point.value ?? 0)));
  const x = (point) => (100 - ((latest.at - point.at) / span) * 100).toFixed(2);
  const line = (run) => run.map((point) => `${x(point)},${(100 - (point.value / top) * 100).toFixed(2)}`).join("L");
  const runs = knownRuns(points);
  const drawing = h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
    h("path.grid", { d: "M0,0H100M0,50H100M0,100H100" }),
    h("path.area", { d: runs.map((run) => `M${x(run[0])},100L${line(run)}V100Z`).join("") }),
    h("path.curve", { d: runs.map((run) => `M${line(run)}`).join("") }),
  );
  const labels = (axis, texts) => h(`div.${axis}`, {}, texts.map((text) => h("span", {}, text)));
  const age = span < 120_000 ? `${Math.round(span / 1000)} s` : `${Math.round(span / 60_000)} min`;
  const amount = latest ? measured(latest.value) : UNKNOWN;
  const reading = latest?.value == null ? amount : `${amount} ${amount === "1" ? unit.replace("records", "record") : unit}`;
  return h(
    "figure.card.padded",
    { "aria-label": title },
    h("figcaption", {}, h("h2", {}, title), h("output", { "aria-live": "off" }, reading)),
    h("div.plot", { "aria-hidden": "true" }, labels("y", [top, top / 2, 0].map(compact)), drawing, labels("x", [`${age} ago`, "now"])),
  );
}
