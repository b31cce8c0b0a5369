"""What a mirror copies from Apache Kafka, and what it does when it cannot."""

import json
import time

import pytest
from durability.disk import Disk
from harness import admin_calls, calls, codes, sasl
from harness.acl_calls import (
    PREFIXED,
    Acl,
    Operation,
    Resource,
    creations,
    listed_acls,
    replace_acls,
)
from harness.admin_calls import TOPIC, configs, set_config
from harness.calls import Topic, create_served_topic, produce, wait_until
from harness.consumer import Consumer
from harness.quota_calls import PRODUCE, USER, quotas_of, set_quotas
from harness.records import Batch, Record, batch_of
from harness.storage_calls import delete_records, start_offset
from harness.transactions import Transactor, read_committed
from monitoring.metrics import Scrape

from mirror.mirror import HAS_PROBLEMS, Mirror, active_producers, batches, commit, values, write

pytestmark = pytest.mark.klamm_only

COMPACTED = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}


def compact(caller, topic, first_offset):
    """Writes until Kafka's cleaner has removed the record at that offset."""

    def is_gone():
        now = int(time.time() * 1000)
        produce(caller, topic, Batch([Record(b"", b"filler", timestamp=now)]))
        return first_offset not in values(caller, topic.name)

    wait_until(is_gone, "a compaction", 60, 0.2)


def test_batches_arrive_as_they_are(there, here, mirror, name):
    topic = create_served_topic(there, name)
    for codec in "none", "gzip", "snappy", "lz4", "zstd":
        write(there, topic, b"a" * 500, b"b", codec=codec)
    producer = Transactor(there, name).start()
    for value, outcome in (b"kept", True), (b"dropped", False):
        producer.write(topic, value)
        producer.finish(outcome)
    delete_records(there, topic, 3)

    mirror.start()
    assert batches(here, name) == batches(there, name)
    assert start_offset(here, Topic(name)) == 3
    assert read_committed(here, Topic(name), offset=3) == read_committed(there, topic, offset=3)
    assert "No copied record differs" in mirror.run("check")
    assert mirror.status()["warnings"] == []


def test_a_compacted_log_keeps_its_gaps_and_its_emptied_markers(there, here, mirror, name):
    topic = create_served_topic(there, name, configs=COMPACTED | {"delete.retention.ms": "0"})
    producer = Transactor(there, name).start()
    now = int(time.time() * 1000)
    producer.write(topic, Record(b"aborted", b"key", timestamp=now))
    producer.finish(False)
    compact(there, topic, 0)
    compact(there, topic, 1)
    set_config(there, TOPIC, name, "delete.retention.ms", "86400000")
    assert any(each["count"] == 0 and each["producer_id"] >= 0 for each in batches(there, name))

    mirror.start()
    mirror.run("check")
    open_since = [it["current_txn_start_offset"] for it in active_producers(here, name)]
    assert set(open_since) <= {-1}
    assert read_committed(here, Topic(name))[-1] == read_committed(there, topic)[-1]


def test_a_mirrored_topic_refuses_every_change_with_a_reason(there, here, mirror, name):
    write(there, create_served_topic(there, name), b"first")
    mirror.start()
    refusal = produce(here, Topic(name), batch_of(b"local"))
    assert refusal["error_code"] == codes.POLICY_VIOLATION
    assert "read-only until `klamm mirror promote`" in refusal["error_message"]
    assert delete_records(here, Topic(name), 1)["error_code"] == codes.POLICY_VIOLATION
    for change in ("--partitions", 2), ("--config", "retention.ms=1"):
        assert "a mirror's" in mirror.klamm.fails("topic", "alter", name, *change)
    set_config(here, TOPIC, name, "min.insync.replicas", "1")

    # A transaction that has only named the topic can still end.
    calls.find_coordinator(here, "any")
    here.call("FindCoordinator", 3, key="local", key_type=1)
    producer = Transactor(here, "local", protocol=1).start()
    producer.add_partitions(Topic(name))
    producer.finish(False)
    assert values(here, name) == {0: b"first"}


def test_topics_partitions_settings_and_starts_follow(there, here, mirror, name):
    own = {"max.message.bytes": "2000000", "min.insync.replicas": "5"}
    topic = create_served_topic(there, name, configs=own)
    mirror.start()
    copied = configs(here, TOPIC, name)
    # The source's brokers keep records for ever, and this cluster's default would not.
    assert (copied["max.message.bytes"], copied["retention.ms"]) == ("2000000", "-1")
    assert copied["min.insync.replicas"] == "1"
    assert mirror.wait_for_remark("warnings", "min.insync.replicas is not copied") == name

    # Nothing asks for a refresh from here on.
    create_served_topic(there, f"{name}-later", 2)
    create_served_topic(there, f"other-{name}")
    growth = {"name": name, "count": 3, "assignments": None}
    there.call("CreatePartitions", 3, topics=[growth], timeout_ms=30_000)
    removal = admin_calls.DELETE, "max.message.bytes", None
    changes = admin_calls.config_changes(TOPIC, name, removal, (0, "segment.ms", "60000"))
    there.call("IncrementalAlterConfigs", 1, resources=[changes])
    write(there, topic, b"a", b"b", b"c")
    wait_until(lambda: calls.end_offset(here, Topic(name)) == 3, "the records")
    delete_records(there, topic, 2)
    wait_until(lambda: calls.is_served(here, f"{name}-later", 2), "the new topic")
    wait_until(lambda: calls.is_served(here, name, 3), "the new partitions")
    wait_until(lambda: start_offset(here, Topic(name)) == 2, "the start offset")
    wait_until(lambda: configs(here, TOPIC, name)["segment.ms"] == "60000", "the setting")
    assert configs(here, TOPIC, name)["max.message.bytes"] == "1048588"
    assert [it["name"] for it in mirror.status()["topics"]] == [name, f"{name}-later"]


def test_acls_and_quotas_follow_and_local_ones_stay(there, here, mirror, name):
    create_served_topic(there, name)
    reads = Acl("User:alice", Operation.READ, Resource.TOPIC, name[:8], PREFIXED)
    joins = Acl("User:alice", Operation.READ, Resource.GROUP, "billing")
    unrelated = Acl("User:bob", Operation.ALTER, Resource.CLUSTER, "kafka-cluster")
    local = Acl("User:carol", Operation.WRITE, Resource.TOPIC, "local")
    replace_acls(there, reads, joins, unrelated)
    here.call("CreateAcls", 3, **creations([local, joins]))
    for user in "alice", "carol":
        set_quotas(there, {USER: user}, {PRODUCE: 1000})
    set_quotas(here, {USER: "carol"}, {PRODUCE: 7000})

    def rates():
        return [quotas_of(here, {USER: user}).get(PRODUCE) for user in ("alice", "carol")]

    mirror.start()
    assert (listed_acls(here), rates()) == ({reads, joins, local}, [1000, 7000])
    replace_acls(there)
    for user in "alice", "carol":
        set_quotas(there, {USER: user}, {PRODUCE: None})
    mirror.catch_up()
    assert (listed_acls(here), rates()) == ({joins, local}, [None, 7000])


def test_offsets_follow_until_the_group_moves(there, here, mirror, name):
    topic, key = create_served_topic(there, name), (name, 0)
    write(there, topic, *[b"record"] * 10)
    commit(there, name, topic, 4, committed_metadata="note", committed_leader_epoch=0)
    mirror.start()
    (found,) = here.call("OffsetFetch", 8, **calls.offset_fetch_request(name))["groups"]
    copied = found["topics"][0]["partitions"][0]
    fields = "committed_offset", "metadata", "committed_leader_epoch"
    assert [copied[field] for field in fields] == [4, "note", 0]

    for offset, expected in (7, 7), (2, 2), (99, 10), (3, 3):
        commit(there, name, topic, offset)
        wait_until(lambda e=expected: calls.committed(here, name)[key] == e, f"offset {offset}")

    member = Consumer(here, name, "member", [name])
    member.beat()
    commit(there, name, topic, 5)
    mirror.catch_up()
    assert calls.committed(here, name)[key] == 3
    member.leave()
    commit(here, name, topic, 8)
    mirror.catch_up()
    assert calls.committed(here, name)[key] == 8


def test_a_deletion_deletes_nothing_and_a_new_topic_is_not_the_old(there, here, mirror, name):
    write(there, create_served_topic(there, name), b"old")
    mirror.start()
    there.call("DeleteTopics", 6, topics=[{"name": name}], timeout_ms=30_000)
    assert mirror.wait_for_remark("problems", "the source has deleted the topic") == f"{name}-0"
    write(there, create_served_topic(there, name), b"new", b"newer")
    mirror.wait_for_remark("problems", "the source has created the topic again")
    assert values(here, name) == {0: b"old"}
    mirror.fails("check", code=HAS_PROBLEMS)

    mirror.klamm.run("topic", "delete", name, "--yes")
    mirror.catch_up()
    assert values(here, name) == {0: b"new", 1: b"newer"}


def test_a_topic_of_this_cluster_is_never_touched(there, here, mirror, name):
    write(there, create_served_topic(there, name), b"theirs")
    write(here, create_served_topic(here, name), b"ours")
    assert "this cluster has a topic of this name" in mirror.create()
    assert mirror.wait_for_remark("problems", "this cluster has a topic of this name") == name
    write(here, Topic(name), b"still ours")
    assert values(here, name) == {0: b"ours", 1: b"still ours"}
    assert "mirror-stopped" in mirror.klamm.attempt("status", "--json").stdout.decode()


def test_records_that_the_source_deletes_first_are_reported(there, here, target, mirror, name):
    topic = create_served_topic(there, name)
    write(there, topic, b"copied")
    mirror.start().run("pause")
    write(there, topic, b"missed", b"missed")
    write(there, topic, b"last")
    delete_records(there, topic, 3)
    assert "paused" in mirror.fails("status", "--wait")
    assert values(here, name) == {0: b"copied"}
    mirror.run("resume")
    mirror.catch_up()
    assert values(here, name) == {3: b"last"}
    target.kill()
    target.start()
    assert mirror.wait_for_remark("warnings", "deleted offsets 1 to 2") == f"{name}-0"


def test_a_table_stops_if_it_may_have_missed_a_tombstone(there, here, mirror, name):
    topic = create_served_topic(there, name, configs=COMPACTED | {"delete.retention.ms": "100"})
    now = int(time.time() * 1000)
    produce(there, topic, Batch([Record(b"value", b"key", timestamp=now)]))
    mirror.start().run("pause")
    produce(there, topic, Batch([Record(None, b"key", timestamp=now + 5)]))
    compact(there, topic, 1)
    mirror.run("resume")
    assert mirror.wait_for_remark("problems", "delete.retention.ms") == f"{name}-0"
    assert calls.end_offset(here, Topic(name)) == 1


def test_a_throttle_holds_and_the_status_counts_down(there, target, mirror, name):
    topic = create_served_topic(there, name)
    for _ in range(400):
        write(there, topic, bytes(10_000))
    began = time.monotonic()
    mirror.create("--throttle", 100_000)

    def estimated():
        return next((it for it in mirror.status()["topics"] if it["seconds_left"]), None)

    wait_until(estimated, "an estimate")
    (status,) = mirror.status()["topics"]
    assert status["copied"] + status["lag"] == 400
    assert status["copied"] <= 10 * (time.monotonic() - began) + 3
    scrape = Scrape([target])
    assert 0 < scrape.total("klamm_mirror_lag_records", mirror="old") <= status["lag"]
    mirror.run("update", "--throttle", 0)
    assert mirror.catch_up()["topics"][0]["lag"] == 0
    assert Scrape([target]).total("klamm_mirror_fetched_bytes_total") >= 4_000_000


def test_a_mirror_waits_for_its_disk_however_many_partitions_have_a_backlog(
    there, kafka, new_broker, name, shim, random
):
    target, partitions, size = new_broker(), 100, 900_000
    topic = create_served_topic(there, name, partitions)
    disk = Disk(target.data.parent, shim, random)
    target.data = target.settings["log.dirs"] = disk.root / "data"
    mirror = Mirror(target.start(disk.env()), kafka, "--topics", name).start()

    def fetched():
        return Scrape([target]).total("klamm_mirror_fetched_bytes_total")

    disk.begin("hang-syncs")
    batch = batch_of(bytes(size))
    for partition in range(partitions):
        assert produce(there, topic, batch, partition=partition)["error_code"] == 0
    time.sleep(1)
    assert 0 < fetched() <= 4 * (8 << 20)
    disk.end("hang-syncs")
    mirror.catch_up()
    assert fetched() > partitions * size


def test_a_dry_run_says_what_would_not_carry_over(there, kafka, target, name):
    create_served_topic(there, name, 2, {"flush.messages": "5"})
    sasl.add_user(there, "dora", sasl.SCRAM_256, "secret")
    Transactor(there, "aaa-shop").start()
    mirror = Mirror(target, kafka, "--topics", name)
    preview = json.loads(mirror.create("--dry-run", "--json"))
    assert preview["topics"] == [{"name": name, "partitions": 2, "exists": False}]
    left_out = {it["message"]: it["subject"] for it in preview["left_out"]}
    for words, subject in ("SCRAM", "dora"), ("flush.messages", name), ("transactional", "aaa"):
        assert any(words in message and subject in it for message, it in left_out.items())
    assert mirror.klamm.json("mirror", "list") == mirror.klamm.json("topic", "list") == []


def test_mistakes_are_explained(kafka, target, mirror):
    def refusal(*flags):
        return mirror.fails("create", "--timeout", 5, *flags)

    assert "--source HOST:PORT" in refusal()
    assert "is not HOST:PORT" in refusal("--source", "kafka.example")
    assert "cannot reach 127.0.0.1:1" in refusal("--source", "127.0.0.1:1")
    assert "this cluster's id" in refusal("--source", target.address)
    assert "cannot use the pattern" in refusal("--source", kafka.address, "--topics", "*")
    assert "no mirror named old" in mirror.fails("status")
    assert "has no mirrors" in Mirror(kafka, target).fails("create", "--source", target.address)
    mirror.create()
    assert "exists already" in refusal("--source", kafka.address)
    assert "matches none" in mirror.fails("promote", "--topics", "nothing")
    assert "leads to cluster" in mirror.fails("update", "--source", target.address)
