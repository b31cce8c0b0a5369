"""A controller's listener serves tools. What reaches it by mistake costs only its connection."""

import re
import subprocess
from base64 import urlsafe_b64encode
from contextlib import suppress

import pytest
from harness import calls, codes
from harness.admin_calls import quorum_request
from harness.calls import Topic
from harness.cluster import wait_for
from harness.schema import unsigned_varint
from harness.wire import ClosedError, Connection

from cluster.private import (
    LENGTH_DELIMITED,
    PRIVATE_APIS,
    VARINT,
    field,
    harmless_calls,
    private_frame,
)
from cluster.replicated import Replicated
from cluster.tools import run_line
from protocol import malformed

pytestmark = pytest.mark.klamm_only


def wild_message(random, depth=0):
    """Well-formed Protocol Buffers, with fields and values that no node would send."""
    parts = []
    for number in random.sample(range(1, 13), random.randrange(5)):
        if depth < 4 and random.random() < 0.6:
            parts.append(field(number, wild_message(random, depth + 1)))
        else:
            value = random.choice([0, 1, 2, 3, 2**31, 2**63, 2**64 - 1])
            parts.append(unsigned_varint(number << 3 | VARINT) + unsigned_varint(value))
    return b"".join(parts)


def junk(random):
    yield from malformed.frames(Topic("any")).values()
    nested = b""
    for _ in range(2000):
        nested = field(1, nested)
    overlong = bytes([1 << 3 | LENGTH_DELIMITED]) + unsigned_varint(2**40)
    for api in PRIVATE_APIS:
        for body in b"", b"\0", b"\xff" * 20, overlong, nested:
            yield from (private_frame(api, body, version) for version in (0, 1, -1))
        for _ in range(100):
            yield private_frame(api, random.randbytes(random.randrange(200)))
            yield private_frame(api, wild_message(random))


def exchange(port, frame):
    """Returns the reply, or None if the node hung up."""
    with Connection(port) as connection, suppress(ClosedError):
        connection.send_bytes(frame)
        return connection.receive_frame()


def test_junk_does_no_harm(new_cluster, random):
    cluster = new_cluster().start()
    partition = Replicated(cluster, [1, 2, 3])
    partition.write(b"before")

    def state():
        quorum = cluster.quorum()
        return partition.state(), quorum["leader_id"], quorum["leader_epoch"]

    before = state()
    for frame in junk(random):
        for node in cluster.controllers:
            exchange(node.controller_port, frame)
    assert all(node.is_up for node in cluster.controllers)
    assert state() == before
    partition.write(b"after")
    Replicated(cluster, [3, 2, 1]).write(b"in a new topic")


def test_each_listener_serves_only_its_own_apis(new_cluster):
    node = new_cluster(combined=1).start()[1]
    with Connection(node.controller_port) as connection:
        frames = harmless_calls(connection, node.id)
    for frame in frames:
        assert exchange(node.controller_port, frame)
        assert exchange(node.port, frame) is None
    with Connection(node.controller_port) as connection, pytest.raises(ClosedError):
        connection.call("Metadata", 12, topics=[])
    command = [node.program, "topic", "list", "--bootstrap-server", node.controller_address]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert refused.returncode and "is a controller's listener" in refused.stderr


def ask(node, api, version, **fields):
    with Connection(node.controller_port) as connection:
        return connection.call(api, version, **fields)


def active_for(node):
    return ask(node, "DescribeCluster", 2, endpoint_type=2)["controller_id"]


def create_topic(node, name):
    return ask(node, "CreateTopics", 7, topics=[calls.new_topic(name)])["topics"][0]["error_code"]


def test_only_the_active_controller_decides_and_each_says_which_that_is(new_cluster):
    cluster = new_cluster(combined=0, brokers=1, controllers=3).start()
    active = cluster.raft_leader()
    standbys = [node for node in cluster.controllers if node is not active]
    for node in standbys:
        wait_for(lambda node=node: active_for(node) == active.id, "the standby to know")
        listed = ask(node, "DescribeCluster", 2, endpoint_type=2)["brokers"]
        ports = {each.id: each.controller_port for each in cluster.controllers}
        assert {each["broker_id"]: each["port"] for each in listed} == ports
        assert create_topic(node, "first") == codes.NOT_CONTROLLER
        refusal = ask(node, "DescribeQuorum", 2, **quorum_request())
        assert refusal["error_code"] == codes.NOT_CONTROLLER
    assert create_topic(active, "first") == 0

    active.kill()
    successor = cluster.raft_leader()
    wait_for(lambda: all(active_for(node) == successor.id for node in standbys), "a successor")
    assert create_topic(successor, "second") == 0
    cluster.leader("second")

    # Without a majority, the request must end though its commit never does.
    next(node for node in standbys if node is not successor).kill()
    assert create_topic(successor, "third") == codes.NOT_CONTROLLER


def test_tools_find_the_active_controller_while_no_broker_runs(new_cluster):
    cluster = new_cluster(combined=0, brokers=1, controllers=3).start()
    active = cluster.raft_leader()
    standby, leaving = (node for node in cluster.controllers if node is not active)
    (directory,) = (
        each["replica_directory_id"]
        for each in cluster.quorum()["current_voters"]
        if each["replica_id"] == leaving.id
    )
    assert cluster[1].stop() == 0
    bootstrap = f"--bootstrap-controller {standby.controller_address}"

    status = run_line(f"metadata-quorum {bootstrap} describe --status")
    assert re.search(rf"LeaderId: +{active.id}\n", status)
    assert "FinalizedVersionLevel: 4.4" in run_line(f"features {bootstrap} describe")
    defaults = f"configs {bootstrap} --broker-defaults"
    run_line(f"{defaults} --alter --add-config message.max.bytes=987654")
    wait_for(lambda: "bytes=987654" in run_line(f"{defaults} --describe"), "the new default")

    leaving.kill()
    voter = f"-i {leaving.id} -d {urlsafe_b64encode(directory.bytes).decode().rstrip('=')}"
    run_line(f"metadata-quorum {bootstrap} remove-controller {voter} --unregister")
    listed = run_line(f"cluster list-endpoints {bootstrap}")
    assert {int(line.split()[0]) for line in listed.splitlines()[1:]} == {active.id, standby.id}
