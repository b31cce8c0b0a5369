"""Lag where the coordinator is not the leader. Partition N of each topic is on node N + 1 alone."""

import time

import pytest
from cli.witness import Witness
from clients.admin import unique
from harness import calls
from harness.acl_calls import AUTHORIZER
from harness.cluster import wait_for
from harness.records import HOUR, YESTERDAY
from harness.sasl import PLAIN
from harness.schema import UNKNOWN_TAGS
from harness.transactions import COMMIT, TRANSACTION_KEY, Transactor
from harness.wire import Connection
from security.conftest import secured_cluster  # noqa: F401
from security.guarded import ALICE
from security.secured import NODE

from monitoring.metrics import Scrape
from monitoring.routes import commit, coordinator, place, write

pytestmark = pytest.mark.klamm_only
RECORDS, SECONDS = "klamm_group_partition_lag_records", "klamm_group_partition_lag_seconds"
LAG_TAG = 10_000


@pytest.fixture
def group():
    return unique("group")


@pytest.fixture
def topic(cluster):
    return filled(cluster)


def filled(cluster):
    """Each partition has ten records from yesterday, and then ten from an hour later."""
    topic = place(cluster, unique("topic"), [[1], [2], [3]])
    for partition in range(3):
        for timestamp in YESTERDAY, YESTERDAY + HOUR:
            write(cluster, topic, partition, 10, timestamp)
    return topic


def measured(cluster, group):
    """A scrape that knows the group's whole lag, and the times before and after it."""

    def attempt():
        before, scrape, after = time.time(), Scrape(cluster.live_brokers()), time.time()
        return scrape.find("klamm_group_lag_records", group=group) and (scrape, before, after)

    return wait_for(attempt, "the group's lag")


@pytest.mark.parametrize("turn", range(3))
def test_lag_in_records_and_seconds(cluster, topic, group, turn):
    """Over the three turns, each case is measured at home and by both peers."""
    old, newer, current = (str((turn + each) % 3) for each in range(3))
    commit(cluster, group, topic, {int(old): 9, int(newer): 10, int(current): 20})
    scrape, before, after = measured(cluster, group)
    assert scrape.by("partition", RECORDS, group=group) == {old: 11, newer: 10, current: 0}
    seconds = scrape.by("partition", SECONDS, group=group)
    assert before - 0.001 <= seconds[old] + YESTERDAY / 1000 <= after
    assert before - 0.001 <= seconds[newer] + (YESTERDAY + HOUR) / 1000 <= after
    assert seconds[current] == 0
    assert scrape.values("klamm_group_lag_records", group=group, topic=topic.name) == [21]
    assert scrape.values("klamm_group_lag_seconds", group=group) == [seconds[old]]


def test_offsets_outside_the_log(cluster, topic, group):
    with cluster[1].connect() as connection:
        cut = [{"name": topic.name, "partitions": [{"partition_index": 0, "offset": 15}]}]
        connection.call("DeleteRecords", 2, topics=cut, timeout_ms=30_000)
    commit(cluster, group, topic, {0: 2, 1: 2**63 - 1, 2: -1})
    scrape, before, after = measured(cluster, group)
    assert scrape.by("partition", RECORDS, group=group) == {"0": 5, "1": 0, "2": 20}
    oldest = scrape.total(SECONDS, group=group, partition="0")
    assert before - 0.001 <= oldest + (YESTERDAY + HOUR) / 1000 <= after


def test_partitions_without_a_commit_count_from_their_start(cluster, topic, group):
    commit(cluster, group, topic, {0: 20})
    scrape, _, _ = measured(cluster, group)
    assert scrape.by("partition", RECORDS, group=group) == {"0": 0, "1": 20, "2": 20}
    assert scrape.total("klamm_group_lag_records", group=group) == 40
    committed = scrape.by("partition", "klamm_group_partition_committed_offset", group=group)
    assert committed == {"0": 20}


def test_a_member_that_never_commits_has_lag(cluster, topic, group):
    consumer = Witness(cluster.address).consumer(group)
    consumer.subscribe([topic.name])
    wait_for(lambda: consumer.poll(0.1) is not None, "a record")
    assert measured(cluster, group)[0].total("klamm_group_lag_records", group=group) == 60
    consumer.close()


@pytest.mark.parametrize("ahead", [None, HOUR // 2], ids=["none", "future"])
def test_a_record_without_a_usable_time_counts_from_its_arrival(cluster, topic, group, ahead):
    first = time.time()
    write(cluster, topic, 1, 1, int(first * 1000) + ahead if ahead else -1)
    last = time.time()
    commit(cluster, group, topic, {1: 20})
    scrape, before, after = measured(cluster, group)
    seconds = scrape.total(SECONDS, group=group, partition="1")
    assert before - last - 0.001 <= seconds <= after - first + 0.001


def test_a_marker_at_the_end_is_no_lag_in_time(cluster, group):
    node = coordinator(cluster, group, TRANSACTION_KEY)
    topic = place(cluster, unique("topic"), [[node.id]])
    with node.connect() as connection:
        producer = Transactor(connection, group).start()
        producer.write(topic, b"one")
        producer.finish(COMMIT)
    commit(cluster, group, topic, {0: 1})
    scrape, _, _ = measured(cluster, group)
    assert (scrape.total(RECORDS, group=group), scrape.total(SECONDS, group=group)) == (1, 0)


def test_a_frozen_peer_leaves_a_gap_and_no_wrong_total(cluster, topic, group):
    commit(cluster, group, topic, {0: 1, 1: 1, 2: 1})
    home = coordinator(cluster, group)
    frozen = next(node for node in cluster.brokers if node not in (home, cluster.raft_leader()))
    others = {str(node.id - 1): 19 for node in cluster.brokers if node is not frozen}

    def partial():
        scrape = Scrape([home])
        return scrape.by("partition", RECORDS, group=group) == others and scrape

    measured(cluster, group)
    frozen.pause()
    try:
        scrape = wait_for(partial, "the lag on the other nodes")
    finally:
        frozen.resume()
    assert len(scrape.find("klamm_group_partition_committed_offset", group=group)) == 3
    assert scrape.find("klamm_group_lag_records", group=group) == []
    assert scrape.total("klamm_scrape_unmeasured_offsets") >= 1
    assert measured(cluster, group)[0].total("klamm_group_lag_records", group=group) == 57


def test_under_acls_only_nodes_may_ask_for_lag(secured_cluster, group):  # noqa: F811
    secured = secured_cluster(PLAIN, AUTHORIZER)
    cluster = secured.cluster
    commit(cluster, group, filled(cluster), {0: 1, 1: 2, 2: 3})
    scrape, _, _ = measured(cluster, group)
    assert scrape.total("klamm_group_lag_records", group=group) == 54

    def is_answered(user):
        with Connection(secured.ports[1]["INTERNAL"], key=secured.login(user)) as connection:
            asked = calls.list_offsets_request(calls.Topic("any"), calls.LATEST)
            reply = connection.call("ListOffsets", 9, **asked, **{UNKNOWN_TAGS: {LAG_TAG: b""}})
        # Anyone else gets an ordinary answer about the topic.
        return reply["topics"] == []

    assert (is_answered(NODE), is_answered(ALICE)) == (True, False)

    def logins():
        scrape = Scrape([cluster[1]])
        names = "klamm_logins_total", "klamm_failed_logins_total"
        return [scrape.total(name, listener="CLIENT") for name in names]

    accepted, failed = logins()
    cluster[1].connect().close()
    assert logins() == [accepted + 1, failed]
