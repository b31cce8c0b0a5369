"""The one-line form of a record that every driver reads and prints."""

from collections.abc import Iterable
from typing import NamedTuple

Headers = tuple[tuple[str, bytes | None], ...]


class Record(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers = ()

    def line(self) -> str:
        fields = [self.partition, self.offset, self.timestamp, _show(self.key), _show(self.value)]
        headers = [f"{name}={_show(value)}" for name, value in self.headers]
        return " ".join([*map(str, fields), *headers])


def parse(line: str) -> Record:
    partition, offset, timestamp, key, value, *rest = line.split()
    headers = tuple((name, _read(data)) for name, data in (each.split("=") for each in rest))
    return Record(int(partition), int(offset), int(timestamp), _read(key), _read(value), headers)


def parse_all(lines: Iterable[str]) -> list[Record]:
    return [parse(line) for line in lines]


def _show(data: bytes | None) -> str:
    return "-" if data is None else f"x{data.hex()}"


def _read(field: str) -> bytes | None:
    return None if field == "-" else bytes.fromhex(field[1:])
