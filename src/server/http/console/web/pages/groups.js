import { call } from "../api.js";
import { h, update } from "../dom.js";
import { UNKNOWN } from "../format.js";
import { live } from "../live.js";
import { badge, field, groupLag, groupLink, heading, missingGroups, table } from "../widgets.js";

const TONES = { Stable: "good", Empty: "neutral" };

const COLUMNS = [
  ["Group", (group) => groupLink(group.id), ".clip"],
  ["State", (group) => badge(TONES[group.state] ?? "warning", group.state)],
  ["Protocol", (group) => group.protocol],
  ["Topics", (group) => group.topics.join(", ") || UNKNOWN, ".clip"],
  ["Lag", groupLag, ".number"],
];

export function groupsPage(_, signal) {
  const content = h("div.stack");
  const filter = h("input", { type: "search", oninput: draw });
  let listed;
  function draw() {
    if (!listed) return;
    const shown = listed.groups.filter((group) => group.id.toLowerCase().includes(filter.value.toLowerCase()));
    const list = table("Groups", COLUMNS, shown, filter.value ? "No group matches." : "No groups found.");
    update(content, h("div.stack", {}, missingGroups(listed)), list);
  }
  const view = live(signal, content, async () => {
    listed = await call("groups", {}, signal);
    draw();
  });
  return [heading("Groups"), h("div.row", {}, field("Filter", filter)), view];
}
