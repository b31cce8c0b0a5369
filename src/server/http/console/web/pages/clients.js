// Who uses the cluster: the busiest clients, and the open connections.

import { operate } from "../api.js";
import { h, remember, route } from "../dom.js";
import { UNKNOWN, age, number, size, visible } from "../format.js";
import { list } from "../list.js";
import { field, heading, rowAction, select, tabbed, topicLink } from "../widgets.js";
import { DEFAULT, editQuota } from "./quotas.js";

const TABS = new Map([["Busiest", busiestTab], ["Connections", connectionsTab]]);

const GROUPINGS = [["all", "Client and topic"], ["client", "Client"], ["user", "User"], ["client-id", "Client id"], ["host", "Host"], ["topic", "Topic"]];
const MEASURES = [["bytes", "Bytes"], ["requests", "Requests"], ["errors", "Errors"], ["throttled", "Time throttled"]];

const textColumn = (title, key, classes) => [title, (row) => visible(row[key] || UNKNOWN), classes, (row) => row[key] ?? ""];
const rateColumn = (title, key, show, classes) => [title, (row) => show(row.per_second[key]), classes, (row) => row.per_second[key]];
const byteRate = (bytes) => `${size(Math.round(bytes))}/s`;
const rate = (amount) => `${amount.toFixed(1)}/s`;

const WHO = [
  textColumn("User", "user", ".clip.short.optional"),
  textColumn("Client id", "client_id", ".clip.short"),
  textColumn("Host", "host", ".optional"),
];

/** The form cannot name a client without an id, and would limit more than that client. */
function quotaAction({ user, client_id }) {
  const entity = { ...(user != null && { user }), ...(client_id != null && { "client-id": client_id }) };
  const names = Object.values(entity);
  const canBeNamed = names.length > 0 && names.every((name) => name && name !== DEFAULT);
  return canBeNamed && rowAction("Limit", names.join(" "), () => editQuota({ entity, limits: {} }));
}

const BUSIEST = [
  ...WHO,
  ["Topic", (row) => (row.topic ? topicLink(row.topic) : UNKNOWN), ".clip.short", (row) => row.topic ?? ""],
  rateColumn("Produced", "produced_bytes", byteRate, ".number"),
  rateColumn("Fetched", "fetched_bytes", byteRate, ".number.optional"),
  rateColumn("Requests", "requests", rate, ".number.optional"),
  rateColumn("Errors", "errors", rate, ".number.optional"),
  rateColumn("Throttled", "throttled_ms", (milliseconds) => `${number(milliseconds)} ms/s`, ".number.optional"),
  ["Quota", quotaAction, ".number"],
];

const CONNECTIONS = [
  ...WHO,
  textColumn("Software", "software", ".clip.short"),
  textColumn("Version", "version", ".clip.short"),
  ["Broker", (row) => row.broker, ".number.optional", (row) => row.broker],
  textColumn("Listener", "listener", ".optional"),
  ["Open", (row) => number(row.count), ".number", (row) => row.count],
  ["Oldest", (row) => age(row.oldest_ms), ".number.optional", (row) => row.oldest_ms],
];

export function clientsPage(parameters, signal) {
  const [links, tab] = tabbed("clients", TABS, parameters);
  return [heading("Clients"), links, ...tab(parameters, signal)];
}

/** A list of what the brokers report, which says if some do not answer. */
function reportedList(parameters, signal, ask, options) {
  let silent = [];
  async function load() {
    const { rows, silent_brokers } = await ask();
    silent = silent_brokers;
    return rows;
  }
  const notices = () => silent.map((id) => h("p.banner.warning", {}, `Broker ${id} does not answer, so its clients are missing.`));
  const textOf = (row) => [row.user, row.client_id, row.host, row.topic, row.software, row.version].join(" ");
  return list(parameters, signal, { ...options, load, notices, textOf });
}

function busiestTab(parameters, signal) {
  const topic = parameters.get("topic");
  function picker(name, options) {
    const element = select(options, { onchange: () => (remember({ [name]: element.value }), busiest.refresh()) });
    if (options.some(([value]) => value === parameters.get(name))) element.value = parameters.get(name);
    return element;
  }
  const [by, measure] = [picker("by", GROUPINGS), picker("measure", MEASURES)];
  const ask = () => operate("clients", { topic, by: by.value, sort: measure.value }, signal);
  const busiest = reportedList(parameters, signal, ask, {
    name: "Busiest clients",
    columns: BUSIEST,
    ifEmpty: "No client is active.",
    controls: [field("One row for each", by), field("Busiest by", measure)],
  });
  const scope = topic ? [h("p", {}, "Only in ", topicLink(topic), ". ", h("a", { href: route("clients") }, "Show all topics"))] : [];
  return [...scope, ...busiest.elements];
}

function connectionsTab(parameters, signal) {
  const options = { name: "Connections", columns: CONNECTIONS, ifEmpty: "No client is connected." };
  return reportedList(parameters, signal, () => operate("connections", {}, signal), options).elements;
}
