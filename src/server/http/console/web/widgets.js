// The parts that pages are made of.

import { h, route } from "./dom.js";
import { count, localTime, number, sentence, visible, zone } from "./format.js";

const MAX_ROWS = 1000;

export const badge = (tone, text) => h(`span.badge.${tone}`, {}, text);
export const topicLink = (name) => h("a", { href: route("topic", { name }) }, visible(name));
export const groupLink = (id) => h("a", { href: route("group", { id }) }, visible(id) || "(empty)");
export const groupLag = (group) => (group.lag_unknown ? "unknown" : number(group.lag));
export const field = (label, control) => h("label", {}, h("span", {}, label), control);
export const wideField = (label, control) => h("label.grow", {}, h("span", {}, label), control);
export const checkbox = (label, control) => h("label.check", {}, control, label);
export const section = (title, ...content) => h("section.stack", {}, h("h2", {}, title), content);

/** A button in a row. `subject` tells it from those of the other rows. */
export const rowAction = (label, subject, onclick) =>
  h("button.link", { "aria-label": `${label} ${visible(String(subject))}`, onclick }, label);

/** The links to a page's tabs, and the current tab. `tabs` maps each title to what draws it. */
export function tabbed(page, tabs, parameters, kept = {}) {
  const titles = [...tabs.keys()];
  const current = titles.find((title) => title.toLowerCase() === parameters.get("tab")) ?? titles[0];
  const link = (title) =>
    h("a", { href: route(page, { ...kept, tab: title.toLowerCase() }), "aria-current": title === current && "page" }, title);
  return [h("nav", { "aria-label": sentence(page) }, titles.map(link)), tabs.get(current)];
}

export function heading(title, ...actions) {
  document.title = `${visible(title)} · klamm`;
  return h("div.row.middle", {}, h("h1.grow", {}, visible(title)), actions);
}

/** A warning that the list of groups is incomplete, or false if it is complete. */
export function missingGroups({ offline_coordinators }) {
  const cause = ` No broker leads ${count(offline_coordinators, "partition")} of __consumer_offsets.`;
  return offline_coordinators > 0 && h("p.banner.warning", {}, h("strong", {}, "Groups may be missing."), cause);
}

/** `options` are [value, label]. */
export function select(options, attributes = {}) {
  return h("select", attributes, options.map(([value, label]) => h("option", { value }, label)));
}

/** Large figures, from [name, value]. */
export function facts(entries) {
  const fact = ([name, value]) => h("div.card.padded", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl.facts", {}, entries.map(fact));
}

/** A column is [title, cell, classes], where `cell` gives the content for an item. */
export function table(name, columns, items, ifEmpty, { header = (title) => [{}, title], limit = MAX_ROWS } = {}) {
  const head = columns.map(([title, , classes = ""]) => {
    const [attributes, content] = header(title);
    return h(`th${classes.match(/\.(number|optional)/g)?.join("") ?? ""}`, { scope: "col", ...attributes }, content);
  });
  const rows = items.slice(0, limit).map((item) => tableRow(columns, item));
  const remark = (text) => rows.push(h("tr", {}, h("td.empty", { colspan: columns.length }, text)));
  if (!items.length) remark(ifEmpty);
  if (items.length > limit) remark(`${number(items.length - limit)} more are not shown.`);
  const parts = [h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows)];
  return h("div.card.scroll", {}, h("table", { "aria-label": name }, parts));
}

export function tableRow(columns, item) {
  return h("tr", {}, columns.map(([, cell, classes]) => h(`td${classes ?? ""}`, {}, cell(item))));
}

/** An element for errors. `around` runs an action, shows any error, and returns whether it worked. */
export function errorBanner() {
  const element = h("p.banner.critical", { role: "alert" });
  const clear = () => element.replaceChildren();
  function show(error) {
    const text = sentence(visible(error.message));
    if (element.textContent !== text) element.textContent = text;
  }
  async function around(action) {
    try {
      await action();
      clear();
      return true;
    } catch (error) {
      show(error);
      return false;
    }
  }
  return { element, around, show, clear };
}

/** The choice of a position, with the input that an offset or a time needs. */
export function positionPicker(label, options, initial = null) {
  const offset = h("input", { type: "number", min: 0, required: true });
  const moment = h("input", { type: "datetime-local", step: 1, required: true });
  const kind = select([...options, ["offset", "An offset"], ["time", "A time"]], { onchange: show });
  const fields = [field(label, kind), field("Offset", offset), field(`Time in ${zone()}`, moment)];
  function show() {
    fields[1].hidden = offset.disabled = kind.value !== "offset";
    fields[2].hidden = moment.disabled = kind.value !== "time";
  }
  function value() {
    if (kind.value === "time") return new Date(moment.value).toISOString();
    return kind.value === "offset" ? String(offset.valueAsNumber) : kind.value;
  }
  if (options.some(([name]) => name === initial)) kind.value = initial;
  else if (/^\d+$/.test(initial)) [kind.value, offset.value] = ["offset", initial];
  else if (Date.parse(initial) >= 0) [kind.value, moment.value] = ["time", localTime(Date.parse(initial))];
  show();
  return { fields, value };
}
