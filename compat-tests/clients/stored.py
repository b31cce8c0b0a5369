"""Shows how a partition's batches are stored, which clients hide, through raw Fetch requests."""

import struct
from typing import NamedTuple

from harness.broker import Broker
from harness.wire import Connection

from clients.catalog import CODECS

# Base offset, length, attributes and last offset delta, at the start of a record batch.
HEADER = struct.Struct(">qi9xhi")
BEFORE_LENGTH_COUNTS = 12


class Batch(NamedTuple):
    offsets: range
    size: int
    codec: str
    has_append_time: bool


def stored_batches(broker: Broker, topic: str, partition: int = 0) -> list[Batch]:
    batches: list[Batch] = []
    with Connection(broker.port) as connection:
        while True:
            offset = batches[-1].offsets.stop if batches else 0
            found = _split(_fetch(connection, topic, partition, offset))
            if not found:
                return batches
            batches += found


def _fetch(connection: Connection, topic: str, partition: int, offset: int) -> bytes:
    wanted = {"partition": partition, "fetch_offset": offset, "partition_max_bytes": 16 << 20}
    reply = connection.call("Fetch", 11, topics=[{"topic": topic, "partitions": [wanted]}])
    found = reply["responses"][0]["partitions"][0]
    if found["error_code"]:
        raise RuntimeError(f"Fetch of {topic}-{partition} at {offset}: {found}")
    return bytes(found["records"])


def _split(data: bytes) -> list[Batch]:
    """A reply may end in part of a batch, which is left out."""
    batches, position = [], 0
    while position + HEADER.size <= len(data):
        base, length, attributes, last_delta = HEADER.unpack_from(data, position)
        size = BEFORE_LENGTH_COUNTS + length
        position += size
        if position <= len(data):
            offsets = range(base, base + last_delta + 1)
            batches.append(Batch(offsets, size, CODECS[attributes & 7], bool(attributes & 8)))
    return batches
