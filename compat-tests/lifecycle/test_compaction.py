"""The last value of each key stays at its own offset, and the rest goes when it is due."""

import functools
from dataclasses import replace

import pytest
from clients.admin import unique
from clients.catalog import CLIENTS
from clients.drivers import lines
from clients.samples import by_partition, now
from durability.clients import read_commits
from harness import calls
from harness.records import CODECS, HOUR, MIB, Batch
from harness.wire import Connection

from lifecycle.log import Log, keyed, without_nudges, without_tombstones
from lifecycle.settings import EAGER, SMALL_SEGMENTS, YOUNG, brisk
from lifecycle.witness import wait_for_compaction


def write_overlapping(log, codec):
    """Batches that will lose none, all, the first, the middle and the last of their records."""

    def records(keys):
        for place, key in enumerate(keys):
            value = b"%d " % (len(log.written) + place) * 100
            yield replace(keyed(key, value, age_ms=place * 7 % 5), headers=((b"h", value),))

    for keys in ("ABC", "abc", "aDE", "FbG", "HIc", "dddd"):
        log.write(records(keys), codec=codec)
    # The last batch of a producer stays behind as an empty one.
    log.write(records("ab"), codec=codec, **log.new_producer())
    log.write([*records("ab"), keyed("c", None), keyed("", b""), keyed("", b"")], codec=codec)


@pytest.fixture(scope="module")
def compacted(broker):
    """Gives the logs of a compacted topic with one partition for each of the codecs."""

    @functools.cache
    def make(codecs):
        with Connection(broker.port) as connection:
            topic = calls.create_topic(connection, unique("topic"), len(codecs), EAGER)
        logs = [Log(broker, topic, partition) for partition in range(len(codecs))]
        for log, codec in zip(logs, codecs, strict=True):
            log.wait_until_served()
            write_overlapping(log, codec)
        for log in logs:
            log.compact_to(log.latest())
            # From here on nothing goes, so that every reader finds the same.
            log.write([keyed("last")], codec=codecs[log.partition])
        logs[0].configure("cleanup.policy", "delete")
        wait_for_compaction(broker)
        return logs

    return make


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_client_reads_the_last_value_of_each_key(broker, compacted, client):
    logs = compacted(client.codecs)
    expected = [
        lines.Record(log.partition, offset, each.timestamp, each.key, each.value, headers)
        for log in logs
        for offset, each in log.read().items()
        for headers in [tuple((name.decode(), value) for name, value in each.headers)]
    ]
    received = client.consume(broker, logs[0].topic.name, unique("group"), len(expected))
    assert by_partition(received) == expected


def test_batches_keep_their_codec(compacted):
    codecs = CLIENTS[0].codecs
    for log, codec in zip(compacted(codecs), codecs, strict=True):
        latest = log.latest()
        used = {
            batch["attributes"] & 7
            for batch in log.batches(0)
            if any(each["offset"] in latest for each in batch["records"])
        }
        assert used == {CODECS[codec]}


def test_every_offset_and_time_leads_to_the_next_survivor(compacted):
    log = compacted(CLIENTS[0].codecs)[1]
    left = log.read()
    assert log.start() == 0
    for offset in range(len(log.written)):
        assert list(log.read(offset)) == [each for each in left if each >= offset]
    with log.connect() as connection:
        for time in sorted({each.timestamp for each in log.written}):
            first = next(offset for offset, each in left.items() if each.timestamp >= time)
            found = calls.list_offset(connection, log.topic, time, log.partition)
            assert (found["offset"], found["timestamp"]) == (first, left[first].timestamp)


def test_a_tombstone_stays_for_delete_retention_ms_after_its_first_compaction(new_log):
    log = new_log(EAGER | {"delete.retention.ms": "2000", "cleanup.policy": "delete"})
    log.write([keyed("gone", age_ms=HOUR), keyed("kept", age_ms=HOUR)])
    log.write([keyed("gone", None, age_ms=HOUR)])
    before_compaction = now()
    log.configure("cleanup.policy", "compact")
    log.compact_to(without_tombstones(log.latest()))
    assert now() >= before_compaction + 2000


def test_a_key_can_return_after_its_tombstone(new_log):
    log = new_log(EAGER | {"delete.retention.ms": "0"})
    for value in (b"first", None, b"second"):
        log.write([keyed("key", value), keyed("other")])
        log.compact_to(without_tombstones(log.latest()))


def test_records_younger_than_the_minimum_lag_stay(broker, new_log, kind):
    # klamm counts the lag from a record's arrival too, and Kafka from its timestamp alone.
    lag_ms, young = (200, YOUNG) if kind == "klamm" else (HOUR, 0)
    log = new_log(EAGER | {"min.compaction.lag.ms": str(lag_ms)})
    log.write([keyed("old", age_ms=2 * HOUR)] * 2)
    log.write([keyed("young", age_ms=young)] * 2)
    log.compact_to(without_nudges(log.since(1)))
    wait_for_compaction(broker)
    log.compact_to(without_nudges(log.since(1)))
    log.configure("min.compaction.lag.ms", 0)
    log.compact_to(log.latest())


@pytest.mark.parametrize("trigger", ["dirty-ratio", "maximum-lag"])
def test_a_mostly_clean_log_waits_for(broker, new_log, random, trigger):
    log = new_log(EAGER | {"min.cleanable.dirty.ratio": "0.5"})

    def write(keys):
        log.write(keyed(key, random.randbytes(10_000)) for key in keys)

    write([0, *range(50)])
    log.compact_to(log.latest())
    write(range(20))
    log.nudge()
    wait_for_compaction(broker)
    assert list(without_nudges(log.read())) == list(without_nudges(log.since(1)))
    if trigger == "dirty-ratio":
        write(range(40))
    else:
        log.configure("max.compaction.lag.ms", 500)
    log.compact_to(log.latest())


def test_the_newest_records_stay_until_they_fill_a_segment(broker, new_log, random):
    log = new_log(EAGER | SMALL_SEGMENTS | {"segment.ms": str(HOUR)})
    log.write([keyed("twice")] * 2)
    wait_for_compaction(broker)
    log.assert_holds_all_from(0)
    for key in range(5):
        log.write([keyed(key, random.randbytes(MIB // 2))])
    log.compact_to(log.latest())


@pytest.mark.klamm_only
@pytest.mark.parametrize("limit", ["segment.ms", "max.compaction.lag.ms"])
def test_a_key_is_erased_with_no_further_write(new_log, limit):
    log = new_log({"cleanup.policy": "compact", "delete.retention.ms": "100", limit: "200"})
    log.write([keyed("kept"), keyed("erased")])
    log.write([keyed("erased", None)])
    calls.wait_until(lambda: list(log.read()) == [0], "the key to go", pause=0.05)
    assert log.end() == 3


def test_compact_and_delete_both_apply(new_log, kind):
    # klamm counts retention from a record's arrival too, and Kafka from its timestamp alone.
    retention_ms, young = (200, YOUNG) if kind == "klamm" else (HOUR, 0)
    log = new_log(EAGER | {"cleanup.policy": "compact,delete", "retention.ms": str(retention_ms)})
    log.write([keyed("expired", age_ms=2 * HOUR)])
    log.write([keyed("twice", age_ms=young)] * 2)
    log.wait_for_start(1)
    log.compact_to({2: log.written[2]})


def test_records_without_a_key_from_before_the_policy_go(new_log):
    log = new_log(EAGER | {"cleanup.policy": "delete"})
    log.write([replace(keyed("none"), key=None), keyed("kept")])
    log.configure("cleanup.policy", "compact")
    log.compact_to({1: log.written[1]})


def test_more_keys_than_the_cleaner_has_memory_for(new_log):
    """The shared broker's buffer would leave about ten bytes for each of these keys."""
    keys, per_batch = 100_000, 5_000
    log = new_log(EAGER | {"cleanup.policy": "delete"})
    for first in list(range(0, keys, per_batch)) * 2:
        log.write(keyed(key, b"") for key in range(first, first + per_batch))
    whole = log.size()
    log.configure("cleanup.policy", "compact")
    log.nudge_until(lambda: log.size() < whole * 0.51, "the log to halve")
    log.compact_to(log.latest())


def test_a_producer_outlives_its_compacted_records_and_a_restart(new_broker, kind):
    broker = new_broker(brisk(kind)).start()
    log = Log.create(broker, EAGER)
    producer = log.new_producer()
    log.write([keyed("key")], **producer)
    log.write([keyed("key")])
    log.compact_to(log.latest())
    broker.kill()
    broker.start()
    log.wait_until_served()
    resent = log.produce(Batch(log.written[:1], **producer))
    assert (resent["error_code"], resent["base_offset"]) == (0, 0)
    log.write([keyed("key")], **producer | {"base_sequence": 1})
    log.compact_to(log.latest())


def test_the_offsets_topic_shrinks_and_keeps_every_last_commit(new_broker, kind):
    broker = new_broker(brisk(kind) | {"offsets.topic.num.partitions": 1}).start()
    partitions, commits = range(20), 200
    with Connection(broker.port) as connection:
        calls.wait_for_coordinators(connection)
        topic = calls.create_served_topic(connection, "topic", len(partitions))
        offsets = Log(broker, calls.Topic(calls.OFFSETS_TOPIC))
        offsets.configure("segment.bytes", MIB)

        def commit(group, offset):
            request = calls.commit_request(
                group, topic, dict.fromkeys(partitions, offset), committed_metadata="x" * 4000
            )
            (reply,) = connection.call("OffsetCommit", 8, **request)["topics"]
            assert not any(each["error_code"] for each in reply["partitions"])

        commit("once", 7)
        for offset in range(commits):
            commit("often", offset)
    calls.wait_until(lambda: offsets.size() < 3 * MIB, "16 MB of commits to shrink", pause=0.05)

    broker.kill()
    broker.start()
    assert read_commits(broker, ["once", "often"]) == {
        (group, partition): offset
        for group, offset in [("once", 7), ("often", commits - 1)]
        for partition in partitions
    }
