"""Apache Kafka's own tools for looking after a cluster."""

import json
import re

import pytest
from clients.admin import unique
from clients.tools import run_tool, table
from harness.admin_calls import BROKER, TOPIC, configs
from harness.cluster import wait_for

from cluster.load import Load
from cluster.replicated import Replicated

SLOW, FAST = 1000, 10**9


@pytest.fixture
def tool(cluster):
    return lambda line, **options: run_tool(cluster.live_brokers()[0].address, line, **options)


@pytest.fixture
def json_file(tmp_path):
    def write(content):
        path = tmp_path / f"{unique('input')}.json"
        path.write_text(json.dumps(content))
        return path

    return write


@pytest.fixture
def plan(json_file):
    """Returns the start of a command line that moves partition 0, 1 and so on of a topic."""

    def write(topic, *targets):
        moves = [
            {"topic": topic, "partition": index, "replicas": replicas}
            for index, replicas in enumerate(targets)
        ]
        path = json_file({"version": 1, "partitions": moves})
        return f"reassign-partitions --reassignment-json-file {path}"

    return write


def wait_until_unthrottled(cluster, topic):
    def throttles():
        for node in cluster.brokers:
            with node.connect() as connection:
                every = configs(connection, BROKER, str(node.id)) | configs(
                    connection, TOPIC, topic
                )
            yield from (v for name, v in every.items() if "replication.throttled." in name)

    wait_for(lambda: not set(throttles()) - {None, "", str(2**63 - 1)}, "the throttles to go")


def test_a_generated_plan_empties_a_broker_under_load(cluster, tool, plan, json_file, random):
    with Load(cluster, random) as load:
        load.run_a_while()
        assert any(1 in each.replicas for each in cluster.partitions(load.topic))
        topics = json_file({"version": 1, "topics": [{"topic": load.topic}]})
        generate = f"reassign-partitions --generate --topics-to-move-json-file {topics}"
        printed = tool(f"{generate} --broker-list 2,3,4")
        proposed = json.loads(printed.splitlines()[-1])["partitions"]
        targets = [each["replicas"] for each in sorted(proposed, key=lambda p: p["partition"])]
        move = plan(load.topic, *targets)

        assert "Successfully started" in tool(f"{move} --execute --throttle {FAST}")
        cluster.wait_for_isr(load.topic, {2, 3, 4})
        load.run_a_while()
        assert tool(f"{move} --verify").count("is completed") == len(targets)
        wait_until_unthrottled(cluster, load.topic)
        assert [each.replicas for each in cluster.partitions(load.topic)] == targets
        load.finish_and_check()


def test_a_throttle_holds_a_move_back_until_it_is_lifted(cluster, tool, plan):
    held, free = Replicated(cluster, [1, 2]), Replicated(cluster, [1, 2])
    for partition in held, free:
        partition.write_megabytes(20)
    move = plan(held.name, [1, 3])
    tool(f"{move} --execute --throttle {SLOW}")

    # The same move of as many bytes starts later and ends first. The ISR is never throttled.
    assert free.reassign([1, 3]) == 0
    free.wait_for_replicas(1, 3)
    held.write_megabytes(2)
    listed = tool("reassign-partitions --list")
    assert f"{held.name}-0: replicas: 1,3,2. adding: 3. removing: 2." in listed
    assert "is still in progress" in tool(f"{move} --verify")
    assert held.size_on(3) < held.size_on(1) / 2

    tool(f"{move} --execute --additional --throttle {FAST}")
    held.wait_for_replicas(1, 3)
    assert "is completed" in tool(f"{move} --verify")
    wait_until_unthrottled(cluster, held.name)
    held.assert_whole_on([3])


def test_cancelling_a_move(cluster, tool, plan):
    partition = Replicated(cluster, [1, 2])
    partition.write_megabytes(20)
    move = plan(partition.name, [3, 4])
    tool(f"{move} --execute --throttle {SLOW}")
    assert "Successfully cancelled" in tool(f"{move} --cancel")
    partition.wait_for_replicas(1, 2)
    wait_until_unthrottled(cluster, partition.name)
    assert "No partition reassignments found" in tool("reassign-partitions --list")
    assert partition.read() == partition.written


def test_changing_the_replication_factor(cluster, tool, plan):
    partition = Replicated(cluster, [1])
    for target in [1, 2, 3], [3]:
        partition.write(b"before %d replicas" % len(target))
        tool(f"{plan(partition.name, target)} --execute")
        partition.wait_for_replicas(*target)
        partition.wait_for_isr()
    assert partition.read() == partition.written


def test_topics_and_leader_election(cluster, tool):
    topic = unique("topic")
    tool(f"topics --create --topic {topic} --replica-assignment 4:1:2,1:2:3")
    cluster.wait_for_isr(topic)
    cluster[4].stop()
    cluster.wait_for_partitions(topic, lambda each: 4 not in each.isr, "an ISR without 4")
    (line,) = tool(f"topics --describe --under-replicated-partitions --topic {topic}").splitlines()
    assert re.search(r"Partition: 0\tLeader: [12]\tReplicas: 4,1,2\tIsr: (1,2|2,1)\t", line)

    cluster.start().wait_for_isr(topic)
    elected = tool("leader-election --election-type preferred --all-topic-partitions")
    assert f"{topic}-0" in elected and f"{topic}-1" not in elected
    cluster.wait_for_partitions(topic, lambda each: each.leader == each.replicas[0], "preferred")
    again = tool(f"leader-election --election-type preferred --topic {topic} --partition 0")
    assert "Valid replica already elected" in again

    tool(f"topics --alter --topic {topic} --partitions 4")
    wait_for(lambda: len(cluster.partitions(topic)) == 4, "new partitions")
    summary, *lines = tool(f"topics --describe --topic {topic}").splitlines()
    assert "PartitionCount: 4\tReplicationFactor: 3" in summary
    assert [bool(re.search(r"Isr: \d,\d,\d\t", each)) for each in lines] == [True] * 4


def test_metadata_quorum(tool):
    printed = tool("metadata-quorum describe --status")
    status = dict(re.findall(r"(\w+): +(.*)", printed))
    assert status["LeaderId"] == "5"
    assert [each["id"] for each in json.loads(status["CurrentVoters"])] == [5]
    assert {each["id"] for each in json.loads(status["CurrentObservers"])} == {1, 2, 3, 4}

    rows = table(tool("metadata-quorum describe --replication"))
    roles = {int(row["NodeId"]): row["Status"] for row in rows}
    assert roles == dict.fromkeys([1, 2, 3, 4], "Observer") | {5: "Leader"}


@pytest.mark.klamm_only
def test_metadata_quorum_removes_a_dead_controller(new_cluster):
    cluster = new_cluster().start()
    cluster[3].kill()
    cluster.raft_leader()
    rows = table(run_tool(cluster[1].address, "metadata-quorum describe --replication"))
    (directory,) = (row["DirectoryId"] for row in rows if row["NodeId"] == "3")
    arguments = f"--controller-id 3 --controller-directory-id={directory}"
    run_tool(cluster[1].address, f"metadata-quorum remove-controller {arguments}")
    assert {each["replica_id"] for each in cluster.quorum()["current_voters"]} == {1, 2}
