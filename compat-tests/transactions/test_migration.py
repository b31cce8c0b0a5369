"""Follows the end of docs/migration.md: MirrorMaker 2 copies topics and groups out of Kafka."""

import re

import pytest
from clients.admin import Admin
from confluent_kafka import Consumer, Producer
from harness import admin_calls, calls
from harness.broker import ROOT, Broker
from harness.ports import HOST, free_ports
from harness.transactions import ONE_REPLICA
from harness.wire import Connection

from transactions import views
from transactions.traffic import read_all

PARTITIONS = 3
PATIENCE = {"seconds": 180, "pause": 0.2}
KEPT = {"cleanup.policy": "compact", "min.compaction.lag.ms": "86400000"}
EXCLUDED = {"segment.index.bytes": "1048576", "flush.messages": "1000"}


@pytest.fixture
def kafka(tmp_path):
    with Broker("kafka", tmp_path / "kafka", ONE_REPLICA) as running:
        yield running


def properties_from_the_page(home, kafka, target):
    page = (ROOT / "docs/migration.md").read_text()
    (text,) = re.findall(r"^```properties\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    for example, real in {
        "kafka.example:9092": kafka.address,
        "klamm.example:9092": target.address,
        "127.0.0.1:8083": f"{HOST}:{free_ports(1)[0]}",
    }.items():
        assert example in text
        text = text.replace(example, real)
    (home / "mm2.properties").write_text(text)
    return home / "mm2.properties"


class Writer:
    """Writes the same numbers to every topic, with an aborted transaction before each range."""

    def __init__(self, service, topics):
        self.topics = topics
        self.producer = Producer({"bootstrap.servers": service.address, "transactional.id": "shop"})
        self.producer.init_transactions()

    def write(self, numbers):
        self._transact(range(-30, 0), self.producer.abort_transaction)
        self._transact(numbers, self.producer.commit_transaction)

    def _transact(self, numbers, end):
        self.producer.begin_transaction()
        for topic in self.topics:
            for number in numbers:
                text, partition = str(number), number % PARTITIONS
                self.producer.produce(topic, text, text, partition, headers={"number": text})
        self.producer.flush()
        end()


def consume(service, group, topic, last):
    """Reads as the group, in each partition up to one of the numbers `last`, and commits."""
    settings = {"bootstrap.servers": service.address, "group.id": group, "log_level": 0}
    manual = {"enable.auto.commit": False, "auto.offset.reset": "earliest"}
    numbers, awaited, final = [], set(last), []
    with Consumer(settings | manual) as consumer:
        consumer.subscribe([topic])
        while awaited:
            record = consumer.poll(90)
            assert record is not None and record.error() is None, f"{group} lacks {awaited}"
            assert record.headers() == [("number", record.value())]
            numbers.append(int(record.value()))
            if numbers[-1] in awaited:
                awaited.remove(numbers[-1])
                final.append(record)
        for record in final:
            consumer.commit(record, asynchronous=False)
    return sorted(numbers)


def without_offsets(service, topic):
    return [each._replace(offset=None) for each in read_all(service, topic, PARTITIONS)]


def test_the_page(kafka, cluster, new_app, tmp_path):
    admin = Admin(kafka)
    orders = admin.create_topic(PARTITIONS)
    accounts = admin.create_topic(PARTITIONS, KEPT | EXCLUDED)
    writer = Writer(kafka, [orders, accounts])
    early, late, after = range(3000), range(3000, 6000), range(6000, 6300)
    writer.write(early)
    for group in "finishes", "lags":
        assert consume(kafka, group, orders, early[-PARTITIONS:]) == list(early)

    properties = properties_from_the_page(tmp_path, kafka, cluster)
    mirror = new_app("mirror", "connect-mirror-maker", properties).start()
    topics_before = views.topic_names(kafka)

    def wait_until(condition, what):
        calls.wait_until(lambda: mirror.assert_has_not_died() or condition(), what, **PATIENCE)

    def is_copied(topic, count):
        listed = len(cluster.partitions(topic)) == PARTITIONS
        return listed and len(read_all(cluster, topic, PARTITIONS)) >= count

    def has_no_lag(group):
        offsets = views.committed_offsets(cluster, group)
        ends = views.ends_of(cluster, orders)
        return all(offsets.get(partition, 0) >= end - 1 for partition, end in ends.items())

    wait_until(lambda: is_copied(orders, early.stop), "the first copies")
    wait_until(lambda: has_no_lag("lags"), "the first offsets")

    # The applications are still at work on Kafka.
    writer.write(late)
    assert consume(kafka, "finishes", orders, late[-PARTITIONS:]) == list(late)
    wait_until(lambda: is_copied(orders, late.stop) and is_copied(accounts, late.stop), "copies")
    wait_until(lambda: has_no_lag("finishes"), "the last offsets")
    mirror.stop()

    assert views.topic_names(kafka) == topics_before
    for topic in orders, accounts:
        copies = without_offsets(cluster, topic)
        assert len(copies) == late.stop and copies == without_offsets(kafka, topic)
        assert all(len(each.replicas) == 3 for each in cluster.partitions(topic))
    with Connection(cluster.port) as connection:
        settings = admin_calls.configs(connection, admin_calls.TOPIC, accounts).items()
    assert KEPT.items() <= settings and not EXCLUDED.items() & settings
    translated = views.committed_offsets(cluster, "finishes").items()
    assert not translated & views.committed_offsets(kafka, "finishes").items()

    Writer(cluster, [orders]).write(after)
    assert consume(cluster, "finishes", orders, after[-PARTITIONS:]) == list(after)
    assert consume(cluster, "lags", orders, after[-PARTITIONS:]) == [*late, *after]
