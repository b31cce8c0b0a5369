"""The kcat driver. kcat cannot set timestamps, and its headers are text without commas."""

import io
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from itertools import groupby

from clients.drivers.lines import Headers, Record, parse_all, serve_visits

KEY_END, RECORD_END = "<key-end>", "<record-end>"


def produce(address: str, topic: str, codec: str, acks: str) -> None:
    command = ["kcat", "-P", "-b", address, "-t", topic, "-K", KEY_END, "-D", RECORD_END]
    if codec != "default":
        command += ["-z", codec]
    if acks != "default":
        command += ["-X", f"acks={acks}"]
    for flags, records in groupby(parse_all(sys.stdin), _flags):
        subprocess.run([*command, *flags], input=b"".join(map(_delimited, records)), check=True)


def consume(address: str, topic: str, group: str, count: str) -> None:
    command = ["kcat", "-b", address, "-G", group, "-X", "auto.offset.reset=earliest"]
    command += ["-q", "-c", count, "-f", r"%p %o %T %K %S %h\n%k%s", topic]
    output = io.BytesIO(subprocess.check_output(command))
    while line := output.readline():
        *numbers, headers = line.decode().removesuffix("\n").split(" ", 5)
        partition, offset, timestamp, *sizes = map(int, numbers)
        key, value = (None if size < 0 else output.read(size) for size in sizes)
        print(Record(partition, offset, timestamp, key, value, _parse_headers(headers)).line())


def visit(address: str, topic: str, value: str, settings: dict[str, str]) -> str:
    def run(*arguments: str, input: str = "") -> str:
        flags = [f"-X{name}={each}" for name, each in settings.items()]
        command = ["kcat", "-b", address, *flags, *arguments]
        done = subprocess.run(command, input=input, capture_output=True, text=True, timeout=60)
        if done.returncode:
            raise ConnectionError(done.stderr)
        return done.stdout

    run("-P", "-t", topic, input=value)
    return run("-G", topic, "-Xauto.offset.reset=earliest", "-c1", "-f%s", topic)


def _flags(record: Record) -> list[str]:
    """What kcat can only set for a whole run."""
    flags = ["-p", str(record.partition)]
    if record.value is None:
        flags.append("-Z")
    for name, value in record.headers:
        flags += ["-H", name if value is None else f"{name}={value.decode()}"]
    return flags


def _delimited(record: Record) -> bytes:
    key = b"" if record.key is None else record.key + KEY_END.encode()
    return key + (record.value or b"") + RECORD_END.encode()


def _parse_headers(text: str) -> Headers:
    pairs = (each.split("=") for each in text.split(",") if each)
    return tuple((name, None if value == "NULL" else value.encode()) for name, value in pairs)


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {
        "produce": produce,
        "consume": consume,
        "visit": partial(serve_visits, visit),
    }
    commands[sys.argv[1]](*sys.argv[2:])
