"""Transactional batches and markers, and what each isolation level shows of them."""

import pytest
from harness import calls
from harness.calls import EARLIEST, LATEST, MAX_TIMESTAMP, OFFSETS_TOPIC, fetch, fetch_topic
from harness.codes import OUT_OF_ORDER_SEQUENCE_NUMBER
from harness.records import YESTERDAY, Batch, Record
from harness.storage_calls import delete_records
from harness.transactions import (
    ABORT,
    COMMIT,
    Transactor,
    describe_producers,
    fetch_committed,
    marker,
    protocol_of,
    stable_offset,
    stable_offsets,
)
from harness.wire import Connection

from differential.versions import every_version

both_protocols = pytest.mark.parametrize("protocol", [1, 2])


def interleaved(pair):
    """A topic with overlapping commits and aborts, and one transaction that is still open."""
    topic = pair.topic()
    old, new, slow = (
        pair.transactor(name, protocol).start()
        for name, protocol in [("old", 1), ("new", 2), ("slow", 2)]
    )
    slow.write(topic, b"0")
    old.write(topic, b"1", b"2")
    new.write(topic, b"3")
    calls.produce(pair, topic, Batch())
    old.finish(ABORT)
    new.finish(COMMIT)
    old.write(topic, b"7")
    old.finish(ABORT)
    slow.finish(ABORT)
    old.write(topic, b"10")
    old.finish(COMMIT)
    new.write(topic, b"12")
    slow.write(topic, Record(b"13", timestamp=YESTERDAY + 5))
    new.finish(ABORT)
    return topic, slow


@every_version("Produce")
def test_produce(pair, version):
    topic = pair.topic(partitions=2)
    producer = pair.transactor(protocol=protocol_of("Produce", version)).start()
    producer.versions = {"Produce": version}
    for outcome in (COMMIT, ABORT):
        if producer.protocol == 1:
            producer.add_partitions(topic, [0, 1])
        for partition in (0, 1, 0):
            producer.produce(topic, b"a", b"b", partition=partition, codec="gzip")
        producer.describe()
        producer.end(outcome)
    for partition in (0, 1):
        fetch(pair, topic, partition=partition)


@both_protocols
def test_sequences(pair, protocol):
    topic, producer = pair.topic(), pair.transactor(protocol=protocol).start()
    for _ in range(2):
        if protocol == 1:
            producer.add_partitions(topic)
        first = producer.but()
        producer.produce(topic)
        first.but().produce(topic)
        producer.but().produce(topic, base_sequence=9)
        producer.finish(COMMIT)
        describe_producers(pair, topic)
    # After this late copy, Kafka would refuse every further batch of the epoch.
    first.but().produce(topic)
    producer.start().add_partitions(topic)
    producer.but().produce(topic, base_sequence=3)
    producer.produce(topic)
    fetch(pair, topic)


def test_late_copy(pair):
    """Of a batch whose transaction has ended. The brokers differ here on purpose."""
    topic = pair.topic()
    expected = {
        "kafka": [0, OUT_OF_ORDER_SEQUENCE_NUMBER],
        "klamm": [OUT_OF_ORDER_SEQUENCE_NUMBER, 0],
    }
    for broker in pair.brokers:
        with Connection(broker.port) as connection:
            producer = Transactor(connection, pair.name("id"), protocol=1).start()
            late = producer.but()
            producer.write(topic, b"first")
            producer.finish(COMMIT)
            producer.add_partitions(topic)
            replies = late.produce(topic, b"first"), producer.produce(topic, b"second")
            assert [each["error_code"] for each in replies] == expected[broker.kind]
            producer.finish(ABORT)


@both_protocols
def test_first_batch_with_a_later_sequence(pair, protocol):
    empty, used = pair.topic("empty"), pair.topic("used")
    calls.produce(pair, used, Batch())
    producer = pair.transactor(protocol=protocol).start()
    for topic in (empty, used):
        if protocol == 1:
            producer.add_partitions(topic)
        producer.produce(topic, base_sequence=4)
        fetch(pair, topic)


@both_protocols
def test_wrong_batches(pair, protocol):
    topic, producer = pair.topic(), pair.transactor(protocol=protocol).start()
    for sequence in (0, 1):
        producer.produce_batch(topic, producer.batch([b"x"], sequence), transactional_id=None)
        producer.write(topic, b"value")
    producer.produce(topic, flags=0)
    producer.produce(topic, crc=1)
    producer.produce(topic, partition=7)
    producer.produce_batch(topic, Batch())
    producer.produce_batch(topic, producer.batch([b"x"], 2), acks=1)
    producer.finish(COMMIT)
    producer.produce(topic, flags=0)
    fetch(pair, topic)


@every_version("Fetch")
def test_fetch(pair, version):
    topic, open_one = interleaved(pair)

    def from_every_offset():
        for offset in range(18):
            wanted = [fetch_topic(topic, {0: offset})]
            pair.call("Fetch", version, topics=wanted, isolation_level=1)
        pair.call("Fetch", version, topics=[fetch_topic(topic, {0: 0})])

    from_every_offset()
    open_one.finish(ABORT)
    from_every_offset()


def test_fetch_one_batch_at_a_time(pair):
    topic, _ = interleaved(pair)
    for offset in range(15):
        fetch_committed(pair, topic, offset, partition_max_bytes=1)


@both_protocols
def test_a_marker_wakes_a_waiting_fetch(pair, protocol):
    topic, producer = pair.topic(), pair.transactor(protocol=protocol).start()
    producer.write(topic, b"value")
    reader = pair.connect()
    wanted = [fetch_topic(topic, {0: 0})]
    reader.send("Fetch", 12, topics=wanted, isolation_level=1, min_bytes=1, max_wait_ms=60_000)
    producer.write(topic, b"more")
    reader.expect_held()
    producer.finish(COMMIT)
    reader.receive()


@every_version("ListOffsets")
def test_list_offsets(pair, version):
    topic, _ = interleaved(pair)
    for timestamp in (LATEST, EARLIEST, MAX_TIMESTAMP, YESTERDAY, YESTERDAY + 1):
        for level in (0, 1):
            request = calls.list_offsets_request(topic, timestamp)
            pair.call("ListOffsets", version, isolation_level=level, **request)


def test_delete_records(pair):
    topic, open_one = interleaved(pair)
    for start in (2, 8, 14):
        delete_records(pair, topic, start)
        fetch_committed(pair, topic, start)
        stable_offset(pair, topic)
        describe_producers(pair, topic)
    open_one.write(topic, b"15")
    open_one.finish(ABORT)
    fetch_committed(pair, topic, 14)


@pytest.mark.parametrize("transaction_version", [0, 1, 2, 3])
def test_a_late_marker_meets_the_next_transaction(pair, transaction_version):
    topic, group = pair.topic(), pair.name("group")
    producer = pair.transactor().start()
    producer.write(topic, b"first")
    producer.finish(COMMIT)
    producer.write(topic, b"second")
    producer.stage(group, topic, {0: 1})
    for epoch in producer.epoch, producer.epoch + 1, producer.epoch + 1, producer.epoch:
        late = marker(producer, ABORT, topic, producer_epoch=epoch)
        late["transaction_version"] = transaction_version
        late["topics"].append({"name": OFFSETS_TOPIC, "partition_indexes": list(range(50))})
        pair.call("WriteTxnMarkers", 2, markers=[late])
        fetch_committed(pair, topic)
        stable_offsets(pair, group, topic)


@every_version("WriteTxnMarkers")
def test_write_markers(pair, version):
    topic = pair.topic(partitions=2)
    producer, other = (pair.transactor(name, 1).start().start() for name in "ab")

    def write(*markers):
        pair.call("WriteTxnMarkers", version, markers=list(markers))
        fetch_committed(pair, topic)
        describe_producers(pair, topic)

    producer.write(topic, b"aborted")
    write(marker(producer, ABORT, topic, producer_epoch=0))
    write(marker(producer, ABORT, topic))
    write(marker(producer, ABORT, topic))
    producer.write(topic, b"committed")
    other.write(topic, b"other")
    write(marker(producer, COMMIT, topic, coordinator_epoch=5), marker(other, ABORT, topic))
    write(marker(producer, COMMIT, topic, coordinator_epoch=4))
    write(marker(other, ABORT, topic, producer_epoch=7))
    write(marker(other, COMMIT, topic, producer_id=10**12))
    places = [
        {"name": topic.name, "partition_indexes": [1, 2]},
        {"name": pair.name("unknown"), "partition_indexes": [0]},
    ]
    write(marker(other, ABORT, topic, topics=places))
