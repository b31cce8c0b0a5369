"""Produce with batches that are wrong in one way each."""

import struct

import pytest
from harness.calls import fetch, produce, produce_request
from harness.records import (
    CONTROL,
    TRANSACTIONAL,
    Batch,
    Record,
    batch_of,
    compress,
    old_message,
    sized,
    varint,
)

SOUND = bytes(batch_of(b"a", b"b"))
RECORD = Record().encode()
ABORT_MARKER = Record(struct.pack(">hi", 0, 0), struct.pack(">hh", 0, 0))


def with_length(length):
    return SOUND[:8] + struct.pack(">i", length) + SOUND[12:]


def record_of(*parts):
    """A record from the bytes that follow its attributes and deltas."""
    return sized(b"\0\0\0" + b"".join(parts))


FRAMING = {
    "empty": b"",
    "part of the length": SOUND[:11],
    "part of the header": SOUND[:30],
    "last byte missing": SOUND[:-1],
    "last byte wrong": SOUND[:-1] + b"\x01",
    "length zero": with_length(0),
    "length negative": with_length(-1),
    "length below the header's": with_length(20)[:32],
    "length too small": with_length(len(SOUND) - 13),
    "length huge": with_length(2**31 - 20),
    "two batches": SOUND + SOUND,
    "format 0": old_message(0, b"value" * 20),
    "format 1": old_message(1, b"value" * 20),
    "format 3": Batch(magic=3),
    "format -1": Batch(magic=-1),
    "codec 5": Batch(flags=5),
}

HEADERS = {
    "no records": {"records": []},
    "no records but a delta": {"records": [], "header": {"last_offset_delta": 0}},
    "count too high": {"header": {"count": 3}},
    "count too low": {"header": {"count": 1}},
    "count negative": {"header": {"count": -1}},
    "last delta too high": {"header": {"last_offset_delta": 2}},
    "last delta negative": {"header": {"last_offset_delta": -1}},
    "a record missing": {"header": {"count": 3, "last_offset_delta": 2}},
    "a record too many": {"header": {"count": 1, "last_offset_delta": 0}},
    "billions missing": {"header": {"count": 2**31 - 1, "last_offset_delta": 2**31 - 2}},
    "base offset": {"base_offset": 5},
    "control": {"records": [ABORT_MARKER], "flags": CONTROL},
    "producer without sequence": {"producer_id": 10**12, "producer_epoch": 0},
    "wrong crc": {"crc": 1},
}

RECORDS = {
    "cut short": RECORD[:-2],
    "followed by a byte": RECORD + b"\0",
    "length negative": varint(-1) + RECORD[1:],
    "padded": sized(RECORD[1:] + b"\0"),
    "endless varint": b"\xff" * 12,
    "key too long": record_of(varint(100), b"key"),
    "value too long": record_of(sized(None), varint(100), b"value"),
    "header count negative": record_of(sized(None), sized(b"value"), varint(-1)),
    "header count too high": record_of(sized(None), sized(b"value"), varint(1000)),
    "header key null": Record(headers=[(None, b"value")]).encode(),
}


@pytest.mark.parametrize("fault", FRAMING)
def test_framing(pair, fault):
    topic = pair.topic()
    pair.call("Produce", 12, **produce_request(topic, FRAMING[fault]))
    fetch(pair, topic)


@pytest.mark.parametrize("extra", [3, 40])
def test_batch_followed_by_part_of_another(pair, extra):
    produce(pair, pair.topic(), SOUND + SOUND[:extra])


@pytest.mark.parametrize("fault", HEADERS)
def test_headers(pair, fault):
    topic = pair.topic()
    for codec in ("none", "gzip"):
        produce(pair, topic, Batch(**{"records": [Record()] * 2, "codec": codec} | HEADERS[fault]))
    fetch(pair, topic)


@pytest.mark.parametrize("fault", RECORDS)
def test_records(pair, fault):
    topic = pair.topic()
    for codec in ("none", "gzip"):
        produce(pair, topic, Batch(codec=codec, payload=compress(codec, RECORDS[fault])))
    fetch(pair, topic)


def test_record_longer_than_it_says(pair):
    # Not compressed, because Kafka would then store it, and no consumer could read past it.
    produce(pair, pair.topic(), Batch(payload=varint(len(RECORD) - 2) + RECORD[1:]))


@pytest.mark.parametrize("codec", ["gzip", "snappy", "raw-snappy", "lz4", "zstd"])
def test_compressed_bytes(pair, codec):
    topic = pair.topic()
    whole = compress(codec, Record(bytes(range(256))).encode())
    for payload in (b"", b"not compressed at all", whole[: len(whole) // 2]):
        produce(pair, topic, Batch(codec=codec, payload=payload))
    fetch(pair, topic)


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_offset_deltas(pair, codec):
    for number, deltas in enumerate([[0, 0, 2], [1, 0, 2], [0, 5, 2], [-1, 1, 2]]):
        topic = pair.topic(number)
        produce(pair, topic, Batch([Record()] * 3, codec, offset_deltas=deltas))


def test_transactional_batch_outside_a_transaction(pair):
    topic = pair.topic()
    batch = Batch(producer_id=10**12, producer_epoch=0, base_sequence=0, flags=TRANSACTIONAL)
    produce(pair, topic, batch)
    fetch(pair, topic)
