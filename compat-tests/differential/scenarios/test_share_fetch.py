"""ShareFetch and ShareAcknowledge: locks, acknowledgements and sessions."""

import pytest
from harness.calls import Topic
from harness.share import (
    ACCEPT,
    CLOSE,
    GAP,
    OPEN,
    RECORD_LIMIT,
    REJECT,
    RELEASE,
    RENEW,
    acquired,
    describe_offsets,
)

from differential.ids import UNKNOWN_ID
from differential.queues import add, configure, queue, worker
from differential.versions import every_version


@every_version("ShareFetch")
def test_two_workers_share_a_partition(pair, version):
    topic, a, b = queue(pair, "a", "b", version=version)
    add(pair, topic, 3, 2, 4)
    a.fetch(max_records=2)
    b.fetch(max_records=3)
    a.fetch((0, 2, [ACCEPT]))
    add(pair, topic, 1)
    b.fetch((3, 8, [ACCEPT]))
    describe_offsets(pair, a.group)


@every_version("ShareAcknowledge")
def test_each_kind_of_acknowledgement(pair, version):
    topic, a, b = queue(pair, "a", "b", version=version)
    add(pair, topic, 5)
    a.fetch()
    a.acknowledge((0, 4, [RELEASE, ACCEPT, REJECT, GAP, RELEASE]))
    describe_offsets(pair, a.group)
    assert acquired(b.fetch()) == {0: 2, 4: 2}
    b.acknowledge((0, 0, [ACCEPT]), (4, 4, [ACCEPT]))
    a.fetch()
    describe_offsets(pair, a.group)


def test_a_record_is_given_up_at_the_delivery_limit(pair):
    topic, a = queue(pair, "a")
    add(pair, topic, 8)
    deliveries = 0
    while held := acquired(a.fetch()):
        deliveries += len(held)
        a.settle(RELEASE, held)
    assert deliveries == 8 * 5
    describe_offsets(pair, a.group)


def test_a_strict_limit_splits_a_batch(pair):
    topic, a, b = queue(pair, "a", "b")
    add(pair, topic, 5, 5)
    for member, count in (a, 2), (b, 2), (a, 4), (b, 9):
        member.fetch(max_records=count, share_acquire_mode=RECORD_LIMIT)


def test_the_limit_on_locks(pair):
    configure(pair, {"share.partition.max.record.locks": "100"})
    topic, a = queue(pair, "a")
    add(pair, topic, 60, 60, 60)
    a.fetch()
    a.fetch()
    a.acknowledge((0, 59, [ACCEPT]))
    a.fetch()


@pytest.mark.parametrize("is_allowed", ["true", "false"])
def test_renewal(pair, is_allowed):
    configure(pair, {"share.renew.acknowledge.enable": is_allowed})
    topic, a = queue(pair, "a")
    add(pair, topic, 2)
    a.fetch()
    a.acknowledge((0, 1, [RENEW]), is_renew_ack=True)
    a.acknowledge((0, 1, [RENEW]))
    nothing = {"min_bytes": 0, "max_bytes": 0, "max_records": 0}
    a.fetch((0, 1, [RENEW, ACCEPT]), is_renew_ack=True, **nothing)
    a.fetch((0, 0, [RENEW]), is_renew_ack=True)


def test_wrong_acknowledgements(pair):
    topic, a, b = queue(pair, "a", "b")
    add(pair, topic, 3, 3)
    a.fetch(max_records=1)
    b.fetch()
    for wrong in (
        [],
        [(3, 5, [ACCEPT])],
        [(0, 2, [ACCEPT]), (3, 5, [ACCEPT])],
        [(6, 7, [ACCEPT])],
        [(2, 1, [ACCEPT])],
        [(1, 2, [ACCEPT]), (0, 0, [ACCEPT])],
        [(0, 2, [ACCEPT, ACCEPT])],
        [(0, 2, [])],
        [(0, 2, [9])],
    ):
        a.acknowledge(*wrong)
    for _ in range(2):
        a.acknowledge((1, 1, [ACCEPT]))
    for _ in range(2):
        a.acknowledge((0, 0, [ACCEPT]))


def test_sessions(pair):
    topic, a, b = queue(pair, "a", "b")
    add(pair, topic, 4)
    a.fetch()
    stranger = worker(pair, "stranger", topic, session_epoch=1)
    for call in stranger.fetch, stranger.acknowledge:
        call()
        call(share_session_epoch=CLOSE)
    for call in a.fetch, a.acknowledge:
        call(share_session_epoch=9)
        call((0, 0, [ACCEPT]), share_session_epoch=OPEN)
        call(group_id=None)
        for member_id in None, "", "x" * 37:
            call(member_id=member_id)
    a.acknowledge((0, 0, [ACCEPT]), share_session_epoch=CLOSE)
    assert b.take() == {1: 2, 2: 2, 3: 2}


def test_a_closed_connection_releases_its_records(pair):
    topic, a, b = queue(pair, "a", "b")
    add(pair, topic, 2)
    a.fetch()
    a.connection.close()
    assert b.take() == {0: 2, 1: 2}


def test_partitions_that_the_group_cannot_fetch(pair):
    for topic in Topic("unknown", UNKNOWN_ID), pair.topic("uninitialized"):
        member = worker(pair, topic.name[-7:], topic)
        member.fetch(max_wait_ms=5000)
        member.acknowledge((0, 0, [ACCEPT]))
