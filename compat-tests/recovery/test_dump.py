"""`klamm storage dump` prints what a stopped node has stored."""

import json

import pytest
from harness import calls, storage_calls
from harness.records import Batch, Record
from harness.transactions import ABORT, COMMIT, Transactor, wait_for_transaction_coordinators
from harness.wire import Connection

from recovery.tools import DAMAGED, contents, find, flip, storage

pytestmark = pytest.mark.klamm_only


def records(printed):
    return [json.loads(line) for line in printed.splitlines() if line.startswith("{")]


def values(printed):
    return [record["value"] for record in records(printed)]


def test_it_prints_what_a_consumer_would_get(new_broker):
    broker = new_broker({"transaction.state.log.num.partitions": 1}).start()
    with Connection(broker.port) as connection:
        plain, ledger = (calls.create_topic(connection, name) for name in ("plain", "ledger"))
        batch = Batch([Record(b"deleted"), Record(b"\xff", b"key", timestamp=1234)], "gzip")
        assert calls.produce(connection, plain, batch)["error_code"] == 0
        assert storage_calls.delete_records(connection, plain, 1)["error_code"] == 0
        wait_for_transaction_coordinators(connection)
        producer = Transactor(connection, "one").start()
        for value, outcome in [(b"aborted", ABORT), (b"committed", COMMIT)]:
            producer.write(ledger, value)
            producer.finish(outcome)
        producer.write(ledger, b"open")
    assert "locked by another broker" in storage(broker, "dump", code=1)
    broker.kill()
    before = contents(broker.data)

    (row,) = [line.split() for line in storage(broker, "dump").splitlines() if "plain" in line]
    assert row[2:] == ["0", "1", "2"]
    expected = {"partition": 0, "offset": 1, "timestamp": 1234, "key": "key", "headers": []}
    for topic in row[:2]:
        printed = storage(broker, "dump", f"--topic={topic}")
        assert records(printed) == [expected | {"value": {"base64": "/w=="}}]
    printed = storage(broker, "dump", "--topic", "ledger")
    assert values(printed) == ["committed"] and "Left out 2 records" in printed
    printed = storage(broker, "dump", "--topic", "ledger", "--uncommitted")
    assert values(printed) == ["aborted", "committed", "open"]
    assert "no topic other" in storage(broker, "dump", "--topic", "other", code=1)
    assert "no partition 1" in storage(broker, "dump", "--topic", "plain", "-p", 1, code=1)
    assert contents(broker.data) == before


def test_it_names_damage_and_reads_a_copy_that_was_set_aside(new_broker):
    broker, written = new_broker().start(), [letter * 64_000 for letter in "abc"]
    with Connection(broker.port) as connection:
        topic = calls.create_topic(connection, "hit")
        for value in written:
            assert (
                calls.produce(connection, topic, Batch([Record(value.encode())]))["error_code"] == 0
            )
    assert broker.stop() == 0
    flip(*find(written[1].encode(), broker.data.glob("extents/*")))

    printed = storage(broker, "dump", "--topic", "hit", code=DAMAGED)
    assert values(printed) == written[::2] and "offsets 1-1 are damaged" in printed

    storage(broker, "repair", "--yes")
    id = storage(broker, "dump").splitlines()[1].split()[1]
    broker.settings["log.dirs"] = broker.data / "set-aside.1"
    assert values(storage(broker, "dump", f"--topic={id}", code=DAMAGED)) == written[::2]
