import { call, poll } from "../api.js";
import { Series, chart } from "../chart.js";
import { h, update } from "../dom.js";
import { UNKNOWN, number, sentence, sum, visible } from "../format.js";
import { errorBanner, facts, groupLink, heading, section, table, topicLink } from "../widgets.js";

const TOP = 5;

export function overviewPage(_, signal) {
  const [health, traffic, consumers] = [h("div.stack"), h("div.stack"), h("div.stack")];
  const banners = [errorBanner(), errorBanner(), errorBanner()];
  const [throughput, lag] = [new Series(), new Series()];

  // Each part is asked by itself, so that one which hangs does not hide the problems.
  poll(signal, banners[0], async () => update(health, describe(await call("status", {}, signal))));
  poll(signal, banners[1], async () => {
    const topics = (await call("topics", {}, signal)).filter((topic) => !topic.internal);
    throughput.addRate(new Map(topics.map((topic) => [topic.name, topic.written])));
    const columns = [
      ["Topic", (topic) => topicLink(topic.name), ".clip.rest"],
      ["Records", (topic) => number(topic.records), ".number"],
    ];
    const largest = topics.sort((a, b) => b.records - a.records).slice(0, TOP);
    const list = table("Largest topics", columns, largest, "No topics yet.");
    update(traffic, chart("Throughput", "records/s", throughput), section("Largest topics", list));
  });
  poll(signal, banners[2], async () => {
    const groups = await call("groups", {}, signal);
    lag.add(sum(groups.map((group) => group.lag)));
    const columns = [
      ["Group", (group) => groupLink(group.id), ".clip.rest"],
      ["Lag", (group) => number(group.lag), ".number"],
    ];
    const slowest = groups.sort((a, b) => b.lag - a.lag).slice(0, TOP);
    const list = table("Groups furthest behind", columns, slowest, "No groups yet.");
    update(consumers, chart("Lag", "records", lag), section("Groups furthest behind", list));
  });

  const column = (banner, content) => h("div.stack", {}, banner.element, content);
  const columns = h("div.columns", {}, column(banners[1], traffic), column(banners[2], consumers));
  return [heading("Overview"), banners[0].element, health, columns];
}

function describe(status) {
  const problems = status.problems.map(({ severity, summary, advice }) =>
    h(
      `div.banner.${severity}`,
      {},
      h("p", {}, h("strong", {}, `${sentence(severity)}: `), visible(summary)),
      h("p.quiet", {}, advice),
    ),
  );
  const hidden = status.unchecked.length > 0 && ` Your ACLs hide the ${status.unchecked.join(" and ")}.`;
  const fine = h("p.banner.good", {}, h("strong", {}, "Healthy."), " No problems found.", hidden);
  const share = (all, isUp) => (all.length ? `${all.filter(isUp).length} of ${all.length}` : UNKNOWN);
  return [
    h("div.stack", { role: "status" }, problems.length ? problems : fine),
    facts([
      ["Brokers up", share(status.brokers, (broker) => broker.state === "up")],
      ["Controllers up", share(status.voters, (voter) => voter.up)],
      ["Topics", number(status.topics)],
      ["Partitions", number(status.partitions)],
      ["Partitions moving", number(status.moving)],
    ]),
  ];
}
