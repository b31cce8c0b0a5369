"""Builds record batches, sound or broken, and reads them back."""

import gzip
import struct
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import crc32c
import lz4.frame
import snappy
import zstandard

from harness.schema import Message, Reader, unsigned_varint

# The codec number of each way to compress. Snappy travels in two framings.
CODECS = {"none": 0, "gzip": 1, "snappy": 2, "raw-snappy": 2, "lz4": 3, "zstd": 4}
LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 0x08, 0x10, 0x20

MIB = 1 << 20
HOUR = 3_600_000
# Within every default limit on timestamps, and never mistaken for a broker's own clock.
YESTERDAY = (int(time.time() * 1000) // HOUR - 24) * HOUR

XERIAL_HEADER = b"\x82SNAPPY\0" + struct.pack(">ii", 1, 1)
XERIAL_BLOCK = 32 * 1024
CHECKED_HEADER = {
    "attributes": "h",
    "last_offset_delta": "i",
    "base_timestamp": "q",
    "max_timestamp": "q",
    "producer_id": "q",
    "producer_epoch": "h",
    "base_sequence": "i",
    "count": "i",
}


def compress(codec: str, data: bytes) -> bytes:
    match codec:
        case "gzip":
            return gzip.compress(data, mtime=0)
        case "snappy":
            starts = range(0, len(data), XERIAL_BLOCK)
            blocks = [snappy.compress(data[at : at + XERIAL_BLOCK]) for at in starts]
            return XERIAL_HEADER + b"".join(struct.pack(">i", len(b)) + b for b in blocks)
        case "raw-snappy":
            return bytes(snappy.compress(data))
        case "lz4":
            return bytes(lz4.frame.compress(data, block_linked=False, store_size=False))
        case "zstd":
            return bytes(zstandard.compress(data))
    return data


def decompress(number: int, data: bytes) -> bytes:
    match number:
        case 1:
            return gzip.decompress(data)
        case 2 if data.startswith(XERIAL_HEADER[:8]):
            reader, blocks = Reader(data[len(XERIAL_HEADER) :]), []
            while size := reader.read(4):
                blocks.append(snappy.decompress(reader.take(int.from_bytes(size, "big"))))
            return b"".join(blocks)
        case 2:
            return bytes(snappy.decompress(data))
        case 3:
            return bytes(lz4.frame.decompress(data))
        case 4:
            return bytes(zstandard.ZstdDecompressor().decompressobj().decompress(data))
    return data


def varint(value: int) -> bytes:
    return unsigned_varint(value << 1 ^ value >> 63)


def sized(data: bytes | None) -> bytes:
    return varint(-1) if data is None else varint(len(data)) + data


@dataclass(frozen=True)
class Record:
    value: bytes | None = b"value"
    key: bytes | None = None
    timestamp: int = YESTERDAY
    headers: Sequence[tuple[bytes | None, bytes | None]] = ()

    def encode(self, offset_delta: int = 0, base_timestamp: int = YESTERDAY) -> bytes:
        deltas = varint(self.timestamp - base_timestamp) + varint(offset_delta)
        headers = varint(len(self.headers)) + b"".join(sized(k) + sized(v) for k, v in self.headers)
        return sized(b"\0" + deltas + sized(self.key) + sized(self.value) + headers)


@dataclass(frozen=True)
class Batch:
    """A batch in format 2. `bytes(batch)` encodes it. Fields from `flags` on can make it wrong."""

    records: Sequence[Record] = (Record(),)
    codec: str = "none"
    producer_id: int = -1
    producer_epoch: int = -1
    base_sequence: int = -1

    flags: int = 0
    base_offset: int = 0
    leader_epoch: int = -1
    magic: int = 2
    crc: int | None = None
    offset_deltas: Sequence[int] | None = None
    # Replaces fields that CHECKED_HEADER names. The CRC still matches.
    header: dict[str, int] = field(default_factory=dict)
    # Replaces the bytes after the header. They are not compressed, whatever `codec` says.
    payload: bytes | None = None

    def __bytes__(self) -> bytes:
        timestamps = [record.timestamp for record in self.records] or [-1]
        deltas = self.offset_deltas or range(len(self.records))
        plain = b"".join(
            record.encode(delta, timestamps[0])
            for record, delta in zip(self.records, deltas, strict=True)
        )
        header = {
            "attributes": CODECS[self.codec] | self.flags,
            "last_offset_delta": len(self.records) - 1,
            "base_timestamp": timestamps[0],
            "max_timestamp": max(timestamps),
            "producer_id": self.producer_id,
            "producer_epoch": self.producer_epoch,
            "base_sequence": self.base_sequence,
            "count": len(self.records),
        } | self.header
        checked = struct.pack(">" + "".join(CHECKED_HEADER.values()), *header.values())
        checked += compress(self.codec, plain) if self.payload is None else self.payload
        crc = crc32c.crc32c(checked) if self.crc is None else self.crc
        rest = struct.pack(">ibI", self.leader_epoch, self.magic, crc) + checked
        return struct.pack(">qi", self.base_offset, len(rest)) + rest


def batch_of(*values: bytes, **options: Any) -> Batch:
    return Batch([Record(value) for value in values], **options)


def old_message(magic: int, value: bytes) -> bytes:
    """A message set of one, in format 0 or 1."""
    timestamp = struct.pack(">q", YESTERDAY) if magic else b""
    checked = bytes([magic, 0]) + timestamp + struct.pack(">ii", -1, len(value)) + value
    return struct.pack(">qiI", 0, len(checked) + 4, zlib.crc32(checked)) + checked


def read_batches(data: bytes) -> list[Message]:
    """Decodes fetched bytes. Like every client, it ignores a last batch that is cut short."""
    batches = []
    reader = Reader(data)
    while len(start := reader.read(12)) == 12:
        base_offset, size = struct.unpack(">qi", start)
        if len(rest := reader.read(size)) == size:
            batches.append(_read_batch(base_offset, Reader(rest)))
    return batches


def read_records(data: bytes) -> list[Message]:
    return [record for batch in read_batches(data) for record in batch["records"]]


def _read_batch(base_offset: int, reader: Reader) -> Message:
    batch: Message = {
        "base_offset": base_offset,
        "leader_epoch": reader.number("i"),
        "magic": reader.number("b"),
        "crc_matches": reader.number("I") == crc32c.crc32c(reader.getvalue()[reader.tell() :]),
    }
    batch |= {name: reader.number(code) for name, code in CHECKED_HEADER.items()}
    reader = Reader(decompress(batch["attributes"] & 7, reader.read()))
    batch["records"] = [_read_record(batch, reader) for _ in range(batch["count"])]
    reader.expect_end()
    # It only anchors the records' deltas, and a broker that recompresses may choose another.
    del batch["base_timestamp"]
    return batch


def _read_record(batch: Message, outer: Reader) -> Message:
    reader = Reader(outer.take(_read_varint(outer)))
    reader.take(1)  # Attributes, all unused.
    timestamp = batch["base_timestamp"] + _read_varint(reader)
    record = {
        "timestamp": batch["max_timestamp"] if batch["attributes"] & LOG_APPEND_TIME else timestamp,
        "offset": batch["base_offset"] + _read_varint(reader),
        "key": _read_sized(reader),
        "value": _read_sized(reader),
        "headers": [
            (_read_sized(reader), _read_sized(reader)) for _ in range(_read_varint(reader))
        ],
    }
    reader.expect_end()
    return record


def _read_varint(reader: Reader) -> int:
    value = reader.unsigned_varint()
    return value >> 1 ^ -(value & 1)


def _read_sized(reader: Reader) -> bytes | None:
    size = _read_varint(reader)
    return None if size < 0 else reader.take(size)
