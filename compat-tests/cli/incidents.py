"""Stages incidents for the command line and the console to find and mend.

Each is a context manager that gives a broker to ask. When its block ends, it waits until the
applications see that the incident is over.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from harness.broker import Broker
from harness.cluster import Cluster, wait_for
from harness.transactions import COMMIT, Transactor, stable_offset
from transactions.single import TOPIC, committed_values, connect, settings_for

from cli.witness import Witness

MIB = 1 << 20
IMPATIENT = {"status.patience.ms": 2000, "offsets.topic.num.partitions": 1}


@contextmanager
def repeating(step: Callable[[], object]) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            step()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        running.result()


class Writer:
    """Writes to partition 0, as fast as the broker lets it and no faster than a given rate."""

    def __init__(self, witness: Witness, client_id: str, topic: str, bytes_per_second: int):
        self._producer = witness.producer({"client.id": client_id, "throttle_cb": self._note})
        self._topic, self._value = topic, bytes(bytes_per_second // 10)
        self._seconds, self.was_throttled = 0.1, False

    def _note(self, _: object) -> None:
        self.was_throttled = True

    def step(self) -> None:
        began = time.monotonic()
        # A slow disk must not slow it down, so a long step is followed by a larger one.
        for _ in range(1 if self.was_throttled else min(round(self._seconds * 10), 8)):
            self._producer.produce(self._topic, self._value, partition=0)
        self._producer.flush(60)
        time.sleep(max(0.1 - (time.monotonic() - began), 0))
        self._seconds = time.monotonic() - began


@contextmanager
def flood(home: Path) -> Iterator[Broker]:
    """The client `importer` floods a partition of `orders`, which the client `shop` uses too."""
    with Broker("klamm", home, {"offsets.topic.num.partitions": 1}) as broker:
        witness = Witness(broker.address)
        witness.create("orders", 4, config={"retention.bytes": str(64 * MIB)})
        importer, shop = (
            Writer(witness, "importer", "orders", 6 * MIB),
            Writer(witness, "shop", "orders", 1000),
        )
        with repeating(importer.step), repeating(shop.step):
            yield broker
            wait_for(lambda: importer.was_throttled, "the flood to be throttled")
        assert not shop.was_throttled


@contextmanager
def stuck_consumer(home: Path) -> Iterator[Broker]:
    """In the group `billing`, the client `frozen` keeps a partition and polls no more."""
    with Broker("klamm", home, IMPATIENT) as broker:
        witness = Witness(broker.address)
        witness.commit("billing", witness.create("orders", 2), {0: 0, 1: 0})
        brisk = {
            "heartbeat.interval.ms": 200,
            "auto.commit.interval.ms": 200,
            "enable.auto.commit": True,
        }
        frozen, healthy = (
            witness.consumer("billing", brisk | {"client.id": id}) for id in ("frozen", "healthy")
        )
        for member in frozen, healthy:
            member.subscribe(["orders"])
        with repeating(lambda: healthy.poll(0.1)):
            wait_for(lambda: frozen.poll(0.1) or len(frozen.assignment()) == 1, "a partition each")
            for partition in 0, 1:
                witness.fill("orders", 5, partition)
            yield broker
            wait_for(lambda: sum(witness.committed("billing").values()) == 10, "all to be read")
        frozen.close()
        healthy.close()


@contextmanager
def hanging_transaction(home: Path) -> Iterator[Broker]:
    """One hangs in `ledger`, before an open one of the producer `healthy`."""
    unchecked = IMPATIENT | {"transaction.partition.verification.enable": "false"}
    with Broker("klamm", home, settings_for("klamm", unchecked)) as broker, connect(broker) as wire:
        stuck = Transactor(wire, "stuck", protocol=1).start()
        stuck.write(TOPIC, b"before")
        stuck.finish(COMMIT)
        start = stuck.produce(TOPIC, b"late")["base_offset"]
        healthy = Transactor(wire, "healthy", timeout_ms=600_000).start()
        healthy.write(TOPIC, b"after")
        assert stable_offset(wire, TOPIC) == start
        yield broker
        healthy.finish(COMMIT)
        assert committed_values(wire) == [b"before", b"after"]


@contextmanager
def filling_disk(home: Path, disk: Path) -> Iterator[Broker]:
    """The topic `logs` keeps growing on a small disk."""
    settings = {
        "log.dirs": disk / "data",
        "log.dir.min.free.bytes": 8 * MIB,
        "log.extent.bytes": MIB,
    }
    with Broker("klamm", home, IMPATIENT | settings) as broker:
        witness = Witness(broker.address)
        witness.fill(witness.create("small"), 10)
        with repeating(Writer(witness, "logger", witness.create("logs"), 2 * MIB).step):
            yield broker
        assert 0 < int(witness.setting("logs", "retention.bytes")) < 200 * MIB
        assert len(witness.read("small")) == 10


@contextmanager
def dead_broker(home: Path) -> Iterator[Broker]:
    """Node 3 of four is gone for good. It was a voter, and had replicas of `orders`."""
    with Cluster("klamm", home, {"offsets.topic.num.partitions": 1}, brokers=1) as cluster:
        witness = Witness(cluster[1].address)
        witness.fill(witness.create("orders", 4, replication_factor=3), 20)
        cluster.wait_for_isr("orders")
        cluster[3].kill()
        yield cluster[1]
        cluster.wait_for_isr("orders", [1, 2, 4])
        assert {it["replica_id"] for it in cluster.quorum()["current_voters"]} == {1, 2}
        assert len(witness.read("orders")) == 20
