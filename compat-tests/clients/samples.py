"""Records for tests to send, each with the offset that the broker should give it."""

import random
import time
from collections.abc import Iterable

from clients.catalog import Client
from clients.drivers.lines import Record


def now() -> int:
    return time.time_ns() // 1_000_000


def plain(partition: int, count: int, first_offset: int = 0) -> list[Record]:
    """Records that every codec shrinks, made about an hour ago and a little out of order."""
    start = now() - 3_600_000
    return [
        Record(
            partition,
            offset,
            timestamp=start + 10 * offset + random.Random(offset).randrange(40),
            key=f"key-{offset}".encode(),
            value=f"record {offset} of partition {partition}. ".encode() * 12,
        )
        for offset in range(first_offset, first_offset + count)
    ]


def varied(client: Client, partition: int, first_offset: int = 0) -> list[Record]:
    """Plain records, then every kind of key, value and header that `client` can send."""
    records = plain(partition, 60, first_offset)
    last = records[-1]
    changes = [
        last._replace(key=None),
        last._replace(key=b""),
        last._replace(value=b""),
        last._replace(key="ключ 🔑".encode(), value=bytes(range(256))),
        last._replace(value=random.Random(partition).randbytes(70_000)),
        last._replace(value=None),
        last._replace(headers=(("twice", b"1"), ("twice", b"2"), ("empty", b""))),
    ]
    if client.sends_null_headers:
        changes.append(last._replace(headers=(("null", None),)))
    return records + [each._replace(offset=last.offset + 1 + i) for i, each in enumerate(changes)]


def by_partition(records: Iterable[Record]) -> list[Record]:
    """Keeps the order within each partition, the only order that a consumer is promised."""
    return sorted(records, key=lambda record: record.partition)


def without_times(records: Iterable[Record]) -> list[Record]:
    return [record._replace(timestamp=0) for record in records]
