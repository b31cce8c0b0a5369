import { call, poll } from "../api.js";
import { Series, chart } from "../chart.js";
import { h, route, update } from "../dom.js";
import { UNKNOWN, number, sentence, sum } from "../format.js";
import { badge, errorBanner, facts, heading, table } from "../widgets.js";
import { produce } from "./produce.js";
import { recordsTab } from "./records.js";
import { settingsTab } from "./settings.js";

const TABS = new Map([
  ["partitions", partitionsTab],
  ["records", recordsTab],
  ["settings", settingsTab],
]);

const records = (it) => (it.start_offset == null || it.end_offset == null ? null : it.end_offset - it.start_offset);

const COLUMNS = [
  ["Partition", (it) => it.partition],
  ["State", state],
  ["Leader", (it) => it.leader ?? UNKNOWN],
  ["Replicas", (it) => it.replicas.join(", ")],
  ["In sync", (it) => it.isr.join(", ") || UNKNOWN],
  ["Start", (it) => number(it.start_offset), ".number"],
  ["End", (it) => number(it.end_offset), ".number"],
  ["Records", (it) => number(records(it)), ".number"],
];

const expected = ({ replicas, adding }) => replicas.filter((id) => !adding.includes(id));

function state(partition) {
  const { leader, isr, adding } = partition;
  if (leader == null) return badge("critical", "offline");
  if (expected(partition).some((id) => !isr.includes(id))) return badge("warning", "under-replicated");
  return badge("good", adding.length ? "moving" : "ok");
}

export function topicPage(parameters, signal) {
  const name = parameters.get("name") ?? "";
  const current = TABS.has(parameters.get("tab")) ? parameters.get("tab") : "partitions";
  const link = (tab) =>
    h("a", { href: route("topic", { name, tab }), "aria-current": tab === current && "page" }, sentence(tab));
  return [
    heading(name, h("button.primary", { onclick: () => produce(name) }, "Produce a record")),
    h("nav", { "aria-label": "Topic" }, [...TABS.keys()].map(link)),
    ...TABS.get(current)(name, signal),
  ];
}

function partitionsTab(name, signal) {
  const [banner, content, throughput] = [errorBanner(), h("div.stack"), new Series()];
  poll(signal, banner, async () => {
    const { partitions } = await call("topic", { name }, signal);
    throughput.addRate(new Map(partitions.map((it) => [it.partition, it.end_offset])));
    const counts = partitions.map(records);
    update(
      content,
      facts([
        ["Partitions", number(partitions.length)],
        ["Replicas", number(partitions[0] && expected(partitions[0]).length)],
        ["Records", counts.includes(null) ? UNKNOWN : number(sum(counts))],
      ]),
      chart("Throughput", "records/s", throughput),
      table("Partitions", COLUMNS, partitions, "It has no partitions."),
    );
  });
  return [banner.element, content];
}
