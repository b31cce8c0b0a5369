"""`/insyncz`, for which a rolling restart waits before it stops the next node."""

from http.client import HTTPConnection

import pytest
from harness import calls
from harness.cluster import Cluster, wait_for
from harness.ports import HOST, free_ports
from harness.records import batch_of

pytestmark = pytest.mark.klamm_only


def ask(node, path):
    connection = HTTPConnection(HOST, node.http_port, timeout=30)
    connection.request("GET", path)
    reply = connection.getresponse()
    answer = reply.status, reply.read().decode().strip()
    connection.close()
    return answer


def wait_until_in_sync(node):
    wait_for(lambda: ask(node, "/insyncz") == (200, "in sync"), f"{node} to be in sync")


def create_topic(cluster, name, replicas):
    assignments = [{"partition_index": 0, "broker_ids": replicas}]
    topic = calls.new_topic(name, -1, replication_factor=-1, assignments=assignments)
    with cluster.connect() as connection:
        assert connection.call("CreateTopics", 7, topics=[topic])["topics"][0]["error_code"] == 0
    cluster.wait_for_isr(name)


def test_a_node_is_ready_before_it_is_in_sync(tmp_path):
    with Cluster("klamm", tmp_path) as cluster:
        leader, follower, _ = cluster.brokers
        create_topic(cluster, "pair", [leader.id, follower.id])
        follower.stop()
        with leader.connect() as connection:
            calls.produce(connection, calls.Topic("pair"), batch_of(b"missed"))
        leader.stop()
        # Nobody can fetch from a leader that advertises a port where nothing listens.
        reachable = leader.settings["advertised.listeners"]
        leader.settings["advertised.listeners"] = f"PLAINTEXT://{HOST}:{free_ports(1)[0]}"
        cluster.start(leader, follower)
        cluster.wait_for_partitions("pair", lambda it: it.leader == leader.id, "a leader")
        assert ask(follower, "/readyz") == (200, "ready")
        wait_for(lambda: "not in sync" in ask(follower, "/insyncz")[1], "the reason")
        assert ask(follower, "/insyncz")[0] == 503

        leader.stop()
        leader.settings["advertised.listeners"] = reachable
        leader.start()
        wait_until_in_sync(leader)
        wait_until_in_sync(follower)
        assert cluster.partitions("pair", follower)[0].isr == {leader.id, follower.id}


def test_a_cold_start_without_one_node_does_not_wait_for_it(tmp_path):
    with Cluster("klamm", tmp_path) as cluster:
        first, second, gone = cluster.brokers
        create_topic(cluster, "shared", [1, 2, 3])
        create_topic(cluster, "stranded", [gone.id, first.id])
        first.stop()
        cluster.wait_for_isr("stranded", [gone.id])
        gone.kill()
        wait_for(lambda: ask(second, "/insyncz") == (503, "no controller is active"), "the loss")
        second.kill()

        cluster.start(first, second)
        wait_until_in_sync(first)
        wait_until_in_sync(second)
        assert cluster.partition("stranded").leader == -1
        cluster.wait_for_isr("shared", [first.id, second.id])
