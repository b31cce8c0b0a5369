"""`klamm group` with share groups and Streams groups."""

from unittest.mock import ANY

import pytest
from harness import calls
from harness.calls import wait_until
from harness.share import ACCEPT, RECORD_LIMIT, REJECT, RELEASE, describe_offsets
from harness.wire import Connection

from cli.queues import (
    DEAD_LETTER_TOPIC,
    TAKES_DEAD_LETTERS,
    start_streams_thread,
    start_worker,
    wait_for_start_offset,
)

pytestmark = pytest.mark.klamm_only
BACKOFF = "share.retry.backoff.ms"
COPIES = "errors.deadletterqueue.copy.record.enable=true"
HOUR_MS = 3_600_000


@pytest.fixture
def wire(lone):
    with Connection(lone.port) as connection:
        yield connection


@pytest.fixture
def letters(klamm, wire, name):
    """The dead-letter topic of the group `name`."""
    topic = calls.create_served_topic(wire, f"dlq.{name}", 1, TAKES_DEAD_LETTERS).name
    klamm.run("group", "alter", name, "--config", f"{DEAD_LETTER_TOPIC}={topic}")
    return topic


def numbered(count):
    return [{"key": f"k{n}", "value": f"v{n}", "headers": {"n": str(n)}} for n in range(count)]


def contents(witness, topic, start):
    return [(it.key(), it.value(), it.headers()) for it in witness.read(topic)[start:]]


def letter(group, topic, offset, partition=0, **fields):
    """As Apache Kafka writes it, without the topic's id."""
    place = {"topic": topic, "partition": partition, "offset": offset, "group": group}
    return {"headers": {f"__dlq.errors.{key}": str(it) for key, it in place.items()}} | fields


def test_a_queue_shows_its_depth_and_what_became_of_its_records(
    klamm, witness, wire, name, letters
):
    topic = calls.create_served_topic(wire, name)
    witness.write(name, [each | {"timestamp": 1000} for each in numbered(10)])
    klamm.run("group", "alter", name, "--config", f"{BACKOFF}={HOUR_MS}")
    worker = start_worker(wire, name, topic)
    assert len(worker.take(max_records=8, share_acquire_mode=RECORD_LIMIT)) == 8
    worker.settle(RELEASE, [3, 4])
    worker.settle(REJECT, [0])
    wait_for_start_offset(wire, name, 1)
    worker.settle(ACCEPT, [1, 5])

    group = klamm.json("group", "describe", name)
    assert (group["protocol"], group["lag"], group["topics"]) == ("share", 7, [name])
    assert group["queue"].pop("oldest_age_ms") > 1000 * HOUR_MS
    counts = {"in_flight": 3, "waiting": 2, "redeliveries": 2, "dead_letters": 1}
    assert group["queue"] == counts | {"pending_dead_letters": 0}
    shown = klamm.table("group", "describe", name)
    assert shown[0][-2:] == ["depth", "7"]
    assert shown[3][:5] + shown[3][6:] == [name, "0", "2", "10", "7", "3", "2", "2", "1"]
    assert shown[-1][0] == worker.id
    assert [name, "Stable", "share", "7", "-", name] in klamm.table("group", "list")
    assert "has members" in klamm.fails("group", "reset", name, "--to", "latest", "--yes")


def test_a_share_group_is_created_reset_and_deleted(klamm, witness, wire, name):
    witness.fill(witness.create(name, 2), 10)
    klamm.run("group", "reset", name, "--share", "--topic", name, "--to", -3, "--yes")
    assert [it["start_offset"] for it in describe_offsets(wire, name)] == [7, 0]
    moved = klamm.table("group", "reset", name, "--to", "earliest", "--yes")
    assert moved[1] == [name, "0", "7", "0"]
    assert [name, "Empty", "share", "10", "-", name] in klamm.table("group", "list")
    klamm.run("group", "delete", name, "--yes")
    assert "does not exist" in klamm.fails("group", "describe", name)


def test_a_streams_group_shows_its_tasks_and_is_reset(klamm, witness, wire, name):
    topic = calls.create_served_topic(wire, name, 2)
    witness.fill(name, 10)
    thread = start_streams_thread(wire, name, topic)
    thread.commit(topic, {0: 4})
    assert [name, "Stable", "streams", "6", ANY, name] in klamm.table("group", "list")
    shown = klamm.table("group", "describe", name)
    assert shown[3:5] == [
        [name, "0", "4", "10", "6", ANY, ANY, ANY, thread.id],
        [name, "1", "-", "0", "0", "0s", ANY, ANY, thread.id],
    ]
    assert shown[-1][-3:] == ["0_0,0_1", "-", "-"]
    thread.beat(member_epoch=-1)
    klamm.run("group", "reset", name, "--to", 9, "--yes")
    assert [name, "Empty", "streams", "1", ANY, name] in klamm.table("group", "list")
    klamm.run("group", "delete", name, "--yes")
    assert "does not exist" in klamm.fails("group", "describe", name)


def test_settings_are_changed_shown_and_taken_back(klamm, name):
    klamm.run("group", "alter", name, "--config", f"{BACKOFF}=250")
    assert klamm.table("group", "config", name)[1:] == [[BACKOFF, "250", "group"]]
    assert BACKOFF in klamm.fails("group", "alter", name, "--config", f"{BACKOFF}=soon")
    assert "--config" in klamm.fails("group", "alter", name, code=2)
    klamm.run("group", "alter", name, "--delete-config", BACKOFF)
    assert klamm.json("group", "config", name) == []
    assert [BACKOFF, "0", "default"] in klamm.table("group", "config", name, "--all")


def test_a_redrive_asks_first_and_sends_each_letter_once(klamm, witness, wire, name, letters):
    topic = calls.create_served_topic(wire, name)
    witness.write(name, numbered(4))
    worker = start_worker(wire, name, topic)
    assert len(worker.take()) == 4
    worker.settle(ACCEPT, [0, 2])
    worker.settle(REJECT, [1, 3])
    wait_for_start_offset(wire, name, 4)
    redrive = "group", "redrive", name

    assert klamm.table(*redrive, "--dry-run")[1] == [name, "2", "0", "0"]
    assert "2 records again. Every group" in klamm.fails(*redrive)
    assert calls.end_offset(wire, topic) == 4
    assert "Sent 2 records" in klamm.run(*redrive, "--yes")
    assert contents(witness, name, 4) == [
        (b"k1", b"v1", [("n", b"1")]),
        (b"k3", b"v3", [("n", b"3")]),
    ]
    assert "Sent 0 records" in klamm.run(*redrive)

    assert worker.take() == {4: 1, 5: 1}
    worker.settle(ACCEPT, [4])
    worker.settle(REJECT, [5])
    wait_for_start_offset(wire, name, 6)
    assert "Sent 1 record " in klamm.run(*redrive, "--yes")
    assert witness.committed(f"{name}.klamm-redrive") == {(letters, 0): 3}
    assert "Sent 3 records" in klamm.run(*redrive, "--from", "earliest", "--yes")
    assert calls.end_offset(wire, topic) == 10


def test_a_recreated_topic_gets_the_letters_copy(klamm, witness, wire, name, letters):
    klamm.run("group", "alter", name, "--config", COPIES)
    topic = calls.create_served_topic(wire, name)
    witness.write(name, numbered(1))
    worker = start_worker(wire, name, topic)
    worker.settle(REJECT, worker.take())
    wait_for_start_offset(wire, name, 1)
    klamm.run("topic", "delete", name, "--yes")
    wait_until(lambda: calls.is_gone(wire, name), "the topic to go")
    calls.create_served_topic(wire, name)
    witness.write(name, [{"value": "another record at offset 0"}])
    assert klamm.table("group", "redrive", name, "--yes")[1] == [name, "0", "1", "0"]
    assert contents(witness, name, 1) == [(b"k0", b"v0", None)]


def test_letters_that_cannot_be_sent_are_counted_and_explained(klamm, witness, name, letters):
    witness.write(witness.create(name), numbered(3))
    witness.delete_records(name, 0, before=2)
    written = [
        letter(name, name, 2),
        letter(name, name, 2),
        letter(name, name, 0, value="a copy"),
        letter(name, name, 1),
        letter(name, name, 1_000_000),
        letter(name, name, 0, partition=1, value="a copy"),
        letter(name, "deleted", 0, value="a copy"),
        letter(name, name, "no number"),
        letter("another group", name, 2),
        {"value": "no letter at all"},
    ]
    witness.write(letters, written)
    said = klamm.run("group", "redrive", name, "--dry-run")
    assert f"2 letters skipped: the record is no longer in {name}" in said
    assert "1 letter skipped: topic deleted" in said
    assert klamm.json("group", "redrive", name, "--yes") == {
        "dead_letter_topic": letters,
        "topics": {
            name: {"originals": 1, "copies": 1, "no_record": 2, "no_partition": 1},
            "deleted": {"originals": 0, "copies": 0, "no_record": 0, "no_partition": 1},
        },
        "malformed": 1,
    }
    assert [it.value() for it in witness.read(name)] == [b"v2", b"a copy", b"v2"]
    assert DEAD_LETTER_TOPIC in klamm.fails("group", "redrive", "nobody", "--yes")


def test_a_redrive_of_many_fetches_fits_a_topic_of_small_batches(klamm, witness, name, letters):
    witness.create(name, 2, config={"max.message.bytes": "100000"})
    values = [b"%01000d" % n for n in range(3000)]
    records = [{"value": it, "partition": n % 2} for n, it in enumerate(values)]
    witness.write(name, records, {"batch.size": 50_000})
    failed = [n for n in range(3000) if n % 3]
    failures = [letter(name, name, n // 2, n % 2, value=values[n]) for n in reversed(failed)]
    witness.write(letters, failures)
    assert klamm.table("group", "redrive", name, "--yes")[1] == [name, "2000", "0", "0"]
    again = [(it.value(), it.partition()) for it in witness.read(name) if it.offset() >= 1500]
    assert sorted(again) == [(values[n], n % 2) for n in failed]
