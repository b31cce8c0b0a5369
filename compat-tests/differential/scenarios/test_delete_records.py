"""DeleteRecords, and what the other APIs say of a log that no longer starts at 0."""

import pytest
from harness.calls import (
    EARLIEST,
    EARLIEST_LOCAL,
    LATEST,
    MAX_TIMESTAMP,
    OFFSETS_TOPIC,
    fetch,
    fetch_topic,
    init_producer,
    list_offset,
    produce,
)
from harness.records import YESTERDAY, batch_of
from harness.storage_calls import HIGH_WATERMARK, delete_records, deletion, start_offset

from differential.logs import TIMES, filled, produce_at
from differential.versions import VERSIONS, every_version

STARTS = {"in-first": 1, "between": 3, "at-greatest": 4, "past-greatest": 5, "last": 8, "all": 9}
every_start = pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)


def trimmed(pair, start, codec="none"):
    topic = pair.topic()
    for times in TIMES:
        produce_at(pair, topic, times, codec=codec)
    assert delete_records(pair, topic, start)["low_watermark"] == start
    return topic


@every_version("DeleteRecords")
def test_delete_records(pair, version):
    topic, empty = filled(pair, partitions=2), pair.topic("empty")

    def ask(*topics, timeout_ms=30_000):
        pair.call("DeleteRecords", version, topics=list(topics), timeout_ms=timeout_ms)

    for offset in (0, 2, 2, 1, 3, 7, -2, 2**63 - 1, HIGH_WATERMARK, 6, 0):
        ask(deletion(topic.name, {0: offset}))
        start_offset(pair, topic)
    for offset in (0, HIGH_WATERMARK, 1):
        ask(deletion(empty.name, {0: offset}))
    ask(deletion(topic.name, {1: 1, 2: 0, -1: 0}), deletion(pair.name("unknown"), {0: 0}))
    ask(deletion(topic.name, {0: 7, 1: 2}))
    ask(deletion("bad name", {0: 0}), deletion("", {0: 0}))
    ask(deletion(topic.name, {}))
    ask()
    start_offset(pair, topic, 1)


def test_partition_named_twice(pair):
    topic = filled(pair)
    for offsets in ([1, 2], [4, 3], [9, 5]):
        topics = [deletion(topic.name, {0: each}) for each in offsets]
        pair.call("DeleteRecords", 2, topics=topics, timeout_ms=30_000)
        start_offset(pair, topic)


@pytest.mark.parametrize("policy", ["compact", "compact,delete", ""])
def test_cleanup_policies(pair, policy):
    topic = pair.topic(configs={"cleanup.policy": policy})
    for offset in (0, 1, -2, HIGH_WATERMARK):
        delete_records(pair, topic, offset)


def test_internal_topic(pair):
    pair.call("DeleteRecords", 2, topics=[deletion(OFFSETS_TOPIC, {0: 0, 50: 0})])


@every_start
def test_fetch(pair, start):
    topic = trimmed(pair, start)
    for offset in range(11):
        fetch(pair, topic, offset)
    for version in VERSIONS["Fetch"]:
        for offset in (start - 1, start):
            pair.call("Fetch", version, topics=[fetch_topic(topic, {0: offset})], isolation_level=1)
    for offset in (start - 1, start):
        pair.call("Fetch", 12, topics=[fetch_topic(topic, {0: offset}, last_fetched_epoch=0)])


def test_a_fetch_session_learns_of_the_new_start(pair):
    topic = filled(pair, partitions=2)
    wanted = fetch_topic(topic, {0: 6, 1: 6})
    session = pair.call("Fetch", 12, topics=[wanted], session_epoch=0)["session_id"]
    delete_records(pair, topic, 3, partition=1)
    for epoch in (1, 2):
        pair.call("Fetch", 12, session_id=session, session_epoch=epoch)


@every_start
@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_list_offsets(pair, start, codec):
    topic = trimmed(pair, start, codec)
    for timestamp in (EARLIEST, EARLIEST_LOCAL, LATEST, 0):
        list_offset(pair, topic, timestamp)
    # Otherwise Kafka names the deleted record, until its segment goes. `lifecycle/` has that case.
    if start <= STARTS["at-greatest"]:
        list_offset(pair, topic, MAX_TIMESTAMP)
    for time in range(10, 110, 10):
        list_offset(pair, topic, YESTERDAY + time)
    produce_at(pair, topic, [100])
    for timestamp in (EARLIEST, MAX_TIMESTAMP, 0):
        list_offset(pair, topic, timestamp)


@every_start
def test_offset_for_leader_epoch(pair, start):
    topic = trimmed(pair, start)
    for _ in range(2):
        for epoch in (0, 1):
            wanted = {"partition": 0, "leader_epoch": epoch, "current_leader_epoch": -1}
            topics = [{"topic": topic.name, "partitions": [wanted]}]
            pair.call("OffsetForLeaderEpoch", 4, replica_id=-1, topics=topics)
        produce(pair, topic, batch_of(b"later"))


@pytest.mark.parametrize("start", [1, 2, 4])
def test_producers_are_remembered(pair, start):
    topic, producer = pair.topic(), init_producer(pair)["producer_id"]

    def send(sequence):
        numbered = {"producer_id": producer, "producer_epoch": 0, "base_sequence": sequence}
        produce(pair, topic, batch_of(b"a", b"b", **numbered))

    send(0)
    send(2)
    delete_records(pair, topic, start)
    for sequence in (2, 0, 9, 4):
        send(sequence)
    fetch(pair, topic, start)
