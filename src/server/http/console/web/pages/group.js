import { call } from "../api.js";
import { Series, chart } from "../chart.js";
import { openForm } from "../dialog.js";
import { h, notify, update } from "../dom.js";
import { UNKNOWN, count, lagOf, measured, number, sum, visible } from "../format.js";
import { live } from "../live.js";
import { facts, field, heading, positionPicker, section, select, table, topicLink } from "../widgets.js";

const PARTITIONS = [
  ["Topic", (it) => topicLink(it.topic), ".clip"],
  ["Partition", (it) => it.partition, ".number"],
  ["Committed", (it) => number(it.committed), ".number"],
  ["End", (it) => number(it.end_offset), ".number"],
  ["Lag", (it) => measured(it.lag), ".number"],
  ["Member", (it) => visible(it.member ?? UNKNOWN), ".clip"],
];

const MEMBERS = [
  ["Member", (member) => visible(member.id), ".wrap"],
  ["Client", (member) => visible(member.client_id), ".clip"],
  ["Host", (member) => member.host],
  ["Partitions", (member) => Object.values(member.assignment).flat().length, ".number"],
];

const MOVES = [
  ["Topic", (move) => move.topic, ".clip"],
  ["Partition", (move) => move.partition, ".number"],
  ["From", (move) => number(move.from), ".number"],
  ["To", (move) => number(move.to), ".number"],
];

export function groupPage(parameters, signal) {
  const id = parameters.get("id") ?? "";
  const content = h("div.stack");
  const [lag, consumed] = [new Series(), new Series()];
  let group;
  const button = h("button.primary", { disabled: true, onclick: () => planReset(group) }, "Reset offsets");
  const view = live(signal, content, async () => {
    group = await call("group", { id }, signal);
    button.disabled = false;
    lag.add(lagOf(group));
    const committed = group.partitions.filter((it) => it.committed != null);
    consumed.addRate(new Map(committed.map((it) => [`${it.topic} ${it.partition}`, it.committed])));
    update(
      content,
      h("div.stack", {}, missedNotice(group.partitions)),
      facts([
        ["State", group.state],
        ["Protocol", group.protocol],
        ["Members", number(group.members.length)],
        ["Coordinator", `Broker ${group.coordinator}`],
      ]),
      h("div.columns", {}, chart("Lag", "records", lag), chart("Committed", "records/s", consumed)),
      section("Offsets", table("Offsets", PARTITIONS, group.partitions, "It has committed nothing.")),
      section("Members", table("Members", MEMBERS, group.members, "It has no members.")),
    );
  });
  return [heading(id, button), view];
}

/** Records that were deleted unread do not count as lag, so a falling lag can hide their loss. */
function missedNotice(partitions) {
  const missed = sum(partitions.map((it) => it.missed ?? 0));
  const text = `Deletion has passed the group's commits by ${count(missed, "offset")}, so it may have missed records.`;
  return missed > 0 && h("p.banner.warning", {}, text);
}

function planReset({ id, topics }) {
  const topic = select([["", "All of its topics"], ...topics.map((name) => [name, name])]);
  const to = positionPicker("Move to", [["earliest", "The oldest record"], ["latest", "The end"]]);
  openForm(`Reset the offsets of ${id}`, [field("Topic", topic), to.fields], "Preview", async () => {
    const moves = await call("plan_reset", { group: id, topic: topic.value || null, to: to.value() });
    // The next dialog opens once this one has closed and given the focus back.
    setTimeout(() => confirmReset(id, moves));
  });
}

function confirmReset(group, moves) {
  const content = [h("p", {}, "These replace what the group has committed."), table("New offsets", MOVES, moves)];
  openForm(`Reset the offsets of ${group}`, content, "Reset", async () => {
    await call("reset", { group, moves });
    notify(`Reset ${count(moves.length, "offset")}.`);
  });
}
