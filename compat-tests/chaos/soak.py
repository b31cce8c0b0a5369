"""Runs a healthy cluster under steady load and churn, and sees whether its footprint grows."""

import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from random import Random
from typing import NamedTuple

from cluster.replicated import create
from confluent_kafka import Producer
from durability.history import summary
from harness import admin_calls, calls
from harness.cluster import Cluster, Node
from harness.ports import HOST
from harness.probes import get
from harness.records import MIB
from harness.transactions import STATE_TOPIC
from lifecycle.space import allocated_bytes
from transactions.traffic import Background

from chaos.rig import SETTINGS
from chaos.storm import say
from chaos.traffic import TOPICS, Workloads

# What clients leave behind must expire within the run, or it would rightly pile up.
FORGETFUL = {
    "producer.id.expiration.ms": 60_000,
    "transactional.id.expiration.ms": 60_000,
    "transaction.remove.expired.transaction.cleanup.interval.ms": 5000,
    "offsets.retention.minutes": 1,
    "offsets.retention.check.interval.ms": 5000,
}
LASTING = {"stream": {"retention.bytes": str(2 * MIB)}, "table": TOPICS["compacted"]}
ROUND_SECONDS = 5


class Footprint(NamedTuple):
    memory_bytes: float
    descriptors: float
    disk_bytes: float


# Each rises and falls as memtables, write-ahead logs and extents fill and go. A peak may pass an
# earlier one by a tenth and this.
SLACK = Footprint(8 * MIB, 16, 32 * MIB)
# In a run of less than this, the caches and logs are still filling up to their bounds.
WARM_AFTER_SECONDS = 1200
COLD_SLACK = Footprint(64 * MIB, 16, 128 * MIB)


def measure(node: Node) -> Footprint:
    assert node.process
    process = Path(f"/proc/{node.process.pid}")
    pages = int((process / "statm").read_text().split()[1])
    return Footprint(pages * 4096, len([*(process / "fd").iterdir()]), allocated_bytes(node.data))


def peaks_by_third(samples: list[Footprint]) -> list[Footprint]:
    size = len(samples) // 3
    thirds = samples[:size], samples[size:-size], samples[-size:]
    return [Footprint(*map(max, zip(*third, strict=True))) for third in thirds]


def growth(samples: list[Footprint], slack: Footprint) -> Iterator[str]:
    """The first third of a run is for warming up."""
    _, middle, last = peaks_by_third(samples)
    for name, before, after, more in zip(Footprint._fields, middle, last, slack, strict=True):
        if after > before * 1.1 + more:
            yield f"{name} grew from {before} to {after}"


class Steady(Background):
    """Writes to the topics that last, a megabyte a second. Every few seconds it is a new client."""

    def __init__(self, cluster: Cluster, random: Random):
        super().__init__()
        self._settings = {"bootstrap.servers": cluster.address, "enable.idempotence": True}
        self._random = random

    def step(self) -> None:
        producer = Producer(self._settings | {"log_level": 2})
        for _ in range(40):
            producer.produce("stream", self._random.randbytes(48_000))
            for _ in range(10):
                key = str(self._random.randrange(2000))
                producer.produce("table", self._random.randbytes(200), key)
            time.sleep(0.05)
        assert producer.flush(60) == 0


class Watch(Background):
    """Scrapes and measures each node every second."""

    def __init__(self, cluster: Cluster):
        super().__init__()
        self.samples: dict[Node, list[Footprint]] = {node: [] for node in cluster.brokers}

    def step(self) -> None:
        for node, samples in self.samples.items():
            get(f"{HOST}:{node.http_port}", "/metrics")
            samples.append(measure(node))
        time.sleep(1)


def run(home: Path, seed: int, seconds: float) -> list[str]:
    """Returns what has grown."""
    random, deadline = Random(seed), time.monotonic() + seconds
    with Cluster("klamm", home, SETTINGS | FORGETFUL) as cluster:
        for name, configs in LASTING.items():
            create(cluster, calls.new_topic(name, 4, configs, replication_factor=3))
        with Steady(cluster, Random(seed)) as steady, Watch(cluster) as watch:
            for number in count(1):
                _churn(cluster, random, number)
                assert steady.errors == watch.errors == [], steady.errors + watch.errors
                if time.monotonic() > deadline:
                    break
    say(f"{number} rounds of new topics and clients")
    found = []
    for node, samples in watch.samples.items():
        memory, descriptors, disk = zip(*peaks_by_third(samples), strict=True)
        say(f"{node}, peaks by third: {_mib(memory)} MiB of memory, {descriptors} descriptors")
        say(f"{node}, peaks by third: {_mib(disk)} MiB of disk")
        slack = SLACK if seconds >= WARM_AFTER_SECONDS else COLD_SLACK
        found += [f"{node}: {each}" for each in growth(samples, slack)]
    return found


def _mib(sizes: tuple[float, ...]) -> tuple[int, ...]:
    return tuple(round(size / MIB) for size in sizes)


def _churn(cluster: Cluster, random: Random, number: int) -> None:
    workloads = Workloads(cluster, cluster, random, f"round-{number}")
    try:
        workloads.start()
        workloads.wait_for_progress()
        time.sleep(ROUND_SECONDS)
        anomalies = workloads.finish()
    finally:
        workloads.abandon()
    assert not anomalies, summary(anomalies)
    workloads.delete_topics()
    if number == 1:
        # By default each of their partitions gathers 100 MiB before it is compacted.
        with cluster.connect() as connection:
            for topic in (calls.OFFSETS_TOPIC, STATE_TOPIC, "__share_group_state"):
                for name in ("segment.ms", "delete.retention.ms"):
                    admin_calls.set_config(connection, admin_calls.TOPIC, topic, name, "10000")
