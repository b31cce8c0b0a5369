"""DescribeQuorum, and the changes of membership that a cluster of one must refuse."""

import socket

from harness.admin_calls import quorum_request
from harness.ports import HOST
from harness.schema import NO_ID

from differential.ids import UNKNOWN_ID
from differential.versions import every_version


def identify(pair):
    """The ids of the cluster and of its only voter's directory."""
    quorum = pair.call("DescribeQuorum", 2, **quorum_request())["topics"][0]["partitions"][0]
    cluster = pair.call("DescribeCluster", 0)["cluster_id"]
    return cluster, quorum["current_voters"][0]["replica_directory_id"]


@every_version("DescribeQuorum")
def test_describe_quorum(pair, version):
    pair.call("DescribeQuorum", version, **quorum_request())
    pair.call("DescribeQuorum", version, **quorum_request(pair.topic().name))
    for partitions in ([1], [0, 1], []):
        pair.call("DescribeQuorum", version, **quorum_request(partitions=partitions))
    pair.call("DescribeQuorum", version, topics=[])


@every_version("AddRaftVoter")
def test_add_voter(pair, version):
    cluster, directory = identify(pair)
    with socket.socket() as refusing:
        refusing.bind((HOST, 0))
        listener = {"name": "CONTROLLER", "host": HOST, "port": refusing.getsockname()[1]}
        request = {
            "cluster_id": cluster,
            "timeout_ms": 1000,
            "voter_id": 2,
            "voter_directory_id": UNKNOWN_ID,
            "listeners": [listener],
        }
        for fields in [
            {"cluster_id": "another"},
            {"voter_id": 1, "voter_directory_id": directory},
            {"voter_id": 1, "voter_directory_id": directory, "cluster_id": None},
            {"voter_id": 1},
            {"voter_id": -1},
            {"voter_directory_id": NO_ID},
            {"listeners": []},
            {"listeners": [listener | {"name": "OTHER"}]},
            {"voter_id": 1, "ack_when_committed": False},
            {},
        ]:
            pair.call("AddRaftVoter", version, **request | fields)
    identify(pair)


@every_version("RemoveRaftVoter")
def test_remove_voter(pair, version):
    cluster, directory = identify(pair)
    request = {"cluster_id": cluster, "voter_id": 1, "voter_directory_id": directory}
    for fields in [
        {"cluster_id": "another"},
        {"voter_id": 2},
        {"voter_id": 2, "cluster_id": None},
        {"voter_id": -1},
        {"voter_directory_id": UNKNOWN_ID},
        {"voter_directory_id": NO_ID},
        {},
    ]:
        pair.call("RemoveRaftVoter", version, **request | fields)
    identify(pair)


@every_version("UnregisterBroker")
def test_unregister_an_unknown_broker(pair, version):
    for broker in (2, 0, -1):
        pair.call("UnregisterBroker", version, broker_id=broker)


@every_version("UnregisterController")
def test_unregister_the_active_controller_or_an_unknown_one(pair, version):
    for controller in (1, 2, 0, -1):
        pair.call("UnregisterController", version, controller_id=controller)
    identify(pair)
