import { call } from "../api.js";
import { openForm } from "../dialog.js";
import { h, notify, route, update } from "../dom.js";
import { measured, number, pairs } from "../format.js";
import { live } from "../live.js";
import { badge, checkbox, field, heading, table, topicLink, wideField } from "../widgets.js";

const COLUMNS = [
  ["Topic", (topic) => topicLink(topic.name), ".clip"],
  ["State", state],
  ["Partitions", (topic) => number(topic.partitions), ".number"],
  ["Replicas", (topic) => topic.replication_factor, ".number"],
  ["Offsets", (topic) => measured(topic.offsets), ".number"],
];

/** The worst fault among the topic's partitions, with how many have it. */
function state({ offline, leader_unreachable, under_replicated, replica_unreachable }) {
  if (offline) return badge("critical", `${offline} offline`);
  if (leader_unreachable) return badge("critical", `${leader_unreachable} with an unreachable leader`);
  if (under_replicated) return badge("warning", `${under_replicated} under-replicated`);
  if (replica_unreachable) return badge("warning", `${replica_unreachable} with an unreachable replica`);
  return badge("good", "ok");
}

export function topicsPage(_, signal) {
  const content = h("div");
  const filter = h("input", { type: "search", oninput: draw });
  const internal = h("input", { type: "checkbox", onchange: draw });
  let topics;
  function draw() {
    if (!topics) return;
    const matches = (topic) => topic.name.toLowerCase().includes(filter.value.toLowerCase());
    const shown = topics.filter((topic) => matches(topic) && (internal.checked || !topic.internal));
    update(content, table("Topics", COLUMNS, shown, filter.value ? "No topic matches." : "No topics yet."));
  }
  const view = live(signal, content, async () => {
    topics = await call("topics", {}, signal);
    draw();
  });
  return [
    heading("Topics", h("button.primary", { onclick: create }, "Create topic")),
    h("div.row", {}, field("Filter", filter), checkbox("Show internal topics", internal)),
    view,
  ];
}

function create() {
  const name = h("input", { required: true, maxlength: 249, autocapitalize: "none" });
  const amount = (max) => h("input", { type: "number", min: 1, max, placeholder: "The broker's default" });
  const [partitions, replicas] = [amount(1_000_000), amount(32_767)];
  const settings = h("textarea", { rows: 3, placeholder: "cleanup.policy=compact" });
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
      settings: Object.fromEntries(pairs(settings.value)),
    });
    notify(`Created topic ${name.value}.`);
    location.hash = route("topic", { name: name.value });
  });
}
