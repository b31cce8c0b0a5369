"""Fetches that wait. One that is never woken runs into the connection's timeout."""

import time

import pytest
from harness.calls import fetch_topic, produce
from harness.records import batch_of, read_records

FOR_EVER = 600_000
BATCH = batch_of(b"x" * 100)


def start_poll(connection, topic, min_bytes=1, max_wait_ms=FOR_EVER, **fields):
    topics = [fetch_topic(topic, {0: 0, 1: 0})]
    connection.send(
        "Fetch", 17, topics=topics, min_bytes=min_bytes, max_wait_ms=max_wait_ms, **fields
    )


def partitions(reply):
    return [partition for topic in reply["responses"] for partition in topic["partitions"]]


def record_counts(reply):
    return {p["partition_index"]: len(read_records(p["records"])) for p in partitions(reply)}


@pytest.mark.parametrize("isolation_level", [0, 1])
def test_a_produce_wakes_every_waiting_fetch(connect, connection, topic, isolation_level):
    readers = [connect() for _ in range(5)]
    for reader in readers:
        start_poll(reader, topic, isolation_level=isolation_level)
    assert all(reader.is_silent_for(0.05) for reader in readers)
    produce(connection, topic, BATCH, partition=1)
    for reader in readers:
        assert record_counts(reader.receive()) == {0: 0, 1: 1}


def test_min_bytes_counts_all_partitions_together(connect, connection, topic):
    reader = connect()
    start_poll(reader, topic, min_bytes=3 * len(bytes(BATCH)))
    for partition in (0, 1, 0):
        assert reader.is_silent_for(0.2)
        produce(connection, topic, BATCH, partition)
    assert record_counts(reader.receive()) == {0: 2, 1: 1}


def test_max_wait_returns_what_there_is(connection, topic):
    produce(connection, topic, BATCH)
    started = time.monotonic()
    start_poll(connection, topic, min_bytes=1 << 20, max_wait_ms=300)
    assert record_counts(connection.receive()) == {0: 1, 1: 0}
    assert time.monotonic() - started > 0.29


def test_a_produce_wakes_a_fetch_in_a_session(connect, connection, topic):
    reader = connect()
    start_poll(reader, topic, max_wait_ms=0, session_epoch=0)
    session = {"session_id": reader.receive()["session_id"], "session_epoch": 1}
    reader.send("Fetch", 17, min_bytes=1, max_wait_ms=FOR_EVER, **session)
    assert reader.is_silent_for(0.2)
    produce(connection, topic, BATCH, partition=1)
    assert record_counts(reader.receive()) == {1: 1}


def test_deleting_the_topic_wakes_a_fetch(connect, connection, topic):
    reader = connect()
    start_poll(reader, topic)
    assert reader.is_silent_for(0.2)
    connection.call("DeleteTopics", 5, topic_names=[topic.name], timeout_ms=30_000)
    assert any(each["error_code"] for each in partitions(reader.receive()))


def test_no_wake_up_is_lost_in_a_race_with_the_produce(connect, connection, topic):
    reader = connect()
    for offset in range(300):
        topics = [fetch_topic(topic, {0: offset})]
        reader.send("Fetch", 17, topics=topics, min_bytes=1, max_wait_ms=FOR_EVER)
        produce(connection, topic, BATCH)
        assert record_counts(reader.receive()) == {0: 1}
