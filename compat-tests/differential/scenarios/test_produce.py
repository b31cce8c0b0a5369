"""Produce with sound batches. Each scenario reads back what was stored."""

import time
from uuid import UUID

import pytest
from harness.calls import OFFSETS_TOPIC, Topic, end_offset, fetch, produce, produce_request
from harness.records import CODECS, HOUR, LOG_APPEND_TIME, YESTERDAY, Batch, Record, batch_of

from differential.versions import every_version

VARIED = [
    Record(b"value", b"key", YESTERDAY + 5),
    Record(None, None, YESTERDAY + 9),
    Record(b"", b"", YESTERDAY - 3),
    Record(bytes(range(256)) * 300, headers=[(b"a", b"1"), (b"a", None), (b"", b"")]),
]


@every_version("Produce")
def test_produce(pair, version):
    topic = pair.topic(partitions=2)
    unknown = Topic(pair.name("unknown"), UUID(int=7 << 100))

    def send(*arguments, **fields):
        pair.call("Produce", version, **produce_request(*arguments, **fields))

    send(topic, Batch(VARIED[:3]))
    send(topic, Batch(), acks=1)
    send(topic, Batch(codec="zstd"))
    send(topic, Batch(crc=1))
    send(topic, Batch([Record(timestamp=YESTERDAY + 48 * HOUR)]))
    for acks in (2, -2):
        send(topic, Batch(), acks=acks)
        send(unknown, Batch(), acks=acks)
    for partition in (2, -1):
        send(topic, Batch(), partition)
    send(unknown, Batch())
    send(Topic("bad name"), Batch())
    send(topic, Batch(), topic_data=[])
    fetch(pair, topic)


def test_partitions_fail_alone(pair):
    topic, other = pair.topic(partitions=3), pair.topic("other")
    batches = {0: Batch(), 1: Batch(crc=1), 2: Batch(codec="lz4"), 3: Batch()}
    data = [{"index": index, "records": batch} for index, batch in batches.items()]
    names = [topic.name, pair.name("unknown"), other.name]
    topic_data = [{"name": name, "partition_data": data} for name in names]
    pair.call("Produce", 12, acks=-1, timeout_ms=30_000, topic_data=topic_data)
    for partition in range(3):
        fetch(pair, topic, partition=partition)


def test_without_acknowledgement(pair):
    topic = pair.topic()
    pair.send("Produce", 12, **produce_request(topic, batch_of(b"a", b"b"), acks=0))
    pair.wait_until(lambda connection: end_offset(connection, topic) == 2, "the records")
    fetch(pair, topic)


def test_internal_topic(pair):
    produce(pair, Topic(OFFSETS_TOPIC), Batch([Record(key=b"key")]))


@pytest.mark.parametrize("stored", ["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"])
@pytest.mark.parametrize("clock", ["CreateTime", "LogAppendTime"])
def test_codecs(pair, stored, clock):
    topic = pair.topic(configs={"compression.type": stored, "message.timestamp.type": clock})
    for codec in CODECS:
        produce(pair, topic, Batch(VARIED, codec))
    fetch(pair, topic)


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_fields_that_the_broker_sets(pair, codec):
    topic = pair.topic()
    produce(pair, topic, Batch(VARIED[:3], codec, leader_epoch=7))
    for wrong in (-1, YESTERDAY, YESTERDAY + 100):
        produce(pair, topic, Batch(VARIED[:3], codec, header={"max_timestamp": wrong}))
    produce(pair, topic, Batch(VARIED[:3], codec, flags=LOG_APPEND_TIME))
    fetch(pair, topic)


@pytest.mark.parametrize("codec", ["none", "gzip"])
@pytest.mark.parametrize("clock", ["CreateTime", "LogAppendTime"])
def test_timestamp_bounds(pair, codec, clock):
    limits = {"message.timestamp.before.max.ms": str(48 * HOUR), "retention.ms": "-1"}
    topic = pair.topic(configs=limits | {"message.timestamp.type": clock})
    now = int(time.time() * 1000)
    early, soon, late = now - 49 * HOUR, now + HOUR // 2, now + 2 * HOUR
    for timestamps in ([soon], [late], [early], [soon, late, YESTERDAY, early], [-1], [-2], [0]):
        produce(pair, topic, Batch([Record(timestamp=each) for each in timestamps], codec))
    fetch(pair, topic)


@pytest.mark.parametrize("codec", ["none", "gzip"])
@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
def test_compacted_topics_need_keys(pair, codec, policy):
    topic = pair.topic(configs={"cleanup.policy": policy})
    keyed, late = Record(key=b"key"), Record(key=b"key", timestamp=YESTERDAY + 48 * HOUR)
    for records in ([Record()], [keyed, Record(), keyed, Record()], [Record(), late]):
        produce(pair, topic, Batch(records, codec))
    produce(pair, topic, Batch([keyed, Record(None, b"")], codec))
    fetch(pair, topic)


def test_size_limit(pair):
    exact = batch_of(b"x" * 900)
    topic = pair.topic(configs={"max.message.bytes": str(len(bytes(exact)))})
    produce(pair, topic, exact)
    produce(pair, topic, batch_of(b"x" * 901))
    produce(pair, topic, batch_of(b"x" * 901, crc=1))
    produce(pair, topic, batch_of(b"x" * 100_000, codec="zstd"))
    fetch(pair, topic)


def test_default_size_limit(pair):
    topic = pair.topic()
    overhead = len(bytes(batch_of(b"x" * 1_048_500))) - 1_048_500
    for size in (1_048_588, 1_048_589):
        produce(pair, topic, batch_of(b"x" * (size - overhead)))
    end_offset(pair, topic)


def test_size_limit_after_recompression(pair):
    topic = pair.topic(configs={"max.message.bytes": "1000", "compression.type": "uncompressed"})
    produce(pair, topic, batch_of(b"x" * 2000, codec="gzip"))
    end_offset(pair, topic)


def test_min_in_sync_replicas_above_the_replica_count(pair):
    topic = pair.topic(configs={"min.insync.replicas": "2"})
    for acks in (-1, 1):
        pair.call("Produce", 12, **produce_request(topic, Batch(), acks=acks))
    fetch(pair, topic)
