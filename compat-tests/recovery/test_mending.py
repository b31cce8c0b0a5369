"""Damage with replicas: a broker repairs itself from the others, and serves nothing wrong."""

import pytest
from harness import calls
from harness.cluster import wait_for
from harness.codes import ELECTION_NOT_NEEDED
from harness.records import read_records

from recovery.filling import STEADY, filled
from recovery.tools import by_offset, cut, find, flip, storage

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
def test_extents_are_mended_in_place_on_a_leader_and_on_a_follower(new_cluster, random, harm):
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


@pytest.mark.parametrize("harm", [flip, cut])
@pytest.mark.parametrize("files", ["db/*.log", "db/*.sst", "raft/*.log", "raft/*.sst"])
def test_a_damaged_store_is_copied_anew(new_cluster, random, files, harm):
    cluster = new_cluster(STEADY).start()
    partition, node = filled(cluster, random, 200, 1000), cluster[1]
    node.kill() if files.endswith("log") else node.stop()
    file = max(node.data.glob(files), key=lambda each: each.stat().st_size)
    harm(file, file.stat().st_size // 4)
    partition.write(b"meanwhile")

    process = node.start().process
    wait_until_whole_on(node, partition)
    assert "is damaged" in node.output() and process.poll() is None
    partition.assert_whole_on([1])
    # It votes again, or two nodes would be no majority.
    cluster[2].kill()
    partition.wait_for_isr(1, 3)


def test_nothing_is_dropped_while_no_other_broker_can_lead(new_cluster, random):
    cluster = new_cluster(STEADY, combined=0, brokers=2, controllers=1).start()
    partition = filled(cluster, random, 50, 1000, [1, 2])
    first, second = cluster[1], cluster[2]
    second.kill()
    partition.wait_for_isr(1)
    partition.write(b"only on the first")
    first.kill()
    (log,) = first.data.glob("db/*.log")
    flip(log, log.stat().st_size // 2)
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
