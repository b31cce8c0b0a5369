"""Records into and out of topics, through librdkafka and beside the application under test."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from harness.broker import Service

EAGER_TO_RECONNECT = {"reconnect.backoff.max.ms": 200, "retry.backoff.max.ms": 200, "log_level": 0}


class Outgoing(NamedTuple):
    topic: str
    key: str
    value: str
    # Zero is the time of sending.
    timestamp: int = 0


class Stored(NamedTuple):
    partition: int
    offset: int
    key: str
    value: str
    timestamp: int


class Background:
    """Repeats `step` in a thread for the length of a `with` block, or until `stop`."""

    def __init__(self) -> None:
        self.errors: list[object] = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def step(self) -> None:
        raise NotImplementedError

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                self.step()
        except Exception as error:
            self.errors.append(error)


class Feed(Background):
    """An idempotent producer that sends what `more` gives, fifty times a second."""

    def __init__(self, service: Service, more: Callable[[], Iterable[Outgoing]]):
        super().__init__()
        self._more = more
        settings = {"bootstrap.servers": service.address, "enable.idempotence": True}
        self._producer = Producer(settings | EAGER_TO_RECONNECT)

    def step(self) -> None:
        self._send(self._more())
        time.sleep(0.02)

    def finish(self, last: Callable[[], Iterable[Outgoing]] = list) -> None:
        """Returns once everything is acknowledged."""
        self.stop()
        self._send(last())
        assert self._producer.flush(90) == 0
        assert self.errors == []

    def _send(self, records: Iterable[Outgoing]) -> None:
        for topic, key, value, timestamp in records:
            self._producer.produce(topic, value, key, timestamp=timestamp, on_delivery=self._note)
        self._producer.poll(0)

    def _note(self, error: KafkaError | None, _record: object) -> None:
        if error:
            self.errors.append(error)


class Reader(Background):
    """Reads every partition of a topic from its start."""

    def __init__(self, service: Service, topic: str, partitions: int, committed: bool = True):
        super().__init__()
        self.records: list[Stored] = []
        self.last_offsets = [-1] * partitions
        self.at_end: set[int | None] = set()
        settings = {
            "bootstrap.servers": service.address,
            "group.id": "never-joined",
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
            "enable.partition.eof": True,
            "isolation.level": "read_committed" if committed else "read_uncommitted",
            "fetch.error.backoff.ms": 50,
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 10,
        }
        self._consumer = Consumer(settings | EAGER_TO_RECONNECT)
        self._consumer.assign(
            [TopicPartition(topic, each, OFFSET_BEGINNING) for each in range(partitions)]
        )

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._consumer.close()

    def step(self) -> None:
        for record in self._consumer.consume(1000, 0.05):
            partition, offset, error = record.partition(), record.offset(), record.error()
            if error is None:
                assert partition is not None and offset is not None
                key, value = (record.key() or b"").decode(), (record.value() or b"").decode()
                self.records.append(Stored(partition, offset, key, value, record.timestamp()[1]))
                self.last_offsets[partition] = offset
            elif error.code() == KafkaError._PARTITION_EOF:
                self.at_end.add(partition)
            else:
                self.errors.append(error)


def read_all(service: Service, topic: str, partitions: int, committed: bool = True) -> list[Stored]:
    """Sorted by partition and offset."""
    deadline = time.monotonic() + 90
    with Reader(service, topic, partitions, committed) as reader:
        while len(reader.at_end) < partitions:
            assert reader.errors == []
            assert time.monotonic() < deadline, f"only {reader.at_end} of {topic} were read"
            time.sleep(0.02)
    return sorted(reader.records)


def by_key(records: Iterable[Stored]) -> dict[str, list[str]]:
    values = defaultdict(list)
    for record in records:
        values[record.key].append(record.value)
    return dict(values)
