"""Most voters are lost for good, and a new quorum is formed from a survivor."""

import shutil

import pytest
from cluster.replicated import Replicated
from harness.cluster import wait_for

from recovery.filling import STEADY
from recovery.tools import refusal_to_serve, storage

pytestmark = pytest.mark.klamm_only

REPLACED = "has formed a new quorum without this voter"


def kill_at_once(*nodes):
    for node in nodes:
        node.pause()
    for node in nodes:
        node.kill()


def has_caught_up(node, quorum):
    ends = {
        voter["replica_id"]: voter["log_end_offset"] for voter in quorum.get("current_voters", [])
    }
    return ends and ends[node.id] >= quorum["high_watermark"]


def test_a_survivor_serves_again_and_new_nodes_join(new_cluster):
    cluster = new_cluster(STEADY).start()
    survivor, lost = cluster[1], (cluster[2], cluster[3])
    filled = Replicated(cluster, [2, 3, 1], {"min.insync.replicas": "1"})
    empty, elsewhere = Replicated(cluster, [2, 3, 1]), Replicated(cluster, [2, 3])
    filled.write(b"before")
    assert survivor.stop() == 0
    assert "is running" in storage(survivor, "recover-quorum", "--yes", code=1)
    kill_at_once(*lost)

    plan = storage(survivor, "recover-quorum", code=1)
    assert "Lost brokers: 2" in plan and "pass --yes" in plan
    assert f"topic {elsewhere.name}: no replica of 1 partition survives" in plan
    storage(survivor, "recover-quorum", "--yes")
    cluster.start(survivor)
    assert (filled.leader(), empty.leader()) == (survivor, survivor)
    filled.write(b"alone")
    assert filled.read() == filled.written

    # Together the lost voters would be a majority of the old quorum.
    for node in lost:
        node.spawn()
    for node in lost:
        assert node.wait_for_exit() == 1 and REPLACED in node.output()
    assert survivor.stop() == 0
    assert REPLACED in refusal_to_serve(lost[0])

    lost[0].wipe()
    shutil.move(lost[1].data / "raft", lost[1].data / "moved-away")
    cluster.start()
    for partition in (filled, empty, elsewhere):
        partition.wait_for_isr()
        partition.write(b"together")
    survivor.kill()
    assert filled.read() == filled.written
    Replicated(cluster, [2, 3]).write(b"the new voters are a majority")


def test_lost_voters_that_run_out_of_reach_stop_once_they_meet_the_new_quorum(new_cluster):
    cluster = new_cluster(STEADY, combined=0, controllers=3).start()
    survivor, lost = cluster[1], (cluster[2], cluster[3])
    assert survivor.stop() == 0
    kill_at_once(*lost)
    storage(survivor, "recover-quorum", "--yes")
    cluster.start(*lost).start(survivor)
    for node in lost:
        assert node.wait_for_exit() == 1 and REPLACED in node.output()


def test_the_brokers_know_more_than_the_surviving_controller(new_cluster):
    cluster = new_cluster(STEADY, combined=0, brokers=2, controllers=3).start()
    first, second, survivor, *lost = cluster.nodes.values()
    partition = Replicated(cluster, [1, 2], {"min.insync.replicas": "1"})
    partition.write(b"on both")
    wait_for(lambda: has_caught_up(survivor, cluster.quorum()), "the survivor to have the topic")
    assert survivor.stop() == 0
    assert first.stop() == 0
    partition.wait_for_leader(2)
    partition.write(b"only on the second, in an epoch that the survivor has not heard of")
    unknown = Replicated(cluster, [2])
    unknown.write(b"in a topic that the survivor has not heard of")
    epoch = partition.state().leader_epoch
    kill_at_once(*lost)

    storage(survivor, "recover-quorum", "--yes")
    survivor.start()
    assert second.wait_for_exit() == 1
    first.start()
    assert "does not give to this broker" in refusal_to_serve(second)
    assert unknown.written[0].decode() in storage(second, "dump", f"--topic={unknown_id(second)}")
    second.settings["log.recovery.accept.loss"] = "true"
    second.start()
    partition.wait_for_isr()
    assert partition.state().leader_epoch > epoch
    wait_for(lambda: partition.read() == partition.written, "both records")


def unknown_id(broker):
    """The id of the topic that has one record."""
    rows = [line.split() for line in storage(broker, "dump").splitlines()]
    (id,) = [row[1] for row in rows if row[-1] == "1"]
    return id
