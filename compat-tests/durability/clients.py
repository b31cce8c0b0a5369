"""The clients of a crash test. Each runs in a thread and writes what it learns to the history."""

import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from random import Random
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from harness import calls
from harness.broker import Service
from harness.cluster import wait_for
from harness.schema import Message
from harness.wire import ClosedError, Connection

from durability.history import Commits, History, Placed, Value

PARTITIONS = 4


class Traffic(NamedTuple):
    records_per_burst: range
    record_bytes: range
    pause_seconds: float


# A commit of 32 KiB or more goes to an extent, and a smaller one stays inside RocksDB.
SMALL = Traffic(range(1, 6), range(0, 300), 0.002)
BULK = Traffic(range(1, 8), range(10_000, 100_000), 0.02)

# A restarted Kafka takes requests before it leads, so it can refuse one batch and then call the
# next one out of order. librdkafka then resends under a new epoch, which can store records twice.
MAX_IN_FLIGHT = {"klamm": 5, "kafka": 1}


def client_settings(broker: Service) -> dict[str, Any]:
    """Short back-offs, so that clients are back soon after each restart."""
    return {
        "bootstrap.servers": broker.address,
        "reconnect.backoff.ms": 20,
        "reconnect.backoff.max.ms": 100,
        "retry.backoff.ms": 20,
        "retry.backoff.max.ms": 100,
        "log_level": 2,  # Refused connections are expected.
    }


def parse_value(data: bytes) -> Value:
    producer, partition, sequence, _ = data.split(b" ", 3)
    return Value(producer.decode(), int(partition), int(sequence), zlib.crc32(data))


def placed(message: Any) -> Placed:
    return Placed(message.partition(), message.offset(), parse_value(message.value()))


def consumer_settings(broker: Service) -> dict[str, Any]:
    return client_settings(broker) | {
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "error",
        "check.crcs": True,
        "fetch.error.backoff.ms": 20,
        "fetch.wait.max.ms": 100,
    }


def open_consumer(broker: Service, topic: str, start: int = 0) -> Consumer:
    consumer = Consumer(consumer_settings(broker))
    consumer.assign([TopicPartition(topic, partition, start) for partition in range(PARTITIONS)])
    return consumer


def read_log(
    broker: Service, topic: str, start: int = 0, parse: Callable[[Any], Placed] = placed
) -> list[Placed]:
    """Every partition to its end, with CRCs checked."""
    log: list[Placed] = []
    ended: set[int | None] = set()
    with open_consumer(broker, topic, start) as consumer:
        while len(ended) < PARTITIONS:
            message = consumer.poll(60)
            assert message is not None, f"{topic} stalled after {len(log)} records"
            if error := message.error():
                assert error.code() == KafkaError._PARTITION_EOF, error
                ended.add(message.partition())
            else:
                log.append(parse(message))
    return log


class Client(threading.Thread):
    def __init__(self, broker: Service, topic: str, history: History):
        super().__init__(daemon=True)
        self.broker, self.topic, self.history = broker, topic, history
        self.successes = 0
        self.errors: list[object] = []
        self.stopping = threading.Event()

    def run(self) -> None:
        try:
            self.work()
        except Exception as error:
            self.errors.append(error)

    def work(self) -> None:
        raise NotImplementedError


class Writer(Client):
    """An idempotent producer that lives through restarts and resends what went unanswered."""

    MAX_UNANSWERED = 50

    def __init__(self, broker: Service, topic: str, history: History, traffic: Traffic, seed: int):
        super().__init__(broker, topic, history)
        self.traffic = traffic
        self.random = Random(seed)
        self.sequences = [0] * PARTITIONS
        self.abandoned = False

    def work(self) -> None:
        settings = {"enable.idempotence": True, "max.in.flight": MAX_IN_FLIGHT[self.broker.kind]}
        producer = Producer(client_settings(self.broker) | settings)
        while not self.stopping.wait(self.traffic.pause_seconds):
            producer.poll(0)
            if len(producer) < self.MAX_UNANSWERED:
                for partition, data in self._burst():
                    self.history.sent.add(parse_value(data))
                    self._send(producer, partition, data)
        if self.abandoned:
            producer.purge()
        assert producer.flush(60) == 0, "records are still unanswered"
        producer.close()

    def _send(self, producer: Producer, partition: int, data: bytes) -> None:
        producer.produce(self.topic, data, partition=partition, on_delivery=self._delivered)

    def _parse(self, message: Any) -> Placed:
        return placed(message)

    def _burst(self) -> Iterator[tuple[int, bytes]]:
        for _ in range(self.random.choice(self.traffic.records_per_burst)):
            partition = self.random.randrange(PARTITIONS)
            name = f"{self.name} {partition} {self.sequences[partition]} "
            self.sequences[partition] += 1
            padding = self.random.randbytes(self.random.choice(self.traffic.record_bytes))
            yield partition, name.encode() + padding

    def _delivered(self, error: KafkaError | None, message: Any) -> None:
        if error is None and message.offset() is None:
            self.history.acked_without_offset.append(self._parse(message).value)
        elif error is None:
            self.history.acked.append(self._parse(message))
            self.successes += 1
        elif error.code() not in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT):
            self.errors.append(error)


class Reader(Client):
    """A consumer at the tail. A record that it saw must last, like one that was acknowledged."""

    def work(self) -> None:
        with open_consumer(self.broker, self.topic) as consumer:
            while not self.stopping.is_set():
                for message in consumer.consume(500, 0.02):
                    if (error := message.error()) is None:
                        self.history.consumed.append(placed(message))
                        self.successes += 1
                    elif error.code() != KafkaError._PARTITION_EOF:
                        self.errors.append(error)


class Committer(Client):
    """Commits rising offsets. It takes a new group after each failure, so that no later commit can
    cover up a lost one."""

    PATIENCE = 2

    def work(self) -> None:
        groups = (f"{self.topic}-{number}" for number in count())
        while not self.stopping.wait(0.02):
            with suppress(ConnectionError, ClosedError, TimeoutError):
                self._commit_until_refused(next(groups))

    def _commit_until_refused(self, group: str) -> None:
        with Connection(self.broker.port, timeout=self.PATIENCE) as connection:
            coordinator = calls.find_coordinator(connection, group)
        if coordinator["error_code"]:
            return
        with Connection(coordinator["port"], timeout=self.PATIENCE) as connection:
            for offset in count():
                partition = offset % PARTITIONS
                self.history.commits_sent[group, partition] = offset
                request = calls.commit_request(group, calls.Topic(self.topic), {partition: offset})
                reply = connection.call("OffsetCommit", 8, **request)
                if reply["topics"][0]["partitions"][0]["error_code"]:
                    return
                self.history.commits_acked[group, partition] = offset
                self.successes += 1
                if self.stopping.wait(0.002):
                    return


def read_commits(broker: Service, groups: Iterable[str]) -> Commits:
    """Waits for the coordinator of each group."""

    def ask(group: str) -> Message | None:
        with Connection(broker.port) as connection:
            coordinator = calls.find_coordinator(connection, group)
        if coordinator["error_code"]:
            return None
        with Connection(coordinator["port"]) as connection:
            reply = connection.call("OffsetFetch", 7, **calls.offset_fetch_request(group))
        return None if reply["error_code"] else reply

    return {
        (group, partition["partition_index"]): partition["committed_offset"]
        for group in groups
        for topic in wait_for(partial(ask, group), f"the offsets of {group}")["topics"]
        for partition in topic["partitions"]
    }
