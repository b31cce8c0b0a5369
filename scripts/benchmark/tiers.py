"""Tiered storage on SeaweedFS, with 30 ms added to every request.

The store, its proxy and the cold consumer run at the lowest priority, since in real life they are
on other machines. They still share this one's cores, which lowers every rate here.
"""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from cli.command import Klamm
from harness import calls
from harness.admin_calls import reassignment
from harness.broker import Broker
from harness.calls import Topic
from harness.cluster import Cluster
from harness.ports import HOST, free_ports
from harness.probes import peak_memory
from harness.wire import Connection
from monitoring.metrics import Scrape
from tiering.seaweed import Seaweed, credentials, signed_curl
from tiering.tiers import configure, local_start

from benchmark.rounds import Rounds
from benchmark.workloads import RECORD_BYTES, Figures, Plan, Result

TOPIC = Topic("tiered")
MIB, GIB = 1 << 20, 1 << 30
LOWEST_PRIORITY = ["chrt", "--idle", "0"]
# The numbers of GETs at a time, of which the best counts.
PARALLEL_GETS = 8, 16, 32
# For each partition, in the topic whose replica is replaced.
LOCAL_BYTES = 16 * MIB
PARTITIONS = 16

READ_LABELS = {
    count: f"Cold read of {count} / plain GETs" for count in ("1 partition", "16 partitions")
}
LATENCY = "Producers' p99 during a cold read / without"
PUTS, GETS, MEMORY = "PUTs for each GiB", "GETs for each GiB", "More peak memory (MiB)"
REPLACEMENT = "A new replica is in sync, times as fast as without"


class Store:
    def __init__(self, seaweed: Seaweed, port: int):
        self.url, self.port = seaweed.new_url(), port
        self.settings = {"remote.log.storage.url": self.url}

    def plain_rate(self) -> float:
        """MB/s at which curl gets all the objects, and throws them away."""
        bucket, prefix = self.url.removeprefix("s3://").split("/")
        base = f"http://{HOST}:{self.port}/{bucket}"
        listing = subprocess.check_output([*signed_curl(), f"{base}?prefix={prefix}%2F"], text=True)
        found = re.findall(r"<Key>([^<]*/objects/[^<]*)</Key>.*?<Size>(\d+)<", listing, re.DOTALL)
        targets = [word for key, _ in found for word in (f"{base}/{key}", "-o", os.devnull)]
        times = []
        for parallel in PARALLEL_GETS:
            began = time.monotonic()
            line = [*LOWEST_PRIORITY, *signed_curl(), "--no-progress-meter", "--parallel"]
            line += ["--parallel-immediate", "--parallel-max", str(parallel)]
            subprocess.run([*line, *targets], check=True)
            times.append(time.monotonic() - began)
        return sum(int(size) for _, size in found) / 1e6 / min(times)


@contextmanager
def slow_store(home: Path) -> Iterator[Store]:
    with Seaweed(home / "seaweed", LOWEST_PRIORITY) as seaweed:
        (port,) = free_ports(1)
        addresses = [f"-address={HOST}:{each}" for each in (port, seaweed.port)]
        line = [*LOWEST_PRIORITY, os.environ["LOADGEN"], "-workload=slow-store", "-duration=2h"]
        with subprocess.Popen([*line, *addresses], stdout=subprocess.PIPE) as proxy:
            try:
                assert proxy.stdout and proxy.stdout.readline()
                yield Store(seaweed, port)
            finally:
                proxy.kill()


def generate(
    broker: Broker, workload: str, *flags: str, wrapper: list[str] | None = None
) -> Result:
    assert broker.process
    line = [*(wrapper or []), os.environ["LOADGEN"], f"-workload={workload}", "-synced"]
    line += [f"-address={broker.address}", f"-pid={broker.process.pid}", f"-topic={TOPIC.name}"]
    result: Result = json.loads(subprocess.check_output([*line, *flags]))
    return result


def fill(broker: Broker, size: int, partitions: int, is_tiered: bool) -> int:
    """Returns the number of records."""
    flags = [f"-partitions={partitions}", f"-stored-bytes={size}", "-duration=1h"]
    flags += ["-config=remote.storage.enable=true"] if is_tiered else []
    return int(generate(broker, "fill", *flags)["bytes"] // RECORD_BYTES)


def read(broker: Broker, records: int, partitions: int) -> Result:
    flags = f"-partitions={partitions}", f"-records={records}"
    return generate(broker, "one-consumer", *flags, wrapper=LOWEST_PRIORITY)


def empty_the_disk(broker: Broker, partitions: int, kept_bytes: int = 0) -> None:
    Klamm(broker.address).run("storage", "sync", "--timeout", 110)
    with Connection(broker.port) as connection:
        configure(connection, TOPIC, {"local.retention.bytes": str(kept_bytes)})
        for index in range(partitions):
            start = calls.end_offset(connection, TOPIC, index) - kept_bytes // RECORD_BYTES - 100
            while local_start(connection, TOPIC, index) < start:
                time.sleep(0.1)


def requests(broker: Broker, operation: str) -> float:
    return Scrape([broker]).total("klamm_remote_requests_total", operation=operation)


def latency_beside_a_read(broker: Broker, records: int, seconds: float) -> Figures:
    def p99() -> float:
        flags = "-topic=steady", "-producers=2", "-rate=2000", f"-duration={seconds}s"
        return float(generate(broker, "steady", *flags)["p99_millis"])

    def keep_reading() -> None:
        while not done.is_set():
            read(broker, records, PARTITIONS)

    done, alone = Event(), p99()
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(keep_reading)
        try:
            beside = p99()
        finally:
            done.set()
        reading.result()
    # Deleting the local copies keeps the disk busy for a while, which would flatter the ratio.
    alone = min(alone, p99())
    return {"Producers' p99 without a read (ms)": alone, LATENCY: beside / alone}


def cold_read(home: Path, partitions: int, label: str, plan: Plan) -> Figures:
    size = plan.stored_bytes // 5
    with slow_store(home) as store:
        broker = Broker("klamm", home / "tiered", store.settings).start(credentials(store.port))
        try:
            records = fill(broker, size, partitions, is_tiered=True)
            empty_the_disk(broker, partitions)
            os.sync()
            plain, before = store.plain_rate(), requests(broker, "get")
            result = read(broker, records, partitions)
            rate = result["bytes"] / 1e6 / result["seconds"]
            figures = {
                f"Plain GETs beside {label} (MB/s)": plain,
                f"Cold read of {label} (MB/s)": rate,
                f"Cold read of {label}, broker CPU (s/GB)": result["broker_cpu_seconds"]
                / (size / 1e9),
                READ_LABELS[label]: rate / plain,
            }
            if partitions == 1:
                return figures
            figures[PUTS] = requests(broker, "put") / (size / GIB)
            figures[GETS] = (requests(broker, "get") - before) / (size / GIB)
            tiered_memory = peak_memory(broker)
            figures |= latency_beside_a_read(broker, records, 3 * plan.measurement.seconds)
        finally:
            broker.kill()
    with Broker("klamm", home / "local") as broker:
        read(broker, fill(broker, size, partitions, is_tiered=False), partitions)
        return figures | {MEMORY: (tiered_memory - peak_memory(broker)) / MIB}


def play_cold_reads(rounds: Rounds, home: Path, plan: Plan) -> None:
    for number in range(rounds.count):
        figures: Figures = {}
        for label, partitions in zip(READ_LABELS, (1, PARTITIONS), strict=True):
            rounds.announce(number, f"Cold read of {label}", "klamm")
            with TemporaryDirectory(dir=home) as own:
                figures |= cold_read(Path(own), partitions, label, plan)
        rounds.add_alone("Tiered storage in klamm", figures)


def seconds_to_add_a_replica(cluster: Cluster) -> float:
    """Broker 2 gets an empty replica of every partition, and afterwards loses it again."""
    os.sync()
    times = []
    for replicas in [1, 2], [1]:
        began = time.monotonic()
        with cluster[1].connect() as connection:
            topics = [reassignment(TOPIC.name, dict.fromkeys(range(PARTITIONS), replicas))]
            connection.call("AlterPartitionReassignments", 0, topics=topics, timeout_ms=30_000)
        is_done = lambda it, ids=replicas: it.isr == set(ids)  # noqa: E731
        cluster.wait_for_partitions(TOPIC.name, is_done, "the new replicas", 600)
        times.append(time.monotonic() - began)
    return times[0]


def play_replacement(rounds: Rounds, home: Path, plan: Plan) -> None:
    with slow_store(home) as store:
        settings = store.settings | {"balancer.enable": "false"}
        cluster = Cluster("klamm", home, settings, combined=1, brokers=1)
        for node in cluster.brokers:
            node.env = credentials(store.port)
        try:
            cluster.start(cluster[1])
            fill(cluster[1], plan.stored_bytes, PARTITIONS, is_tiered=False)
            cluster.start(cluster[2])
            without = [seconds_to_add_a_replica(cluster) for _ in range(rounds.count)]
            with cluster[1].connect() as connection:
                configure(connection, TOPIC, {"remote.storage.enable": "true"})
            empty_the_disk(cluster[1], PARTITIONS, LOCAL_BYTES)
            for number, slow in enumerate(without):
                rounds.announce(number, "A new replica", "klamm")
                fast = seconds_to_add_a_replica(cluster)
                figures = {
                    "Without tiering (s)": slow,
                    "With it (s)": fast,
                    REPLACEMENT: slow / fast,
                }
                rounds.add_alone(
                    f"A new replica of {plan.stored_bytes / 1e9:g} GB in klamm", figures
                )
        finally:
            cluster.close()
