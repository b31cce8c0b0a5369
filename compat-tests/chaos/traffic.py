"""Every workload at once, each on a new topic, from its start to its final check."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any

from cluster.replicated import create
from confluent_kafka import OFFSET_BEGINNING
from durability import clients
from durability.clients import PARTITIONS, Client, Committer, Reader, Traffic, Writer, read_log
from durability.history import Anomaly, History, Kind, Placed, check, check_records
from harness import admin_calls, calls
from harness.broker import Service
from harness.cluster import Cluster, wait_for
from harness.records import read_records
from transactions.views import end_offsets, stable_offsets

from chaos import checks
from chaos.clients import (
    KeyedWriter,
    Member,
    PlainWriter,
    Progress,
    Transactor,
    placed_by_header,
)
from chaos.share_group import Deliveries, Worker, configure_group

# Light enough that four nodes and the clients fit on two cores.
SMALL = Traffic(range(1, 6), range(0, 300), 0.02)
BULK = Traffic(range(1, 3), range(20_000, 60_000), 0.2)
JOBS = SMALL._replace(pause_seconds=0.05)
RETAINED_BYTES = 200_000
TOPICS: dict[str, dict[str, str]] = {
    "idempotent": {},
    "plain": {},
    "transactional": {},
    "retained": {"retention.bytes": str(RETAINED_BYTES)},
    "compacted": {
        "cleanup.policy": "compact",
        "segment.ms": "100",
        "min.cleanable.dirty.ratio": "0",
        "delete.retention.ms": "1000",
    },
    "queue": {},
    "dead-letters": {"errors.deadletterqueue.group.enable": "true"},
}
REMOVING = {"retained", "compacted"}
PATIENCE_SECONDS = 120


class Workloads:
    def __init__(self, cluster: Cluster, service: Service, random: Random, prefix: str):
        self._cluster, self._service = cluster, service
        self.topics = {kind: f"{prefix}-{kind}" for kind in TOPICS}
        self.topics["dead-letters"] = f"dlq.{prefix}"
        self._deliveries = Deliveries()
        self._histories = {kind: History() for kind in TOPICS}
        self._groups = {"classic": Progress(), "consumer": Progress()}

        def on(kind: str) -> tuple[Service, str, History]:
            return service, self.topics[kind], self._histories[kind]

        seed = partial(random.getrandbits, 32)
        self._transactors = [Transactor(*on("transactional"), SMALL, seed()) for _ in range(2)]
        self._writers = [
            Writer(*on("idempotent"), SMALL, seed()),
            Writer(*on("idempotent"), BULK, seed()),
            PlainWriter(*on("plain"), SMALL, seed()),
            Writer(*on("retained"), BULK, seed()),
            KeyedWriter(*on("compacted"), SMALL, seed()),
            Writer(*on("queue"), JOBS, seed()),
            *self._transactors,
        ]
        readers = [Reader(*on(kind)) for kind in ("idempotent", "plain", "transactional")]
        self._steady: list[Client] = [*self._writers, *readers, Committer(*on("idempotent"))]
        self._workers = [Worker(*on("queue"), self._deliveries) for _ in range(2)]
        # These go on after the writers have stopped.
        self._members: list[Client] = [
            *(Member(*on("idempotent"), *group) for group in [*self._groups.items()] * 2),
            *self._workers,
            Reader(*on("dead-letters")),
        ]

    def start(self, removes_records: bool = True) -> None:
        configure_group(self._cluster, self.topics["dead-letters"])
        for kind in TOPICS:
            configs = TOPICS[kind] if removes_records or kind not in REMOVING else {}
            entry = calls.new_topic(self.topics[kind], PARTITIONS, configs, replication_factor=3)
            create(self._cluster, entry)
        for client in [*self._steady, *self._members]:
            client.start()

    def wait_for_progress(self) -> None:
        """Or for a client to fail."""
        goals = {client: client.successes + 3 for client in self._steady}
        confirmed_goal = len(self._deliveries.confirmed) + 3

        def lagging() -> list[str]:
            behind = [each for each, goal in goals.items() if each.successes < goal]
            if len(self._deliveries.confirmed) < confirmed_goal:
                behind += self._workers
            return [] if self.errors() else [f"{type(c).__name__} of {c.topic}" for c in behind]

        try:
            calls.wait_until(lambda: not lagging(), "every client", PATIENCE_SECONDS, 0.05)
        except TimeoutError as error:
            error.add_note(f"no progress by {lagging()}")
            raise

    def errors(self) -> list[Anomaly]:
        return [
            Anomaly(Kind.CLIENT_ERROR, f"{type(client).__name__} of {client.topic}: {error!r}")
            for client in [*self._steady, *self._members]
            for error in client.errors[:1]
        ]

    def abandon(self) -> None:
        for writer in self._writers:
            writer.abandoned = True
        _stop([*self._steady, *self._members])

    def finish(self) -> list[Anomaly]:
        """Lets the clients end their work, and judges it. The cluster must be healthy."""
        if self.errors():
            self.abandon()
        _stop(self._steady)
        with suppress(TimeoutError):
            calls.wait_until(
                lambda: self.errors() or self._groups_are_done(),
                "the groups",
                PATIENCE_SECONDS,
                0.1,
            )
        _stop(self._members)
        return [*self.errors(), *self._judge_topics(), *self._judge_groups()]

    def counts(self) -> dict[str, int]:
        histories = self._histories.values()
        return {
            "records acked": sum(len(each.acked) for each in histories),
            "transactions committed": sum(each.successes for each in self._transactors),
            "queue answers confirmed": len(self._deliveries.confirmed),
            "dead letters": len(self._histories["dead-letters"].consumed),
        }

    def delete_topics(self) -> None:
        topics = [{"name": name} for name in self.topics.values()]

        def are_gone() -> bool:
            with self._cluster.connect() as connection:
                connection.call("DeleteTopics", 6, topics=topics, timeout_ms=30_000)
                return all(calls.is_gone(connection, name) for name in self.topics.values())

        wait_for(are_gone, "the topics to go")

    def _groups_are_done(self) -> bool:
        sent = self._histories["idempotent"].sent
        letters = {each.value for each in self._histories["dead-letters"].consumed}
        return (
            all(each.read >= sent for each in self._groups.values())
            and self._deliveries.accepted() | letters >= self._histories["queue"].sent
        )

    def _judge_topics(self) -> Iterator[Anomaly]:
        def read(kind: str, *options: Any) -> tuple[History, list[Placed]]:
            return self._histories[kind], read_log(self._service, self.topics[kind], *options)

        history, log = read("idempotent")
        groups = {group for group, _ in history.commits_sent}
        yield from check(history, log, clients.read_commits(self._service, groups))
        yield from checks.check_plain(*read("plain"))
        yield from checks.check_compacted(*read("compacted", 0, placed_by_header))

        history, log = read("queue")
        yield from check_records(history, log)
        _, letters = read("dead-letters")
        yield from checks.check_queue(self._deliveries, log, {each.value for each in letters})

        sizes = self._wait_for_retention()
        yield from checks.check_retained(*read("retained", OFFSET_BEGINNING), sizes, RETAINED_BYTES)

        where = self._cluster, self.topics["transactional"]
        if not self.errors():
            wait_for(lambda: stable_offsets(*where) == end_offsets(*where), "the last markers")
        history, log = read("transactional")
        transactions = [each for client in self._transactors for each in client.transactions]
        yield from checks.check_transactions(history, transactions, log)

        for kind in ("idempotent", "transactional"):
            for index, end in enumerate(end_offsets(self._cluster, self.topics[kind])):
                compare = partial(self._digests, self.topics[kind], index, end)
                digests = wait_for(compare, f"every replica of {self.topics[kind]}-{index}")
                if len(set(digests.values())) > 1:
                    yield Anomaly(Kind.DIVERGED, f"{self.topics[kind]}-{index}: {digests}")

    def _judge_groups(self) -> Iterator[Anomaly]:
        for progress in self._groups.values():
            yield from progress.anomalies
            for value in sorted(self._histories["idempotent"].sent - progress.read):
                yield Anomaly(Kind.SKIPPED_RECORD, value)

    def _wait_for_retention(self) -> dict[int, int]:
        """Returns the size of each partition, once less than a batch is left to remove."""
        topic = self.topics["retained"]
        readings: list[dict[int, int]] = [{}]

        def is_still() -> bool:
            readings.append({})
            for index in range(PARTITIONS):
                with self._cluster.leader(topic, index).connect() as connection:
                    sizes = admin_calls.stored_partitions(connection, topic)
                readings[-1][index] = sizes.get(index, 0)
            return readings[-1] == readings[-2]

        calls.wait_until(is_still, "retention", pause=0.5)
        return readings[-1]

    def _digests(self, topic: str, index: int, end: int) -> dict[int, int] | None:
        """Of the records on each replica. `None` while one of them cannot serve all."""
        digests = {}
        for id in self._cluster.partition(topic, index).replicas:
            offset = digests[id] = 0
            with self._cluster[id].connect() as connection:
                while offset < end:
                    found = calls.fetch(connection, calls.Topic(topic), offset, index)
                    if not (records := read_records(found["records"] or b"")):
                        return None
                    for each in records:
                        place = each["offset"].to_bytes(8)
                        digests[id] = zlib.crc32(place + each["value"], digests[id])
                    offset = records[-1]["offset"] + 1
        return digests


def _stop(running: list[Client]) -> None:
    for client in running:
        client.stopping.set()
    for client in running:
        if client.ident:
            client.join(PATIENCE_SECONDS)
            assert not client.is_alive(), f"{type(client).__name__} of {client.topic} does not end"
