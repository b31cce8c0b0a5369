import { call } from "../api.js";
import { Series, chart } from "../chart.js";
import { h, route, update } from "../dom.js";
import { UNKNOWN, measured, number, size, sum } from "../format.js";
import { live } from "../live.js";
import { badge, facts, heading, tabbed, table } from "../widgets.js";
import { produce } from "./produce.js";
import { recordsTab } from "./records.js";
import { settingsTab } from "./settings.js";
import { addPartitions, deleteTopic, truncate } from "./topic-changes.js";

const TABS = new Map([
  ["Partitions", partitionsTab],
  ["Records", recordsTab],
  ["Settings", settingsTab],
]);

const offsets = (it) => (it.start_offset == null || it.end_offset == null ? null : it.end_offset - it.start_offset);

/** `unreachable` lists the brokers that count as in sync, but do not answer. */
const columns = (unreachable) => [
  ["Partition", (it) => it.partition],
  ["State", (it) => state(it, unreachable)],
  ["Leader", (it) => it.leader ?? UNKNOWN],
  ["Replicas", (it) => it.replicas.join(", "), ".optional"],
  ["In sync", (it) => it.isr.join(", ") || UNKNOWN, ".optional"],
  ["Start", (it) => number(it.start_offset), ".number.optional"],
  ["End", (it) => number(it.end_offset), ".number.optional"],
  ["Offsets", (it) => measured(offsets(it)), ".number.optional"],
  ["Last stable", (it) => number(it.last_stable_offset), ".number.optional"],
  ["Size", (it) => size(it.size_bytes), ".number"],
];

const expected = ({ replicas, adding }) => replicas.filter((id) => !adding.includes(id));

function state(partition, unreachable) {
  const { leader, isr, adding, end_offset } = partition;
  if (leader == null) return badge("critical", "offline");
  if (end_offset == null) return badge("critical", "leader unreachable");
  if (expected(partition).some((id) => !isr.includes(id))) return badge("warning", "under-replicated");
  if (isr.some((id) => unreachable.includes(id))) return badge("warning", "replica unreachable");
  return badge("good", adding.length ? "moving" : "ok");
}

export function topicPage(parameters, signal) {
  const name = parameters.get("name") ?? "";
  const [links, tab] = tabbed("topic", TABS, parameters, { name });
  links.append(h("a", { href: route("clients", { topic: name }) }, "Its clients"));
  const actions = [
    h("button.primary", { onclick: () => produce(name) }, "Produce a record"),
    h("button", { onclick: () => addPartitions(name) }, "Add partitions"),
    h("button", { onclick: () => truncate(name) }, "Truncate"),
    h("button", { onclick: () => deleteTopic(name) }, "Delete topic"),
  ];
  return [heading(name, actions), links, ...tab(name, parameters, signal)];
}

function partitionsTab(name, _, signal) {
  const [content, throughput] = [h("div.stack"), new Series()];
  const view = live(signal, content, async () => {
    const { partitions, unreachable } = await call("topic", { name }, signal);
    throughput.addRate(new Map(partitions.map((it) => [it.partition, it.end_offset])));
    update(
      content,
      facts([
        ["Partitions", number(partitions.length)],
        ["Replicas", number(partitions[0] && expected(partitions[0]).length)],
        ["Offsets", measured(sum(partitions.map(offsets)))],
        ["Size", size(sum(partitions.map((it) => it.size_bytes)))],
      ]),
      chart("Throughput", "records/s", throughput),
      table("Partitions", columns(unreachable), partitions, "It has no partitions."),
    );
  });
  return [view];
}
