"""Each abuse goes on beside a bystander, and would take gigabytes from a broker without bounds."""

import contextlib
import os
import resource
import select
import socket
import struct
import subprocess
import time

import crc32c
import pytest
from durability.disk import Disk
from harness import calls
from harness.broker import klamm_binary
from harness.ports import HOST
from harness.probes import get, peak_memory
from harness.records import MIB, Batch, batch_of
from harness.transactions import describe_producers
from harness.wire import ClosedError, Connection

from overload.bystander import Bystander

pytestmark = pytest.mark.klamm_only

BUDGET, CONNECTIONS = 32 * MIB, 5000
SETTINGS = {"network.memory.bytes": BUDGET, "log.tail.cache.bytes": 4 * MIB}
# The budget twice for the allocator's sake, the rest of the process, and each connection's buffers.
BASE, PER_CONNECTION = 2 * BUDGET + 96 * MIB, 48 << 10
FIRST_BATCH = bytes(Batch(producer_epoch=0, base_sequence=0))


@pytest.fixture
def connect():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as opened:
        yield lambda broker: opened.enter_context(Connection(broker.port))


def assert_memory_is_bounded(broker, connections, more=0):
    print(f"peak memory: {peak_memory(broker) // MIB} MiB")
    assert peak_memory(broker) < BASE + connections * PER_CONNECTION + more


def offer(connection, data):
    """Sends as much as the kernel takes at once."""
    with contextlib.suppress(BlockingIOError, ConnectionError):
        connection.socket.setblocking(False)
        connection.socket.send(data)


def test_many_connections_that_all_wait_for_records(new_broker, connect):
    broker = new_broker(SETTINGS).start()
    topic = calls.create_topic(writer := connect(broker), "awaited")
    wanted = {"topics": [calls.fetch_topic(topic, {0: 0})], "min_bytes": 1, "max_wait_ms": 30_000}
    with Bystander(broker):
        consumers = [connect(broker) for _ in range(CONNECTIONS)]
        for consumer in consumers:
            consumer.send("Fetch", 11, **wanted)
        calls.produce(writer, topic, batch_of(b"for all"))
        for consumer in consumers:
            assert b"for all" in consumer.receive()["responses"][0]["partitions"][0]["records"]
    assert_memory_is_bounded(broker, CONNECTIONS)


def test_half_sent_frames(new_broker, connect):
    broker = new_broker(SETTINGS).start()
    topic = calls.create_topic(writer := connect(broker), "large")
    # An API key, a claimed size, how much is sent, and on how many connections.
    kinds = [(12, 15_000, 14_000, 2000), (0, 100 * MIB, 4000, 2000), (3, 60_000, 30_000, 900)]
    kinds.append((0, 50 * MIB, 200_000, 100))
    with Bystander(broker) as bystander:
        for key, claimed, sent, count in kinds:
            for _ in range(count):
                offer(connect(broker), struct.pack(">ih", claimed, key) + bytes(sent))
            bystander.wait_for_a_round()
        assert calls.produce(writer, topic, batch_of(bytes(900_000)))["error_code"] == 0
    assert_memory_is_bounded(broker, CONNECTIONS)


def test_consumers_that_never_read(new_broker, connect):
    broker = new_broker(SETTINGS).start()
    topic = calls.create_topic(writer := connect(broker), "backlog")
    for _ in range(16):
        calls.produce(writer, topic, batch_of(bytes(1_000_000)))
    with Bystander(broker) as bystander:
        for _ in range(1000):
            consumer = connect(broker)
            consumer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            for offset in range(8):
                consumer.send("Fetch", 11, topics=[calls.fetch_topic(topic, {0: offset})])
        bystander.wait_for_a_round()
        calls.wait_until(lambda: "stalled" in broker.log.read_text(), "one to be cut off", 20, 0.2)
    # The allocator keeps a batch's worth for each thread that has read one.
    assert_memory_is_bounded(broker, 1000, 64 * MIB)


def test_a_large_batch_that_many_ask_for_at_once(new_broker, connect):
    size = 24 * MIB
    broker = new_broker(SETTINGS | {"message.max.bytes": 2 * size}).start()
    topic = calls.create_topic(writer := connect(broker), "large")
    assert calls.produce(writer, topic, batch_of(bytes(size)))["error_code"] == 0
    # This clears the cache and the peak.
    broker.stop()
    reader = connect(broker.start())
    calls.wait_until(lambda: calls.is_served(reader, topic.name), "the topic")

    consumers, searchers = ([connect(broker) for _ in range(40)] for _ in range(2))
    for consumer, searcher in zip(consumers, searchers, strict=True):
        consumer.send("Fetch", 11, topics=[calls.fetch_topic(topic, {0: 0})])
        searcher.send("ListOffsets", 9, **calls.list_offsets_request(topic, 0))
    for searcher in searchers:
        assert searcher.receive()["topics"][0]["partitions"][0]["offset"] == 0
    calls.wait_until(lambda: "stalled" in broker.log.read_text(), "one to be cut off", 20, 0.2)
    for consumer in consumers:
        consumer.close()
    assert len(calls.fetch(reader, topic)["records"]) > size
    # One reply may overdraw the budget, and two searches run beside it.
    assert_memory_is_bounded(broker, 80, 3 * size)


def test_producers_faster_than_the_disk(new_broker, connect, shim, random):
    broker = new_broker(SETTINGS)
    disk = Disk(broker.data.parent, shim, random)
    broker.data = broker.settings["log.dirs"] = disk.root / "data"
    topic = calls.create_topic(connect(broker.start(disk.env())), "flood")
    producers = [connect(broker) for _ in range(200)]
    request = calls.produce_request(topic, batch_of(bytes(500_000)), acks=0)
    frame = memoryview(producers[0].frame("Produce", 12, **request))
    places = {each.socket: 0 for each in producers}
    with Bystander(broker) as bystander:
        disk.begin("slow-syncs")
        deadline, rounds = time.monotonic() + 8, bystander.rounds
        while time.monotonic() < deadline:
            for each in select.select([], [*places], [], 0.1)[1]:
                places[each] = (places[each] + each.send(frame[places[each] :])) % len(frame)
        assert bystander.rounds > rounds
        disk.end("slow-syncs")
    assert calls.end_offset(connect(broker), topic) > 3 * BUDGET // len(frame)
    assert_memory_is_bounded(broker, len(producers))


def first_batch_of(producer_id):
    checked = FIRST_BATCH[21:43] + struct.pack(">q", producer_id) + FIRST_BATCH[51:]
    return FIRST_BATCH[:17] + struct.pack(">I", crc32c.crc32c(checked)) + checked


def test_a_million_short_lived_producers(new_broker, connect):
    limit, partitions = 100_000, 500
    broker = new_broker(SETTINGS | {"log.max.producers": limit}).start()
    topic = calls.create_topic(writer := connect(broker), "visited", partitions)
    with Bystander(broker):
        for first in range(10_000, 1_010_000, partitions):
            data = [{"index": n, "records": first_batch_of(first + n)} for n in range(partitions)]
            topics = [{"name": topic.name, "partition_data": data}]
            writer.send("Produce", 3, acks=0, topic_data=topics)
        last = 1_000_000 // partitions - 1
        retry = calls.produce(writer, topic, first_batch_of(first))
        assert (retry["error_code"], retry["base_offset"]) == (0, last)
    remembered = len(describe_producers(writer, topic)["active_producers"]) * partitions
    assert 0.8 * limit < remembered < 1.2 * limit
    # The allocator keeps about 4 MiB for each thread that has served commits of so many batches.
    threads = len(os.listdir(f"/proc/{broker.process.pid}/task"))
    assert_memory_is_bounded(broker, 0, 300 * limit + 4 * MIB * threads)


def test_no_file_descriptors_left(new_broker, connect):
    broker = new_broker(SETTINGS)
    broker.write_properties()
    with broker.log.open("wb") as log:
        line = ["prlimit", "--nofile=256", klamm_binary(), "serve", broker.properties]
        broker.process = subprocess.Popen(line, stdout=log, stderr=log)
    calls.wait_until(lambda: "is ready" in broker.log.read_text(), "the start")
    topic = calls.create_topic(writer := connect(broker), "kept")
    with Bystander(broker), contextlib.ExitStack() as crowd:
        for port in [broker.port, broker.controller_port] * 300:
            crowd.enter_context(Connection(port))
        with pytest.raises(ClosedError):
            connect(broker).call("Metadata", 12, topics=[])
        assert "lack of file descriptors" in broker.log.read_text()
        # This needs new extents, and reads of old ones.
        for offset in range(150):
            assert calls.produce(writer, topic, batch_of(bytes(1_000_000)))["base_offset"] == offset
        assert calls.fetch(writer, topic, 0)["error_code"] == 0
        assert get(f"{HOST}:{broker.http_port}", "/readyz") == "ready\n"

    def is_let_in():
        with contextlib.suppress(ClosedError), Connection(broker.port) as connection:
            return calls.end_offset(connection, topic) == 150

    calls.wait_until(is_let_in, "a new connection")
