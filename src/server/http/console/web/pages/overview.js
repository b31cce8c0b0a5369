import { call } from "../api.js";
import { Series, chart } from "../chart.js";
import { h, route, update } from "../dom.js";
import { lagOf, measured, number, sentence, size, sum, visible } from "../format.js";
import { live } from "../live.js";
import { facts, groupLag, groupLink, heading, missingGroups, section, table, topicLink } from "../widgets.js";

const TOP = 5;

export function overviewPage(_, signal) {
  // Each part of the page makes its own call, so that a call that hangs does not hide the problems.
  return [heading("Overview"), health(signal), h("div.columns", {}, traffic(signal), consumers(signal))];
}

function health(signal) {
  const content = h("div.stack");
  let status;
  async function refresh() {
    status = await call("status", {}, signal);
    update(content, describe(status, true));
  }
  return live(signal, content, refresh, () => update(content, describe(status, false)));
}

/** The items with the greatest `value`. One that is unknown may be the greatest, so it comes first. */
function top(items, value) {
  const rank = (item) => value(item) ?? Number.MAX_VALUE;
  return items.toSorted((a, b) => rank(b) - rank(a)).slice(0, TOP);
}

function traffic(signal) {
  const [content, throughput] = [h("div.stack"), new Series()];
  const columns = [
    ["Topic", (topic) => topicLink(topic.name), ".clip.rest"],
    ["Offsets", (topic) => measured(topic.offsets), ".number"],
    ["Size", (topic) => size(topic.size_bytes), ".number"],
  ];
  return live(signal, content, async () => {
    const { written, largest } = await call("traffic", {}, signal);
    throughput.addRate(new Map([["all", written]]));
    const list = table("Largest topics", columns, largest, "No topics yet.");
    update(content, chart("Throughput", "records/s", throughput), section("Largest topics", list));
  });
}

function consumers(signal) {
  const [content, lag] = [h("div.stack"), new Series()];
  const columns = [
    ["Group", (group) => groupLink(group.id), ".clip.rest"],
    ["Lag", groupLag, ".number"],
  ];
  return live(signal, content, async () => {
    const listed = await call("groups", {}, signal);
    lag.add(listed.offline_coordinators ? null : sum(listed.groups.map(lagOf)));
    const list = table("Groups furthest behind", columns, top(listed.groups, lagOf), "No groups found.");
    update(content, chart("Lag", "records", lag), section("Groups furthest behind", list, missingGroups(listed)));
  });
}

function mendingLink([page, name]) {
  const parameters = { group: { id: name }, topic: { name, tab: "settings", filter: "retention" }, clients: { topic: name } };
  return h("a", { href: route(page, parameters[page]) }, `Open the ${page}`);
}

/** Old problems are still worth showing, but nothing is called healthy or up unless `isCurrent`. */
function describe(status, isCurrent) {
  const problems = status.problems.map(({ severity, summary, advice, command, page }) =>
    h(
      `div.banner.${severity}`,
      {},
      h("p", {}, h("strong", {}, `${sentence(severity)}: `), visible(summary)),
      h("p.quiet", {}, visible(advice)),
      command && h("p", {}, page && [mendingLink(page), ", or run "], h("code", {}, visible(command))),
    ),
  );
  const hidden = status.unchecked.length > 0 && ` Your ACLs hide the ${new Intl.ListFormat("en-GB").format(status.unchecked)}.`;
  const fine = h("p.banner.good", {}, h("strong", {}, "Healthy."), " No problems found.", hidden);
  const unknown = h("p.banner.neutral", {}, "The cluster's health is unknown.");
  const verdict = isCurrent ? problems.length === 0 && fine : unknown;
  const share = (all, isUp) => (isCurrent && all.length ? `${all.filter(isUp).length} of ${all.length}` : "unknown");
  return [
    h("div.stack", { role: "status" }, verdict, problems),
    facts([
      ["Brokers up", share(status.brokers, (broker) => broker.state === "up")],
      ["Controllers up", share(status.voters, (voter) => voter.up)],
      ["Topics", number(status.topics)],
      ["Partitions", number(status.partitions)],
      ["Partitions moving", measured(status.controller == null ? null : status.moving)],
    ]),
  ];
}
