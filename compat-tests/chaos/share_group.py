"""A share group with a dead-letter topic, and what its consumers were given and told."""

import json
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import AcknowledgeType
from durability.clients import Client, client_settings
from durability.history import History, Placed, Value
from harness import admin_calls
from harness.broker import Service
from harness.cluster import Cluster, wait_for
from harness.transactions import codes

from chaos.share_consumer import Event, answer_to

# Every round uses it, so that a soak gathers no groups.
GROUP = "workers"
DELIVERY_LIMIT = 5


class Delivery(NamedTuple):
    record: Placed
    number: int
    answer: AcknowledgeType
    # On the machine's monotonic clock. In `Deliveries.received`, the earliest time at which the
    # fetch can have been sent. In `Deliveries.confirmed`, when the confirmation had arrived.
    time: float = 0

    @property
    def may_repeat(self) -> bool:
        """A failover can leave the first delivery uncounted, and gives the last one back."""
        return self.number in (1, DELIVERY_LIMIT)

    @property
    def gives_up(self) -> bool:
        is_exhausted = self.answer == AcknowledgeType.RELEASE and self.number >= DELIVERY_LIMIT
        return is_exhausted or self.answer == AcknowledgeType.REJECT


@dataclass
class Deliveries:
    received: list[Delivery] = field(default_factory=list)
    # Those whose answer the broker has confirmed. Any other answer may have counted or not.
    confirmed: list[Delivery] = field(default_factory=list)

    def accepted(self) -> set[Value]:
        return {
            each.record.value for each in self.received if each.answer == AcknowledgeType.ACCEPT
        }


def configure_group(cluster: Cluster, dead_letter_topic: str) -> None:
    settings = {
        "share.auto.offset.reset": "earliest",
        "share.delivery.count.limit": str(DELIVERY_LIMIT),
        "share.record.lock.duration.ms": "3000",
        "share.retry.backoff.ms": "20",
        "errors.deadletterqueue.topic.name": dead_letter_topic,
        "errors.deadletterqueue.copy.record.enable": "true",
    }
    changes = [(admin_calls.SET, name, value) for name, value in settings.items()]
    resources = [admin_calls.config_changes(admin_calls.GROUP, GROUP, *changes)]

    def is_set() -> bool:
        with cluster.connect() as connection:
            return codes(connection.call("IncrementalAlterConfigs", 1, resources=resources)) == {0}

    wait_for(is_set, f"the settings of {GROUP}")


class Worker(Client):
    """Runs one share consumer after another. librdkafka's is a preview, so each has a process of
    its own. One that crashes or hangs is replaced, and the group must still finish every record."""

    def __init__(self, broker: Service, topic: str, history: History, deliveries: Deliveries):
        super().__init__(broker, topic, history)
        self.deliveries = deliveries

    def work(self) -> None:
        settings = client_settings(self.broker) | {"group.id": GROUP, "fetch.wait.max.ms": 50}
        command = [sys.executable, "-m", "chaos.share_consumer", self.topic, json.dumps(settings)]
        root = Path(__file__).parents[1]
        while not self.stopping.is_set():
            with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=root) as consumer:
                assert consumer.stdout
                # A line without its end was cut off by the consumer's death.
                for line in (each for each in consumer.stdout if each.endswith(b"\n")):
                    self._note(line)
                    if self.stopping.is_set():
                        consumer.kill()
            assert consumer.returncode <= 0, "a share consumer has failed"
            if consumer.returncode and not self.stopping.is_set():
                name = signal.Signals(-consumer.returncode).name
                print(f"a share consumer of {self.topic} has ended with {name}", flush=True)

    def _note(self, line: bytes) -> None:
        for event, time, partition, offset, number, name in json.loads(line):
            record = Placed(partition, offset, Value(*name))
            delivery = Delivery(record, number, answer_to(record.value, number), time)
            if event == Event.DELIVERED:
                self.history.consumed.append(record)
                self.deliveries.received.append(delivery)
            else:
                self.deliveries.confirmed.append(delivery)
