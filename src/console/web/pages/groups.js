import { call, poll } from "../api.js";
import { h, update } from "../dom.js";
import { UNKNOWN, number } from "../format.js";
import { badge, errorBanner, field, groupLink, heading, table } from "../widgets.js";

const TONES = { Stable: "good", Empty: "neutral" };

const COLUMNS = [
  ["Group", (group) => groupLink(group.id), ".clip"],
  ["State", (group) => badge(TONES[group.state] ?? "warning", group.state)],
  ["Protocol", (group) => group.protocol],
  ["Topics", (group) => group.topics.join(", ") || UNKNOWN, ".clip"],
  ["Lag", (group) => number(group.lag), ".number"],
];

export function groupsPage(_, signal) {
  const [banner, content] = [errorBanner(), h("div")];
  const filter = h("input", { type: "search", oninput: draw });
  let groups;
  function draw() {
    if (!groups) return;
    const shown = groups.filter((group) => group.id.toLowerCase().includes(filter.value.toLowerCase()));
    update(content, table("Groups", COLUMNS, shown, filter.value ? "No group matches." : "No groups yet."));
  }
  poll(signal, banner, async () => {
    groups = await call("groups", {}, signal);
    draw();
  });
  return [heading("Groups"), banner.element, h("div.row", {}, field("Filter", filter)), content];
}
