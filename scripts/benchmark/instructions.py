"""Counts klamm's instructions for each kind of hot request, which a noisy machine does not change.

The real binary runs under callgrind, and gets one request at a time. The kernel is not counted.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from random import Random

from harness import calls
from harness.broker import Broker
from harness.records import Batch, Record
from harness.transactions import codes
from harness.wire import Connection

from benchmark.rounds import Rounds
from benchmark.workloads import Plan

PARTITIONS = 16
REQUESTS = 200
TOPIC = calls.Topic("counted")
# The oldest records leave the tail cache, and no sync makes the count depend on the disk.
SETTINGS = {"log.tail.cache.bytes": 4 << 20, "log.flush.interval.messages": 2**63 - 1}

Call = Callable[[], object]


def play_instructions(rounds: Rounds, home: Path, _: Plan) -> None:
    if not shutil.which("valgrind"):
        sys.exit("missing: valgrind. On Debian or Ubuntu: sudo apt-get install valgrind")
    broker, dump = Broker("klamm", home, SETTINGS), home / "counts"
    broker.wrapper = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={dump}"]

    def control(option: str) -> None:
        assert broker.process
        command = ["callgrind_control", option, str(broker.process.pid)]
        subprocess.run(command, check=True, capture_output=True)

    def count(call: Call) -> float:
        call()
        control("--zero")
        for _ in range(REQUESTS):
            call()
        control("--dump")
        [part] = home.glob(f"{dump.name}.*")
        [total] = re.findall(r"^totals: (\d+)", part.read_text(), re.MULTILINE)
        part.unlink()
        return int(total) / REQUESTS / 1000

    with broker, Connection(broker.port) as connection:
        calls.wait_for_coordinators(connection)
        calls.create_topic(connection, TOPIC.name, PARTITIONS)
        for _round in range(rounds.count):
            figures = {title: count(make(connection)) for title, make in KINDS.items()}
            rounds.add_alone("Thousands of instructions for a request", figures)


def _repeater(connection: Connection, api: str, version: int, **request: object) -> Call:
    def call() -> None:
        assert codes(connection.call(api, version, **request)) == {0}

    return call


def _produce(connection: Connection, records: int, size: int, codec: str = "none") -> Call:
    random = Random(0)
    # Hexadecimal digits compress to about half.
    values = [random.randbytes(size // 2).hex().encode() for _ in range(records)]
    request = calls.produce_request(TOPIC, Batch([Record(value) for value in values], codec))
    [topic] = request["topic_data"]
    topic["partition_data"] = [topic["partition_data"][0] | {"index": n} for n in range(PARTITIONS)]
    return _repeater(connection, "Produce", 12, **request)


def _fetch(connection: Connection, offset: int) -> Call:
    offsets = dict.fromkeys(range(PARTITIONS), offset)
    wanted = calls.fetch_topic(TOPIC, offsets, partition_max_bytes=20_000)
    return _repeater(connection, "Fetch", 12, topics=[wanted], max_bytes=1 << 20)


def _fetch_newest(connection: Connection) -> Call:
    # Only the batches of a partition that is being read stay in the tail cache.
    _fetch(connection, 0)()
    _produce(connection, 15, 1024)()
    return _fetch(connection, calls.end_offset(connection, TOPIC) - 1)


def _commit(connection: Connection) -> Call:
    request = calls.commit_request("counted", TOPIC, dict.fromkeys(range(4), 1))
    return _repeater(connection, "OffsetCommit", 8, **request)


KINDS: dict[str, Callable[[Connection], Call]] = {
    "Produce, 16 batches of 15 KiB": lambda c: _produce(c, 15, 1024),
    "Fetch of 16 such batches, from the tail cache": _fetch_newest,
    "Fetch of 16 such batches, from an extent": lambda c: _fetch(c, 0),
    "Produce, 16 batches of 8 records of 100 B": lambda c: _produce(c, 8, 100),
    "Produce, 16 batches of 15 KiB in lz4": lambda c: _produce(c, 15, 1024, "lz4"),
    "OffsetCommit, 4 partitions": _commit,
}
