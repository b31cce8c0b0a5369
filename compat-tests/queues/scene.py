"""One topic, one share group and one worker, on a broker of the test's own."""

import time
from collections.abc import Mapping

from harness.admin_calls import GROUP, configs, set_config
from harness.broker import Broker
from harness.calls import create_served_topic, produce, wait_for_coordinators, wait_until
from harness.records import Batch, Record
from harness.share import ONE_STATE_REPLICA, Worker, acquired, describe_offsets, start_at
from harness.transactions import ONE_REPLICA
from harness.wire import Connection

SETTINGS = ONE_REPLICA | ONE_STATE_REPLICA | {"group.share.min.record.lock.duration.ms": 1000}


def now_ms() -> int:
    return int(time.time() * 1000)


class Queue:
    """The group `workers` reads the topic `jobs` from its start."""

    def __init__(self, broker: Broker, settings: Mapping[str, str] | None = None):
        self.broker = broker
        self.connection = Connection(broker.port)
        wait_for_coordinators(self.connection)
        self.topic = create_served_topic(self.connection, "jobs")
        for name, value in (settings or {}).items():
            self.configure(name, value)
        start_at(self.connection, "workers", self.topic)
        self.worker = self.new_worker("a")

    def configure(self, name: str, value: str) -> None:
        set_config(self.connection, GROUP, "workers", name, value)
        wait_until(lambda: configs(self.connection, GROUP, "workers")[name] == value, name)

    def new_worker(self, name: str) -> Worker:
        return Worker(Connection(self.broker.port), "workers", name, self.topic)

    def add(self, *records: Record) -> None:
        """As one batch."""
        assert produce(self.connection, self.topic, Batch(records))["error_code"] == 0

    def available(self) -> dict[int, int]:
        """What a short wait brings."""
        return acquired(self.worker.fetch(max_wait_ms=200))

    def lag(self) -> int:
        (partition,) = describe_offsets(self.connection, "workers")
        return int(partition["lag"])

    def crash(self) -> None:
        self.broker.kill()
        self.broker.start()
        self.connection = Connection(self.broker.port)
        wait_for_coordinators(self.connection)
        self.worker = self.new_worker("after")
