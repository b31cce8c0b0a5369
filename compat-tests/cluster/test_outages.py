"""Three controller-only nodes and four brokers, as one replica after another goes down."""

import pytest
from clients.admin import unique
from clients.catalog import CONFLUENT
from harness import calls
from harness.admin_calls import BROKER, set_config
from harness.calls import OFFSETS_TOPIC, describe_topic
from harness.cluster import NO_LEADER, wait_for
from harness.codes import LEADER_NOT_AVAILABLE, NOT_ENOUGH_REPLICAS, NOT_LEADER_OR_FOLLOWER
from harness.records import batch_of

from cluster.replicated import Replicated


@pytest.fixture(scope="module")
def controllers():
    return 3


def write_some(partition, label):
    for batch in range(10):
        partition.write(*(f"{label} {batch} {number}".encode() for number in range(50)))


def assert_a_client_reads_everything(partition):
    """A new group, so that this needs a coordinator too."""
    count = len(partition.written)
    records = CONFLUENT.consume(partition.leader(), partition.name, unique("group"), count)
    assert [each.value for each in records] == partition.written
    assert partition.end_offset() == count


@pytest.mark.parametrize("how", ["stop", "pause"])
def test_one_replica_serves_everything_and_after_none_all_comes_back(cluster, how):
    # For all topics, since the group's offsets need it too.
    with cluster.connect() as connection:
        set_config(connection, BROKER, "", "min.insync.replicas", "1")
    partition = Replicated(cluster, [1, 2, 3])
    write_some(partition, "three")
    assert_a_client_reads_everything(partition)
    cluster.wait_for_isr(OFFSETS_TOPIC)

    stopped = cluster[1]
    getattr(stopped, how)()
    partition.wait_for_isr(2, 3)
    write_some(partition, "two")

    killed = partition.leader()
    killed.kill()
    (last,) = {cluster[2], cluster[3]} - {killed}
    partition.wait_for_isr(last.id)
    write_some(partition, "one")
    assert_a_client_reads_everything(partition)

    last.kill()
    partition.wait_for_leader(NO_LEADER)
    with cluster[4].connect() as connection:
        (described,) = describe_topic(connection, partition.name)["partitions"]
    assert described["error_code"] == LEADER_NOT_AVAILABLE
    assert sorted(described["offline_replicas"]) == [1, 2, 3]

    # These two lack acknowledged records.
    if stopped.paused:
        stopped.resume()
    cluster.start(*(node for node in (stopped, killed) if node.process is None))
    assert partition.state().leader == NO_LEADER
    for node in stopped, killed:
        assert partition.produce(batch_of(b"no"), node)["error_code"] == NOT_LEADER_OR_FOLLOWER

    cluster.start(last)
    partition.wait_for_isr()
    write_some(partition, "three again")
    assert_a_client_reads_everything(partition)
    partition.assert_whole_on([1, 2, 3])


def test_below_the_minimum_isr(cluster, kind):
    partition = Replicated(cluster, [1, 2, 3], {"min.insync.replicas": "2"})
    cluster[3].stop()
    partition.wait_for_isr(1, 2)
    partition.write(b"two are enough")

    cluster[2].kill()
    partition.wait_for_isr(1)
    if kind == "kafka":
        # It shows metadata before its replicas act on it. They have once it serves a later topic.
        later = Replicated(cluster, [1])
        with cluster[1].connect() as connection:
            wait_for(lambda: calls.is_served(connection, later.name), "a later topic")
    refusal = partition.produce(batch_of(b"refused"))
    assert (refusal["error_code"], refusal["base_offset"]) == (NOT_ENOUGH_REPLICAS, -1)
    accepted = partition.produce(batch_of(b"acks=1"), acks=1)
    assert (accepted["error_code"], accepted["base_offset"]) == (0, 1)
    assert partition.read() == [b"two are enough"]

    cluster.start(cluster[3])
    partition.wait_for_isr(1, 3)
    partition.written.append(b"acks=1")
    wait_for(lambda: partition.end_offset() == 2, "the high watermark to move")
    partition.write(b"enough again")
    assert partition.read() == partition.written


def test_controller_only_nodes_vote_and_hold_no_partitions(cluster):
    quorum = cluster.quorum()
    assert {each["replica_id"] for each in quorum["current_voters"]} == {5, 6, 7}
    with cluster.connect() as connection:
        listed = connection.call("Metadata", 12, topics=[])
    assert {each["node_id"] for each in listed["brokers"]} == {1, 2, 3, 4}
    assert listed["controller_id"] in {1, 2, 3, 4}


def test_failover_goes_on_after_the_raft_leader_is_killed(cluster):
    partition = Replicated(cluster, [1, 2, 3])
    partition.write(b"before")
    cluster.raft_leader().kill()
    cluster[1].kill()
    partition.wait_for_isr(2, 3)
    partition.write(b"after")
    assert partition.read() == partition.written
    Replicated(cluster, [4, 2]).write(b"in a new topic")
