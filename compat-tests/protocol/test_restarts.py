"""What a broker remembers. It is filled once, stopped or killed, and then questioned."""

import dataclasses
import shutil
import time
from types import SimpleNamespace

import pytest
from harness import calls
from harness.broker import Broker
from harness.calls import create_served_topic, produce, stored_values, wait_until
from harness.codes import (
    FENCED_INSTANCE_ID,
    FENCED_LEADER_EPOCH,
    INVALID_PRODUCER_EPOCH,
    MESSAGE_TOO_LARGE,
    OUT_OF_ORDER_SEQUENCE_NUMBER,
)
from harness.member import Member, sync_all
from harness.records import YESTERDAY, Batch, Record, batch_of
from harness.wire import Connection

NOW = int(time.time() * 1000)
SETTINGS = {"group.min.session.timeout.ms": 100, "offsets.topic.num.partitions": 3}


def delete_topic(connection, name):
    connection.call("DeleteTopics", 5, topic_names=[name], timeout_ms=30_000)
    wait_until(lambda: calls.is_gone(connection, name), f"{name} to go")


def numbered(producer_id, sequence, epoch=1, timestamp=NOW):
    record = Record(b"%d" % sequence, timestamp=timestamp)
    return Batch([record], producer_id=producer_id, producer_epoch=epoch, base_sequence=sequence)


def stable_member(connection, group, **options):
    member = Member(connection, group, "a", **options)
    member.join()
    sync_all([member])
    return member


def fill(connection):
    old = SimpleNamespace(cluster_id=connection.call("DescribeCluster", 0)["cluster_id"])
    old.topic = create_served_topic(connection, "kept", 4, {"max.message.bytes": "1000"})
    old.producer_id = calls.init_producer(connection)["producer_id"]
    for sequence in range(7):
        for partition in (0, 3):
            produce(connection, old.topic, numbered(old.producer_id, sequence), partition)
    for times in ([10, 30], [20]):
        produce(connection, old.topic, Batch([Record(timestamp=YESTERDAY + t) for t in times]), 1)
    produce(connection, old.topic, batch_of(b"a", b"b"), 2)

    old.backfill = create_served_topic(connection, "backfill", configs={"retention.ms": "-1"})
    produce(connection, old.backfill, numbered(old.producer_id, 0, timestamp=0))

    for name in ("deleted", "recreated"):
        produce(connection, create_served_topic(connection, name), numbered(old.producer_id, 0))
        delete_topic(connection, name)
    old.recreated = create_served_topic(connection, "recreated")

    for offsets in ({0: 1, 1: 2}, {0: 5}):
        request = calls.commit_request("offsets", old.topic, offsets, committed_metadata="note")
        connection.call("OffsetCommit", 8, **request)
    old.dynamic = stable_member(connection, "dynamic")
    old.static = stable_member(connection, "static", instance_id="instance")
    stable_member(connection, "left").leave()
    stable_member(connection, "silent", session_timeout_ms=5000)
    return old


@pytest.fixture(scope="module", params=["stop", "kill"])
def old(request, kind, tmp_path_factory):
    """What `fill` made, and the `port` of the restarted broker."""
    with Broker(kind, tmp_path_factory.mktemp("restarts"), SETTINGS) as broker:
        with Connection(broker.port) as connection:
            calls.wait_for_coordinators(connection)
            made = fill(connection)
        getattr(broker, request.param)()
        made.port = broker.start().port
        with Connection(broker.port) as connection:
            calls.wait_for_coordinators(connection)
            wait_until(lambda: calls.is_served(connection, "kept", 4), "kept")
            wait_until(lambda: calls.is_served(connection, "recreated"), "recreated")
        yield made
    shutil.rmtree(broker.data)


@pytest.fixture
def connection(old):
    with Connection(old.port) as opened:
        yield opened


def test_ids_and_configs_stay(old, connection):
    assert connection.call("DescribeCluster", 0)["cluster_id"] == old.cluster_id
    assert calls.describe_topic(connection, "kept")["topic_id"] == old.topic.id
    assert produce(connection, old.topic, batch_of(b"x" * 1000))["error_code"] == MESSAGE_TOO_LARGE


@pytest.mark.klamm_only
def test_every_batch_that_could_be_in_flight_is_remembered(old, connection):
    """Kafka's snapshots keep only the last of a producer's five."""
    for sequence in range(2, 7):
        again = produce(connection, old.topic, numbered(old.producer_id, sequence), 3)
        assert (again["error_code"], again["base_offset"]) == (0, sequence)


def test_duplicates_are_dropped_and_gaps_refused(old, connection):
    def send(sequence, epoch=1):
        result = produce(connection, old.topic, numbered(old.producer_id, sequence, epoch))
        return result["error_code"], result["base_offset"]

    assert send(6) == (0, 6)
    assert send(1) == send(8) == (OUT_OF_ORDER_SEQUENCE_NUMBER, -1)
    assert send(7, epoch=0) == (INVALID_PRODUCER_EPOCH, -1)
    assert send(7) == (0, 7)
    assert stored_values(connection, old.topic) == [b"%d" % number for number in range(8)]


@pytest.mark.klamm_only
def test_a_producer_of_old_records_is_remembered_too(old, connection):
    """Kafka forgets it, because it ages producers by the timestamps of their records."""
    again = produce(connection, old.backfill, numbered(old.producer_id, 0, timestamp=0))
    assert (again["error_code"], again["base_offset"]) == (0, 0)
    assert stored_values(connection, old.backfill) == [b"0"]


def test_producer_ids_are_not_reused(old, connection):
    assert calls.init_producer(connection)["producer_id"] > old.producer_id


def test_lookups_by_time(old, connection):
    for timestamp in (YESTERDAY + 15, calls.MAX_TIMESTAMP):
        found = calls.list_offset(connection, old.topic, timestamp, partition=1)
        assert (found["offset"], found["timestamp"]) == (1, YESTERDAY + 30)


def test_the_leader_epoch_rises(old, connection):
    produce(connection, old.topic, batch_of(b"c"), 2)
    wanted = [{"topic": "kept", "partitions": [{"partition": 2, "leader_epoch": 0}]}]
    (ended,) = connection.call("OffsetForLeaderEpoch", 4, topics=wanted)["topics"][0]["partitions"]
    assert (ended["leader_epoch"], ended["end_offset"]) == (0, 2)
    stale = calls.fetch_topic(old.topic, {2: 0}, current_leader_epoch=0)
    (refused,) = connection.call("Fetch", 12, topics=[stale])["responses"][0]["partitions"]
    assert refused["error_code"] == FENCED_LEADER_EPOCH


def test_a_recreated_topic_is_empty_and_knows_no_producer(old, connection):
    for topic in (old.recreated, create_served_topic(connection, "deleted")):
        assert stored_values(connection, topic) == []
        produce(connection, topic, numbered(old.producer_id, 0, epoch=0))
        assert stored_values(connection, topic) == [b"0"]


def test_committed_offsets_stay(old, connection):
    reply = connection.call("OffsetFetch", 7, **calls.offset_fetch_request("offsets"))
    found = {
        (topic["name"], each["partition_index"], each["committed_offset"], each["metadata"])
        for topic in reply["topics"]
        for each in topic["partitions"]
    }
    assert found == {("kept", 0, 5, "note"), ("kept", 1, 2, "note")}


def test_a_member_goes_on_without_a_rebalance(old, connection):
    member = dataclasses.replace(old.dynamic, connection=connection)
    assert member.heartbeat()["error_code"] == 0
    assert member.sync()["assignment"] == member.share(member.generation)
    assert member.join()["generation_id"] == old.dynamic.generation + 1


def test_a_static_member_is_still_known_by_its_instance_id(old, connection):
    replaced = dataclasses.replace(old.static, connection=connection)
    restarted = dataclasses.replace(replaced, id="")
    assert restarted.join()["generation_id"] == replaced.generation
    assert restarted.sync()["assignment"] == replaced.share(replaced.generation)
    assert replaced.heartbeat()["error_code"] == FENCED_INSTANCE_ID


def test_an_empty_group_keeps_its_generation(old, connection):
    assert calls.describe_group(connection, "left")["group_state"] == "Empty"
    assert Member(connection, "left", "b").join()["generation_id"] == 3


def test_sessions_still_expire(old, connection):
    wait_until(
        lambda: calls.describe_group(connection, "silent")["group_state"] == "Empty", "expiry"
    )
