"""Copying a backlog from Kafka to klamm, with `klamm mirror` and with MirrorMaker 2.

MirrorMaker stands in Kafka's column. Its CPU time is that of its own process alone. klamm's is that
of the whole broker, which also stores the records.
"""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from applications.process import App
from cli.command import Klamm
from harness import calls
from harness.broker import Broker, Kind, write_properties
from harness.calls import Topic
from harness.records import Batch, Record
from harness.storage_calls import deletion
from harness.wire import Connection

from benchmark.contender import cpu_seconds
from benchmark.memory import ready_memory
from benchmark.rounds import Rounds, say
from benchmark.workloads import RECORD_BYTES, Figures, Plan

PARTITIONS = 32
IDLE_TOPICS, IDLE_PARTITIONS = 100, 10_000
IDLE_LABEL = f"{IDLE_PARTITIONS:,} idle partitions, broker CPU (% of a core)"
# Longer than the pause between two looks at every topic's partitions and settings.
IDLE_SECONDS = 30
# MirrorMaker's JIT compiler needs a few backlogs.
WARM_UP_RUNS: dict[Kind, int] = {"klamm": 1, "kafka": 2}
MIRROR_MAKER = {
    "clusters": "source, target",
    "source->target.enabled": "true",
    "tasks.max": 2,
    "replication.policy.class": "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
    "offset-syncs.topic.location": "target",
    "emit.heartbeats.enabled": "false",
    "sync.topic.acls.enabled": "false",
    "sync.topic.configs.enabled": "false",
    **{
        f"{topic}replication.factor": 1
        for topic in ("", "checkpoints.topic.", "offset-syncs.topic.", "heartbeats.topic.")
    },
    **{f"{topic}.storage.replication.factor": 1 for topic in ("config", "offset", "status")},
    # The usual tuning for throughput.
    "target.producer.batch.size": 1 << 19,
    "target.producer.linger.ms": 10,
    "target.producer.max.request.size": 8 << 20,
    "source.consumer.max.poll.records": 5000,
    "source.consumer.receive.buffer.bytes": -1,
    "target.producer.send.buffer.bytes": -1,
    # It is frozen while each backlog is written.
    "target.session.timeout.ms": 600_000,
    "target.rebalance.timeout.ms": 600_000,
}
# The defaults of connect-mirror-maker.sh.
STOCK_JVM = "-Xms256M -Xmx2G -XX:+UseG1GC -XX:MaxGCPauseMillis=20"


@dataclass(frozen=True)
class Backlog:
    name: str
    records_per_batch: int
    # Of the bytes that a measurement may write.
    share: float

    @property
    def rate_label(self) -> str:
        return f"Mirroring a backlog of {self.name} batches (MB/s)"

    @property
    def cpu_label(self) -> str:
        return f"Mirroring a backlog of {self.name} batches, CPU (s/GB)"


BACKLOGS = Backlog("large", 256, 0.5), Backlog("small", 1, 0.15)


class Copier:
    """A klamm broker of its own, and what copies one topic of the source to it."""

    def __init__(self, kind: Kind, home: Path, source: Broker, cleanup: ExitStack):
        self.kind, self._source, self._end = kind, source, 0
        self._target = cleanup.enter_context(Broker("klamm", home))
        self._klamm = Klamm(self._target.address)
        with Connection(source.port) as connection:
            self._topic = calls.create_served_topic(connection, f"for-{kind}", PARTITIONS)
        self._app: App | None = None
        if kind == "klamm":
            self._mirror("create", "--source", source.address, "--topics", self._topic.name)
        else:
            addresses = {"source": source.address, "target": self._target.address}
            settings = {f"{side}.bootstrap.servers": it for side, it in addresses.items()}
            settings["source->target.topics"] = self._topic.name
            file = write_properties(home / "mm2.properties", MIRROR_MAKER | settings)
            self._app = App(home, "mm2", "connect-mirror-maker", file).start({"APP_JVM": STOCK_JVM})
            cleanup.callback(self._app.kill)
        with Connection(self._target.port) as connection:
            calls.wait_until(
                lambda: calls.is_served(connection, self._topic.name, PARTITIONS), "the copy", 180
            )

    def _mirror(self, command: str, *flags: str) -> None:
        self._klamm.run("mirror", command, "bench", *flags)

    def _set_paused(self, is_paused: bool) -> None:
        if self._app is None:
            self._mirror("pause" if is_paused else "resume")
        elif is_paused:
            self._app.pause()
        else:
            self._app.resume()

    def copy(self, backlog: Backlog, plan: Plan) -> Figures:
        """MirrorMaker's time runs from its first record, since it may have to connect again."""
        self._set_paused(True)
        before, size = self._end, self._fill(backlog, int(plan.measurement.bytes * backlog.share))
        os.sync()
        assert self._target.process
        pid = self._app.pid if self._app else self._target.process.pid
        with Connection(self._target.port) as connection, ready_memory(size):
            cpu = cpu_seconds(pid)
            self._set_paused(False)
            began = time.monotonic()
            while self._app and self._offsets(connection) == {before}:
                time.sleep(0.005)
                began = time.monotonic()
            calls.wait_until(
                lambda: self._offsets(connection) == {self._end}, "the copy", 300, 0.02
            )
            seconds, cpu = time.monotonic() - began, cpu_seconds(pid) - cpu
            self._empty(self._source)
            if self._app:
                self._empty(self._target)
            # A mirror follows the deletion, which is no part of the next measurement.
            calls.wait_until(
                lambda: self._offsets(connection, calls.EARLIEST) == {self._end}, "the deletion", 60
            )
        return {backlog.rate_label: size / 1e6 / seconds, backlog.cpu_label: cpu / (size / 1e9)}

    def _fill(self, backlog: Backlog, size: int) -> int:
        """Writes about `size` bytes of values, and returns how many."""
        now = int(time.time() * 1000)
        records = [
            Record(os.urandom(RECORD_BYTES), timestamp=now)
            for _ in range(backlog.records_per_batch)
        ]
        batch = bytes(Batch(records))
        data = [{"index": index, "records": batch} for index in range(PARTITIONS)]
        request = {"acks": 1, "topic_data": [{"name": self._topic.name, "partition_data": data}]}
        request_bytes = PARTITIONS * len(records) * RECORD_BYTES
        requests = max(1, size // request_bytes)
        with Connection(self._source.port) as connection:
            for _ in range(requests):
                (answer,) = connection.call("Produce", 12, timeout_ms=30_000, **request)[
                    "responses"
                ]
                assert not any(each["error_code"] for each in answer["partition_responses"])
        self._end += requests * len(records)
        return requests * request_bytes

    def _offsets(self, connection: Connection, timestamp: int = calls.LATEST) -> set[int]:
        asked = [{"partition_index": index, "timestamp": timestamp} for index in range(PARTITIONS)]
        topics = [{"name": self._topic.name, "partitions": asked}]
        (answer,) = connection.call("ListOffsets", 9, replica_id=-1, topics=topics)["topics"]
        return {each["offset"] for each in answer["partitions"]}

    def _empty(self, broker: Broker) -> None:
        topics = [deletion(self._topic.name, dict.fromkeys(range(PARTITIONS), self._end))]
        with Connection(broker.port) as connection:
            connection.call("DeleteRecords", 2, topics=topics, timeout_ms=30_000)


def play_mirrors(rounds: Rounds, home: Path, plan: Plan) -> None:
    with ExitStack() as cleanup:
        source = cleanup.enter_context(Broker("kafka", home / "source"))
        copiers = [Copier(kind, home / kind, source, cleanup) for kind in rounds.outcomes]
        for copier in copiers:
            say(f"Warming up {copier.kind}")
            for backlog in BACKLOGS * WARM_UP_RUNS[copier.kind]:
                copier.copy(backlog, plan)
        for number in range(rounds.count):
            for backlog in BACKLOGS:
                for copier in reversed(copiers) if number % 2 else copiers:
                    rounds.announce(number, backlog.rate_label, copier.kind)
                    rounds.outcomes[copier.kind][number].add(copier.copy(backlog, plan))


def play_idle_mirror(rounds: Rounds, home: Path, _plan: Plan) -> None:
    """One group has an offset in every partition."""
    with Broker("kafka", home / "source") as source, Broker("klamm", home / "target") as target:
        each = IDLE_PARTITIONS // IDLE_TOPICS
        with Connection(source.port) as connection:
            calls.wait_for_coordinators(connection)
            for number in range(IDLE_TOPICS):
                topic = Topic(calls.create_served_topic(connection, f"idle-{number}", each).name)
                offsets = dict.fromkeys(range(each), 0)
                connection.call("OffsetCommit", 8, **calls.commit_request("idle", topic, offsets))
        klamm = Klamm(target.address)
        klamm.run("mirror", "create", "idle", "--source", source.address)
        klamm.run("mirror", "status", "idle", "--wait")
        assert target.process
        for number in range(rounds.count):
            rounds.announce(number, IDLE_LABEL, "klamm")
            before = cpu_seconds(target.process.pid)
            time.sleep(IDLE_SECONDS)
            used = cpu_seconds(target.process.pid) - before
            rounds.add_alone("An idle mirror in klamm", {IDLE_LABEL: 100 * used / IDLE_SECONDS})
