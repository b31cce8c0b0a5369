// Live charts. Their points are gathered by this page while it is open.

import { h } from "./dom.js";
import { UNKNOWN, compact, number, sum } from "./format.js";

const LONGEST_SPAN_MS = 300_000;
const SHORTEST_SPAN_MS = 20_000;

export class Series {
  points = [];
  #last;

  add(value, at = performance.now()) {
    if (value != null) this.points.push({ at, value });
    this.points = this.points.filter((point) => at - point.at <= LONGEST_SPAN_MS);
  }

  /** Adds the growth per second of `counters`, a Map. One that is new or unknown adds nothing. */
  addRate(counters) {
    const at = performance.now();
    if (this.#last) {
      const growth = [...counters].map(([name, value]) => {
        const before = this.#last.counters.get(name);
        return value == null || before == null ? 0 : Math.max(value - before, 0);
      });
      this.add((sum(growth) * 1000) / (at - this.#last.at), at);
    }
    this.#last = { at, counters };
  }
}

/** The least round number from `value` on whose half is round too. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return unit * [2, 4, 6, 8, 10].find((factor) => factor * unit >= value);
}

export function chart(title, unit, { points }) {
  const latest = points.at(-1);
  const span = Math.max(latest ? latest.at - points[0].at : 0, SHORTEST_SPAN_MS);
  const top = roundUp(Math.max(0, ...points.map((point) => point.value)));
  const x = (point) => (100 - ((latest.at - point.at) / span) * 100).toFixed(2);
  const curve = points.map((point) => `${x(point)},${(100 - (point.value / top) * 100).toFixed(2)}`);
  const drawing = h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
    h("path.grid", { d: "M0,0H100M0,50H100M0,100H100" }),
    latest && h("path.area", { d: `M${x(points[0])},100L${curve.join("L")}V100Z` }),
    latest && h("path.curve", { d: `M${curve.join("L")}` }),
  );
  const labels = (axis, texts) => h(`div.${axis}`, {}, texts.map((text) => h("span", {}, text)));
  const age = span < 120_000 ? `${Math.round(span / 1000)} s` : `${Math.round(span / 60_000)} min`;
  const amount = latest && number(latest.value);
  const reading = latest ? `${amount} ${amount === "1" ? unit.replace("records", "record") : unit}` : UNKNOWN;
  return h(
    "figure.card.padded",
    { "aria-label": title },
    h("figcaption", {}, h("h2", {}, title), h("output", { "aria-live": "off" }, reading)),
    h("div.plot", { "aria-hidden": "true" }, labels("y", [top, top / 2, 0].map(compact)), drawing, labels("x", [`${age} ago`, "now"])),
  );
}
