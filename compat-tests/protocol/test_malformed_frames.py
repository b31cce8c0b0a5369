"""A malformed frame costs its own connection and one log line, and nothing else."""

import struct

import pytest
import zstandard
from harness.calls import Topic, create_topic, produce, produce_request, stored_values, wait_until
from harness.codes import CORRUPT_MESSAGE, INVALID_RECORD, MESSAGE_TOO_LARGE
from harness.probes import peak_memory
from harness.records import MIB, Batch, batch_of
from harness.wire import ClosedError, Connection

from protocol import malformed

FAULTS = list(malformed.frames(Topic("any")))


def is_refused(broker, frame):
    with Connection(broker.port) as connection:
        try:
            connection.send_bytes(frame)
            connection.receive_frame()
        except ClosedError:
            return True
    return False


def closing_lines(broker):
    return broker.log.read_text().count("closing connection")


@pytest.mark.parametrize("fault", FAULTS)
def test_only_that_connection_closes(broker, connection, topic, fault):
    produce(connection, topic, batch_of(b"before"))
    assert is_refused(broker, malformed.frames(topic)[fault])
    produce(connection, topic, batch_of(b"after"))
    assert stored_values(connection, topic) == [b"before", b"after"]


@pytest.mark.parametrize("count", [1000, malformed.LARGEST - 1])
def test_a_count_larger_than_its_frame_closes_the_connection(broker, count):
    requests = dict(malformed.overcounted_requests(count))
    assert requests
    assert [what for what, frame in requests.items() if not is_refused(broker, frame)] == []


def test_a_frame_that_ends_with_its_connection_stores_nothing(connect, connection, topic):
    with connect() as leaving:
        frame = leaving.frame("Produce", 12, **produce_request(topic, batch_of(b"lost")))
        leaving.send_bytes(frame[:-1])
    produce(connection, topic, batch_of(b"kept"))
    assert stored_values(connection, topic) == [b"kept"]


@pytest.mark.klamm_only
def test_each_costs_one_log_line_and_no_memory(new_broker):
    broker = new_broker().start()
    frames = malformed.frames(Topic("any"))
    for count in (1_000_000, malformed.LARGEST - 1):
        frames |= {
            f"{count} in {what}": frame for what, frame in malformed.overcounted_requests(count)
        }
    memory = peak_memory(broker)

    for number, (what, frame) in enumerate(frames.items(), start=1):
        assert is_refused(broker, frame), what
        wait_until(lambda number=number: closing_lines(broker) >= number, f"a line on {what}", 5)
    assert peak_memory(broker) - memory < 16 * MIB
    assert broker.stop() == 0
    assert closing_lines(broker) == len(frames)
    assert "panicked" not in broker.log.read_text()


@pytest.mark.klamm_only
def test_announcing_large_frames_costs_no_memory_and_blocks_nobody(new_broker):
    broker = new_broker().start()
    memory = peak_memory(broker)
    stalled = [Connection(broker.port) for _ in range(40)]
    for each in stalled:
        each.send_bytes(struct.pack(">i", 90 * MIB) + bytes(100))
    with Connection(broker.port) as connection:
        topic = create_topic(connection, "topic")
        assert produce(connection, topic, batch_of(b"small"))["error_code"] == 0
        assert peak_memory(broker) - memory < 128 * MIB
        for each in stalled:
            each.close()
        assert produce(connection, topic, batch_of(b"x" * 900_000))["error_code"] == 0


@pytest.mark.klamm_only
def test_a_batch_that_expands_to_a_gigabyte_is_refused_unexpanded(new_broker):
    compressor = zstandard.ZstdCompressor(level=1).compressobj()
    payload = b"".join(compressor.compress(bytes(MIB)) for _ in range(1024)) + compressor.flush()
    broker = new_broker().start()
    with Connection(broker.port) as connection:
        topic = create_topic(connection, "topic")
        memory = peak_memory(broker)
        refusal = produce(connection, topic, Batch(codec="zstd", payload=payload))
        assert refusal["error_code"] in (CORRUPT_MESSAGE, MESSAGE_TOO_LARGE, INVALID_RECORD)
        assert peak_memory(broker) - memory < 512 * MIB
        assert stored_values(connection, topic) == []
