"""Whatever reaches a controller's listener by mistake costs its own connection and no more."""

from contextlib import suppress

import pytest
from harness.calls import Topic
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
