"""Fetch outside a session, and OffsetForLeaderEpoch."""

from uuid import UUID

import pytest
from harness.calls import Topic, fetch_topic, produce
from harness.records import Batch

from differential.logs import BATCH, filled
from differential.versions import every_version

SIZE = len(bytes(BATCH))


@every_version("Fetch")
def test_fetch(pair, version):
    topic = filled(pair)
    unknown = Topic(pair.name("unknown"), UUID(int=7 << 100))

    def ask(*topics, **fields):
        pair.call("Fetch", version, topics=list(topics), **fields)

    for isolation_level in (0, 1):
        for offset in (0, 3, 6, 7, -1):
            ask(fetch_topic(topic, {0: offset}), isolation_level=isolation_level)
        ask(fetch_topic(topic, {1: 0}), isolation_level=isolation_level)
    ask(fetch_topic(topic, {-1: 0, 0: 0, 9: 0}), fetch_topic(unknown, {0: 0}))
    ask(fetch_topic(Topic("bad name"), {0: 0}))
    for epoch in (0, 1):
        ask(fetch_topic(topic, {0: 4}, current_leader_epoch=epoch))
    ask(fetch_topic(topic, {0: 4}), rack_id="rack")
    ask(fetch_topic(topic, {0: 6}), max_wait_ms=10, min_bytes=1)
    ask(fetch_topic(topic, {}))
    ask()


def test_errors_do_not_wait(pair):
    topic = filled(pair)
    for offsets in ({0: 7}, {1: 0}, {}):
        topics = [fetch_topic(topic, offsets)]
        pair.call("Fetch", 12, topics=topics, max_wait_ms=60_000, min_bytes=1)


@pytest.mark.parametrize("limit", [0, 1, SIZE - 1, SIZE, 2 * SIZE - 1, 2 * SIZE, 4 * SIZE])
def test_size_limits(pair, limit):
    topic = filled(pair, partitions=2)
    for offsets in ({0: 0, 1: 0}, {1: 1, 0: 0}, {0: 6, 1: 0}):
        pair.call("Fetch", 12, topics=[fetch_topic(topic, offsets, partition_max_bytes=limit)])
        pair.call("Fetch", 12, topics=[fetch_topic(topic, offsets)], max_bytes=limit)


def test_last_fetched_epoch(pair):
    topic = filled(pair)
    for epoch, offset in [(0, 4), (0, 6), (0, 9), (1, 4)]:
        pair.call("Fetch", 12, topics=[fetch_topic(topic, {0: offset}, last_fetched_epoch=epoch)])


def test_id_of_a_deleted_topic(pair):
    old = filled(pair)
    pair.call("DeleteTopics", 5, topic_names=[old.name], timeout_ms=30_000)
    new = pair.topic()
    pair.call("Fetch", 13, topics=[fetch_topic(old, {0: 0}), fetch_topic(new, {0: 0})])


@pytest.mark.parametrize("stored", ["producer", "zstd"])
def test_zstd_for_old_clients(pair, stored):
    topic = pair.topic(configs={"compression.type": stored})
    produce(pair, topic, Batch(codec="zstd"))
    for version in (9, 10):
        pair.call("Fetch", version, topics=[fetch_topic(topic, {0: 0})])


@every_version("OffsetForLeaderEpoch")
def test_offset_for_leader_epoch(pair, version):
    full, empty = filled(pair), pair.topic("empty")

    def ask(name, epoch, partition=0, current=-1):
        wanted = {"partition": partition, "leader_epoch": epoch, "current_leader_epoch": current}
        topics = [{"topic": name, "partitions": [wanted]}]
        pair.call("OffsetForLeaderEpoch", version, replica_id=-1, topics=topics)

    for epoch in (0, 1, -1):
        ask(full.name, epoch)
        ask(empty.name, epoch)
    for current in (0, 1):
        ask(full.name, 0, current=current)
    ask(full.name, 0, partition=1)
    ask(pair.name("unknown"), 0)
