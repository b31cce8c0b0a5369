import { call, operate } from "../api.js";
import { Series, chart } from "../chart.js";
import { confirm, openForm } from "../dialog.js";
import { h, notify, update } from "../dom.js";
import { UNKNOWN, age, count, lagOf, measured, number, sum, visible } from "../format.js";
import { live } from "../live.js";
import { facts, field, heading, positionPicker, rowAction, section, select, table, topicLink } from "../widgets.js";

const PARTITIONS = [
  ["Topic", (it) => topicLink(it.topic), ".clip"],
  ["Partition", (it) => it.partition, ".number"],
  ["Committed", (it) => number(it.committed), ".number.optional"],
  ["End", (it) => number(it.end_offset), ".number.optional"],
  ["Lag", (it) => measured(it.lag), ".number"],
  ["Behind", (it) => (it.lag_ms == null ? UNKNOWN : age(it.lag_ms)), ".number"],
  ["Host", (it) => it.host ?? UNKNOWN, ".optional"],
  ["Member", (it) => visible(it.member ?? UNKNOWN), ".clip.optional"],
];

const QUEUE_PARTITIONS = [
  ["Topic", (it) => topicLink(it.topic), ".clip"],
  ["Partition", (it) => it.partition, ".number"],
  ["Start", (it) => number(it.committed), ".number.optional"],
  ["End", (it) => number(it.end_offset), ".number.optional"],
  ["Depth", (it) => measured(it.lag), ".number"],
  ["Oldest", oldestAge, ".number"],
  ["In flight", (it) => number(it.queue?.in_flight), ".number.optional"],
  ["Waiting", (it) => number(it.queue?.waiting), ".number.optional"],
  ["Redeliveries", (it) => number(it.queue?.redeliveries), ".number.optional"],
  ["Dead letters", (it) => number(it.queue?.dead_letters), ".number.optional"],
];

const IDENTITY = [
  ["Member", (member) => visible(member.id), ".wrap"],
  ["Client", (member) => visible(member.client_id), ".clip"],
  ["Host", (member) => member.host, ".optional"],
];

const MEMBERS = [...IDENTITY, ["Partitions", (member) => Object.values(member.assignment).flat().length, ".number.optional"]];

const STREAMS_MEMBERS = [
  ...IDENTITY,
  ["Active tasks", (member) => tasks(member.tasks.active), ".wrap"],
  ["Standby tasks", (member) => tasks(member.tasks.standby), ".wrap"],
  ["Warm-up tasks", (member) => tasks(member.tasks.warmup), ".wrap"],
];

const tasks = (names) => visible(names.join(", ")) || UNKNOWN;

const MOVES = [
  ["Topic", (move) => move.topic, ".clip"],
  ["Partition", (move) => move.partition, ".number"],
  ["From", (move) => number(move.from), ".number"],
  ["To", (move) => number(move.to), ".number"],
];

export function groupPage(parameters, signal) {
  const id = parameters.get("id") ?? "";
  const content = h("div.stack");
  const [lag, consumed, inFlight] = [new Series(), new Series(), new Series()];
  let group;
  const button = h("button.primary", { disabled: true, onclick: () => planReset(group) }, "Reset offsets");
  const view = live(signal, content, async () => {
    group = await call("group", { id }, signal);
    button.disabled = false;
    lag.add(lagOf(group));
    const committed = group.partitions.filter((it) => it.committed != null);
    consumed.addRate(new Map(committed.map((it) => [`${it.topic} ${it.partition}`, it.committed])));
    inFlight.add(group.queue?.in_flight ?? null);
    const isQueue = group.protocol === "share";
    const progress = isQueue ? queueProgress(group, lag, inFlight) : offsetProgress(group, lag, consumed);
    const eviction = ["Change", (member) => rowAction("Evict", member.id, () => evict(id, member)), ".number"];
    const memberColumns = { streams: STREAMS_MEMBERS, share: MEMBERS }[group.protocol] ?? [...MEMBERS, eviction];
    update(
      content,
      h("div.stack", {}, missedNotice(group.partitions), pendingNotice(group.queue)),
      facts([
        ["State", group.state],
        ["Protocol", group.protocol],
        ["Members", number(group.members.length)],
        ["Coordinator", `Broker ${group.coordinator}`],
      ]),
      ...progress,
      section("Members", table("Members", memberColumns, group.members, "It has no members.")),
    );
  });
  return [heading(id, button, h("button", { onclick: () => deleteGroup(id) }, "Delete group")), view];
}

function evict(group, { id, client_id, host }) {
  const consequence = `Client ${client_id} on ${host} leaves the group, and the others take its partitions. If it still polls, it joins again.`;
  confirm("Evict a member", consequence, "Evict", () => operate("evict_member", { group, member: id }), `Evicted ${id}.`);
}

function deleteGroup(id) {
  async function action() {
    await operate("delete_group", { id });
    location.hash = "#groups";
  }
  confirm(`Delete ${id}`, "This deletes the group's offsets for good. It must have no members.", "Delete", action, `Deleted group ${id}.`);
}

function offsetProgress({ partitions }, lag, consumed) {
  return [
    h("div.columns", {}, chart("Lag", "records", lag), chart("Committed", "records/s", consumed)),
    section("Offsets", table("Offsets", PARTITIONS, partitions, "It has committed nothing.")),
  ];
}

function queueProgress(group, depth, inFlight) {
  return [
    facts([
      ["Oldest record", oldestAge(group)],
      ["Waiting", number(group.queue?.waiting)],
      ["Redeliveries", number(group.queue?.redeliveries)],
      ["Dead letters", number(group.queue?.dead_letters)],
    ]),
    h("div.columns", {}, chart("Depth", "records", depth), chart("In flight", "records", inFlight)),
    section("Partitions", table("Partitions", QUEUE_PARTITIONS, group.partitions, "It has read nothing.")),
  ];
}

/** Of a share group, or of one of its partitions. */
function oldestAge({ lag, queue }) {
  if (!queue || lag === 0) return UNKNOWN;
  return queue.oldest_age_ms == null ? "unknown" : age(queue.oldest_age_ms);
}

function pendingNotice(queue) {
  const pending = queue?.pending_dead_letters ?? 0;
  const text = `${count(pending, "dead letter")} yet to be written. If that lasts, the leader's log says why.`;
  return pending > 0 && h("p.banner.warning", {}, text);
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
