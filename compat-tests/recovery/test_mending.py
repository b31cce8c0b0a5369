"""Damage with replicas: a broker repairs itself from the others, and serves nothing wrong."""

import json
import re
import subprocess

import pytest
from cluster.replicated import Replicated
from durability.disk import written_bytes
from harness import calls
from harness.admin_calls import UNCLEAN
from harness.broker import klamm_binary
from harness.cluster import wait_for
from harness.codes import ELECTION_NOT_NEEDED
from harness.ports import HOST
from harness.probes import get
from harness.records import read_records

from recovery.filling import INLINE_BYTES, SMALL_EXTENTS, STEADY, filled, outlive_frames
from recovery.tools import by_offset, contents, cut, find, flip, largest, storage

pytestmark = pytest.mark.klamm_only


def wait_until_whole_on(node, partition):
    def is_whole():
        with node.connect() as connection:
            found = calls.fetch(connection, partition.topic, len(served))
        served.extend(each["value"] for each in read_records(found["records"] or b""))
        return len(served) == len(partition.written)

    served = []
    wait_for(is_whole, f"{node} to serve every record")
    assert served == partition.written


@pytest.mark.parametrize(
    "harm", [flip, cut, lambda file, _: file.unlink()], ids=["flip", "cut", "gone"]
)
def test_extents_are_repaired_in_place_on_a_leader_and_on_a_follower(new_cluster, random, harm):
    cluster = new_cluster(STEADY).start()
    partition = filled(cluster, random, 100, 64_000)
    for node in (cluster[1], cluster[2]):
        assert node.stop() == 0
        harm(*find(partition.written[40], node.data.glob("extents/*")))
        cluster.start()
        partition.wait_for_isr()
    assert partition.elect() in (0, ELECTION_NOT_NEEDED)
    partition.wait_for_leader(1)

    for node in (cluster[1], cluster[2]):
        wait_until_whole_on(node, partition)
        wait_for(lambda n=node: "replaced from another replica" in n.output(), "a line in the log")
        assert "restarting" not in node.output()
    assert cluster[1].stop() == 0
    assert " is sound" in storage(cluster[1], "check")


def test_the_scrubber_finds_damage_that_nobody_reads_and_it_is_repaired(new_cluster, random):
    cluster = new_cluster(STEADY | {"log.scrubber.interval.ms": 200}).start()
    partition, follower = filled(cluster, random, 20, 64_000), cluster[3]
    for offset in (3, 12):
        flip(*find(partition.written[offset], follower.data.glob("extents/*")))
    wait_for(lambda: follower.output().count("replaced from another replica") == 2, "the repairs")
    metrics = get(f"{HOST}:{follower.http_port}", "/metrics")
    for name in ("scrubber_errors", "read_errors", "mended_batches", "scrubbed_bytes"):
        assert re.search(rf"^klamm_log_{name}_total{{.*}} [1-9]", metrics, re.MULTILINE), name
    assert follower.stop() == 0
    assert " is sound" in storage(follower, "check")


@pytest.mark.parametrize("harm", [flip, cut])
@pytest.mark.parametrize("files", ["extents/*.extent", "db/*.sst", "raft/*.log", "raft/*.sst"])
def test_a_broker_gets_over_damage_in_any_kind_of_file(new_cluster, random, files, harm):
    cluster = new_cluster(STEADY).start()
    partition, node = filled(cluster, random, 200, INLINE_BYTES), cluster[1]
    node.stop() if files.endswith("sst") else node.kill()
    file = largest(node.data.glob(files))
    harm(file, written_bytes(file) // 4)
    partition.write(b"meanwhile")

    process = node.start().process
    wait_until_whole_on(node, partition)
    assert re.search("(is|was) damaged", node.output()) and process.poll() is None
    partition.assert_whole_on([1])
    # It votes again, or two nodes would be no majority.
    cluster[2].kill()
    partition.wait_for_isr(1, 3)


def set_aside(node):
    return [*node.data.glob("set-aside.*")]


def damage_each_replica(cluster, partition, offsets):
    for node in cluster.brokers:
        assert node.stop() == 0
    for node, offset in zip(cluster.brokers, offsets, strict=True):
        flip(*find(partition.written[offset][:200], node.data.glob("db/*.sst")))


def read_through_failovers(partition):
    served = []

    def is_whole():
        with partition.leader().connect() as connection:
            found = calls.fetch(connection, partition.topic, len(served))
        served.extend(each["value"] for each in read_records(found["records"] or b""))
        return len(served) >= len(partition.written)

    wait_for(is_whole, "every record to be served", seconds=120)
    return served


def test_every_replica_has_a_damaged_table_and_no_record_is_lost(new_cluster, random, full):
    cluster, count = new_cluster(STEADY | SMALL_EXTENTS).start(), 1500 if full else 400
    partition = filled(cluster, random, count, INLINE_BYTES)
    for node in cluster.brokers:
        outlive_frames(node, Replicated(cluster, [node.id]).topic, random)
    damage_each_replica(cluster, partition, [count // 4, count // 2, count * 3 // 4])

    # Each broker finds its damage when it is read from, and then lacks only those batches.
    cluster.start()
    partition.wait_for_isr()
    assert read_through_failovers(partition) == partition.written
    for node in cluster.brokers:
        wait_until_whole_on(node, partition)
        assert "replaced from another replica" in node.output() and not set_aside(node)


def test_a_store_that_was_set_aside_gives_the_last_good_copy_of_a_record(new_cluster, random):
    cluster = new_cluster(STEADY).start()
    partition = filled(cluster, random, 20, 100_000, replicas=(1, 2))
    for node in (cluster[1], cluster[2]):
        assert node.stop() == 0
    (cluster[1].data / "damaged").write_text("for the sake of a test")
    flip(*find(partition.written[10][:200], cluster[2].data.glob("extents/*")))

    cluster[2].start()
    partition.wait_for_leader(2)
    cluster[1].start()
    assert read_through_failovers(partition) == partition.written
    assert "taken from the copy that was set aside" in cluster[1].output()
    assert f'partition="{partition.name}-0"' in cluster[2].output()
    wait_for(lambda: not set_aside(cluster[1]), "the damaged copy to go")


def test_replicas_that_restart_for_damage_at_the_same_moment_serve_again(new_cluster, random):
    cluster = new_cluster(STEADY | {"broker.session.timeout.ms": 2000}).start()
    partition = filled(cluster, random, 10, 1000)
    for node in cluster.brokers:
        node.pause()
    for node in cluster.brokers:
        node.kill()
        (node.data / "damaged").write_text("for the sake of a test")
    for node in cluster.brokers:
        node.spawn()
    assert read_through_failovers(partition) == partition.written


def test_metadata_stays_in_place_while_the_other_voters_cannot_replace_it(new_cluster, random):
    cluster = new_cluster(STEADY).start()
    nodes, before = cluster.brokers, {}
    filled(cluster, random, 1, 100)
    for node in nodes:
        node.kill()
        (log,) = node.data.glob("raft/*.log")
        flip(log, log.stat().st_size // 4)
        before[node] = contents(node.data / "raft")
    for node in nodes:
        node.spawn()
    for node in nodes:
        wait_for(lambda n=node: "no controller is active" in n.output() or n.is_ready(), "a wait")
        assert "recover-quorum" in node.output()
        assert contents(node.data / "raft") == before[node]


def test_metadata_that_was_set_aside_earlier_is_kept(new_cluster):
    cluster = new_cluster(STEADY).start()
    node = cluster[1]
    for _ in range(2):
        node.kill()
        (log,) = node.data.glob("raft/*.log")
        flip(log, log.stat().st_size // 4)
        node.start()
    assert len([*node.data.glob("raft.damaged*/CURRENT")]) == 2


def test_nothing_is_dropped_while_no_other_broker_can_lead(new_cluster, random):
    cluster = new_cluster(STEADY, combined=0, brokers=2, controllers=1).start()
    partition = filled(cluster, random, 50, INLINE_BYTES, [1, 2])
    first, second = cluster[1], cluster[2]
    second.kill()
    partition.wait_for_isr(1)
    partition.write(b"only on the first")
    first.kill()
    log, at = find(partition.written[25], first.data.glob("extents/*"))
    flip(log, at)
    before = log.read_bytes()

    first.spawn()
    second.start()
    wait_for(lambda: "waiting for another broker to lead" in first.output(), "a complaint")
    assert log.read_bytes() == before and not first.is_ready()
    assert first.stop() == 0

    storage(first, "repair", "--yes")
    with cluster.start().leader(partition.name).connect() as connection:
        wait_for(lambda: by_offset(connection, partition.topic).get(50), "the last record")


def test_a_repair_does_not_spread_its_holes(new_cluster, random):
    cluster = new_cluster(STEADY).start()
    shared, own = filled(cluster, random, 9, 64_000), filled(cluster, random, 9, 64_000, [1])
    node = cluster[1]
    assert node.stop() == 0
    for partition in (shared, own):
        flip(*find(partition.written[4], node.data.glob("extents/*")))
    storage(node, "repair", "--yes")

    cluster.start()
    shared.assert_whole_on([1])
    with own.leader().connect() as connection:
        assert by_offset(connection, own.topic).keys() == set(range(9)) - {4}


def test_a_repair_keeps_the_records_that_only_the_repaired_broker_has_intact(new_cluster, random):
    cluster = new_cluster(STEADY, combined=0, brokers=2, controllers=1).start()
    partition = filled(cluster, random, 9, 64_000, [1, 2])
    for node, offset in ((cluster[1], 2), (cluster[2], 6)):
        assert node.stop() == 0
        flip(*find(partition.written[offset], node.data.glob("extents/*")))
    storage(cluster[1], "repair", "--yes")

    cluster.start(cluster[2]).start()
    assert read_through_failovers(partition) == partition.written
    partition.wait_for_isr()
    wait_for(lambda: not set_aside(cluster[1]), "the damaged copy to go")


def test_a_copy_that_was_set_aside_outlives_a_move_of_its_partition(new_cluster, random):
    cluster = new_cluster(STEADY, combined=0, brokers=2, controllers=1).start()
    partition, node = filled(cluster, random, 9, 64_000, [1]), cluster[1]
    assert node.stop() == 0
    flip(*find(partition.written[2], node.data.glob("extents/*")))
    storage(node, "repair", "--yes")
    cluster.start()
    assert partition.reassign([2]) == 0
    partition.wait_until_dropped_by(1)

    assert node.stop() == 0
    node.start()
    wait_for(lambda: "a damaged copy is kept, since" in node.output(), "the check of the copy")
    assert set_aside(node)


def test_a_follower_saves_the_committed_records_that_its_new_leader_lacks(new_cluster, random):
    cluster = new_cluster(STEADY, combined=0, brokers=2, controllers=1).start()
    partition = filled(cluster, random, 2, 100, [1, 2])
    assert cluster[2].stop() == 0
    partition.write(b"only on the first")
    assert cluster[1].stop() == 0
    cluster.start(cluster[2])
    assert partition.elect(UNCLEAN) == 0

    cluster.start()
    partition.wait_for_isr()
    assert partition.read() == partition.written[:2]
    (saved,) = cluster[1].data.glob("truncated/*/00000000000000000002.log")
    assert [each["value"] for each in read_records(saved.read_bytes())] == partition.written[2:]
    dumped = subprocess.check_output([klamm_binary(), "storage", "dump-file", saved]).splitlines()
    assert [json.loads(it)["offset"] for it in dumped] == list(range(2, len(partition.written)))
