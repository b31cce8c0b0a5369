import { call } from "../api.js";
import { h, notify, update } from "../dom.js";
import { UNKNOWN, age, count, measured, number, size, visible } from "../format.js";
import { live } from "../live.js";
import { badge, errorBanner, heading, table, topicLink } from "../widgets.js";

const TONES = { following: "good", promoted: "neutral" };

const isCopied = (topic) => topic.stage === "following" || topic.stage === "draining";

function stateOf(topic, mirror) {
  if (topic.stopped_partitions > 0) return badge("critical", `${number(topic.stopped_partitions)} stopped`);
  const state = mirror.paused && isCopied(topic) ? "paused" : topic.stage;
  return badge(TONES[state] ?? "warning", state);
}

function progressOf({ copied, lag }) {
  if (lag == null) return UNKNOWN;
  return `${lag === 0 ? 100 : Math.floor((100 * copied) / (copied + lag))}%`;
}

const columnsOf = (mirror) => [
  ["Topic", (topic) => topicLink(topic.name), ".clip"],
  ["State", (topic) => stateOf(topic, mirror)],
  ["Partitions", (topic) => number(topic.partitions), ".number.optional"],
  ["Lag", (topic) => (isCopied(topic) ? measured(topic.lag) : UNKNOWN), ".number"],
  ["Progress", progressOf, ".number.optional"],
  ["Time left", (topic) => (topic.seconds_left == null ? UNKNOWN : age(topic.seconds_left * 1000)), ".number.optional"],
];

function remark(tone, { subject, message }) {
  return h(`p.banner.${tone}`, {}, h("strong", {}, `${visible(subject)}: `), visible(message));
}

function summaryOf(mirror) {
  const sentences = [`The source is ${visible(mirror.source)}.`];
  if (mirror.groups > 0) sentences.push(`The offsets of ${count(mirror.groups, "group")} follow.`);
  if (mirror.throttle) sentences.push(`Each broker copies at most ${size(mirror.throttle)} a second.`);
  if (mirror.stage === "draining" && mirror.waiting_for) {
    sentences.push(`The promotion is waiting for ${visible(mirror.waiting_for)}.`);
  }
  return sentences.join(" ");
}

function mirrorSection(mirror, togglePause) {
  const state = mirror.paused ? "paused" : mirror.stage;
  const onclick = () => togglePause(mirror.name);
  const toggle = isCopied(mirror) && h("button", { onclick }, mirror.paused ? "Resume" : "Pause");
  return h(
    "section.stack",
    {},
    h("div.row.middle", {}, h("h2.grow", {}, mirror.name), badge(TONES[state] ?? "warning", state), toggle),
    h("p.quiet", {}, summaryOf(mirror)),
    h(
      "div.stack",
      {},
      mirror.problems.map((it) => remark("critical", it)),
      mirror.warnings.map((it) => remark("warning", it)),
    ),
    table(`Topics of ${mirror.name}`, columnsOf(mirror), mirror.topics, "It has no topics yet."),
  );
}

export function mirrorsPage(_, signal) {
  const content = h("div.stack");
  const banner = errorBanner();
  let mirrors = [];
  async function refresh() {
    mirrors = await call("mirrors", {}, signal);
    const sections = mirrors.map((mirror) => mirrorSection(mirror, togglePause));
    const hint = h("p.quiet", {}, "This cluster has no mirrors. ", h("code", {}, "klamm mirror create"), " makes one.");
    update(content, sections.length ? sections : hint);
  }
  const togglePause = (name) =>
    banner.around(async () => {
      const paused = !mirrors.find((mirror) => mirror.name === name).paused;
      await call("pause_mirror", { name, paused });
      notify(`Mirror ${name} is ${paused ? "paused" : "running"}.`);
      await refresh();
    });
  return [heading("Mirrors"), banner.element, live(signal, content, refresh)];
}
