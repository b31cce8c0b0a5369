"""A wrong clock deletes nothing, and neither a backfill nor a copy has the wrong age."""

import time

import pytest
from chaos.clock import DAY_SECONDS, YEAR_SECONDS, Clock
from cli.command import Klamm
from cli.problems import await_status
from cluster.replicated import Replicated
from harness import calls
from harness.cluster import wait_for
from harness.records import HOUR, Batch
from monitoring.metrics import Scrape
from monitoring.routes import coordinator

from lifecycle.log import Log, keyed
from lifecycle.settings import brisk
from lifecycle.witness import wait_for_retention

pytestmark = pytest.mark.klamm_only
SETTINGS = brisk("klamm") | {"offsets.retention.check.interval.ms": 100}
# Many rounds of the checks of retention and of offsets.
JUMP_SECONDS = 2


def give_clocks(cluster):
    clocks = {id: Clock(node.log.parent) for id, node in cluster.nodes.items()}
    for id, clock in clocks.items():
        cluster[id].env = clock.env()
    return clocks


def test_a_backfill_is_kept_for_the_whole_retention_period(broker, new_log):
    log = new_log()
    log.write([keyed("backfill", age_ms=8 * 24 * HOUR)])
    log.write([keyed("new")])
    wait_for_retention(broker)
    log.assert_holds_all_from(0)
    log.configure("retention.ms", 1)
    log.wait_for_start(2)
    said = f'retention deletes records topic="{log.topic.name}"'
    wait_for(lambda: said in broker.log.read_text(), "the log line")


@pytest.mark.parametrize("nodes", [1, 2, 3])
def test_a_node_whose_clock_jumps_deletes_nothing_and_is_reported(new_cluster, nodes):
    cluster = new_cluster(SETTINGS, combined=nodes)
    clocks = give_clocks(cluster)
    klamm, node = Klamm(cluster.start().address), coordinator(cluster, "group")
    partition = Replicated(cluster, [node.id])
    log = Log(cluster, partition.topic)
    producer = log.new_producer()
    log.write([keyed("kept")], **producer)
    with node.connect() as connection:
        request = calls.commit_request("group", log.topic, {0: 1})
        connection.call("OffsetCommit", 8, **request)
        assert calls.committed(connection, "group") == {(log.topic.name, 0): 1}

        clocks[node.id].set(YEAR_SECONDS)
        time.sleep(JUMP_SECONDS)
        log.assert_holds_all_from(0)
        assert calls.committed(connection, "group") == {(log.topic.name, 0): 1}
    assert log.produce(Batch(log.written, **producer))["base_offset"] == 0, "a retry is known"
    await_status(klamm, 3, {"clock-skew"})
    assert f"clock of node {node.id} " in klamm.attempt("status").stdout.decode()
    scrape = Scrape([node])
    assert scrape.total("klamm_clock_doubted") == 1
    assert abs(scrape.total("klamm_clock_skew_seconds") - YEAR_SECONDS) < 60

    # What came while the clock was wrong must not be kept for a year.
    log.write([keyed("during")])
    clocks[node.id].set(0)
    await_status(klamm, 0, set())
    log.write([keyed("after")])
    log.configure("retention.ms", 1)
    log.wait_for_start(3)


def test_a_node_that_starts_with_a_wrong_clock_deletes_nothing(new_cluster):
    cluster = new_cluster(SETTINGS)
    clocks = give_clocks(cluster)
    log = Log(cluster, Replicated(cluster.start(), [1]).topic)
    log.write([keyed("kept")])
    cluster[1].stop()
    clocks[1].set(YEAR_SECONDS)
    cluster.start()
    time.sleep(JUMP_SECONDS)
    log.assert_holds_all_from(0)


def test_a_new_replica_knows_when_the_records_arrived(new_cluster):
    cluster = new_cluster(SETTINGS, combined=1, brokers=1)
    clocks = give_clocks(cluster)
    for clock in clocks.values():
        clock.set(-2 * DAY_SECONDS)
    partition = Replicated(cluster.start(), [1])
    log = Log(cluster, partition.topic)
    log.write([keyed("old", age_ms=48 * HOUR)])
    for id in (2, 1):
        cluster[id].stop()
        clocks[id].set(0)
    cluster.start()
    log.write([keyed("backfill", age_ms=48 * HOUR)])

    assert partition.reassign([2]) == 0
    partition.wait_for_replicas(2)
    log.configure("retention.ms", 24 * HOUR)
    log.wait_for_start(1)
    log.assert_holds_all_from(1)
