"""What clients push (KIP-714) shows in the scrape, within bounds, and cannot spoil it."""

import gzip
import math
import subprocess

import confluent_kafka
import pytest
from harness import calls, codes
from harness.broker import ROOT
from harness.cluster import wait_for
from harness.telemetry import ask, metric, push, subscribe

from monitoring.metrics import Scrape
from monitoring.prometheus import promtool

pytestmark = pytest.mark.klamm_only
EVERYTHING = {"metrics": "*", "interval.ms": "100"}
GZIP = 1


def pushed(cluster):
    return [it for it in Scrape(cluster.brokers).samples if it.name.startswith("klamm_telemetry_")]


@pytest.fixture
def subscribed(lone):
    cluster = lone({"metrics.max.series": 1000, "telemetry.max.bytes": 100_000})
    with cluster.connect() as connection:
        subscribe(connection, "all", EVERYTHING)
        yield cluster, connection


def test_real_clients_push(cluster):
    with cluster.connect() as connection:
        calls.create_topic(connection, "orders", 3)
        subscribe(connection, "real", EVERYTHING | {"match": "client_id=real-.*"})
    address = cluster.brokers[0].address
    sent = "klamm_telemetry_producer_topic_record_send_total"

    def has_pushed_its_total():
        return 50 in Scrape(cluster.brokers).values(sent, client_id="real-java", topic="orders")

    command = [ROOT / "scripts/kafka", "console-producer", "--bootstrap-server", address]
    command += ["--topic", "orders", "--command-property", "client.id=real-java"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as java:
        java.stdin.write(b"record\n" * 50)
        wait_for(has_pushed_its_total, "a push from Java")
    assert Scrape(cluster.brokers).comments("TYPE")[sent] == "counter"

    producer = confluent_kafka.Producer({"bootstrap.servers": address, "client.id": "real-c"})
    producer.produce("orders", b"record")
    assert producer.flush(30) == 0
    connections = "klamm_telemetry_producer_connection_creation_total"
    wait_for(lambda: Scrape(cluster.brokers).find(connections, client_id="real-c"), "a push")


def test_a_push_replaces_the_last_and_a_subscription_outlasts_a_restart(subscribed):
    cluster, connection = subscribed
    asked = ask(connection)
    assert not asked["delta_temporality"]
    first = metric("org.apache.kafka.a.b", 1.5, {"node.id": "1"}, {"group_id": "g"})
    assert push(connection, asked, gzip.compress(first), compression_type=GZIP) == 0
    ((name, labels, value),) = pushed(cluster)
    assert len(labels.pop("client_instance_id")) == 22
    own = {"client_id": "wire", "principal": "User:ANONYMOUS"}
    assert labels == own | {"node_id": "1", "group_id": "g"}
    assert (name, value) == ("klamm_telemetry_a_b", 1.5)
    assert push(connection, asked, metric("c", 2), terminating=True) == 0
    assert [each.name for each in pushed(cluster)] == ["klamm_telemetry_c"]

    cluster[1].kill()
    cluster.start()
    with cluster.connect() as again:
        assert push(again, asked, first) == 0


def test_a_client_that_reconnects_may_ask_at_once(lone):
    cluster = lone()
    with cluster.connect() as first:
        instance_id = ask(first)["client_instance_id"]
        assert ask(first, instance_id)["error_code"] == codes.THROTTLING_QUOTA_EXCEEDED
    with cluster.connect() as second:
        wait_for(lambda: not ask(second, instance_id)["error_code"], "the end of the first")


def test_without_a_subscription_a_client_adds_no_series(lone):
    cluster = lone()
    with cluster.connect() as connection:
        assert push(connection, ask(connection), metric("a", 1)) == 0
    assert pushed(cluster) == []


def test_no_push_spoils_the_page(subscribed):
    cluster, connection = subscribed
    text = 'a"} 1\nklamm_forged{b="\\'
    forged = {"client_id": "x", "__name__": "x", "a.b": "1", "a_b": "2", "1": "x", "empty": ""}
    payload = [
        metric(text, 1, {text: text}),
        metric("same", 1, forged, forged),
        metric("same", 2, {"a-b": "1"}, is_counter=True),
        metric("", 3),
        metric("n" * 10_000, 4, {f"label{n}": "v" * 1000 for n in range(50)}),
        *(metric("not finite", value) for value in (math.nan, math.inf)),
    ]
    assert push(connection, ask(connection), b"".join(payload)) == 0
    found = Scrape(cluster.brokers)
    assert sorted(each.value for each in pushed(cluster)) == [1, 2, 3, 4]
    assert {each.labels["client_id"] for each in pushed(cluster)} == {"wire"}
    assert not found.find("klamm_forged") and max(map(len, found.lines)) < 5000
    promtool("check", "metrics", stdin=found.pages[0], may_have_lint=True)


def test_limits(subscribed):
    cluster, connection = subscribed
    for code, payload, codec in [
        (codes.TELEMETRY_TOO_LARGE, gzip.compress(bytes(100_001)), GZIP),
        (codes.INVALID_RECORD, b"not gzip", GZIP),
        (codes.INVALID_RECORD, b"\xff", 0),
    ]:
        assert push(connection, ask(connection), payload, compression_type=codec) == code
    many = b"".join(metric("a", number, {"n": str(number)}) for number in range(400))
    for _ in range(3):
        assert push(connection, ask(connection), many) == 0
    assert len(pushed(cluster)) == 800
    assert Scrape(cluster.brokers).total("klamm_scrape_omitted_series", detail="client") == 400
