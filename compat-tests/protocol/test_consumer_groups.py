"""What a group on the consumer protocol does in its own time, and how offsets expire."""

import pytest
from harness import calls
from harness.admin_calls import GROUP, TOPIC, set_config
from harness.calls import commit_request, committed, create_topic, describe_group, wait_until
from harness.codes import UNKNOWN_MEMBER_ID
from harness.consumer import Consumer, describe_consumers, settle
from harness.records import read_records
from harness.wire import Connection

from protocol.offsets_topic import GROUP_METADATA, OFFSET_COMMIT, records_of


def wait_for_assignment(member, topic, partitions):
    def has_it():
        member.acknowledge()
        return member.partitions(topic) == partitions

    # Kafka matches a pattern against new topics at most every ten seconds.
    wait_until(has_it, f"{member.id} to have {partitions}", pause=0.05)


def test_a_pattern_picks_up_topics_that_come_grow_and_go(connection, topic, name):
    member = Consumer(connection, name, "a", [])
    member.beat(subscribed_topic_regex=rf"\Q{name}\E(-\d+)?")
    wait_for_assignment(member, topic, {0, 1})

    unmatched, later = (create_topic(connection, f"{name}-{each}") for each in ("1x", "1"))
    wait_for_assignment(member, later, {0})
    assert member.partitions(unmatched) == set()
    grown = [{"name": later.name, "count": 3, "assignments": None}]
    connection.call("CreatePartitions", 3, topics=grown, timeout_ms=30_000)
    wait_for_assignment(member, later, {0, 1, 2})
    connection.call("DeleteTopics", 5, topic_names=[topic.name], timeout_ms=30_000)
    wait_for_assignment(member, topic, set())


def test_a_member_that_keeps_a_revoked_partition_is_removed(connection, topic, name):
    slow, other = (Consumer(connection, name, each, [topic.name]) for each in "ab")
    slow.beat(rebalance_timeout_ms=200)
    wait_for_assignment(slow, topic, {0, 1})
    other.beat()
    wait_until(lambda: slow.attempt()["error_code"] == UNKNOWN_MEMBER_ID, "the removal")
    wait_for_assignment(other, topic, {0, 1})


def test_a_group_sets_its_own_heartbeat_interval(connection, topic, name):
    member = Consumer(connection, name, "a", [topic.name])
    assert member.beat()["heartbeat_interval_ms"] == 5000
    set_config(connection, GROUP, name, "consumer.heartbeat.interval.ms", "7000")
    wait_until(lambda: member.beat()["heartbeat_interval_ms"] == 7000, "the new interval")


@pytest.fixture
def sweeping(new_broker):
    settings = {
        "offsets.retention.check.interval.ms": 200,
        "offsets.topic.num.partitions": 1,
        "log.cleaner.backoff.ms": 100,
    }
    broker = new_broker(settings).start()
    with Connection(broker.port) as connection:
        calls.wait_for_coordinators(connection)
        topic = calls.create_served_topic(connection, "topic", 2)
    return broker, topic


def test_offsets_and_groups_expire_and_a_live_group_outlasts_a_restart(sweeping):
    broker, topic = sweeping

    def commit(group, partition, retention_ms):
        request = commit_request(group, topic, {partition: 5})
        connection.call("OffsetCommit", 4, retention_time_ms=retention_ms, **request)

    with Connection(broker.port) as connection:
        member = Consumer(connection, "live", "a", [topic.name])
        member.beat(subscribed_topic_regex="to.*")
        wait_for_assignment(member, topic, {0, 1})
        commit("mixed", 0, 1)
        commit("mixed", 1, -1)
        wait_until(lambda: committed(connection, "mixed") == {(topic.name, 1): 5}, "the expiry")
        commit("doomed", 0, 2000)
    broker.kill()

    with Connection(broker.start().port) as connection:
        # No request reaches the coordinator here, so it must load the group by itself.
        wait_until(lambda: calls.is_served(connection, calls.OFFSETS_TOPIC), "the offsets topic")
        wait_until(lambda: records_of(connection, "doomed", GROUP_METADATA), "the tombstone")
        for kind in (OFFSET_COMMIT, GROUP_METADATA):
            assert records_of(connection, "doomed", kind)[-1][1] is None
        assert describe_group(connection, "doomed")["group_state"] == "Dead"
        assert committed(connection, "mixed") == {(topic.name, 1): 5}

        member.connection = connection
        settle(member)
        assert member.partitions(topic) == {0, 1}
        member.leave()
        wait_until(lambda: describe_consumers(connection, "live")["error_code"], "its deletion")


@pytest.mark.klamm_only
def test_a_group_in_mid_rebalance_loads_from_a_compacted_log(sweeping):
    broker, topic = sweeping
    with Connection(broker.port) as connection:
        first, gone, second = (Consumer(connection, "group", each, [topic.name]) for each in "abc")
        settle(first, gone)
        gone.leave()
        settle(first)
        for offset in range(20):
            first.commit(topic, {0: offset})
        second.beat()
        first.beat()
        before = describe_consumers(connection, "group")
        assert before["group_state"] == "Reconciling"

        def is_compacted():
            found = calls.fetch(connection, calls.Topic(calls.OFFSETS_TOPIC))
            records = read_records(found["records"])
            return len({each["key"] for each in records if each["value"]}) == len(records)

        assert not is_compacted()
        for setting in ("delete.retention.ms", "max.compaction.lag.ms"):
            set_config(connection, TOPIC, calls.OFFSETS_TOPIC, setting, "1")
        wait_until(is_compacted, "one record for each key, and no tombstone", pause=0.05)
    broker.kill()

    with Connection(broker.start().port) as connection:
        calls.wait_for_coordinators(connection)
        assert describe_consumers(connection, "group") == before
        assert committed(connection, "group") == {(topic.name, 0): 19}
        first.connection = second.connection = connection
        second.beat()
        assert second.partitions(topic) == set()
        settle(first, second)
        assert sorted([*first.partitions(topic), *second.partitions(topic)]) == [0, 1]
