// A table that keeps itself up to date, and that the user can filter and sort. Both are in the address.

import { h, remember, update } from "./dom.js";
import { live } from "./live.js";
import { field, select, table } from "./widgets.js";

/** The filter and the order reach the rest, and more rows would only be slower to draw. */
const MAX_ROWS = 250;

const collator = new Intl.Collator("en", { numeric: true });

/** A value that is unknown may be the greatest. */
function compare(a, b) {
  if (a == null || b == null) return (a == null) - (b == null);
  return typeof a === "string" ? collator.compare(a, b) : a - b;
}

/**
 * - `columns` are those of `table`. One with a fourth element can be sorted by what that gives.
 * - `load` gives the items, and `textOf` what the filter looks at in one.
 * - `choices` are further filters, each as [label, options], with an option as [value, label, test].
 * - `controls` go beside the filters, and `notices` gives what goes above the table.
 */
export function list(parameters, signal, { name, columns, load, textOf, ifEmpty, choices = [], controls = [], notices }) {
  const content = h("div.stack");
  const filter = h("input", { type: "search", value: parameters.get("filter"), oninput: () => change({ filter: filter.value }) });
  const pickers = choices.map(([label, options]) => {
    const key = label.toLowerCase();
    const picker = select([["", "Any"], ...options], { onchange: () => change({ [key]: picker.value }) });
    if (options.some(([value]) => value === parameters.get(key))) picker.value = parameters.get(key);
    return { element: field(label, picker), admits: (item) => !picker.value || options[picker.selectedIndex - 1][2](item) };
  });
  const columnNamed = (wanted) => columns.find(([title]) => title === wanted);
  let [sort, order] = [parameters.get("sort"), parameters.get("order")];
  let items;

  function change(state) {
    remember(state);
    draw();
  }

  function header(title) {
    const [, , classes, key] = columnNamed(title);
    if (!key) return [{}, title];
    function onclick() {
      const isDescending = sort === title ? order !== "descending" : classes?.includes(".number");
      [sort, order] = [title, isDescending ? "descending" : "ascending"];
      change({ sort, order });
    }
    return [{ "aria-sort": sort === title && order }, h("button", { onclick }, title)];
  }

  function draw() {
    if (!items) return;
    const text = filter.value.toLowerCase();
    const shown = items.filter((item) => textOf(item).toLowerCase().includes(text) && pickers.every((it) => it.admits(item)));
    const key = columnNamed(sort)?.[3];
    if (key) shown.sort((a, b) => compare(key(a), key(b)) * (order === "descending" ? -1 : 1));
    const rows = table(name, columns, shown, items.length ? "Nothing matches." : ifEmpty, { header, limit: MAX_ROWS });
    update(content, h("div.stack", {}, notices?.()), rows);
  }

  // An answer to an earlier question must not replace one to a later question.
  let [asked, answered] = [0, 0];
  async function refresh() {
    const question = ++asked;
    const loaded = await load();
    if (question < answered) return;
    [answered, items] = [question, loaded];
    draw();
  }

  const elements = [
    h("div.row", {}, field("Filter", filter), pickers.map((it) => it.element), controls),
    live(signal, content, refresh),
  ];
  // The next regular refresh reports a failure.
  return { elements, refresh: () => refresh().catch(() => {}) };
}
