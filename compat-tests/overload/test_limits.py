"""Just past each limit comes a refusal that says so, and takes little memory to arrive at."""

import struct
import zlib

import lz4.frame
import pytest
import zstandard
from harness import calls
from harness.admin_calls import GROUP
from harness.codes import GROUP_MAX_SIZE_REACHED, MESSAGE_TOO_LARGE, POLICY_VIOLATION
from harness.member import Member
from harness.probes import peak_memory
from harness.records import MIB, Batch, batch_of, compress
from harness.schema import unsigned_varint
from harness.transactions import codes
from harness.wire import ClosedError, Connection, framed, header

from overload.scaling import groups

pytestmark = pytest.mark.klamm_only

ONE = calls.Topic("one")
SETTINGS = {"offsets.topic.num.partitions": 1, "group.max.size": 1, "group.consumer.max.size": 1}


@pytest.fixture
def broker(new_broker):
    broker = new_broker(SETTINGS | {"max.incremental.fetch.session.cache.slots": 10}).start()
    with Connection(broker.port) as connection:
        calls.wait_for_coordinators(connection)
        calls.create_topic(connection, ONE.name)
    yield broker
    with Connection(broker.port) as connection:
        assert calls.produce(connection, ONE, batch_of(b"still there"))["error_code"] == 0


@pytest.fixture
def connection(broker):
    with Connection(broker.port) as connection:
        yield connection


def assert_closes(broker, connection, data, reason):
    with pytest.raises(ClosedError):
        connection.send_bytes(data)
        connection.receive_frame()
    calls.wait_until(lambda: reason in broker.log.read_text(), f"{reason!r} in the log")


def test_a_frame(broker, connection):
    assert_closes(broker, connection, struct.pack(">i", 100 * MIB + 1), "socket.request.max.bytes")
    assert peak_memory(broker) < 64 * MIB


def test_the_elements_of_a_request(broker, connection):
    count = 20_000_000
    body = unsigned_varint(count + 1) + b"\1" * count + b"\0\0"
    assert_closes(broker, connection, framed(header("DescribeGroups", 5) + body), "1000000")
    assert peak_memory(broker) < 160 * MIB


def test_a_batch(connection):
    assert calls.produce(connection, ONE, batch_of(bytes(MIB - 100)))["error_code"] == 0
    reply = calls.produce(connection, ONE, batch_of(bytes(MIB)))
    assert reply["error_code"] == MESSAGE_TOO_LARGE
    assert "max.message.bytes" in reply["error_message"]


def bomb(codec):
    """Far more zeros than a batch may expand to."""
    if "snappy" in codec:
        return compress(codec, bytes(200 * MIB))
    squeezer = {
        "gzip": zlib.compressobj(1, wbits=31),
        "lz4": lz4.frame.LZ4FrameCompressor(block_linked=False),
        "zstd": zstandard.ZstdCompressor(1).compressobj(),
    }[codec]
    start = squeezer.begin() if codec == "lz4" else b""
    return start + b"".join(squeezer.compress(bytes(MIB)) for _ in range(500)) + squeezer.flush()


@pytest.mark.parametrize("codec", ["gzip", "snappy", "raw-snappy", "lz4", "zstd"])
def test_a_batch_after_decompression(broker, connection, codec):
    roomy = calls.create_topic(connection, "roomy", configs={"max.message.bytes": str(50 * MIB)})
    reply = calls.produce(connection, roomy, Batch(codec=codec, payload=bomb(codec)))
    assert reply["error_code"] == MESSAGE_TOO_LARGE and "128 MiB" in reply["error_message"]
    # A buffer that grows is copied.
    assert peak_memory(broker) < (64 + 2 * 128 + 64) * MIB


def test_partitions(broker, connection):
    for count in (10_001, 2**31 - 1):
        (made,) = connection.call("CreateTopics", 7, topics=[calls.new_topic("a", count)])["topics"]
        assert made["error_code"] == POLICY_VIOLATION and made["error_message"]
    assert peak_memory(broker) < 64 * MIB


def test_groups(broker, connection):
    groups(connection, 100_000)
    for group, code in [("one too many", POLICY_VIOLATION), ("99999", 0)]:
        request = calls.commit_request(group, ONE, {0: 2})
        assert codes(connection.call("OffsetCommit", 8, **request)) == {code}
    assert peak_memory(broker) < 400 * MIB


def test_members(connection):
    assert Member(connection, "classic", "a").join()["error_code"] == 0
    assert Member(connection, "classic", "b").try_join()["error_code"] == GROUP_MAX_SIZE_REACHED
    joining = {"group_id": "modern", "rebalance_timeout_ms": 1000, "topic_partitions": []}
    joining["subscribed_topic_names"] = [ONE.name]
    for member, code in [("a", 0), ("b", GROUP_MAX_SIZE_REACHED)]:
        reply = connection.call("ConsumerGroupHeartbeat", 1, member_id=member, **joining)
        assert reply["error_code"] == code


def test_fetch_sessions(connection):
    fetch = {"topics": [calls.fetch_topic(ONE, {0: 0})], "session_epoch": 0}
    replies = [connection.call("Fetch", 11, **fetch) for _ in range(12)]
    assert codes(replies) == {0}
    assert [reply["session_id"] != 0 for reply in replies] == [True] * 10 + [False] * 2


def test_groups_in_one_request_for_settings(broker, connection):
    resources = [
        {"resource_type": GROUP, "resource_name": f"g{number}", "configuration_keys": None}
        for number in range(10_001)
    ]
    assert codes(connection.call("DescribeConfigs", 4, resources=resources[1:])) == {0}
    with pytest.raises(ClosedError):
        connection.call("DescribeConfigs", 4, resources=resources)
    calls.wait_until(lambda: "more than 10000 groups" in broker.log.read_text(), "the reason")
