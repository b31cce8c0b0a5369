import { call } from "../api.js";
import { UNKNOWN, age, lagOf } from "../format.js";
import { list } from "../list.js";
import { badge, groupLag, groupLink, heading, missingGroups } from "../widgets.js";

const TONES = { Stable: "good", Empty: "neutral" };

const COLUMNS = [
  ["Group", (group) => groupLink(group.id), ".clip", (group) => group.id],
  ["State", (group) => badge(TONES[group.state] ?? "warning", group.state), "", (group) => group.state],
  ["Protocol", (group) => group.protocol, ".optional", (group) => group.protocol],
  ["Topics", (group) => group.topics.join(", ") || UNKNOWN, ".clip.optional"],
  ["Lag", groupLag, ".number", lagOf],
  ["Behind", (group) => (group.lag_ms == null ? UNKNOWN : age(group.lag_ms)), ".number.optional", (group) => group.lag_ms ?? 0],
];

const STATES = [
  ["stable", "Stable", (group) => group.state === "Stable"],
  ["empty", "Empty", (group) => group.state === "Empty"],
  ["rebalancing", "Rebalancing", (group) => !Object.hasOwn(TONES, group.state)],
];

export function groupsPage(parameters, signal) {
  let listed;
  const groups = list(parameters, signal, {
    name: "Groups",
    columns: COLUMNS,
    load: async () => (listed = await call("groups", {}, signal)).groups,
    textOf: (group) => [group.id, ...group.topics].join(" "),
    ifEmpty: "No groups found.",
    choices: [["State", STATES]],
    notices: () => missingGroups(listed),
  });
  return [heading("Groups"), ...groups.elements];
}
