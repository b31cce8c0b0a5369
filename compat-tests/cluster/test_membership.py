"""Voters and brokers come, go, and lose their disks."""

import pytest
from durability.clients import read_commits
from harness import calls, codes
from harness.cluster import NO_LEADER, voters_setting, wait_for
from harness.ports import HOST

from cluster.replicated import Replicated


def voters(cluster):
    """The directory id of each voter."""
    found = wait_for(cluster.quorum, "a quorum")["current_voters"]
    by_id = {each["replica_id"]: each["replica_directory_id"] for each in found}
    return by_id if len(by_id) == len(found) else {}


def wait_for_voters(cluster, *ids):
    wait_for(lambda: voters(cluster).keys() == set(ids), f"the voters {ids}")


def remove_voter(cluster, id, directory):
    request = {"cluster_id": None, "voter_id": id, "voter_directory_id": directory}
    with cluster.connect() as connection:
        return connection.call("RemoveRaftVoter", 0, **request)["error_code"]


def add_voter(cluster, node, directory):
    listeners = [{"name": "CONTROLLER", "host": HOST, "port": node.controller_port}]
    request = {"voter_id": node.id, "voter_directory_id": directory, "listeners": listeners}
    with cluster.connect() as connection:
        reply = connection.call("AddRaftVoter", 0, cluster_id=None, timeout_ms=30_000, **request)
    return reply["error_code"]


def unregister(cluster, id):
    with cluster.connect() as connection:
        return connection.call("UnregisterBroker", 0, broker_id=id)["error_code"]


def unregister_controller(cluster, id):
    with cluster.connect() as connection:
        return connection.call("UnregisterController", 0, controller_id=id)["error_code"]


def registered(cluster):
    """Whether each broker is fenced."""
    with cluster.connect() as connection:
        reply = connection.call("DescribeCluster", 2, include_fenced_brokers=True)
    return {each["broker_id"]: each["is_fenced"] for each in reply["brokers"]}


@pytest.mark.klamm_only
def test_each_voter_in_turn_gets_an_empty_disk(new_cluster):
    cluster = new_cluster().start()
    partition = Replicated(cluster, [1, 2, 3])
    partition.write_megabytes(2)
    for node in cluster.controllers:
        old = voters(cluster)[node.id]
        node.kill()
        node.wipe()
        cluster.start()
        wait_for(lambda id=node.id, old=old: voters(cluster).get(id, old) != old, "a new voter")
        partition.assert_whole_on([node.id])
        partition.write(b"after %d" % node.id)
    assert voters(cluster).keys() == {1, 2, 3}


@pytest.mark.klamm_only
def test_a_wiped_voter_makes_no_majority_with_one_that_is_behind(new_cluster):
    cluster = new_cluster().start()
    cluster[3].stop()
    partition = Replicated(cluster, [1, 2])
    partition.write(b"node 3 has never heard of this topic")
    for id in 1, 2:
        cluster[id].kill()
    cluster[2].wipe()
    for id in 2, 3:
        cluster[id].spawn()
    with pytest.raises(TimeoutError):
        wait_for(lambda: cluster[2].is_ready() or cluster[3].is_ready(), "a false majority", 5)

    cluster[1].start()
    for id in 2, 3:
        cluster[id].wait_until_ready()
    partition.assert_whole_on([1, 2])


@pytest.mark.klamm_only
def test_voters_are_added_and_removed(new_cluster):
    cluster = new_cluster(combined=0, brokers=1, controllers=3).start()
    added = cluster.add(broker=False, controller=True).start()
    wait_for_voters(cluster, 2, 3, 4, 5)
    directories = voters(cluster)
    assert add_voter(cluster, added, directories[5]) == codes.DUPLICATE_VOTER
    assert remove_voter(cluster, 5, directories[4]) == codes.VOTER_NOT_FOUND

    assert unregister_controller(cluster, 5) == codes.INVALID_REQUEST
    assert remove_voter(cluster, 5, directories[5]) == 0
    wait_for_voters(cluster, 2, 3, 4)
    assert add_voter(cluster, added, directories[5]) == 0
    wait_for_voters(cluster, 2, 3, 4, 5)

    # The broker was told of the first three only, and must find the fourth by itself.
    remaining = {2, 3, 4, 5}
    while len(remaining) > 1:
        leader = cluster.raft_leader()
        leaving = cluster[min(remaining)] if leader is added else leader
        assert remove_voter(cluster, leaving.id, directories[leaving.id]) == 0
        remaining.remove(leaving.id)
        wait_for_voters(cluster, *remaining)
        assert leaving.stop() == 0
    assert cluster.raft_leader() is added
    for id in 2, 3, 4:
        assert unregister_controller(cluster, id) == 0
        assert unregister_controller(cluster, id) == codes.CONTROLLER_ID_NOT_REGISTERED
    Replicated(cluster, [1]).write(b"under the last voter")


@pytest.mark.klamm_only
def test_a_lone_node_grows_into_three(new_cluster):
    cluster = new_cluster(combined=1).start()
    partition = Replicated(cluster, [1])
    partition.write(b"alone")
    with cluster.connect() as connection:
        calls.wait_for_coordinators(connection)
        connection.call("OffsetCommit", 8, **calls.commit_request("group", partition.topic, {0: 1}))
    assert cluster[1].stop() == 0

    for _ in range(2):
        cluster.add(controller=True)
    for node in cluster.controllers:
        node.settings["controller.quorum.voters"] = voters_setting(cluster.controllers)
    cluster.start()
    wait_for_voters(cluster, 1, 2, 3)
    assert partition.reassign([1, 2, 3]) == 0
    for topic in partition.name, calls.OFFSETS_TOPIC:
        cluster.wait_for_isr(topic, {1, 2, 3})

    cluster[1].kill()
    assert partition.read() == [b"alone"]
    assert read_commits(cluster, ["group"]) == {("group", 0): 1}


def test_a_wiped_broker_refills(cluster):
    partition = Replicated(cluster, [1, 2, 3])
    partition.write_megabytes(2)
    cluster[1].kill()
    cluster[1].wipe()
    cluster.start()
    partition.write(b"after")
    partition.assert_whole_on([1])


@pytest.mark.klamm_only
def test_a_wiped_broker_that_was_the_last_in_sync_does_not_lead(cluster):
    partition = Replicated(cluster, [1, 2])
    partition.write(b"on both")
    cluster[2].stop()
    partition.wait_for_isr(1)
    cluster[1].kill()
    cluster[1].wipe()
    cluster.start(cluster[1])
    assert partition.state().leader == NO_LEADER
    cluster.start(cluster[2])
    partition.assert_whole_on([2, 1])


@pytest.mark.klamm_only
def test_a_wiped_broker_that_held_an_only_replica_needs_consent(new_cluster):
    cluster = new_cluster(combined=1, brokers=1).start()
    partition = Replicated(cluster, [2])
    partition.write(b"the only copy")
    cluster[2].kill()
    cluster[2].wipe()
    for _ in range(2):
        cluster[2].spawn()
        assert cluster[2].wait_for_exit() != 0
        assert "log.recovery.accept.loss" in cluster[2].output()
    cluster[2].settings["log.recovery.accept.loss"] = "true"
    cluster.start()
    assert partition.read() == []


def test_a_stopped_broker_is_unregistered_and_may_register_again(cluster):
    cluster[4].stop()
    wait_for(lambda: registered(cluster)[4], "broker 4 to be fenced")
    assert unregister(cluster, 4) == 0
    wait_for(lambda: registered(cluster).keys() == {1, 2, 3}, "broker 4 to be gone")
    assert unregister(cluster, 4) == codes.BROKER_ID_NOT_REGISTERED
    assert Replicated(cluster, [1]).reassign([4]) == codes.INVALID_REPLICA_ASSIGNMENT

    cluster.start()
    Replicated(cluster, [4, 1]).write(b"back again")


@pytest.mark.klamm_only
def test_a_running_broker_cannot_be_unregistered(cluster):
    assert unregister(cluster, 4) != 0
    assert registered(cluster) == dict.fromkeys([1, 2, 3, 4], False)
