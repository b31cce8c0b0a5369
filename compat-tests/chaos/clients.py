"""Further clients: without idempotence, with keys, in transactions and in groups."""

import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from durability.clients import (
    Client,
    Writer,
    client_settings,
    consumer_settings,
    parse_value,
    placed,
)
from durability.history import Anomaly, History, Kind, Placed, Value
from harness import calls
from harness.broker import Service
from harness.records import batch_of
from harness.wire import ClosedError, Connection

KEYS = 20
STUCK_AFTER_SECONDS = 30


class PlainWriter(Writer):
    """It sends each record once, so a record that fails may be stored or not. Even with no retries
    allowed, librdkafka sends again after NOT_LEADER_OR_FOLLOWER, which may come after an append."""

    PATIENCE = 2

    def work(self) -> None:
        while not self.stopping.wait(self.traffic.pause_seconds):
            with suppress(OSError, ClosedError), ExitStack() as opened:
                self._write_until_refused(opened)

    def _write_until_refused(self, opened: ExitStack) -> None:
        def connect(port: int) -> Connection:
            return opened.enter_context(Connection(port, timeout=self.PATIENCE))

        reply = connect(self.broker.port).call(
            "Metadata", 12, topics=[{"name": self.topic}], allow_auto_topic_creation=False
        )
        ports = {each["node_id"]: each["port"] for each in reply["brokers"]}
        leaders = {
            each["partition_index"]: connect(ports[each["leader_id"]])
            for each in reply["topics"][0]["partitions"]
            if each["leader_id"] in ports
        }
        while not self.stopping.wait(self.traffic.pause_seconds):
            for partition, data in self._burst():
                if partition not in leaders:
                    return
                self.history.sent.add(value := parse_value(data))
                topic, batch = calls.Topic(self.topic), batch_of(data)
                answer = calls.produce(leaders[partition], topic, batch, partition)
                if answer["error_code"]:
                    return
                self.history.acked.append(Placed(partition, answer["base_offset"], value))
                self.successes += 1


def key_of(value: Value) -> tuple[int, int]:
    return value.partition, value.sequence % KEYS


def is_tombstone(value: Value) -> bool:
    return value.sequence % 7 == 0


def placed_by_header(message: Any) -> Placed:
    return Placed(message.partition(), message.offset(), parse_value(message.headers()[0][1]))


class KeyedWriter(Writer):
    """Overwrites and deletes a few keys. A record's name is in a header, so tombstones have one."""

    def _send(self, producer: Producer, partition: int, data: bytes) -> None:
        value = parse_value(data)
        content = None if is_tombstone(value) else data

        def delivered(error: KafkaError | None, message: Any) -> None:
            # A delivery report has no headers.
            message.set_headers([("name", data)])
            self._delivered(error, message)

        producer.produce(
            self.topic,
            content,
            str(key_of(value)),
            partition=partition,
            on_delivery=delivered,
            headers=[("name", data)],
        )

    def _parse(self, message: Any) -> Placed:
        return placed_by_header(message)


def drain(producer: Producer) -> None:
    """Gives up on its records, and waits until no request is under way, which `purge` does not.

    A transactional producer must not be destroyed before that. librdkafka frees the text of its
    last error first, and frees it again if a fatal answer still comes, which corrupts the heap."""
    while len(producer):
        producer.purge()
        # A fatal error is among the events that it serves.
        with suppress(KafkaException):
            producer.poll(0.05)


class Transactor(Writer):
    """Each burst is a transaction. After any error a new producer takes the id over."""

    PATIENCE = 15

    def __init__(self, *arguments: Any):
        super().__init__(*arguments)
        # The records of each, and whether it was committed. `None` if nobody said.
        self.transactions: list[tuple[list[Value], bool | None]] = []

    def work(self) -> None:
        settings = {"transactional.id": f"{self.topic}-{self.name}", "log_level": 0}
        is_settled = False
        while not is_settled and not self.abandoned:
            producer = Producer(client_settings(self.broker) | settings)
            try:
                producer.init_transactions(self.PATIENCE)
                while not self.stopping.wait(self.traffic.pause_seconds):
                    self._transact(producer)
                is_settled = True
            except KafkaException as error:
                drain(producer)
                # An abort may find no transaction, if its first request never arrived. A commit
                # comes only once the coordinator has acknowledged that.
                was_commit = self.transactions and self.transactions[-1][1] is None
                if was_commit and error.args[0].code() == KafkaError.INVALID_TXN_STATE:
                    raise

    def _transact(self, producer: Producer) -> None:
        burst, commits = list(self._burst()), self.random.random() < 0.75
        values = [parse_value(data) for _, data in burst]
        self.history.sent.update(values)
        self.transactions.append((values, False))
        producer.begin_transaction()
        for partition, data in burst:
            producer.produce(self.topic, data, partition=partition)
        if commits:
            self.transactions[-1] = values, None
            producer.commit_transaction(self.PATIENCE)
            self.transactions[-1] = values, True
            self.successes += 1
        else:
            producer.flush(self.PATIENCE)
            producer.abort_transaction(self.PATIENCE)


class Progress:
    """What the members of one group have read, and the highest offset that one could commit."""

    def __init__(self) -> None:
        self.read: set[Value] = set()
        self.committed: dict[int, int] = defaultdict(int)
        self.anomalies: list[Anomaly] = []


class Member(Client):
    """Reads in a group and commits. Now and then it leaves, and a new consumer takes its place."""

    def __init__(
        self, broker: Service, topic: str, history: History, protocol: str, progress: Progress
    ):
        super().__init__(broker, topic, history)
        self.progress = progress
        self._floors: dict[int, int] = {}
        self._polled_at = 0.0
        self._settings = consumer_settings(broker) | {
            "group.id": f"{topic}-{protocol}",
            "group.protocol": protocol,
            "auto.offset.reset": "earliest",
            "enable.partition.eof": False,
            "max.poll.interval.ms": STUCK_AFTER_SECONDS * 1000,
        }
        if protocol == "classic":
            self._settings |= {"session.timeout.ms": 6000, "heartbeat.interval.ms": 300}

    def work(self) -> None:
        """After a restart of all brokers a call to librdkafka may never return. Such a consumer is
        left behind, and its group must still read every record."""
        while not self.stopping.is_set():
            self._polled_at, retired = time.monotonic(), threading.Event()
            thread = threading.Thread(target=self._consume, args=[retired], daemon=True)
            thread.start()
            while thread.is_alive() and time.monotonic() - self._polled_at < STUCK_AFTER_SECONDS:
                thread.join(0.2)
            retired.set()
            if thread.is_alive() and (frame := sys._current_frames().get(thread.ident or 0)):
                where = f"{frame.f_code.co_name}, line {frame.f_lineno}"
                print(f"a consumer of {self._settings['group.id']} is stuck in {where}", flush=True)

    def _consume(self, retired: threading.Event) -> None:
        try:
            with Consumer(self._settings) as consumer:
                consumer.subscribe([self.topic], on_assign=self._assigned)
                for _ in range(200):
                    if self.stopping.is_set() or retired.is_set():
                        break
                    self._polled_at = time.monotonic()
                    self._read(consumer)
        except Exception as error:
            self.errors.append(error)

    def _assigned(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._floors |= {p.partition: self.progress.committed[p.partition] for p in partitions}

    def _read(self, consumer: Consumer) -> None:
        has_read = False
        # A batch that `consume` gathers can span a rebalance.
        while (message := consumer.poll(0 if has_read else 0.1)) is not None:
            if message.error():
                break
            record, has_read = placed(message), True
            if record.offset < (floor := self._floors[record.partition]):
                detail = f"{self._settings['group.id']} had committed {floor}, but got {record}"
                self.progress.anomalies.append(Anomaly(Kind.COMMIT_REGRESSION, detail))
            self.history.consumed.append(record)
            self.progress.read.add(record.value)
        if has_read:
            self._commit(consumer)
            self.stopping.wait(0.05)

    def _commit(self, consumer: Consumer) -> None:
        """It waits, since librdkafka may send a commit that is under way after a later one."""
        with suppress(KafkaException):
            for each in consumer.commit(asynchronous=False) or []:
                if each.error is None:
                    known = self.progress.committed[each.partition]
                    self.progress.committed[each.partition] = max(known, each.offset)
