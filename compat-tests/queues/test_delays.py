"""Locks that time out, backoff, and scheduled delivery."""

import time

import pytest
from harness.calls import wait_until
from harness.records import Record
from harness.share import ACCEPT, RELEASE

from queues.scene import SETTINGS, Queue, now_ms

SCHEDULED = {"share.scheduled.delivery.enable": "true"}
WEEK_MS = 7 * 24 * 3_600_000


def due(at):
    return Record(headers=[(b"klamm.deliver.at", str(at).encode())])


def test_a_lock_times_out(new_broker):
    queue = Queue(new_broker(SETTINGS).start(), {"share.record.lock.duration.ms": "1000"})
    queue.add(Record())
    began = time.monotonic()
    assert queue.worker.take() == {0: 1}
    assert queue.new_worker("b").take() == {0: 2}
    assert time.monotonic() - began >= 1


@pytest.mark.klamm_only
def test_the_backoff_doubles(new_broker):
    queue = Queue(new_broker(SETTINGS).start(), {"share.retry.backoff.ms": "200"})
    queue.add(Record())
    queue.worker.take()
    for count, seconds in (2, 0.2), (3, 0.4):
        released = time.monotonic()
        queue.worker.settle(RELEASE, [0])
        assert queue.worker.take() == {0: count}
        assert time.monotonic() - released >= seconds


@pytest.mark.klamm_only
def test_others_pass_a_record_in_backoff(new_broker):
    settings = {"share.retry.backoff.ms": "300000", "share.partition.max.record.locks": "100"}
    queue = Queue(new_broker(SETTINGS).start(), settings)
    queue.add(Record())
    queue.worker.settle(RELEASE, queue.worker.take())
    for first in range(1, 301, 100):
        queue.add(*[Record()] * 100)
        assert queue.worker.take() == dict.fromkeys(range(first, first + 100), 1)
        queue.worker.acknowledge((first, first + 99, [ACCEPT]))
    assert queue.lag() == 1


@pytest.mark.klamm_only
def test_scheduled_records_wait_across_a_crash_and_hold_nothing_up(new_broker):
    queue = Queue(new_broker(SETTINGS).start(), SCHEDULED)
    soon = now_ms() + 1500
    queue.add(due(soon + WEEK_MS), due(soon), Record(), due(1), due("tomorrow"), due(""))
    delivered = {}
    for _ in range(2):
        taken = queue.worker.take() if 1 not in delivered else queue.available()
        delivered |= dict.fromkeys(taken, now_ms())
        if taken:
            queue.worker.settle(ACCEPT, taken)
        queue.crash()
    assert delivered.keys() == {1, 2, 3, 4, 5}
    assert delivered[1] >= soon
    assert (queue.available(), queue.lag()) == ({}, 1)
    queue.configure("share.scheduled.delivery.enable", "false")
    assert queue.worker.take() == {0: 1}


@pytest.mark.klamm_only
def test_the_header_means_nothing_unless_the_group_asks(new_broker):
    queue = Queue(new_broker(SETTINGS).start())
    queue.add(due(now_ms() + WEEK_MS))
    assert queue.worker.take() == {0: 1}


@pytest.mark.klamm_only
def test_a_scheduled_record_that_is_deleted_is_not_delivered(new_broker):
    queue = Queue(new_broker(SETTINGS).start(), SCHEDULED)
    queue.add(due(now_ms() + WEEK_MS), Record())
    queue.worker.settle(ACCEPT, queue.worker.take())
    topics = [{"name": "jobs", "partitions": [{"partition_index": 0, "offset": 1}]}]
    queue.connection.call("DeleteRecords", 2, topics=topics, timeout_ms=5000)
    wait_until(lambda: queue.lag() == 0, "the record to be forgotten")
    queue.configure("share.scheduled.delivery.enable", "false")
    assert queue.available() == {}
