"""Topics and whole clusters come back from the bucket alone."""

import shutil

from cli.command import Klamm
from cli.secured import Secured
from harness import calls, share
from harness.acl_calls import AUTHORIZER, CLUSTER_NAME, Acl, Operation, Resource, replace_acls
from harness.admin_calls import TOPIC, configs
from harness.calls import Topic, create_served_topic, wait_until
from harness.records import Record
from harness.storage_calls import delete_records
from harness.transactions import Transactor, wait_for_transaction_coordinators
from harness.wire import Connection
from monitoring.metrics import Scrape
from security.guarded import ALICE

from tiering.tiers import (
    COLD,
    TIERED,
    configure,
    consume,
    numbered,
    values,
    wait_until_cold,
    write,
)

RESTFUL = {"remote.log.upload.interval.ms": 300_000}
OPEN_ACLS = AUTHORIZER | {"super.users": "User:ANONYMOUS"}


def offsets(report):
    topics = report["topics"]
    return {it["name"]: [(p["start"], p["end"]) for p in it["partitions"]] for it in topics}


def commit(caller, group, topic, offsets, **extra):
    reply = caller.call("OffsetCommit", 8, **calls.commit_request(group, topic, offsets, **extra))
    assert not any(each["error_code"] for each in reply["topics"][0]["partitions"])


def test_a_lost_cluster_comes_back_on_fewer_brokers(new_cluster, on_s3):
    lost = new_cluster(RESTFUL | OPEN_ACLS)
    klamm = Klamm(lost.address)
    klamm.run(
        "topic", "create", "orders", "--partitions", 3, "--config", "remote.storage.enable=true"
    )
    klamm.run("topic", "create", "scratch", "--config", "retention.ms=12345")
    klamm.run("user", "set", "alice", input=b"a-long-password\n")
    klamm.run(
        "acl", "allow", "--principal", "User:alice", "--topic", "orders", "--operation", "read"
    )
    orders = Topic("orders")
    for index in range(3):
        with lost.leader("orders", index).connect() as caller:
            write(caller, orders, numbered(10 * index), index)
    with lost.leader("orders", 2).connect() as caller:
        delete_records(caller, orders, 3, 2)
    for number in range(6):
        reset = ["--topic", "orders", "--to", "latest", "--yes"]
        klamm.run("group", "reset", f"group-{number}", *reset)
    klamm.run("storage", "sync")
    with lost.leader("orders", 1).connect() as caller:
        write(caller, orders, [b"too late"], 1)
    acls, users = klamm.json("acl", "list"), klamm.json("user", "list")
    lost.close()

    broker = on_s3(OPEN_ACLS)
    klamm = Klamm(broker.address)
    report = klamm.json("storage", "recover")
    assert offsets(report) == {"orders": [(0, 0), (0, 10), (3, 20)]}
    assert (report["empty_topics"], report["problems"]) == (["scratch"], [])
    assert (klamm.json("acl", "list"), klamm.json("user", "list")) == (acls, users)
    with Connection(broker.port) as caller:
        assert configs(caller, TOPIC, "scratch")["retention.ms"] == "12345"
        ends = {("orders", 0): 0, ("orders", 1): 10, ("orders", 2): 20}
        assert all(calls.committed(caller, f"group-{number}") == ends for number in range(6))
        write(caller, orders, [b"new"], 1)
        assert values(caller, orders, 0, 1) == [*numbered(10), b"new"]
        assert values(caller, orders, 3, 2) == numbered(17, 3)

        # A second run undoes nothing that has happened since.
        commit(caller, "group-0", orders, {1: 11})
        assert klamm.json("storage", "recover")["groups"] == []
        assert calls.committed(caller, "group-0")["orders", 1] == 11
        assert values(caller, orders, 10, 1) == [b"new"]


def test_a_recovered_cluster_stops_needing_the_old_folder(on_files, directory):
    lost = on_files()
    with Connection(lost.port) as caller:
        topic = create_served_topic(caller, "a", 2, COLD)
        write(caller, topic, numbered(50), 1)
    Klamm(lost.address).run("storage", "sync")
    lost.kill()
    (old,) = directory.iterdir()
    before = {path: path.read_bytes() for path in old.rglob("*") if path.is_file()}

    broker = on_files()
    klamm = Klamm(broker.address)
    klamm.run("storage", "recover", "--backup", old.name)
    wait_until(lambda: "still being copied" not in klamm.run("storage", "status"), "the copy")
    assert before == {path: path.read_bytes() for path in old.rglob("*") if path.is_file()}
    shutil.rmtree(old)
    broker.kill()
    assert consume(broker.start().address, "a", 2) == [[], numbered(50)]


def test_offsets_come_back_with_their_metadata_and_never_past_the_records(on_files):
    lost = on_files(RESTFUL)
    with Connection(lost.port) as caller:
        calls.wait_for_coordinators(caller)
        share.wait_for_share_coordinator(caller)
        topic = create_served_topic(caller, "a", 1, TIERED)
        write(caller, topic, numbered(10))
        Klamm(lost.address).run("storage", "sync")
        configure(caller, topic, {"remote.log.copy.disable": "true"})
        write(caller, topic, numbered(10, 10))
        commit(caller, "behind", topic, {0: 4}, committed_metadata="a note")
        commit(caller, "ahead", topic, {0: 15})
        share.start_at(caller, "workers", topic, 7)
    Klamm(lost.address).run("storage", "sync")
    lost.kill()

    broker = on_files()
    assert Klamm(broker.address).json("storage", "recover")["problems"] == []
    with Connection(broker.port) as caller:
        assert calls.committed(caller, "ahead") == {("a", 0): 10}
        (group,) = caller.call("OffsetFetch", 8, **calls.offset_fetch_request("behind"))["groups"]
        found = group["topics"][0]["partitions"][0]
        assert (found["committed_offset"], found["metadata"]) == (4, "a note")
        assert [each["start_offset"] for each in share.describe_offsets(caller, "workers")] == [7]


def test_an_abort_whose_marker_was_lost_hides_no_later_transaction(on_files):
    """The new cluster gives its first producer the id of the one that aborted."""
    lost = on_files(RESTFUL)
    with Connection(lost.port) as caller:
        wait_for_transaction_coordinators(caller)
        topic = create_served_topic(caller, "a", 1, TIERED)
        aborting, open_ = (Transactor(caller, name).start() for name in ("one", "other"))
        aborting.write(topic, b"aborted")
        open_.write(topic, b"never ended")
        aborting.finish(False)
    Klamm(lost.address).run("storage", "sync")
    lost.kill()

    broker = on_files()
    assert offsets(Klamm(broker.address).json("storage", "recover")) == {"a": [(0, 1)]}
    with Connection(broker.port) as caller:
        wait_for_transaction_coordinators(caller)
        producer = Transactor(caller, "one").start()
        assert producer.producer_id == aborting.producer_id
        configure(caller, topic, COLD)
        for value in numbered(10):
            producer.write(topic, value)
            producer.finish(True)
            wait_until_cold(caller, topic)
        segments = lambda: Scrape([broker]).total("klamm_remote_segments")  # noqa: E731
        wait_until(lambda: segments() < 8, "a merge")
    assert consume(broker.address, "a") == [numbered(10)]


def test_a_deleted_topic_comes_back_under_another_name(on_files):
    broker = on_files(RESTFUL)
    klamm = Klamm(broker.address)
    with Connection(broker.port) as caller:
        topic = create_served_topic(caller, "a", 1, TIERED | {"cleanup.policy": "compact"})
        write(caller, topic, [Record(value, value) for value in numbered(10)])
        klamm.run("storage", "sync")
        assert "already exists" in klamm.fails("storage", "recover", "--topic", "a")
        klamm.run("topic", "delete", "a", "--yes")
        klamm.run("storage", "sync")
        report = klamm.json("storage", "recover", "--topic", "a", "--as", "b")
        assert offsets(report) == {"b": [(0, 10)]}
        assert values(caller, Topic("b")) == numbered(10)
        assert configs(caller, TOPIC, "b")["cleanup.policy"] == "compact"


def test_a_damaged_snapshot_is_passed_over(on_files, directory):
    lost = on_files(RESTFUL)
    with Connection(lost.port) as caller:
        topic = create_served_topic(caller, "a", 1, TIERED)
        for first in 0, 10:
            write(caller, topic, numbered(10, first))
            Klamm(lost.address).run("storage", "sync")
    lost.kill()
    latest = max(directory.glob("*/snapshots/*"))
    latest.write_bytes(latest.read_bytes()[:-1])
    assert offsets(Klamm(on_files().address).json("storage", "recover")) == {"a": [(0, 10)]}


def test_a_choice_between_backups_is_the_operators(on_files):
    klamm = Klamm(on_files().address)
    assert "no backup of another cluster" in klamm.fails("storage", "recover")
    for text in b"one", b"other":
        broker = on_files()
        with Connection(broker.port) as caller:
            write(caller, create_served_topic(caller, "a", 1, TIERED), [text])
        Klamm(broker.address).run("storage", "sync")
        broker.kill()
    assert "--backup" in klamm.fails("storage", "recover")
    assert "no backup nonsense" in klamm.fails("storage", "recover", "--backup", "nonsense")
    assert "no backup has records" in klamm.fails("storage", "recover", "--topic", "b")
    latest = next(it for it in klamm.json("storage", "list") if not it["is_own"])
    klamm.run("storage", "recover", "--backup", latest["name"])
    assert [it["value"] for it in klamm.records("a", "--from", "earliest")] == ["other"]


def test_looking_needs_describe_and_the_rest_needs_alter(tmp_path, directory):
    with Secured(tmp_path / "secured", {"remote.log.storage.url": f"file://{directory}"}) as broker:
        alice = broker.as_user(ALICE)

        def allow(operation):
            with Connection(broker.port) as caller:
                replace_acls(
                    caller, Acl(f"User:{ALICE}", operation, Resource.CLUSTER, CLUSTER_NAME)
                )

        with Connection(broker.port) as caller:
            write(caller, create_served_topic(caller, "a", 1, TIERED), [b"value"])
        assert "not authorized" in alice.fails("storage", "status")
        allow(Operation.DESCRIBE)
        alice.run("storage", "status")
        others = ["sync"], ["list"], ["recover", "--topic", "a", "--as", "b"]
        for command in others:
            assert "not authorized" in alice.fails("storage", *command)
        allow(Operation.ALTER)
        for command in others:
            alice.run("storage", *command)
        assert "restore topic a from backup" in broker.log.read_text()


def test_a_broker_without_a_bucket_says_so(new_broker):
    klamm = Klamm(new_broker().start().address)
    assert "Tiered storage is off" in klamm.run("storage", "status")
    assert "remote.log.storage.url" in klamm.fails("storage", "recover")
