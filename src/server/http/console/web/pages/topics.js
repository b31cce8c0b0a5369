import { call } from "../api.js";
import { openForm } from "../dialog.js";
import { h, notify, remember, route } from "../dom.js";
import { measured, number, pairs, size, withoutUnit } from "../format.js";
import { list } from "../list.js";
import { badge, checkbox, field, heading, topicLink, wideField } from "../widgets.js";

/** The worst fault comes first. */
const faultsOf = (topic) => [topic.offline, topic.leader_unreachable, topic.under_replicated, topic.replica_unreachable, 1];
const isHealthy = (topic) => faultsOf(topic).findIndex(Boolean) === 4;

const COLUMNS = [
  ["Topic", (topic) => topicLink(topic.name), ".clip", (topic) => topic.name],
  ["State", state, "", (topic) => faultsOf(topic).findIndex(Boolean)],
  ["Partitions", (topic) => number(topic.partitions), ".number.optional", (topic) => topic.partitions],
  ["Replicas", (topic) => topic.replication_factor, ".number.optional", (topic) => topic.replication_factor],
  ["Offsets", (topic) => measured(topic.offsets), ".number.optional", (topic) => topic.offsets],
  ["Size", (topic) => size(topic.size_bytes), ".number", (topic) => topic.size_bytes],
];

const atLeast = (bytes) => [String(bytes), `${size(bytes).replace(".0", "")} or more`, (topic) => topic.size_bytes >= bytes];

const CHOICES = [
  ["State", [["ok", "Ok", isHealthy], ["faulty", "With a fault", (topic) => !isHealthy(topic)]]],
  ["Size", [["empty", "Empty", (topic) => topic.offsets === 0], ...[2 ** 20, 2 ** 30, 100 * 2 ** 30].map(atLeast)]],
];

/** The worst fault among the topic's partitions, with how many have it. */
function state({ offline, leader_unreachable, under_replicated, replica_unreachable }) {
  if (offline) return badge("critical", `${offline} offline`);
  if (leader_unreachable) return badge("critical", `${leader_unreachable} with an unreachable leader`);
  if (under_replicated) return badge("warning", `${under_replicated} under-replicated`);
  if (replica_unreachable) return badge("warning", `${replica_unreachable} with an unreachable replica`);
  return badge("good", "ok");
}

export function topicsPage(parameters, signal) {
  const internal = h("input", { type: "checkbox", checked: parameters.has("internal"), onchange });
  function onchange() {
    remember({ internal: internal.checked ? "yes" : null });
    topics.refresh();
  }
  const topics = list(parameters, signal, {
    name: "Topics",
    columns: COLUMNS,
    load: () => call("topics", { internal: internal.checked }, signal),
    textOf: (topic) => topic.name,
    ifEmpty: "No topics yet.",
    choices: CHOICES,
    controls: checkbox("Show internal topics", internal),
  });
  return [heading("Topics", h("button.primary", { onclick: create }, "Create topic")), ...topics.elements];
}

function create() {
  const name = h("input", { required: true, maxlength: 249, autocapitalize: "none" });
  const amount = (max) => h("input", { type: "number", min: 1, max, placeholder: "The broker's default" });
  const [partitions, replicas] = [amount(1_000_000), amount(32_767)];
  const settings = h("textarea", { rows: 3, placeholder: "retention.ms=7d" });
  const fields = [
    field("Name", name),
    h("div.row", {}, wideField("Partitions", partitions), wideField("Replicas", replicas)),
    field("Settings, one on each line", settings),
  ];
  openForm("Create a topic", fields, "Create", async () => {
    await call("create_topic", {
      name: name.value,
      partitions: partitions.valueAsNumber || null,
      replication_factor: replicas.valueAsNumber || null,
      settings: Object.fromEntries(pairs(settings.value).map(([name, value]) => [name, withoutUnit(name, value)])),
    });
    notify(`Created topic ${name.value}.`);
    location.hash = route("topic", { name: name.value });
  });
}
