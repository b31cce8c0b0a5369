"""Nodes find each other, and refuse those that do not belong."""

import signal
import time
import urllib.error

import pytest
from harness import admin_calls, calls
from harness.cluster import Node, voters_setting, wait_for
from harness.ports import HOST
from harness.probes import get

from cluster.replicated import Replicated


def http_status(node, path):
    try:
        get(f"{HOST}:{node.http_port}", path)
    except urllib.error.HTTPError as error:
        return error.code
    except urllib.error.URLError:
        return None
    return 200


def wait_until_alive(node):
    wait_for(lambda: http_status(node, "/healthz") == 200, f"{node} to answer")


def cluster_id(node):
    with node.connect() as connection:
        return connection.call("DescribeCluster", 0)["cluster_id"]


@pytest.mark.parametrize("order", [(1, 2, 3, 4), (4, 3, 2, 1), (2, 4, 1, 3)], ids=str)
def test_any_start_order(new_cluster, order):
    """Node 3 is only a broker, and node 4 only a controller."""
    cluster = new_cluster(combined=2, brokers=1, controllers=1)
    for id in order:
        cluster[id].spawn()
        time.sleep(0.3)
    for node in cluster.nodes.values():
        node.wait_until_ready()
    cluster.wait_for_brokers()
    assert len({cluster_id(node) for node in cluster.brokers}) == 1
    assert {each["replica_id"] for each in cluster.quorum()["current_voters"]} == {1, 2, 4}
    partition = Replicated(cluster, [3, 2, 1])
    partition.write(b"replicated")
    partition.assert_whole_on([1])


@pytest.mark.klamm_only
def test_no_cluster_forms_until_every_voter_is_up(new_cluster):
    cluster = new_cluster()
    early = [cluster[1], cluster[2]]
    for node in early:
        node.spawn()
        wait_until_alive(node)
    time.sleep(2)
    assert [http_status(node, "/readyz") for node in early] == [503, 503]
    cluster.start(cluster[3])
    for node in cluster.nodes.values():
        node.wait_until_ready()
        assert http_status(node, "/readyz") == 200


@pytest.mark.klamm_only
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_node_that_waits_for_a_quorum_stops_cleanly(new_cluster, how):
    cluster = new_cluster(combined=2, brokers=1, controllers=1)

    def stop_each_while_waiting():
        for id in 1, 3, 4:
            cluster[id].spawn()
            wait_until_alive(cluster[id])
            cluster[id].process.send_signal(how)
            assert cluster[id].wait_for_exit() == 0
            assert not cluster[id].is_ready()

    stop_each_while_waiting()
    partition = Replicated(cluster.start(), [1, 2, 3])
    partition.write(b"kept")
    for node in cluster.nodes.values():
        node.kill()
    stop_each_while_waiting()
    cluster.start()
    assert partition.read() == partition.written


@pytest.mark.klamm_only
def test_all_nodes_stop_at_once_and_a_majority_is_enough_to_start_again(new_cluster):
    cluster = new_cluster().start()
    partition = Replicated(cluster, [1, 2, 3], {"min.insync.replicas": "2"})
    partition.write(b"kept")
    before = cluster_id(cluster[1])
    for node in cluster.nodes.values():
        node.process.terminate()
    assert [node.wait_for_exit() for node in cluster.nodes.values()] == [0, 0, 0]
    cluster.start(cluster[2], cluster[3])
    assert cluster_id(cluster[2]) == before
    partition.wait_for_isr(2, 3)
    assert partition.read() == partition.written


@pytest.mark.klamm_only
@pytest.mark.parametrize("controller", [False, True], ids=["broker", "combined"])
def test_a_second_process_with_a_used_node_id_is_refused(new_cluster, controller):
    cluster = new_cluster().start()
    partition = Replicated(cluster, [2, 1, 3])
    partition.write(b"before")
    before, voters = partition.state(), cluster.quorum()["current_voters"]

    twin = Node("klamm", cluster.home / "twin", 2, broker=True, controller=controller)
    others = [cluster[1], twin, cluster[3]] if controller else cluster.controllers
    twin.settings["controller.quorum.voters"] = voters_setting(others)
    if not controller:
        # A broker-only node cannot share its id with a voter, so it needs a twin of its own kind.
        twin.settings["node.id"] = cluster.start(cluster.add()).brokers[-1].id
    twin.spawn()
    try:
        assert twin.wait_for_exit() != 0
    finally:
        twin.kill()
    assert "node.id" in twin.output()

    def directories(listed):
        return {each["replica_id"]: each["replica_directory_id"] for each in listed}

    assert directories(cluster.quorum()["current_voters"]) == directories(voters)
    assert all(node.is_up for node in cluster.nodes.values())
    assert partition.state() == before
    partition.write(b"after")


@pytest.mark.klamm_only
@pytest.mark.parametrize("id", [3, 4], ids=["combined", "broker"])
def test_a_directory_of_another_cluster_is_refused(new_cluster, id):
    home, foreign = (new_cluster(brokers=1).start() for _ in range(2))
    ids = cluster_id(home[1]), cluster_id(foreign[1])
    partition = Replicated(foreign, [id])
    partition.write(b"foreign")
    for cluster in home, foreign:
        cluster[id].stop()

    home[id].settings["log.dirs"] = foreign[id].data
    home[id].spawn()
    assert home[id].wait_for_exit() != 0
    assert all(each in home[id].output() for each in ids), home[id].output()

    Replicated(home, [1, 2]).write(b"unharmed")
    foreign.start()
    assert partition.read() == [b"foreign"]


def test_leaders_keep_serving_without_a_quorum(new_cluster):
    cluster = new_cluster(combined=0, brokers=2, controllers=1).start()
    partition = Replicated(cluster, [1, 2])
    partition.write(b"with a quorum")
    cluster[3].kill()
    # Longer than a broker's session.
    for _ in range(10):
        partition.write(b"without")
        time.sleep(0.5)
    assert partition.read() == partition.written

    cluster.start()
    Replicated(cluster, [2, 1]).write(b"in a new topic")
    partition.assert_whole_on([2])


@pytest.mark.klamm_only
def test_nodes_catch_up_after_the_metadata_log_was_purged(new_cluster):
    cluster = new_cluster().start()
    partition = Replicated(cluster, [1, 2, 3])
    partition.write(b"kept")
    cluster[3].stop()
    setting = admin_calls.TOPIC, partition.name, "max.message.bytes"
    with cluster.raft_leader().connect() as connection:
        # Each is one entry, and a snapshot follows every thousand.
        for size in range(10_000, 12_200):
            admin_calls.set_config(connection, *setting, str(size))

    cluster.add()
    for node in cluster.start().brokers:
        with node.connect() as connection:
            assert admin_calls.configs(connection, *setting[:2])[setting[2]] == "12199"
            assert (
                calls.describe_topic(connection, partition.name)["topic_id"] == partition.topic.id
            )
    partition.wait_for_isr()
    cluster[1].kill()
    partition.wait_for_isr(2, 3)
    assert partition.read() == partition.written
