"""The one-line form of a record that every driver reads and prints."""

import sys
from collections.abc import Callable, Iterable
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


def serve_visits(visit: Callable[[str, str, str, dict[str, str]], str]) -> None:
    """Runs the `visit` command. The function returns what it read, or raises ConnectionError."""
    for line in sys.stdin:
        address, topic, value, *rest = line.removesuffix("\n").split("\t")
        try:
            outcome = "read " + visit(address, topic, value, dict(s.split("=", 1) for s in rest))
        except ConnectionError as error:
            outcome = "refused " + " ".join(str(error).split())
        print(outcome, flush=True)


def _show(data: bytes | None) -> str:
    return "-" if data is None else f"x{data.hex()}"


def _read(field: str) -> bytes | None:
    return None if field == "-" else bytes.fromhex(field[1:])
