"""`klamm status`, and the commands while brokers come and go."""

import shutil
import subprocess

import pytest
from cluster.replicated import Replicated
from harness.cluster import Cluster, wait_for

from cli.command import Klamm
from cli.problems import await_status
from cli.witness import Witness

pytestmark = pytest.mark.klamm_only


@pytest.fixture
def cluster(tmp_path):
    with Cluster("klamm", tmp_path, {"offsets.topic.num.partitions": 3}) as running:
        yield running


def test_status_follows_a_cluster_down_and_up_again(cluster):
    klamm = Klamm(cluster.address, "--timeout", 9)
    witness = Witness(cluster.address)
    witness.create("safe", 3, replication_factor=3)
    witness.create("strict", 1, replication_factor=3, config={"min.insync.replicas": "3"})
    witness.create("single", replica_assignment=[[3]])
    await_status(klamm, 0, set())

    cluster[3].kill()
    down = {"broker-down", "controller-down", "partitions-under-replicated"}
    problems = await_status(klamm, 4, down | {"partitions-offline", "partitions-below-min-isr"})
    assert "single-0" in problems["partitions-offline"]["summary"]
    assert "strict-0" in problems["partitions-below-min-isr"]["summary"]
    assert "Bring back broker 3." in klamm.attempt("status").stdout.decode()
    assert ["single", "1", "1", "-", "-", "1", "offline"] in Klamm(cluster.address).table(
        "topic", "list"
    )
    Klamm(cluster.address).run("topic", "delete", "single", "strict", "--yes")
    await_status(klamm, 3, down)

    cluster[2].kill()
    wait_for(lambda: b"No controller is active" in klamm.attempt("status").stdout, "the status")
    cluster.start()
    await_status(klamm, 0, set())


def test_a_replica_that_a_move_adds_is_not_missed(cluster):
    klamm = Klamm(cluster.address)
    moving, short = Replicated(cluster, [1, 2], name="moving"), Replicated(cluster, [1, 3])
    cluster[3].stop()
    short.wait_for_isr(1)
    assert moving.reassign([1, 3]) == 0
    moving.wait_for_replicas(1, 3, 2)
    assert klamm.table("topic", "list")[1:] == [
        ["moving", "1", "2", "0", "0", "B", "ok"],
        [short.name, "1", "2", "0", "0", "B", "1", "under-replicated"],
    ]
    assert klamm.json("topic", "describe", "moving")["partitions"][0]["adding"] == [3]
    kinds = {"broker-down", "controller-down", "partitions-under-replicated"}
    summary = await_status(klamm, 3, kinds)["partitions-under-replicated"]["summary"]
    assert summary == f"1 partition has a replica out of sync: {short.name}-0"


def test_a_failover_neither_loses_nor_repeats_a_line(cluster):
    klamm = Klamm(cluster.address, "--timeout", 90)
    klamm.run("topic", "create", "lines", "--partitions", 6, "--replication-factor", 3)
    cluster.wait_for_isr("lines")
    lines = [b"%d\n" % n for n in range(3000)]
    follow = klamm.line(["consume", "lines", "--follow", "--limit", len(lines)])
    produce = klamm.line(["produce", "lines", "--key-separator", ":"])
    with (
        subprocess.Popen(follow, stdout=subprocess.PIPE) as reader,
        subprocess.Popen(produce, stdin=subprocess.PIPE) as writer,
    ):
        for number, line in enumerate(lines):
            writer.stdin.write(b"%d:%s" % (number, line))
            writer.stdin.flush()
            if number == 1000:
                first = reader.stdout.readline()
                cluster[1].kill()
        writer.stdin.close()
        assert writer.wait() == 0
        assert sorted([first, *reader.stdout]) == sorted(lines)
    klamm.run("group", "reset", "g", "--topic", "lines", "--to", "earliest", "--yes")
    assert [(it["id"], it["lag"]) for it in klamm.json("group", "list")] == [("g", len(lines))]


def test_a_failover_keeps_the_order_of_batches_that_are_in_flight_together(cluster):
    klamm = Klamm(cluster.address, "--timeout", 90)
    klamm.run("topic", "create", "bulk", "--config", "max.message.bytes=20000")
    cluster.wait_for_isr("bulk")
    lines = b"".join(b"%0999d\n" % n for n in range(20_000))
    with subprocess.Popen(klamm.line(["produce", "bulk"]), stdin=subprocess.PIPE) as writer:
        # More than the command holds, so it is sending when the leader dies.
        writer.stdin.write(lines[:12_000_000])
        cluster.leader("bulk").kill()
        writer.stdin.write(lines[12_000_000:])
    assert writer.returncode == 0 and klamm.run("consume", "bulk").encode() == lines


@pytest.mark.parametrize(
    ("factor", "code", "problem"), [(0.5, 3, "disk-nearly-full"), (100, 4, "disk-full")]
)
def test_status_sees_a_disk_fill(new_broker, tmp_path, factor, code, problem):
    least = int(shutil.disk_usage(tmp_path).free * factor)
    broker = new_broker({"log.dir.min.free.bytes": least}).start()
    assert (
        str(broker.data) in await_status(Klamm(broker.address), code, {problem})[problem]["summary"]
    )
