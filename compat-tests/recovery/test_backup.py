"""A backup brings back topics, records, offsets and settings, as they were at one moment."""

import json
import shutil
import threading

import pytest
from cli.command import Klamm
from cli.witness import Witness
from cluster.replicated import Replicated
from harness import calls
from harness.cluster import wait_for
from harness.records import batch_of
from harness.transactions import codes
from harness.wire import Connection

from recovery import everything
from recovery.tools import by_offset, contents, flip, refusal_to_serve, storage

pytestmark = pytest.mark.klamm_only


@pytest.mark.parametrize("is_running", [True, False], ids=["running", "stopped"])
def test_every_kind_of_state_comes_back(new_broker, tmp_path, is_running):
    broker = everything.configure(new_broker()).start()
    everything.make(broker)
    if not is_running:
        assert broker.stop() == 0
    assert "Backed up" in storage(broker, "backup", "--to", tmp_path / "backup")
    calls.wait_until(lambda: not [*broker.data.glob("*/snapshot")], "the snapshots to go")
    broker.kill()
    shutil.rmtree(broker.data)

    other = everything.configure(new_broker())
    assert "Restored" in storage(other, "restore", "--from", tmp_path / "backup")
    everything.check(other.start())


def test_under_load_it_is_of_one_moment_across_directories(new_broker, tmp_path, random):
    broker = everything.configure(new_broker({"log.retention.check.interval.ms": 20})).start()
    connection, stopping, rounds = Connection(broker.port), threading.Event(), []
    calls.wait_for_coordinators(connection)
    topics = [calls.create_topic(connection, name) for name in ("first", "second")]
    churn = calls.create_topic(connection, "churn", configs={"retention.bytes": "1000000"})

    def write():
        while not stopping.is_set():
            for topic in topics:
                value = b"%3000d" % len(rounds)
                assert calls.produce(connection, topic, batch_of(value))["error_code"] == 0
            calls.produce(connection, churn, batch_of(bytes(200_000)))
            request = calls.commit_request("group", topics[1], {0: len(rounds) + 1})
            assert codes(connection.call("OffsetCommit", 8, **request)) == {0}
            rounds.append(None)

    writer, acked = threading.Thread(target=write), []
    writer.start()
    for number in range(4):
        calls.wait_until(lambda n=number: len(rounds) > 50 * (n + 1), "more records")
        acked.append(len(rounds))
        storage(broker, "backup", "--to", tmp_path / str(number))
    assert writer.is_alive()
    stopping.set()
    writer.join()
    connection.close()

    for number, least in enumerate(acked):
        other = everything.configure(new_broker())
        storage(other, "restore", "--from", tmp_path / str(number))
        shutil.rmtree(tmp_path / str(number))
        assert storage(other, "check").count(" is sound") == 2
        with other, Connection(other.port) as connection:
            calls.wait_for_coordinators(connection)
            first, second = (by_offset(connection, topic) for topic in topics)
            committed = calls.committed(connection, "group")["second", 0]
        assert least <= committed <= len(second) <= len(first) <= committed + 1
        assert first == {offset: b"%3000d" % offset for offset in range(len(first))}


def test_a_cluster_comes_back_from_backups_made_in_turn(new_cluster, tmp_path):
    cluster = new_cluster().start()
    partition, nodes = Replicated(cluster, [1, 2, 3]), list(cluster.nodes.values())
    partition.write(b"before")
    for node in nodes:
        storage(node, "backup", "--to", tmp_path / str(node.id))
        partition.write(b"after node %d" % node.id)
        Replicated(cluster, [1, 2, 3])
    cluster.close()

    for node in nodes:
        storage(node, "restore", "--from", tmp_path / str(node.id))
    cluster.start(nodes[2], nodes[1]).start()
    partition.wait_for_isr()
    kept = partition.read()
    assert kept and kept == partition.written[: len(kept)]
    partition.written = kept
    partition.write(b"restored")
    partition.assert_whole_on([1, 2, 3])


def test_a_voter_that_is_restored_into_a_running_cluster_gets_a_new_identity(new_cluster, tmp_path):
    cluster = new_cluster().start()
    node, partition = cluster[1], Replicated(cluster, [1, 2, 3])
    storage(node, "backup", "--to", tmp_path / "backup")
    partition.write(b"since the backup")
    assert node.stop() == 0
    cluster.raft_leader()
    before = voter_directories(cluster)
    node.wipe()
    storage(node, "restore", "--from", tmp_path / "backup")

    node.start()
    assert len(voter_directories(cluster) - before) == 1
    partition.assert_whole_on([1])


def voter_directories(cluster):
    voters = wait_for(cluster.quorum, "the quorum")["current_voters"]
    return {voter["replica_directory_id"] for voter in voters}


def test_refusals_change_nothing(new_broker, tmp_path):
    broker, backup = new_broker().start(), tmp_path / "backup"
    storage(broker, "backup", "--to", backup)
    assert backup.stat().st_mode & 0o077 == 0
    assert "is not empty" in storage(broker, "backup", "--to", backup, code=1)
    assert "locked by another broker" in storage(broker, "restore", "--from", backup, code=1)
    assert broker.stop() == 0
    before = contents(broker.data)
    assert "is in use" in storage(broker, "restore", "--from", backup, code=1)
    assert contents(broker.data) == before

    def refusal(other):
        said = storage(other, "restore", "--from", backup, code=1)
        assert {file.name for file in contents(other.data)} <= {"lock"}
        return said

    stranger = new_broker({"node.id": 2, "controller.quorum.voters": ""})
    assert "the backup is of node 1" in refusal(stranger)
    assert "log.dirs names 2" in refusal(everything.configure(new_broker()))
    flip(backup / "0/raft/CURRENT", 0)
    failed = new_broker()
    assert "has changed since" in storage(failed, "restore", "--from", backup, code=1)
    assert "did not finish" in refusal_to_serve(failed)
    manifest = json.loads((backup / "backup.json").read_text())
    manifest["files"]["0/../../outside"] = {"bytes": 0, "crc32c": 0}
    (backup / "backup.json").write_text(json.dumps(manifest))
    assert "outside the backup" in refusal(new_broker())
    (backup / "backup.json").unlink()
    assert "never finished" in refusal(new_broker())


def test_an_incremental_backup_copies_only_what_is_new_and_stands_alone(new_broker, tmp_path):
    broker = new_broker({"log.extent.bytes": 1 << 20}).start()
    klamm, first, second = Klamm(broker.address), tmp_path / "first", tmp_path / "second"
    old, new = (b"%s\n" % (letter * 999) for letter in (b"o", b"n"))
    klamm.run("topic", "create", "orders")
    klamm.run("produce", "orders", input=old * 20_000)
    storage(broker, "backup", "--to", first)
    klamm.run("produce", "orders", input=new * 1000)
    assert "are new" in storage(broker, "backup", "--to", second, "--since", first)
    files = [it.stat() for it in second.rglob("*") if it.is_file()]
    assert sum(it.st_size for it in files if it.st_nlink == 1) < 6_000_000

    shutil.rmtree(first)
    other = new_broker()
    storage(other, "restore", "--from", second)
    assert (
        Klamm(other.start().address).run("consume", "orders").encode() == old * 20_000 + new * 1000
    )


def test_one_topic_comes_back_into_a_running_cluster(new_broker, tmp_path):
    broker = new_broker(
        {"offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 1}
    ).start()
    klamm, witness = Klamm(broker.address), Witness(broker.address)
    witness.create("orders", 2, config={"retention.ms": "-1"})
    witness.open_transaction("orders", "aborted").abort_transaction(60)
    witness.open_transaction("orders", "committed").commit_transaction(60)
    witness.write(
        "orders",
        [{"key": "k", "value": None, "headers": {"h": b"\xff"}, "timestamp": 1000, "partition": 1}],
    )

    def records(topic):
        return [
            (it.partition(), it.key(), it.value(), it.headers(), it.timestamp())
            for it in witness.read(topic)
        ]

    large = {"compression.type": "gzip", "message.max.bytes": 10**7}
    witness.write("orders", [{"value": bytes(3 << 20), "partition": 1}], large)
    before = wait_for(lambda: len(found := records("orders")) == 3 and found, "the commit marker")
    still_open = witness.open_transaction("orders", "open")
    storage(broker, "backup", "--to", tmp_path / "backup")
    still_open.abort_transaction(60)
    klamm.run("topic", "delete", "orders", "--yes")

    restore = "storage", "restore-topic", "--from", tmp_path / "backup", "--as", "again"
    assert "has no topic" in klamm.fails(*restore, "misspelt")
    assert klamm.json(*restore, "orders")["written"] == 3
    assert records("again") == before and witness.setting("again", "retention.ms") == "-1"
    assert "exists" in klamm.fails(*restore, "orders")
    assert "Restored" in storage(new_broker(), "restore", "--from", tmp_path / "backup")
