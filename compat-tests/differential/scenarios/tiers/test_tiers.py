"""Tiered topics. Each has old records in the remote tier alone, and newer ones only on disk."""

import pytest
from harness import calls
from harness.admin_calls import TOPIC, configs
from harness.calls import list_offsets_request, new_topic
from harness.records import YESTERDAY
from harness.storage_calls import delete_records, start_offset
from tiering.tiers import COLD, TIERED, change, configure, local_start

from differential.logs import produce_at


def make_cold(pair, topic):
    end = calls.end_offset(pair, topic)
    configure(pair, topic, COLD)
    pair.wait_until(lambda probe: local_start(probe, topic) == end, "the uploads")
    configure(pair, topic, {"local.retention.ms": "-2"})
    is_set = lambda probe: configs(probe, TOPIC, topic.name)["local.retention.ms"] == "-2"  # noqa: E731
    pair.wait_until(is_set, "the setting")


def fetch_one_batch(pair, topic, offset, **fields):
    """How many batches a fetch has beyond the first depends on each broker's segments."""
    wanted = calls.fetch_topic(topic, {0: offset}, partition_max_bytes=1)
    pair.call("Fetch", 12, topics=[wanted], max_wait_ms=5000, min_bytes=1, **fields)


def list_offsets(pair, topic, timestamps):
    for timestamp in timestamps:
        pair.call("ListOffsets", 11, **list_offsets_request(topic, timestamp))


@pytest.fixture
def topic(pair):
    made = pair.topic(configs=TIERED)
    list_offsets(pair, made, range(-5, 1))
    for times in ([10, 30, 20], [15, 15]), ([40, 90, 50], [60]):
        for batch in times:
            produce_at(pair, made, batch)
        make_cold(pair, made)
    produce_at(pair, made, [55, 70])
    produce_at(pair, made, [80])
    return made


def test_fetches_and_lookups(pair, topic):
    for offset in [*range(12), 13]:
        fetch_one_batch(pair, topic, offset)
    # For the greatest timestamp, -3, Kafka looks only at its local segments.
    list_offsets(pair, topic, [-6, -5, -4, -2, -1, 0, *range(YESTERDAY, YESTERDAY + 100, 5)])
    asked = [{"topic": topic.name, "partitions": [{"partition": 0, "leader_epoch": 0}]}]
    pair.call("OffsetForLeaderEpoch", 4, replica_id=-1, topics=asked)


def test_delete_records(pair, topic):
    for start in 3, 5, 9, 10:
        delete_records(pair, topic, start)
        fetch_one_batch(pair, topic, start - 1)
        fetch_one_batch(pair, topic, start)
        list_offsets(pair, topic, [-1, -2, -4, 0, YESTERDAY + 55])


def test_turning_tiering_off(pair, topic):
    off = {"remote.storage.enable": "false"}
    change(pair, topic, off)
    change(pair, topic, off | {"remote.log.delete.on.disable": "true"})
    pair.wait_until(lambda probe: start_offset(probe, topic) == 9, "the remote tier to go")
    fetch_one_batch(pair, topic, 8)
    fetch_one_batch(pair, topic, 9)
    list_offsets(pair, topic, range(-6, 1))


def test_transactions(pair):
    topic = pair.topic(configs=TIERED)
    producer = pair.transactor().start()
    for is_cold in True, False:
        for outcome in False, True:
            producer.write(topic, b"one", b"two")
            producer.finish(outcome)
        if is_cold:
            make_cold(pair, topic)
    for offset in range(12):
        fetch_one_batch(pair, topic, offset, isolation_level=1)


@pytest.mark.parametrize(
    "settings",
    [
        {"retention.ms": "1000", "local.retention.ms": "1000"},
        {"retention.ms": "1000", "local.retention.ms": "1001"},
        {"retention.ms": "1000", "local.retention.ms": "-1"},
        {"retention.ms": "-1", "local.retention.ms": "1001"},
        {"retention.bytes": "1000", "local.retention.bytes": "1001"},
        {"retention.bytes": "1000", "local.retention.bytes": "-1"},
        {"local.retention.ms": "-3"},
        {"remote.log.copy.disable": "true"},
        {"remote.log.copy.disable": "true", "local.retention.ms": "5"},
        {"remote.log.copy.disable": "true", "local.retention.ms": "5", "retention.ms": "5"},
        {"local.retention.ms": "5", "remote.copy.lag.ms": "5"},
        {"local.retention.ms": "5", "remote.copy.lag.ms": "6"},
        {"local.retention.bytes": "5", "remote.copy.lag.bytes": "6"},
        {"cleanup.policy": ""},
    ],
    ids=str,
)
def test_settings(pair, settings):
    wanted = new_topic(pair.name("topic"), 1, TIERED | settings)
    pair.call("CreateTopics", 4, topics=[wanted], validate_only=True)
