"""One client's requests cannot take the memory that the others need."""

import struct

import pytest
from harness.calls import (
    create_topic,
    fetch_topic,
    offset_fetch_request,
    produce,
    stored_values,
    wait_for_coordinators,
)
from harness.records import MIB, batch_of
from harness.wire import ClosedError, Connection

pytestmark = pytest.mark.klamm_only

# Far below the 30 s after which the broker cuts off a peer that stalls.
PATIENCE = 10


def test_consumers_that_do_not_read_block_nobody(broker, connect, connection, topic, name):
    for _ in range(60):
        assert produce(connection, topic, batch_of(bytes(MIB // 2)))["error_code"] == 0
    wanted = fetch_topic(topic, {0: 0}, partition_max_bytes=50 * MIB)
    for _ in range(12):
        idle = connect()
        for _ in range(4):
            idle.send("Fetch", 11, topics=[wanted], max_bytes=50 * MIB)
        assert not idle.is_silent_for(PATIENCE)

    with Connection(broker.port, timeout=PATIENCE) as other:
        small = create_topic(other, f"{name}-small")
        produce(other, small, batch_of(b"value"))
        assert stored_values(other, small) == [b"value"]


def test_frames_that_never_end_block_nobody(broker, connect, topic):
    for _ in range(600):
        connect().send_bytes(struct.pack(">ihh", 60_000, 3, 1))
    with Connection(broker.port, timeout=PATIENCE) as other:
        assert other.call("Metadata", 12, topics=[{"name": topic.name}])["topics"]


def test_padded_fetches_that_wait_block_no_producer(broker, connect, topic):
    for _ in range(3):
        idle = connect()
        wanted = [fetch_topic(topic, {1: 0})]
        request = idle.frame("Fetch", 11, topics=wanted, min_bytes=1, max_wait_ms=30_000)[4:]
        padded = request + bytes(40 * MIB)
        idle.send_bytes(struct.pack(">i", len(padded)) + padded)
    with Connection(broker.port, timeout=PATIENCE) as other:
        assert produce(other, topic, batch_of(bytes(MIB // 2)))["error_code"] == 0


def test_a_small_request_cannot_ask_for_one_large_answer_many_times(connect, topic, name):
    wait_for_coordinators(connect())
    resource = {"resource_type": 4, "resource_name": "1", "configuration_keys": None}
    for api, version, request in [
        ("DescribeGroups", 5, {"groups": [name] * 1000}),
        ("DescribeConfigs", 4, {"resources": [resource] * 1000}),
        ("OffsetFetch", 7, offset_fetch_request(name, {topic.name: [0] * 1000})),
    ]:
        with pytest.raises(ClosedError):
            connect().call(api, version, **request)
