"""A record that is rejected, or fails too often, leaves a dead letter (KIP-1191)."""

import pytest
from harness.calls import create_served_topic, end_offset, fetch, is_served, wait_until
from harness.records import Record, read_records
from harness.share import ACCEPT, REJECT, RELEASE

from queues.scene import SETTINGS, Queue

GROUP = {"errors.deadletterqueue.topic.name": "dlq.jobs", "share.delivery.count.limit": "2"}
AGREES = {"errors.deadletterqueue.group.enable": "true"}


def letters(queue, topic, count):
    wait_until(lambda: end_offset(queue.connection, topic) >= count, "the dead letters")
    records = read_records(fetch(queue.connection, topic)["records"])
    return [(each["key"], each["value"], dict(each["headers"])) for each in records]


def headers(offset, deliveries, message):
    texts = {"topic": "jobs", "partition": 0, "offset": offset, "group": "workers"}
    texts |= {"delivery.count": deliveries, "message": message}
    return {f"__dlq.errors.{name}".encode(): str(text).encode() for name, text in texts.items()}


@pytest.mark.parametrize("copies", [False, True])
def test_rejected_and_exhausted_records(new_broker, copies):
    settings = GROUP | {"errors.deadletterqueue.copy.record.enable": str(copies).lower()}
    queue = Queue(new_broker(SETTINGS).start(), settings)
    topic = create_served_topic(queue.connection, "dlq.jobs", 1, AGREES)
    queue.add(*(Record(b"value %d" % n, b"key %d" % n) for n in range(3)))
    assert queue.worker.take() == {0: 1, 1: 1, 2: 1}
    queue.worker.acknowledge((0, 2, [REJECT, ACCEPT, RELEASE]))
    letters(queue, topic, 1)
    assert queue.worker.take() == {2: 2}
    queue.worker.settle(RELEASE, [2])

    rejected, exhausted = letters(queue, topic, 2)
    assert rejected[2].items() >= headers(0, 1, "Offset rejected by client.").items()
    assert (
        exhausted[2].items()
        >= headers(2, 2, "Offset delivery count exceeded the threshold.").items()
    )
    assert exhausted[:2] == ((b"key 2", b"value 2") if copies else (None, None))
    wait_until(lambda: queue.lag() == 0, "the records to be finished")


@pytest.mark.klamm_only
def test_a_record_waits_for_its_dead_letter_across_a_crash(new_broker):
    queue = Queue(new_broker(SETTINGS).start(), GROUP)
    queue.add(Record(), Record())
    queue.worker.take()
    queue.worker.acknowledge((0, 1, [REJECT, ACCEPT]))
    queue.crash()
    assert queue.available() == {}
    assert queue.lag() == 1
    topic = create_served_topic(queue.connection, "dlq.jobs", 1, AGREES)
    assert letters(queue, topic, 1)[0][2][b"__dlq.errors.offset"] == b"0"
    wait_until(lambda: queue.lag() == 0, "the record to be finished")


@pytest.mark.klamm_only
@pytest.mark.parametrize(("name", "settings"), [("dlq.jobs", {}), ("payments", AGREES)])
def test_a_group_cannot_write_to_just_any_topic(new_broker, name, settings):
    queue = Queue(new_broker(SETTINGS).start(), {"errors.deadletterqueue.topic.name": name})
    topic = create_served_topic(queue.connection, name, 1, settings)
    queue.add(Record())
    queue.worker.settle(REJECT, queue.worker.take())
    wait_until(lambda: "cannot write dead letters" in queue.broker.log.read_text(), "the warning")
    assert (end_offset(queue.connection, topic), queue.lag()) == (0, 1)


def test_the_broker_may_create_the_topic(new_broker):
    creating = {"errors.deadletterqueue.auto.create.topics.enable": "true"}
    queue = Queue(new_broker(SETTINGS | creating).start(), GROUP)
    queue.add(Record())
    queue.worker.settle(REJECT, queue.worker.take())
    wait_until(lambda: queue.lag() == 0, "the record to be finished")
    assert is_served(queue.connection, "dlq.jobs")
