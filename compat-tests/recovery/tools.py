"""`klamm storage`, and the means to give it work."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from harness import calls
from harness.broker import Broker, klamm_binary
from harness.calls import Caller, Topic
from harness.records import read_batches

DAMAGED = 4


def storage(broker: Broker, command: str, *arguments: object, code: int = 0) -> str:
    """Returns all that it printed."""
    broker.write_properties()
    line = [klamm_binary(), "storage", command, broker.properties, *arguments]
    done = subprocess.run(
        [*map(str, line)], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def refusal_to_serve(broker: Broker) -> str:
    """What a start that must fail prints."""
    broker.write_properties()
    line: list[str | Path] = [klamm_binary(), "serve", broker.properties]
    done = subprocess.run(line, capture_output=True, text=True, timeout=30)
    assert done.returncode == 1, done.stderr
    return done.stderr


def find(value: bytes, files: Iterable[Path]) -> tuple[Path, int]:
    """The one file that holds `value`, and where its middle is."""
    [(file, data)] = [(file, data) for file in files if value in (data := file.read_bytes())]
    return file, data.index(value) + len(value) // 2


def flip(file: Path, at: int) -> None:
    with file.open("r+b") as out:
        out.seek(at)
        byte = out.read(1)[0]
        out.seek(at)
        out.write(bytes([byte ^ 0xFF]))


def cut(file: Path, at: int) -> None:
    with file.open("r+b") as out:
        out.truncate(at)


def contents(directory: Path) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


def by_offset(caller: Caller, topic: Topic, offset: int = 0) -> dict[int, bytes | None]:
    """All that this broker serves of partition 0, whose offsets may have gaps."""
    values: dict[int, bytes | None] = {}
    while True:
        found = calls.fetch(caller, topic, offset)
        assert found["error_code"] == 0, found
        if offset >= found["high_watermark"]:
            return values
        assert (batches := read_batches(found["records"])), f"nothing follows offset {offset}"
        for batch in batches:
            assert batch["crc_matches"]
            values |= {record["offset"]: record["value"] for record in batch["records"]}
            offset = batch["base_offset"] + batch["last_offset_delta"] + 1


def largest(files: Iterable[Path]) -> Path:
    return max(files, key=lambda each: each.stat().st_size)
