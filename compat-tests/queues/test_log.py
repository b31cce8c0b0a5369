"""A queue beside what else happens to its log."""

import pytest
from harness.admin_calls import TOPIC, set_config
from harness.calls import create_served_topic, is_gone, stored_values, wait_until
from harness.records import Record
from harness.share import ACCEPT, describe_offsets, start_at
from harness.transactions import Transactor, wait_for_transaction_coordinators

from queues.scene import SETTINGS, Queue

# Kafka can answer with nothing, or from its former state, right after such a change.
pytestmark = pytest.mark.klamm_only


@pytest.fixture
def queue(new_broker):
    return Queue(new_broker(SETTINGS | {"log.cleaner.backoff.ms": 100}).start())


def test_a_crash_brings_back_only_what_was_not_acknowledged(queue):
    queue.add(*[Record()] * 4)
    queue.worker.take()
    queue.worker.settle(ACCEPT, [0, 2])
    queue.crash()
    assert queue.worker.take() == {1: 2, 3: 2}


def test_deleted_records_are_skipped(queue):
    queue.add(*[Record()] * 6)
    topics = [{"name": "jobs", "partitions": [{"partition_index": 0, "offset": 4}]}]
    queue.connection.call("DeleteRecords", 2, topics=topics, timeout_ms=5000)
    assert queue.worker.take() == {4: 1, 5: 1}


def test_the_gaps_of_compaction_are_skipped(queue):
    for value in b"old", b"older", b"new":
        queue.add(Record(value, b"key"))
    for name, value in {"cleanup.policy": "compact", "max.compaction.lag.ms": "1"}.items():
        set_config(queue.connection, TOPIC, "jobs", name, value)
    wait_until(lambda: stored_values(queue.connection, queue.topic) == [b"new"], "compaction")
    assert queue.worker.take() == {2: 1}
    queue.worker.settle(ACCEPT, [2])
    assert queue.lag() == 0


def test_a_reset_delivers_acknowledged_records_again(queue):
    queue.add(*[Record()] * 3)
    queue.worker.settle(ACCEPT, queue.worker.take())
    start_at(queue.connection, "workers", queue.topic, 1)
    assert queue.new_worker("b").take() == {1: 1, 2: 1}


def test_a_recreated_topic_starts_afresh(queue):
    queue.configure("share.auto.offset.reset", "earliest")
    queue.add(Record(), Record())
    queue.worker.settle(ACCEPT, queue.worker.take())
    queue.connection.call("DeleteTopics", 5, topic_names=["jobs"], timeout_ms=5000)
    wait_until(lambda: is_gone(queue.connection, "jobs"), "the deletion")
    assert describe_offsets(queue.connection, "workers") == []
    queue.topic = create_served_topic(queue.connection, "jobs")
    queue.add(Record())
    worker = queue.new_worker("b")
    worker.beat()
    assert worker.take() == {0: 1}


@pytest.mark.parametrize(
    ("level", "while_open", "afterwards"),
    [("read_committed", set(), {2}), ("read_uncommitted", {0, 2}, set())],
)
def test_isolation_levels(queue, level, while_open, afterwards):
    queue.configure("share.isolation.level", level)
    wait_for_transaction_coordinators(queue.connection)
    producer = Transactor(queue.connection, "id", 2).start()
    producer.write(queue.topic, b"aborted")
    producer.finish(False)
    producer.write(queue.topic, b"committed")
    assert (queue.worker.take() if while_open else queue.available()).keys() == while_open
    producer.finish(True)
    assert (queue.worker.take() if afterwards else queue.available()).keys() == afterwards
    queue.worker.settle(ACCEPT, while_open | afterwards)
    wait_until(lambda: not queue.available() and queue.lag() == 0, "the markers to be passed")
