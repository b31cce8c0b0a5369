import { call } from "../api.js";
import { h, update } from "../dom.js";
import { UNKNOWN, number, size } from "../format.js";
import { live } from "../live.js";
import { badge, heading, section, table } from "../widgets.js";

const TONES = { up: "good", unreachable: "warning", down: "critical" };
const HIDDEN = "No broker answers, or your ACLs hide them.";

const BROKERS = [
  ["Broker", (broker) => broker.id],
  ["Address", (broker) => broker.address, ".mono"],
  ["Rack", (broker) => broker.rack ?? UNKNOWN],
  ["State", (broker) => badge(TONES[broker.state], broker.state)],
  ["Leaders", (broker) => number(broker.leaders), ".number"],
  ["Replicas", (broker) => number(broker.replicas), ".number"],
];

const DIRECTORIES = [
  ["Broker", (dir) => dir.broker],
  ["Path", (dir) => dir.path, ".mono.wrap"],
  ["State", (dir) => (dir.online && !dir.stalled ? badge("good", "online") : badge("critical", dir.online ? "stalled" : "offline"))],
  ["Used", (dir) => size(dir.used_bytes), ".number"],
  ["Free", (dir) => size(dir.free_bytes), ".number"],
];

export function brokersPage(_, signal) {
  const content = h("div.stack");
  const view = live(signal, content, async () => {
    const { cluster_id, brokers, voters, controller } = await call("status", {}, signal);
    const dirs = brokers.flatMap((broker) => broker.dirs.map((dir) => ({ ...dir, broker: broker.id })));
    const controllers = [
      ["Node", (voter) => voter.id],
      ["Role", (voter) => (voter.id === controller ? "Active" : "Standby")],
      ["State", (voter) => (voter.up ? badge("good", "up") : badge("critical", "down"))],
    ];
    update(
      content,
      h("p.quiet", {}, "Cluster ", h("span.mono", {}, cluster_id)),
      table("Brokers", BROKERS, brokers, "No broker has registered."),
      section("Data directories", table("Data directories", DIRECTORIES, dirs, HIDDEN)),
      section("Controllers", table("Controllers", controllers, voters, "None answers, or your ACLs hide them.")),
    );
  });
  return [heading("Brokers"), view];
}
