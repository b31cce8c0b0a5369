"""Retention, compaction and merging in the bucket, and what becomes of unused objects."""

import shutil
import time

import pytest
from cli.command import Klamm
from harness import calls
from harness.calls import create_served_topic, wait_until
from harness.codes import INVALID_CONFIG, OFFSET_OUT_OF_RANGE
from harness.records import Batch, Record
from harness.storage_calls import delete_records, start_offset
from harness.transactions import Transactor, wait_for_transaction_coordinators
from harness.wire import Connection
from monitoring.metrics import Scrape
from recovery.tools import storage

from tiering.tiers import (
    COLD,
    TIERED,
    change,
    configure,
    consume,
    is_stored,
    keep_local,
    local_start,
    numbered,
    objects,
    read,
    uploaded_end,
    values,
    wait_until_cold,
    write,
)

TABLE = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "1"}


@pytest.fixture
def broker(on_files):
    return on_files()


def keyed(key, value):
    return Record(value and value.encode(), key.encode())


def table(caller, topic):
    return [
        (each["key"], each["value"]) for each in read(caller, topic, start_offset(caller, topic))
    ]


def segments(broker):
    return Scrape([broker]).total("klamm_remote_segments")


def test_retention_by_age_deletes_from_the_bucket(caller, directory):
    topic = create_served_topic(caller, "a", 1, COLD)
    write(caller, topic, numbered(30))
    wait_until_cold(caller, topic)
    assert objects(directory) and start_offset(caller, topic) == 0
    configure(caller, topic, {"retention.ms": "1"})
    wait_until(lambda: start_offset(caller, topic) == 30, "retention")
    assert calls.fetch(caller, topic, 29)["error_code"] == OFFSET_OUT_OF_RANGE
    wait_until(lambda: not objects(directory), "the sweep")


def test_retention_by_size_counts_both_tiers(caller):
    settings = TIERED | {"segment.bytes": str(1 << 20), "local.retention.bytes": "2000000"}
    topic = create_served_topic(caller, "a", 1, settings)
    sent = numbered(100, size=100_000)
    write(caller, topic, sent, per_batch=1)
    wait_until(lambda: local_start(caller, topic) == 80, "the local retention")
    assert start_offset(caller, topic) == 0
    configure(caller, topic, {"retention.bytes": "5000000"})
    wait_until(lambda: start_offset(caller, topic) > 0, "retention")
    start = start_offset(caller, topic)
    # A segment goes whole, and has up to about 2 MiB.
    assert 28 <= start <= 50 and values(caller, topic, start) == sent[start:]


@pytest.mark.parametrize("start", [5, 30, 35, 50])
def test_deleted_records_stay_deleted(broker, start):
    with Connection(broker.port) as caller:
        topic = create_served_topic(caller, "a", 1, COLD)
        write(caller, topic, numbered(30))
        wait_until_cold(caller, topic)
        configure(caller, topic, {"local.retention.ms": "-2", "remote.log.copy.disable": "true"})
        write(caller, topic, numbered(20, 30))
        assert delete_records(caller, topic, start)["low_watermark"] == start
    broker.kill()
    with Connection(broker.start().port) as caller:
        configure(caller, topic, COLD | {"remote.log.copy.disable": "false"})
        write(caller, topic, numbered(10, 50))
        wait_until_cold(caller, topic)
        assert start_offset(caller, topic) == start
        assert calls.fetch(caller, topic, start - 1)["error_code"] == OFFSET_OUT_OF_RANGE
        assert values(caller, topic, start) == numbered(60 - start, start)


def test_pausing_the_uploads_leaves_no_gap(caller):
    topic = create_served_topic(caller, "a", 1, COLD)
    for first in 0, 40:
        write(caller, topic, numbered(20, first))
        wait_until_cold(caller, topic)
        configure(caller, topic, {"local.retention.ms": "-2", "remote.log.copy.disable": "true"})
        write(caller, topic, numbered(20, first + 20))
        time.sleep(0.4)
        assert uploaded_end(caller, topic) == local_start(caller, topic) == first + 20
        configure(caller, topic, COLD | {"remote.log.copy.disable": "false"})
    wait_until_cold(caller, topic)
    assert values(caller, topic) == numbered(80)


def test_turning_tiering_off_and_on_leaves_no_gap(caller, directory):
    topic = create_served_topic(caller, "a", 1, COLD)
    write(caller, topic, [b"only in the bucket"])
    wait_until_cold(caller, topic)
    keep_local(caller, topic)
    write(caller, topic, numbered(20))
    off = {"remote.storage.enable": "false"}
    assert change(caller, topic, off)["error_code"] == INVALID_CONFIG
    configure(caller, topic, off | {"remote.log.delete.on.disable": "true"})
    assert start_offset(caller, topic) == 1
    write(caller, topic, numbered(20, 20))
    configure(caller, topic, COLD)
    wait_until_cold(caller, topic)
    assert start_offset(caller, topic) == 1 and values(caller, topic, 1) == numbered(40)
    wait_until(lambda: not is_stored(directory, b"only in the bucket"), "the sweep")


def test_a_copy_lag_holds_the_newest_records_back(caller):
    lag = {"remote.copy.lag.ms": "3600000", "remote.copy.lag.bytes": "50000"}
    topic = create_served_topic(caller, "a", 1, TIERED | lag)
    write(caller, topic, numbered(20, size=10_000), per_batch=1)
    wait_until(lambda: uploaded_end(caller, topic) == 15, "the upload")
    time.sleep(0.4)
    assert uploaded_end(caller, topic) == 15


def test_an_internal_topic_cannot_be_tiered(caller):
    calls.wait_for_coordinators(caller)
    assert "internal" in change(caller, calls.Topic(calls.OFFSETS_TOPIC), TIERED)["error_message"]


def test_a_compacted_topic_stays_compacted_in_the_bucket(broker, caller, directory, random):
    wait_for_transaction_coordinators(caller)
    topic = create_served_topic(caller, "a", 1, COLD | TABLE | {"delete.retention.ms": "100"})
    producer, expected = Transactor(caller, "id").start(), {}
    write(caller, topic, [keyed("forgotten", "a secret")])
    for round in range(8):
        keys = random.sample(range(30), 12)
        records = [
            keyed(f"k{key}", random.choice([f"v{round}", f"v{round}", None])) for key in keys
        ]
        write(caller, topic, records, per_batch=5)
        for record in records:
            expected.pop(record.key, None)
            expected[record.key] = record.value
        producer.write(topic, keyed(f"k{keys[0]}", "aborted"))
        producer.finish(False)
        wait_until_cold(caller, topic)
    write(caller, topic, [keyed("forgotten", None), keyed("last", "one")], per_batch=1)

    remaining = [(key, value) for key, value in expected.items() if value] + [(b"last", b"one")]
    wait_until(lambda: table(caller, topic) == remaining, "compaction", pause=0.1)
    assert consume(broker.address, "a") == [[value for _, value in remaining]]
    for text in b"a secret", b"aborted":
        wait_until(lambda text=text: not is_stored(directory, text), "the sweep", pause=0.1)


def test_a_local_tombstone_waits_for_the_old_value_in_the_bucket(caller):
    settings = COLD | TABLE | {"delete.retention.ms": "0"}
    topic = create_served_topic(caller, "a", 1, settings)
    write(caller, topic, [keyed("key", "old"), keyed("other", "x" * 100_000)])
    wait_until_cold(caller, topic)
    time.sleep(0.5)
    # The disk has only dirty records, so it is compacted. The bucket has too few for that.
    configure(caller, topic, {"local.retention.ms": "-2", "min.cleanable.dirty.ratio": "0.5"})
    later = [keyed("twice", "1"), keyed("key", None), keyed("twice", "2"), keyed("last", "one")]
    write(caller, topic, later, per_batch=1)
    wait_until(lambda: (b"twice", b"1") not in table(caller, topic), "the local compaction")
    time.sleep(1)
    assert [value for key, value in table(caller, topic) if key == b"key"] == [b"old", None]
    configure(caller, topic, {"min.cleanable.dirty.ratio": "0"})
    wait_until(lambda: b"key" not in dict(table(caller, topic)), "compaction in both tiers")


def test_a_reader_goes_on_when_its_object_has_been_replaced(on_files, directory):
    with Connection(on_files({"remote.log.cache.bytes": 16 << 20}).port) as caller:
        topic = create_served_topic(caller, "a", 1, COLD)
        records = [
            keyed(f"k{number % 30}", f"value {number}:".ljust(900_000)) for number in range(40)
        ]
        write(caller, topic, records, per_batch=1)
        wait_until_cold(caller, topic)
        wait_until(lambda: calls.fetch(caller, topic, 0)["records"], "the first download")
        configure(caller, topic, TABLE)
        wait_until(lambda: not is_stored(directory, b"value 1:"), "the sweep", 60, 0.2)
        assert values(caller, topic, 1) == [each.value for each in records[10:]]


def test_trickles_are_merged(broker, caller, directory):
    topic = create_served_topic(caller, "a", 1, COLD)
    for value in numbered(40):
        write(caller, topic, [value])
        wait_until_cold(caller, topic)
    wait_until(lambda: segments(broker) < 16 and len(objects(directory)) < 16, "the merges")
    assert values(caller, topic) == numbered(40)


def test_ten_thousand_trickling_partitions_share_their_requests(on_s3, proxy):
    broker = on_s3({"remote.log.upload.interval.ms": 300_000})
    with Connection(broker.port) as caller:
        topic = calls.create_topic(caller, "a", 10_000, TIERED)
        for round, value in enumerate(numbered(3), 1):
            data = [{"index": index, "records": Batch([Record(value)])} for index in range(10_000)]
            topics = [{"name": "a", "partition_data": data}]
            caller.call("Produce", 12, acks=-1, timeout_ms=60_000, topic_data=topics)
            Klamm(broker.address).run("storage", "sync", "--timeout", 100)
            assert proxy.requests["PUT"] == round
        configure(caller, topic, COLD)
        wait_until(lambda: local_start(caller, topic, 9_999) == 3, "the local retention", 100)
    assert consume(broker.address, "a", 2000) == [numbered(3)] * 2000
    assert proxy.requests["GET"] <= 10


def test_a_deleted_topics_records_go_though_they_share_an_object(on_files, directory):
    broker = on_files({"remote.log.upload.interval.ms": 300_000})
    with Connection(broker.port) as caller:
        doomed, kept = (create_served_topic(caller, name, 1, TIERED) for name in ("doomed", "kept"))
        write(caller, doomed, [b"doomed" * 1000])
        write(caller, kept, [b"kept"])
        Klamm(broker.address).run("storage", "sync")
        assert len(objects(directory)) == 1
        configure(caller, kept, COLD)
        caller.call("DeleteTopics", 5, topic_names=["doomed"], timeout_ms=30_000)
    broker.kill()
    broker.settings["remote.log.upload.interval.ms"] = 100
    with Connection(broker.start().port) as caller:
        wait_until(lambda: not is_stored(directory, b"doomed"), "the sweep", pause=0.1)
        wait_until_cold(caller, kept)
        assert values(caller, kept) == [b"kept"]


def test_an_orphan_is_swept_and_a_strangers_file_is_not(caller, directory):
    topic = create_served_topic(caller, "a", 1, COLD)
    write(caller, topic, numbered(5))
    wait_until_cold(caller, topic)
    (real,) = objects(directory)
    orphan, note = real.with_name(f"{1:016x}-1.3"), real.with_name("README")
    for path in orphan, note:
        path.write_text("text")
    wait_until(lambda: not orphan.exists(), "the sweep")
    assert objects(directory) == sorted([real, note])


def test_two_clusters_with_one_id_share_a_bucket(on_files, directory):
    both = [on_files({"cluster.id": "MkU3OEVBNTcwNTJENDM2Qk"}) for _ in range(2)]
    with Connection(both[0].port) as one, Connection(both[1].port) as other:
        for caller, text in (one, b"first"), (other, b"second"):
            topic = create_served_topic(caller, "a", 1, COLD)
            write(caller, topic, [text])
            wait_until_cold(caller, topic)
        other.call("DeleteTopics", 5, topic_names=["a"], timeout_ms=30_000)
        wait_until(lambda: not is_stored(directory, b"second"), "the sweep")
        assert values(one, topic) == [b"first"]


@pytest.mark.parametrize("how", ["restore", "copy"])
def test_a_copy_of_a_cluster_does_the_original_no_harm(
    broker, new_broker, directory, tmp_path, how
):
    with Connection(broker.port) as caller:
        topic = create_served_topic(caller, "a", 1, COLD)
        write(caller, topic, [b"before"])
        wait_until_cold(caller, topic)
    assert broker.stop() == 0
    shared = {name: broker.settings[name] for name in broker.settings if name.startswith("remote")}
    copy = new_broker(shared)
    copy.write_properties()
    if how == "copy":
        shutil.copytree(broker.data, copy.data)
    else:
        storage(broker, "backup", "--to", tmp_path / "backup")
        storage(copy, "restore", "--from", tmp_path / "backup")
    klamm = Klamm(broker.start().address)
    with Connection(broker.port) as caller:
        write(caller, topic, [b"after"])
        wait_until_cold(caller, topic)
        klamm.run("storage", "sync")
        (original,) = directory.iterdir()

        with Connection(copy.start().port) as other:
            other.call("DeleteTopics", 5, topic_names=["a"], timeout_ms=30_000)
        wait_until(lambda: len([*directory.iterdir()]) > 1, "the copy's own folder")
        time.sleep(4)
        assert (original / "abandoned").exists() == (how == "copy")
    broker.kill()
    with Connection(broker.start().port) as caller:
        assert values(caller, topic) == [b"before", b"after"]
