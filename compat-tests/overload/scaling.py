"""Shows whether a broker's cost grows faster than the work: `python -m overload.scaling`.

Each load runs on a new broker at a quarter of its size, and then at all of it. A cost that grows
with the work takes about four times the CPU time, and one that grows with its square sixteen.
"""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from harness import calls
from harness.broker import Broker
from harness.probes import peak_memory
from harness.records import MIB, Batch, Record
from harness.schema import Message
from harness.wire import Connection

SETTINGS = {"offsets.topic.num.partitions": 1, "max.incremental.fetch.session.cache.slots": 10**5}
PIPELINE = 1000


def pipeline(connection: Connection, api: str, version: int, requests: Iterable[Message]) -> None:
    unanswered = 0
    for request in requests:
        connection.send(api, version, **request)
        unanswered += 1
        if unanswered == PIPELINE:
            unanswered -= len([connection.receive() for _ in range(PIPELINE // 2)])
    for _ in range(unanswered):
        connection.receive()


def unknown_topics(connection: Connection, count: int) -> None:
    topics = [{"name": f"topic-{number}"} for number in range(count)]
    connection.call("Metadata", 4, topics=topics, allow_auto_topic_creation=False)


def fetched_partitions(connection: Connection, count: int) -> None:
    wanted = calls.fetch_topic(calls.Topic("one"), dict.fromkeys(range(count), 0))
    connection.call("Fetch", 7, topics=[wanted], session_epoch=0)


def expanded_records(connection: Connection, count: int) -> None:
    batch = bytes(Batch([Record(bytes(1000))] * count, "zstd"))
    for _ in range(10):
        assert calls.produce(connection, calls.Topic("one"), batch)["error_code"] == 0


def partitions(connection: Connection, count: int) -> None:
    for number in range(count // 100):
        calls.create_topic(connection, f"topic-{number}", 100)


def groups(connection: Connection, count: int) -> None:
    commits = (calls.commit_request(str(n), calls.Topic("one"), {0: 1}) for n in range(count))
    pipeline(connection, "OffsetCommit", 2, commits)


def members(connection: Connection, count: int) -> None:
    joining: Message = {"group_id": "one", "rebalance_timeout_ms": 60_000, "topic_partitions": []}
    joining["subscribed_topic_names"] = ["one"]
    joins = (joining | {"member_id": str(number)} for number in range(count))
    pipeline(connection, "ConsumerGroupHeartbeat", 1, joins)


def sessions(connection: Connection, count: int) -> None:
    fetch = {"topics": [calls.fetch_topic(calls.Topic("one"), {0: 0})], "session_epoch": 0}
    pipeline(connection, "Fetch", 7, [fetch] * count)


LOADS: dict[str, tuple[Callable[[Connection, int], None], int]] = {
    "Topics in one Metadata request": (unknown_topics, 200_000),
    "Partitions in one Fetch request": (fetched_partitions, 100_000),
    "Records of 1,000 bytes in a compressed batch": (expanded_records, 120_000),
    "Partitions, created 100 at a time": (partitions, 40_000),
    "Groups": (groups, 40_000),
    "Members that join one group in turn": (members, 2000),
    "Fetch sessions": (sessions, 40_000),
}


def cpu_seconds(broker: Broker) -> float:
    assert broker.process
    threads = Path(f"/proc/{broker.process.pid}/task").glob("*/schedstat")
    return sum(int(each.read_text().split()[0]) for each in threads) / 1e9


def cost(load: Callable[[Connection, int], None], count: int) -> tuple[float, int]:
    with (
        tempfile.TemporaryDirectory() as home,
        Broker("klamm", Path(home), SETTINGS) as broker,
        Connection(broker.port, timeout=300) as connection,
    ):
        calls.wait_for_coordinators(connection)
        calls.create_topic(connection, "one", 100)
        before = cpu_seconds(broker)
        load(connection, count)
        return cpu_seconds(broker) - before, peak_memory(broker) // MIB


if __name__ == "__main__":
    print("| Load | Size | CPU seconds | Against a quarter of the size | Peak memory, MiB |")
    print("|---|---:|---:|---:|---:|")
    for name, (load, size) in LOADS.items():
        (small, _), (large, memory) = cost(load, size // 4), cost(load, size)
        print(f"| {name} | {size:,} | {large:.2f} | {large / small:.1f} | {memory} |", flush=True)
