"""Moves that are held up by a stopped broker, so that each step can be seen."""

from harness import codes
from harness.cluster import wait_for

from cluster.replicated import Replicated


def stuck_move(cluster, replicas, target):
    """A move that waits for broker 4."""
    partition = Replicated(cluster, replicas)
    partition.write(b"before")
    cluster[4].stop()
    assert partition.reassign(target) == 0
    return partition


def test_old_replicas_stay_until_the_new_ones_are_in_sync(cluster):
    partition = stuck_move(cluster, [1, 2], [3, 4])
    move = partition.move_in_progress()
    assert move["replicas"] == [3, 4, 1, 2]
    assert (move["adding_replicas"], move["removing_replicas"]) == ([3, 4], [1, 2])
    partition.wait_for_isr(1, 2, 3)
    partition.write(b"during")

    cluster.start()
    partition.wait_for_replicas(3, 4)
    assert partition.move_in_progress() is None
    for id in 1, 2:
        partition.wait_until_dropped_by(id)
    partition.assert_whole_on([3, 4])


def test_cancelling_restores_the_old_replicas(cluster):
    partition = stuck_move(cluster, [1, 2], [3, 4])
    partition.wait_for_isr(1, 2, 3)
    assert partition.reassign(None) == 0
    partition.wait_for_replicas(1, 2)
    partition.wait_until_dropped_by(3)
    assert partition.reassign(None) == codes.NO_REASSIGNMENT_IN_PROGRESS
    assert partition.read() == partition.written


def test_a_new_target_replaces_the_one_in_progress(cluster):
    partition = stuck_move(cluster, [1, 2], [1, 4])
    assert partition.reassign([1, 3]) == 0
    partition.wait_for_replicas(1, 3)
    partition.assert_whole_on([3])


def test_a_move_outlives_its_leader_and_the_controller(cluster):
    partition = stuck_move(cluster, [1, 2], [2, 4])
    for id in 1, 5:
        cluster[id].kill()
    cluster.start(cluster[5], cluster[4])
    partition.wait_for_replicas(2, 4)
    partition.assert_whole_on([4])
    cluster.start()
    partition.wait_until_dropped_by(1)


def test_a_partition_moves_back_to_a_broker_that_dropped_it(cluster):
    partition = Replicated(cluster, [1])
    for id in 2, 1, 2, 1:
        partition.write(b"before the move to %d" % id)
        assert partition.reassign([id]) == 0
        partition.wait_for_replicas(id)
        wait_for(lambda: partition.move_in_progress() is None, "the move to end")
        assert partition.read() == partition.written


def test_a_request_may_forbid_a_change_of_the_replication_factor(cluster):
    partition = Replicated(cluster, [1, 2])
    same_factor = {"allow_replication_factor_change": False}
    for target in [1], [1, 2, 3]:
        assert partition.reassign(target, **same_factor) == codes.INVALID_REPLICATION_FACTOR
    assert partition.reassign([3, 2], **same_factor) == 0
    partition.wait_for_replicas(3, 2)
