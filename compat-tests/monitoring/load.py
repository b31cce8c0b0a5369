"""Real clients that produce, in transactions too, and consume, until they are told to stop."""

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cli.queues import (
    DEAD_LETTER_TOPIC,
    TAKES_DEAD_LETTERS,
    start_worker,
    wait_for_start_offset,
)
from confluent_kafka import Consumer, Producer
from harness import admin_calls, calls
from harness.admin_calls import configs, set_config
from harness.cluster import Cluster
from harness.records import YESTERDAY
from harness.share import ACCEPT, REJECT, RELEASE

from monitoring.routes import coordinator, place, write

ORDERS, PAYMENTS, GROUP = "orders", "payments", "billing"
JOBS, WORKERS = "jobs", "workers"
VALUE = bytes(200)


def leave_a_queue(cluster: Cluster) -> None:
    """Of ten records, one gets a dead letter, two are released and the rest are accepted."""
    node = coordinator(cluster, WORKERS)
    replicas = [[node.id, *(it.id for it in cluster.brokers if it is not node)]]
    topic, letters = (place(cluster, name, replicas) for name in (JOBS, f"dlq.{JOBS}"))
    write(cluster, topic, 0, 10, YESTERDAY)
    with node.connect() as connection:
        for name, value in TAKES_DEAD_LETTERS.items():
            set_config(connection, admin_calls.TOPIC, letters.name, name, value)
        set_config(connection, admin_calls.GROUP, WORKERS, DEAD_LETTER_TOPIC, letters.name)
        calls.wait_until(
            lambda: letters.name in configs(connection, admin_calls.GROUP, WORKERS).values(),
            "the setting",
        )
        worker = start_worker(connection, WORKERS, topic)
        assert len(worker.take()) == 10
        worker.settle(REJECT, [0])
        worker.settle(RELEASE, [1, 2])
        worker.settle(ACCEPT, range(3, 10))
        wait_for_start_offset(connection, WORKERS, 1)


class Load:
    """`sent` is the acknowledged records of each topic."""

    def __init__(self, cluster: Cluster):
        self.cluster = cluster
        self.sent: Counter[str] = Counter()
        self.consumed = self.transactions = 0
        for name in ORDERS, PAYMENTS:
            place(cluster, name, [[1, 2, 3], [2, 3, 1], [3, 1, 2]])
        self._config: dict[str, Any] = {"bootstrap.servers": cluster.address, "log_level": 0}
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor(4)
        work: list[Callable[[], None]] = [self._produce, self._transact, self._consume, self._err]
        self._running = [self._pool.submit(each) for each in work]

    def stop(self) -> None:
        self._stop.set()
        self._pool.shutdown()
        for each in self._running:
            each.result()

    def _send(self, producer: Producer, topic: str, count: int) -> None:
        def note(error: object, _: object) -> None:
            assert error is None, error
            self.sent[topic] += 1

        for number in range(count):
            producer.produce(topic, VALUE, partition=number % 3, on_delivery=note)
        assert producer.flush(120) == 0

    def _produce(self) -> None:
        producer = Producer(self._config | {"enable.idempotence": True})
        while not self._stop.wait(0.05):
            self._send(producer, ORDERS, 60)

    def _transact(self) -> None:
        producer = Producer(self._config | {"transactional.id": "payer"})
        producer.init_transactions(120)
        while not self._stop.wait(0.2):
            producer.begin_transaction()
            self._send(producer, PAYMENTS, 6)
            producer.commit_transaction(120)
            self.transactions += 1

    def _consume(self) -> None:
        consumer = Consumer(self._config | {"group.id": GROUP, "auto.offset.reset": "earliest"})
        consumer.subscribe([ORDERS])
        # It is slower than the producer, so that it ends with a lag.
        while not self._stop.wait(0.1):
            self.consumed += sum(each.error() is None for each in consumer.consume(30, 0.1))
        consumer.close()

    def _err(self) -> None:
        while not self._stop.wait(0.5):
            with self.cluster.connect() as connection:
                calls.describe_topic(connection, "missing")
