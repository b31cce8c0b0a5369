"""Prometheus scrapes three loaded nodes. The last test kills one of them."""

import json
import math
import re

import pytest
from clients.tools import run_tool, table
from harness.broker import Broker
from harness.calls import wait_until
from harness.ports import HOST
from mirror.mirror import Mirror
from security.certificates import Authority
from security.listeners import ManyListeners, pem_keystore

from monitoring.load import GROUP, ORDERS, PAYMENTS, VALUE, WORKERS, Load, leave_a_queue
from monitoring.metrics import Scrape
from monitoring.prometheus import GRAFANA, MANUAL, Prometheus, promtool

pytestmark = pytest.mark.klamm_only
BOARDS = sorted((GRAFANA / "dashboards").glob("*.json"))
# Grafana's values for "All". The window is long, so that it holds the load however slow the tests.
VARIABLES = {"job": "klamm", "instance": ".*", "topic": ".*", "group": ".*", "mirror": ".*"}
VARIABLES |= {"__rate_interval": "10m"}


@pytest.fixture(scope="module")
def prometheus(cluster, tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("prometheus"), cluster.brokers) as running:
        yield running


@pytest.fixture(scope="module")
def load(cluster, prometheus):
    """Clients that have ended, after each node was scraped several times under their load."""
    leave_a_queue(cluster)
    load = Load(cluster)
    seen = [
        f'count(changes(klamm_topic_produced_records_total{{topic="{ORDERS}"}}[10m]) > 2) == 3',
        "changes(klamm_transactions_ended_total[10m]) > 0",
        "changes(klamm_group_partition_committed_offset[10m]) > 0",
    ]
    try:
        wait_until(lambda: all(map(prometheus.query, seen)), "scrapes under load", 180, 0.5)
    finally:
        load.stop()
    return load


@pytest.fixture
def prometheus_of_standby(cluster, load, tmp_path, tmp_path_factory):
    with Broker(
        "klamm", tmp_path, {"remote.log.storage.url": f"file://{tmp_path}/bucket"}
    ) as standby:
        Mirror(standby, cluster, "--topics", ORDERS).start()
        with Prometheus(tmp_path_factory.mktemp("prometheus"), [standby]) as running:
            expect(running, "sum(klamm_mirror_lag_records)", 0)
            yield running


def expect(prometheus, query, value):
    try:
        wait_until(lambda: prometheus.values(query) == [value], f"{query} == {value}", 60, 0.2)
    except TimeoutError as error:
        error.add_note(f"It is {prometheus.values(query)}")
        raise


def fill_in(query):
    return re.sub(r"\$(\w+)", lambda match: VARIABLES[match[1]], query)


def test_promtool_passes_the_metrics(cluster, load):
    for page in Scrape(cluster.brokers).pages:
        promtool("check", "metrics", stdin=page)


def test_the_manual_lists_what_is_exported(cluster, load, tmp_path):
    with_tls = ManyListeners("klamm", tmp_path / "tls")
    with_tls.listen("TLS", "SSL", pem_keystore(Authority(tmp_path).client("CN=broker")))
    with_tls.settings["remote.log.storage.url"] = f"file://{tmp_path}/bucket"
    with with_tls:
        Mirror(with_tls, cluster, "--topics", ORDERS).start()
        scrape = Scrape([*cluster.brokers, with_tls])
    meanings, exported = scrape.comments("HELP"), {}
    for name, kind in scrape.comments("TYPE").items():
        samples = scrape.find(f"{name}_count" if kind == "histogram" else name)
        (labels,) = {tuple(each.labels) for each in samples}
        exported[name] = (kind, ", ".join(f"`{label}`" for label in labels), meanings[name])
    rows = re.findall(r"^\| `(\w+)` \| (\w+) \| (.*?) ?\| (.*) \|$", MANUAL.read_text(), re.M)
    assert {name: tuple(rest) for name, *rest in rows if "_" in name} == exported


@pytest.mark.parametrize("path", BOARDS, ids=lambda path: path.stem)
def test_every_query_of_a_dashboard_returns_data(prometheus, load, path, request):
    if path.stem in ("mirrors", "bucket"):
        prometheus = request.getfixturevalue("prometheus_of_standby")
    board = json.loads(path.read_text())
    queries = [each["expr"] for panel in board["panels"] for each in panel.get("targets", [])]
    assert len(queries) > 10
    for variable in board["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert prometheus.api(f"label/{label}/values", **{"match[]": fill_in(series)})
    for query in map(fill_in, queries):
        # A scrape that times out on a busy machine hides its series until the next.
        wait_until(lambda q=query: any(map(math.isfinite, prometheus.values(q))), query, 30, 0.5)


def test_counters_match_what_the_clients_sent(prometheus, load):
    for topic in ORDERS, PAYMENTS:
        of_topic = f'{{topic="{topic}"}}'
        expect(prometheus, f"sum(klamm_topic_produced_records_total{of_topic})", load.sent[topic])
    of_orders = f'{{topic="{ORDERS}"}}'
    expect(prometheus, f"sum(klamm_partition_end_offset{of_orders})", load.sent[ORDERS])
    expect(prometheus, 'sum(klamm_transactions_ended_total{outcome="commit"})', load.transactions)

    produced = f"sum(klamm_topic_produced_bytes_total{of_orders})"
    expect(prometheus, f"{produced} > bool {load.sent[ORDERS] * len(VALUE)}", 1)
    expect(prometheus, f"sum(klamm_topic_size_bytes{of_orders}) / {produced}", 3)
    expect(
        prometheus, f"sum(klamm_topic_replicated_bytes_total{of_orders}) / {produced} >= bool 2", 1
    )
    # A consumer fetches ahead of what it hands out.
    fetched = f"sum(klamm_topic_fetched_records_total{of_orders})"
    assert load.consumed > 0
    expect(prometheus, f"{fetched} >= bool {load.consumed}", 1)


def test_lag_matches_kafkas_tool(cluster, prometheus, load):
    """Each node leads one partition, so the coordinator must ask the two others."""
    rows = table(run_tool(cluster.address, f"consumer-groups --describe --group {GROUP}"))
    assert rows
    for row in rows:
        labels = f'{{group="{GROUP}",topic="{row["TOPIC"]}",partition="{row["PARTITION"]}"}}'
        expect(prometheus, f"klamm_group_partition_lag_records{labels}", int(row["LAG"]))
        offset = int(row["CURRENT-OFFSET"])
        expect(prometheus, f"klamm_group_partition_committed_offset{labels}", offset)
    total = sum(int(row["LAG"]) for row in rows)
    assert total > 0
    expect(prometheus, f'klamm_group_lag_records{{group="{GROUP}"}}', total)


def test_a_queue_counts_what_became_of_its_records(prometheus, load):
    of_group = f'{{group="{WORKERS}"}}'
    expect(prometheus, f"max(klamm_queue_oldest_age_seconds{of_group}) > bool 3600", 1)
    for name, value in {
        "depth_records": 2,
        "in_flight_records": 0,
        "waiting_records": 0,
        "redeliveries_total": 2,
        "dead_letters_total": 1,
        "pending_dead_letters": 0,
    }.items():
        expect(prometheus, f"sum(klamm_queue_{name}{of_group})", value)


def test_killing_a_broker_fires_its_alerts(cluster, prometheus, load):
    assert prometheus.alerts('severity="critical"') == {}
    expect(prometheus, "sum(klamm_raft_leader)", 1)
    victim = next(node for node in cluster.brokers if node is not cluster.raft_leader())
    led = Scrape([victim]).total("klamm_broker_leaders")
    victim.kill()

    def firing():
        return prometheus.alerts('alertstate="firing"')

    wait_until(lambda: {"KlammBrokerDown", "KlammNodeUnreachable"} <= {*firing()}, "alerts", 180, 1)
    assert firing()["KlammBrokerDown"]["broker"] == str(victim.id)
    assert prometheus.query(f'ALERTS{{instance="{HOST}:{victim.http_port}",alertstate="firing"}}')
    assert {*prometheus.alerts('severity="critical"')} == {"KlammBrokerDown"}
    expect(prometheus, 'count(ALERTS{alertname="KlammPartitionsUnderReplicated"})', 1)
    (partitions,) = prometheus.values("max(klamm_cluster_partitions)")
    expect(prometheus, "max(klamm_cluster_under_replicated_partitions)", partitions)
    expect(prometheus, "sum(klamm_isr_shrinks_total)", partitions)
    expect(prometheus, "sum(klamm_leader_changes_total)", led)

    cluster.start()
    expect(prometheus, "sum(klamm_isr_expansions_total)", partitions)
    healed = 'alertname=~"Klamm(BrokerDown|NodeUnreachable|Partitions.*)"'
    wait_until(lambda: not prometheus.alerts(healed), "the alerts to end", 60, 0.5)
