"""Both brokers tier to a directory: Kafka through its LocalTieredStorage."""

import pytest
from harness.broker import LIGHT_JVM, Broker
from harness.transactions import ONE_REPLICA, wait_for_transaction_coordinators
from harness.wire import Connection
from tiering.seaweed import prepared

from differential.conftest import run_both
from differential.ids import Ids

BRISK = ONE_REPLICA | {
    "remote.log.storage.system.enable": "true",
    "remote.log.manager.task.interval.ms": 100,
    "log.retention.check.interval.ms": 100,
    "log.initial.task.delay.ms": 100,
}
PLUG_IN = {
    "remote.log.storage.manager.class.name": "org.apache.kafka.server.log.remote.storage.LocalTieredStorage",  # noqa: E501
    "remote.log.metadata.manager.listener.name": "PLAINTEXT",
    "rlmm.config.remote.log.metadata.topic.replication.factor": 1,
    "rlmm.config.remote.log.metadata.topic.num.partitions": 1,
    "rlmm.config.remote.log.metadata.topic.min.isr": 1,
}


def make(kind, home):
    if kind == "kafka":
        return Broker(kind, home, BRISK | PLUG_IN | {"rsm.config.dir": home / "bucket"})
    return Broker(kind, home, BRISK | {"remote.log.storage.url": f"file://{home}/bucket"})


def start(broker):
    broker.start(LIGHT_JVM | {"CLASSPATH": prepared("kafka-plugin")})
    with Connection(broker.port) as connection:
        wait_for_transaction_coordinators(connection)


@pytest.fixture(scope="package")
def brokers(request, tmp_path_factory):
    yield from run_both(request, tmp_path_factory, make, start)


@pytest.fixture(scope="package")
def ids():
    return Ids()
