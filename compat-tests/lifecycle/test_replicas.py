"""Every replica ends up with the leader's log, however long it was away."""

import pytest
from cluster.replicated import Replicated
from harness.codes import ELECTION_NOT_NEEDED, NOT_LEADER_OR_FOLLOWER
from harness.records import HOUR, MIB, Batch
from harness.storage_calls import delete_records

from lifecycle.log import Log, keyed, without_nudges, without_tombstones
from lifecycle.settings import BRIEF_RETENTION, EAGER, SMALL_SEGMENTS, YOUNG

NO_TOMBSTONES = EAGER | {"delete.retention.ms": "0"}
# Where three batches of two records are cut.
STARTS = {"between-batches": 4, "inside-a-batch": 3, "at-the-end": 6}
every_start = pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)


def replicated(cluster, replicas, configs=None):
    partition = Replicated(cluster, replicas, configs)
    return partition, Log(cluster, partition.topic)


def hand_over(partition, id):
    partition.wait_for_isr()
    order = [id, *(each for each in partition.state().replicas if each != id)]
    assert partition.reassign(order) == 0
    partition.wait_for_replicas(*order)
    assert partition.elect() in (0, ELECTION_NOT_NEEDED)
    partition.wait_for_leader(id)


def write_pairs(log, count):
    for _ in range(count):
        log.write([keyed("a"), keyed("b")])


@every_start
def test_an_acknowledged_deletion_holds_on_every_replica(cluster, start):
    partition, log = replicated(cluster, [1, 2, 3])
    write_pairs(log, 3)
    with cluster[2].connect() as follower:
        assert delete_records(follower, log.topic, start)["error_code"] == NOT_LEADER_OR_FOLLOWER
    log.delete_before(start)
    for id in (2, 3):
        hand_over(partition, id)
        log.assert_holds_all_from(start)


def test_a_follower_that_fell_behind_the_start_begins_anew(cluster):
    logs = {start: replicated(cluster, [1, 2, 3]) for start in STARTS.values()}
    for _, log in logs.values():
        write_pairs(log, 1)
    cluster[3].stop()
    cluster.wait_for_brokers()
    for start, (partition, log) in logs.items():
        partition.wait_for_isr(1, 2)
        write_pairs(log, 2)
        log.delete_before(start)
    cluster.start()
    for start, (partition, log) in logs.items():
        partition.wait_for_isr()
        write_pairs(log, 1)
        hand_over(partition, 3)
        log.assert_holds_all_from(start)


@every_start
def test_a_new_replica_of_a_log_whose_start_has_moved(cluster, start):
    partition, log = replicated(cluster, [1])
    write_pairs(log, 3)
    log.delete_before(start)
    assert partition.reassign([2]) == 0
    partition.wait_for_replicas(2)
    log.assert_holds_all_from(start)
    write_pairs(log, 1)
    log.assert_holds_all_from(start)


@pytest.mark.klamm_only
@pytest.mark.parametrize("removal", ["deleted", "compacted"])
def test_a_new_replica_knows_a_producer_whose_records_are_gone(cluster, removal):
    partition, log = replicated(cluster, [1], EAGER if removal == "compacted" else None)
    producer = log.new_producer()
    for sequence in range(3):
        log.write([keyed("key")], **producer | {"base_sequence": sequence})
    log.write([keyed("key")])
    if removal == "deleted":
        log.delete_before(3)
    else:
        log.compact_to(log.latest())
    assert partition.reassign([2]) == 0
    partition.wait_for_replicas(2)
    for sequence in range(3):
        resent = log.produce(
            Batch([log.written[sequence]], **producer | {"base_sequence": sequence})
        )
        assert (resent["error_code"], resent["base_offset"]) == (0, sequence)
    log.write([keyed("key")], **producer | {"base_sequence": 3})


def test_a_new_replica_of_a_compacted_log(cluster):
    partition, log = replicated(cluster, [1], NO_TOMBSTONES)
    for keys in ("ab", "Ab", "ab", "aB", "aCb"):
        log.write(map(keyed, keys))
    log.write([keyed("a", None)])
    log.compact_to(without_tombstones(log.latest()))
    assert partition.reassign([2]) == 0
    partition.wait_for_replicas(2)
    assert without_nudges(log.read()) == without_tombstones(log.latest())
    log.write([keyed("A"), keyed("B", None)])
    log.compact_to(without_tombstones(log.latest()))


@pytest.mark.parametrize(
    "configs",
    [BRIEF_RETENTION, {"retention.bytes": str(MIB)}, EAGER],
    ids=["by-time", "by-size", "compacted"],
)
def test_followers_shrink_with_their_leader(cluster, random, configs):
    partition, log = replicated(cluster, [1, 2, 3], SMALL_SEGMENTS | configs)
    for _ in range(12):
        log.write([keyed("key", random.randbytes(MIB // 2), age_ms=2 * HOUR)])
    log.write([keyed("young", random.randbytes(MIB // 2), age_ms=YOUNG)])
    log.nudge_until(
        lambda: all(partition.size_on(id) < 2 * MIB for id in cluster.nodes), "all to shrink"
    )
    for id in (2, 3):
        hand_over(partition, id)
        assert 12 in log.read()
        assert log.end() == len(log.written)


@pytest.mark.klamm_only
@pytest.mark.parametrize("leader_changes", [False, True], ids=["same-leader", "new-leader"])
def test_a_replica_that_was_away_does_not_bring_a_deleted_key_back(cluster, leader_changes):
    partition, log = replicated(cluster, [1, 2, 3], NO_TOMBSTONES)
    log.write([keyed("deleted"), keyed("kept")])
    cluster[3].kill()
    partition.wait_for_isr(1, 2)
    log.write([keyed("deleted", None)])
    if leader_changes:
        assert partition.reassign([2, 1, 3]) == 0
        assert partition.elect() == 0
        partition.wait_for_leader(2)
    # Each round is one more compaction, and the tombstone has to outlast them all.
    for _ in range(3):
        log.write([keyed("twice")] * 2)
        log.compact_to(log.latest())

    cluster.start()
    hand_over(partition, 3)
    values = {each.key: each.value for each in log.read().values()}
    assert values.get(b"deleted") is None
    log.compact_to(without_tombstones(log.latest()))
    for id in (1, 2):
        hand_over(partition, id)
        log.compact_to(without_tombstones(log.latest()))
