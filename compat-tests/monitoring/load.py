"""Real clients that produce, in transactions too, and consume, until they are told to stop."""

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from confluent_kafka import Consumer, Producer
from harness import calls
from harness.cluster import Cluster

from monitoring.routes import place

ORDERS, PAYMENTS, GROUP = "orders", "payments", "billing"
VALUE = bytes(200)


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
