"""The order of replies, and requests that arrive in pieces."""

import pytest
from harness.calls import (
    Topic,
    end_offset,
    fetch_topic,
    fetched,
    produce,
    produce_request,
    produced,
    stored_values,
    wait_until,
)
from harness.codes import UNSUPPORTED_VERSION
from harness.records import batch_of, read_records
from harness.schema import api_key, unsigned_varint
from harness.wire import ClosedError, Connection, body, framed, header


def test_pipelined_requests_take_effect_and_are_answered_in_order(connection, topic):
    values = [b"%d" % number for number in range(300)]
    frames = []
    for number, value in enumerate(values):
        request = produce_request(topic, batch_of(value), acks=[1, -1][number % 2])
        frames += [connection.frame("Produce", 12, **request), connection.frame("ApiVersions", 0)]
    connection.send_bytes(b"".join(frames))

    # `receive` fails on a reply that is out of turn.
    for offset in range(len(values)):
        assert produced(connection.receive())["base_offset"] == offset
        assert connection.receive()["error_code"] == 0
    assert stored_values(connection, topic) == values


def test_a_waiting_fetch_holds_back_later_replies(connect, topic):
    reader = connect()
    reader.send("Fetch", 12, topics=[fetch_topic(topic, {0: 0})], min_bytes=1, max_wait_ms=600_000)
    reader.send("ApiVersions", 0)
    assert reader.is_silent_for(0.3)
    produce(connect(), topic, batch_of(b"a"))
    assert read_records(fetched(reader.receive())["records"])
    assert reader.receive()["api_keys"]


def test_acks_0_has_no_reply(connection, topic):
    connection.send("Produce", 12, **produce_request(topic, batch_of(b"a"), acks=0))
    assert produce(connection, topic, batch_of(b"b"))["base_offset"] == 1
    assert connection.is_silent_for(0.2)
    assert stored_values(connection, topic) == [b"a", b"b"]


def test_acks_0_reports_an_error_by_closing(connection, name):
    connection.send("Produce", 12, **produce_request(Topic(name), batch_of(b"a"), acks=0))
    with pytest.raises(ClosedError):
        connection.receive_frame()


def test_acks_0_records_outlive_their_connection(connect, connection, topic):
    values = [b"%d" % number for number in range(100)]
    with connect() as writer:
        for value in values:
            writer.send("Produce", 12, **produce_request(topic, batch_of(value), acks=0))
    wait_until(lambda: end_offset(connection, topic) == len(values), "the records")
    assert stored_values(connection, topic) == values


def test_too_new_api_versions_names_a_version_that_works(connection):
    refusal = connection.call("ApiVersions", 999)
    assert refusal["error_code"] == UNSUPPORTED_VERSION
    (own,) = (each for each in refusal["api_keys"] if each["api_key"] == api_key("ApiVersions"))
    assert own["min_version"] == 0 and own["max_version"] >= 4
    reply = connection.call("ApiVersions", 4, client_software_name="a", client_software_version="1")
    assert reply["error_code"] == 0


def test_client_id_may_be_null(broker):
    with Connection(broker.port, client_id=None) as connection:
        for version in (1, 12):
            assert connection.call("Metadata", version, topics=[])["brokers"]


def test_unknown_tagged_fields_are_skipped(connection):
    def with_tag(message):
        return message[:-1] + b"\x01" + unsigned_varint(1000) + b"\x03abc"

    start, rest = header("Metadata", 12), body("Metadata", 12, topics=[])
    connection.send_bytes(framed(start + rest) + framed(with_tag(start) + with_tag(rest)))
    assert connection.receive_frame() == connection.receive_frame()


@pytest.mark.parametrize("cut", [2, 4, 9, 50_000, -1])
def test_half_a_frame_blocks_nobody_else(connect, topic, cut):
    slow, other = connect(), connect()
    frame = slow.frame("Produce", 12, **produce_request(topic, batch_of(b"s" * 100_000)))
    slow.send_bytes(frame[:cut])
    assert slow.is_silent_for(0.1)
    assert produce(other, topic, batch_of(b"other"))["base_offset"] == 0
    slow.send_bytes(frame[cut:])
    assert produced(slow.receive())["base_offset"] == 1


def test_a_reply_is_sent_while_the_next_frame_is_incomplete(connection):
    first, second = (connection.frame("ApiVersions", 0) for _ in range(2))
    connection.send_bytes(first + second[:7])
    assert connection.receive()["error_code"] == 0
    connection.send_bytes(second[7:])
    assert connection.receive()["error_code"] == 0


def test_a_client_that_reads_nothing_blocks_nobody_else(connect, topic):
    deaf, other = connect(), connect()
    value = b"x" * 900_000
    produce(other, topic, batch_of(value))
    for _ in range(50):
        deaf.send("Fetch", 12, topics=[fetch_topic(topic, {0: 0})])
    assert produce(other, topic, batch_of(value))["base_offset"] == 1
    assert stored_values(other, topic) == [value, value]
