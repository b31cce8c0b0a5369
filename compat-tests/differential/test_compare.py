"""The comparison catches planted differences, and lets pass only what it should."""

import time
from uuid import UUID

import pytest
from harness.calls import fetch, produce
from harness.records import Batch, Record, batch_of
from harness.wire import Connection

from differential import deliberate, report
from differential.compare import Comparer
from differential.ids import Ids
from differential.pair import Step

A, B, C = (UUID(int=number) for number in (1, 2, 3))
BATCH = bytes(batch_of(b"a"))


def paths(expected, actual):
    return [each.path for each in Comparer(Ids(), {1000: 2000}).differences(expected, actual)]


def test_a_record_planted_in_one_broker_is_reported_at_every_step(pair):
    topic = pair.topic()
    earlier = len(pair.failures)
    with Connection(pair.brokers[1].port) as subject:
        produce(subject, topic, batch_of(b"planted"))
    produce(pair, topic, batch_of(b"sent"))
    fetch(pair, topic)

    text = report.describe_failures(pair.failures[earlier:], "subject")
    del pair.failures[earlier:]
    assert "2 steps differ" in text
    assert "base_offset: kafka 0, subject 1" in text
    assert "value: kafka b'sent', subject b'planted'" in text


@pytest.mark.parametrize(
    ("expected", "actual", "path"),
    [
        ({"error_code": 3}, {"error_code": 5}, "error_code"),
        ({"metadata": ""}, {"metadata": None}, "metadata"),
        ({"records": b""}, {"records": None}, "records"),
        ({"records": BATCH}, {"records": bytes(batch_of(b"b"))}, "records[0].records[0].value"),
        ({"records": BATCH}, {"records": bytes(batch_of(b"a", crc=1))}, "records[0].crc_matches"),
        ({"records": BATCH}, {"records": BATCH * 2}, "records[1]"),
        ({"records": BATCH}, {"records": bytes(Batch(payload=b"?"))}, "records"),
        ({"topics": [{"name": "a"}]}, {"topics": [{"name": "a"}] * 2}, "topics[a#1]"),
        ({"isr_nodes": [1]}, {"isr_nodes": [2]}, "isr_nodes[0]"),
        ({"port": 1000}, {"port": 1000}, "port"),
        ({"timestamp": 5}, {"timestamp": 6}, "timestamp"),
        ({"session_id": 5}, {"session_id": 0}, "session_id"),
        ({"leader": "x", "member_id": "x"}, {"leader": "y", "member_id": "z"}, "member_id"),
        ({"leader": "x", "member_id": "y"}, {"leader": "z", "member_id": "z"}, "member_id"),
        (
            {"error_code": 40, "error_message": "why"},
            {"error_code": 40, "error_message": None},
            "error_message",
        ),
    ],
)
def test_planted_differences_are_found(expected, actual, path):
    assert paths(expected, actual) == [path]


def test_ids_ports_clocks_wording_and_order_are_no_differences():
    comparer = Comparer(Ids(), {1000: 2000})
    now = int(time.time() * 1000)
    time.sleep(0.002)
    topics = [{"name": "a", "topic_id": A}, {"name": "b", "topic_id": B}]
    others = [{"name": "b", "topic_id": A}, {"name": "a", "topic_id": C}]
    expected = {"topics": topics, "port": 1000, "timestamp": now, "error_message": "this"}
    actual = {"topics": others, "port": 2000, "timestamp": now + 1, "error_message": "that"}
    assert comparer.differences(expected, actual) == []


def test_requests_carry_the_subjects_ids():
    ids = Ids()
    assert ids.match("topic_id", A, B) and ids.match("producer_id", 1, 1000)
    request = {"topics": [{"topic_id": A, "records": Batch(producer_id=1)}], "acks": 1}
    translated = {"topics": [{"topic_id": B, "records": Batch(producer_id=1000)}], "acks": 1}
    assert ids.translate(request) == translated


@pytest.mark.parametrize(("deltas", "excused"), [([1], True), (None, False)])
def test_a_deliberate_difference_excuses_only_its_own_case(deltas, excused):
    data = [{"records": Batch([Record()], offset_deltas=deltas)}]
    step = Step("here", "Produce", 12, {"topic_data": [{"partition_data": data}]})
    replies = ({"responses": [{"error_code": code}]} for code in (0, 87))
    (found,) = Comparer(Ids(), {1000: 2000}).differences(*replies)
    assert deliberate.excuses(step, found) == excused
