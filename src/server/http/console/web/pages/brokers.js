import { call, operate } from "../api.js";
import { confirm } from "../dialog.js";
import { h, update } from "../dom.js";
import { UNKNOWN, age, count, number, size } from "../format.js";
import { live } from "../live.js";
import { badge, heading, rowAction, section, table } from "../widgets.js";

const TONES = { up: "good", unreachable: "warning", down: "critical" };
const HIDDEN = "No broker answers, or your ACLs hide them.";

// A broker's `load` is what the balancer knows of it, which includes the internal topics.
const BROKERS = [
  ["Broker", (broker) => broker.id],
  ["Address", (broker) => broker.address, ".mono.optional"],
  ["Rack", (broker) => broker.rack ?? UNKNOWN, ".optional"],
  ["State", ({ state, load }) => [badge(TONES[state], state), load?.draining && badge("neutral", load.replicas ? "draining" : "drained")]],
  ["Leaders", (broker) => number(broker.leaders), ".number.optional"],
  ["Replicas", (broker) => number(broker.replicas), ".number"],
  ["Traffic", ({ load }) => (load ? `${size(load.bytes_per_second)}/s` : UNKNOWN), ".number.optional"],
  ["Change", ({ load }) => load && changesOf(load), ".number"],
];

const DIRECTORIES = [
  ["Broker", (dir) => dir.broker],
  ["Path", (dir) => dir.path, ".mono.wrap"],
  ["State", (dir) => (dir.online && !dir.stalled ? badge("good", "online") : badge("critical", dir.online ? "stalled" : "offline"))],
  ["Used", (dir) => size(dir.used_bytes), ".number.optional"],
  ["Free", (dir) => size(dir.free_bytes), ".number"],
  ["Full in", (dir) => (dir.seconds_until_full == null ? UNKNOWN : age(dir.seconds_until_full * 1000)), ".number.optional"],
];

function changesOf({ id, state, draining, replicas }) {
  const change = (label, consequence, action, done) =>
    rowAction(label, `broker ${id}`, () => confirm(`${label} broker ${id}`, consequence, label, action, done));
  const setDraining = (to) => () => operate("drain", { id, draining: to });
  const moves = `This moves ${count(replicas, "replica")} to the other brokers. Once it has none and is stopped, it can be removed.`;
  const removal = "This unregisters the broker, and removes it from the voters.";
  return [
    draining
      ? change("Keep", "The broker takes its share of replicas again.", setDraining(false), `Broker ${id} takes replicas again.`)
      : change("Drain", moves, setDraining(true), `Broker ${id} is draining.`),
    state !== "up" && replicas === 0 && change("Remove", removal, () => operate("remove_broker", { id }), `Removed broker ${id}.`),
  ];
}

function removeVoter(id) {
  const consequence = "The node no longer counts towards the quorum. Do this only if it is gone for good.";
  confirm(`Remove voter ${id}`, consequence, "Remove", () => operate("remove_voter", { id }), `Removed voter ${id}.`);
}

export function brokersPage(_, signal) {
  const content = h("div.stack");
  const view = live(signal, content, async () => {
    const { cluster_id, brokers, voters, controller } = await call("status", {}, signal);
    const loads = controller == null ? [] : (await operate("balance", {}, signal)).brokers;
    for (const broker of brokers) broker.load = loads.find((load) => load.id === broker.id);
    const dirs = brokers.flatMap((broker) => broker.dirs.map((dir) => ({ ...dir, broker: broker.id })));
    const controllers = [
      ["Node", (voter) => voter.id],
      ["Role", (voter) => (voter.id === controller ? "Active" : "Standby")],
      ["State", (voter) => (voter.up ? badge("good", "up") : badge("critical", "down"))],
      ["Change", ({ id, up }) => !up && rowAction("Remove", `voter ${id}`, () => removeVoter(id)), ".number"],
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
