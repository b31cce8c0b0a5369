import { call } from "../api.js";
import { h, update } from "../dom.js";
import { UNKNOWN, age, number, size, visible } from "../format.js";
import { live } from "../live.js";
import { heading, section, table, topicLink } from "../widgets.js";

const TOPIC_COLUMNS = [
  ["Topic", (topic) => topicLink(topic.name), ".clip"],
  ["Partitions", (topic) => number(topic.partitions.length), ".number"],
  ["In the bucket", (topic) => size(topic.bytes), ".number"],
  ["Still in another backup", (topic) => (topic.borrowed_bytes ? size(topic.borrowed_bytes) : UNKNOWN), ".number"],
];

const BROKER_COLUMNS = [
  ["Broker", (broker) => String(broker.broker), ".number"],
  ["To upload", (broker) => size(broker.pending_bytes), ".number"],
  ["Waiting for", (broker) => (broker.pending_ms ? age(broker.pending_ms) : UNKNOWN), ".number"],
];

function faultsOf({ broker, faults }) {
  return faults.map(({ kind, cause }) =>
    h(`p.banner.${kind === "damage" ? "critical" : "warning"}`, {}, h("strong", {}, `Broker ${broker}, ${kind}: `), visible(cause)),
  );
}

function describe({ brokers, topics }) {
  const faults = h("div.stack", {}, brokers.flatMap(faultsOf));
  const { url, backup } = brokers.find((broker) => broker.url) ?? {};
  if (!url) {
    return [h("p.quiet", {}, "Tiered storage is off. ", h("code", {}, "remote.log.storage.url"), " turns it on."), faults];
  }
  return [
    h("p.quiet", {}, backup ? `This cluster's backup is ${visible(url)}/${backup}.` : `This cluster has yet to write to ${visible(url)}.`),
    faults,
    section("Tiered topics", table("Tiered topics", TOPIC_COLUMNS, topics, "No topic has remote.storage.enable.")),
    section("Uploads", table("Uploads", BROKER_COLUMNS, brokers, "No broker answers.")),
  ];
}

export function bucketPage(_, signal) {
  const content = h("div.stack");
  const refresh = async () => update(content, describe(await call("bucket", {}, signal)));
  return [heading("Bucket"), live(signal, content, refresh)];
}
