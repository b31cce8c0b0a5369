"""`cordoned.log.dirs` at run time, and brokers whose directories are all cordoned (KIP-1066)."""

import pytest
from harness import calls
from harness.admin_calls import BROKER, SET, placed_topic, reassign
from harness.codes import INVALID_REPLICA_ASSIGNMENT, INVALID_REPLICATION_FACTOR
from harness.storage_calls import move_replica, placement
from harness.wire import Connection

from deployments.changes import INVALID_REQUEST, alter, change

CORDONED = "cordoned.log.dirs"


def creation_error(connection, topic):
    reply = connection.call("CreateTopics", 7, topics=[topic], validate_only=True)
    return reply["topics"][0]["error_code"]


def wait_until_cordoned(connection, broker):
    topic = placed_topic("placed", [[broker]])
    calls.wait_until(
        lambda: creation_error(connection, topic) == INVALID_REPLICA_ASSIGNMENT, "the cordon"
    )


def test_directories_are_cordoned_at_run_time(new_broker, tmp_path):
    first, second = tmp_path / "a", tmp_path / "b"
    broker = new_broker({"log.dirs": f"{first},{second}", CORDONED: "*"})
    with Connection(broker.start().port) as connection:
        wait_until_cordoned(connection, 1)
        assert creation_error(connection, calls.new_topic("any")) == INVALID_REPLICATION_FACTOR
        for name, value in ("1", "/elsewhere"), ("1", f"*,{first}"), ("", "*"):
            assert alter(connection, BROKER, name, SET, CORDONED, value) == INVALID_REQUEST

        change(connection, BROKER, "1", CORDONED, str(first))
        calls.wait_until(lambda: not creation_error(connection, calls.new_topic("any")), "room")
        calls.create_served_topic(connection, "topic", 2)
        assert placement(connection, "topic") == {0: second, 1: second}
        listed = connection.call("DescribeLogDirs", 5, topics=[])["results"]
        assert [each["log_dir"] for each in listed if each["is_cordoned"]] == [str(first)]
        assert move_replica(connection, first, "topic") == INVALID_REPLICA_ASSIGNMENT

        change(connection, BROKER, "1", CORDONED, f"{first},{second}")
        wait_until_cordoned(connection, 1)


@pytest.mark.klamm_only
def test_a_cordoned_broker_gets_no_replicas(new_cluster):
    cluster = new_cluster({"balancer.delay.ms": 0}, combined=1, brokers=1)
    cluster[2].settings[CORDONED] = "*"
    cluster.start(cluster[1])
    with cluster.connect() as connection:
        calls.create_served_topic(connection, "old", 4)
        cluster.start()
        wait_until_cordoned(connection, 2)
        assert reassign(connection, "old", [1, 2]) == INVALID_REPLICA_ASSIGNMENT
        calls.create_served_topic(connection, "new", 4)

        # The balancer has had every reason to use broker 2, and begins to once it may.
        for topic in "old", "new":
            assert [each.replicas for each in cluster.partitions(topic)] == [[1]] * 4
        with cluster[2].connect() as own:
            change(own, BROKER, "2", CORDONED, "")
        calls.wait_until(
            lambda: any(2 in each.replicas for each in cluster.partitions("old")), "a move", 60
        )


@pytest.mark.klamm_only
def test_default_replication_factors_leave_a_cordoned_broker_out(new_cluster):
    cluster = new_cluster({"offsets.topic.num.partitions": 1}, combined=1, brokers=2).start()
    with cluster[3].connect() as connection:
        change(connection, BROKER, "3", CORDONED, "*")
        topic = calls.new_topic("any") | {"replication_factor": -1}
        (created,) = connection.call("CreateTopics", 7, topics=[topic])["topics"]
        assert (created["error_code"], created["replication_factor"]) == (0, 2)
        connection.call("FindCoordinator", 3, key="group")

        def offsets_replicas():
            return [sorted(each.replicas) for each in cluster.partitions(calls.OFFSETS_TOPIC)]

        calls.wait_until(lambda: offsets_replicas() == [[1, 2]], "the offsets topic")
        change(connection, BROKER, "3", CORDONED, "")
        calls.wait_until(lambda: offsets_replicas() == [[1, 2, 3]], "its third replica")
