"""ListOffsets."""

import pytest
from harness.calls import LATEST, MAX_TIMESTAMP, Topic, list_offset, list_offsets_request, produce
from harness.records import CODECS, HOUR, YESTERDAY, Batch, Record

from differential.logs import produce_at
from differential.versions import every_version


@every_version("ListOffsets")
def test_list_offsets(pair, version):
    topic = pair.topic(partitions=2)
    produce_at(pair, topic, [10, 30, 20])

    def ask(*arguments, isolation_level=0, **extra):
        request = list_offsets_request(*arguments, **extra)
        pair.call("ListOffsets", version, isolation_level=isolation_level, **request)

    for timestamp in [-1, -2, -3, -4, -5, -6, -7, 0, YESTERDAY + 11, YESTERDAY + 31]:
        ask(topic, timestamp, 0)
        ask(topic, timestamp, 1)
    ask(topic, LATEST, isolation_level=1)
    ask(topic, YESTERDAY, isolation_level=1)
    for epoch in (0, 1):
        ask(topic, LATEST, current_leader_epoch=epoch)
    ask(topic, LATEST, 2)
    ask(topic, -7, 2)
    ask(Topic(pair.name("unknown")), LATEST)
    ask(Topic("bad name"), LATEST)


def test_partition_named_twice(pair):
    partitions = [{"partition_index": index, "timestamp": LATEST} for index in (0, 1, 0)]
    topics = [{"name": pair.topic(partitions=2).name, "partitions": partitions}]
    pair.call("ListOffsets", 9, replica_id=-1, topics=topics)
    pair.call("ListOffsets", 9, replica_id=-1, topics=[])


@pytest.mark.parametrize("codec", CODECS)
def test_by_time_inside_batches(pair, codec):
    topic = pair.topic()
    for times in ([10, 30, 20], [15, 15], [40, 60, 60, 50], [60, 5]):
        produce_at(pair, topic, times, codec=codec)
        list_offset(pair, topic, MAX_TIMESTAMP)
    produce_at(pair, topic, [70, 80], codec=codec, header={"max_timestamp": -1})
    for time in range(0, 90, 5):
        list_offset(pair, topic, YESTERDAY + time)
    list_offset(pair, topic, MAX_TIMESTAMP)


def test_records_without_timestamps(pair):
    topic = pair.topic()
    produce(pair, topic, Batch([Record(timestamp=-1)] * 2))
    for timestamp in (0, MAX_TIMESTAMP):
        list_offset(pair, topic, timestamp)


def test_by_the_brokers_clock(pair):
    topic = pair.topic(configs={"message.timestamp.type": "LogAppendTime"})
    produce_at(pair, topic, [10, 30, 20])
    for timestamp in (YESTERDAY + 25, YESTERDAY + HOUR, YESTERDAY + 48 * HOUR, MAX_TIMESTAMP):
        list_offset(pair, topic, timestamp)
