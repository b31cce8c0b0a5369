"""Damage without replicas: it is named, and the rest is recovered on request."""

import os
import re
import subprocess

import pytest
from cli.command import Klamm
from cli.problems import await_status
from harness import calls
from harness.broker import klamm_binary
from harness.codes import KAFKA_STORAGE_ERROR
from harness.records import batch_of
from harness.wire import Connection

from recovery import everything
from recovery.filling import HIT, SPARED, fill
from recovery.tools import DAMAGED, by_offset, contents, cut, find, flip, storage

pytestmark = pytest.mark.klamm_only


def named_losses(report, topic):
    ranges = re.findall(rf"topic {topic.name}, partition 0: offsets (\d+)-(\d+)", report)
    return {offset for first, last in ranges for offset in range(int(first), int(last) + 1)}


def repair_and_read(broker):
    """Returns what the check said, and what each topic holds after the repair."""
    before = contents(broker.data)
    report = storage(broker, "check", code=DAMAGED)
    assert "pass --yes" in storage(broker, "repair", code=1)
    assert contents(broker.data) == before
    assert report in storage(broker, "repair", "--yes")
    assert " is sound" in storage(broker, "check")
    stored = {}
    with Connection(broker.start().port) as connection:
        for topic in (HIT, SPARED):
            calls.wait_until(lambda t=topic: calls.is_served(connection, t.name), "a leader")
            stored[topic] = by_offset(connection, topic)
            offset = calls.produce(connection, topic, batch_of(b"again"))["base_offset"]
            assert offset > max(named_losses(report, topic) | stored[topic].keys())
    assert broker.stop() == 0
    assert " is sound" in storage(broker, "check")
    return report, stored


def await_loss(broker):
    return await_status(Klamm(broker.address), 4, {"records-lost"})["records-lost"]["summary"]


def without(values, lost):
    return {offset: value for offset, value in enumerate(values) if offset not in lost}


@pytest.mark.parametrize(("harm", "lost"), [(flip, {5}), (cut, {5, 6, 7})], ids=["flip", "cut"])
def test_an_extent(new_broker, random, harm, lost):
    broker = new_broker()
    values = fill(broker, random, 8, 64_000)
    assert broker.stop() == 0
    assert " is sound: 2 partitions, intact batches: 16" in storage(broker, "check")
    harm(*find(values[HIT][5], broker.data.glob("extents/*")))

    with Connection(broker.start().port) as connection:
        assert calls.fetch(connection, HIT, 5)["error_code"] == KAFKA_STORAGE_ERROR
    line = f'topic="hit" partition=0 offsets="5-{max(lost)}"'
    calls.wait_until(lambda: line in broker.log.read_text(), "the range in the log")
    assert "hit-0" in await_loss(broker)
    assert "locked by another broker" in storage(broker, "check", code=1)
    assert broker.stop() == 0

    report, stored = repair_and_read(broker)
    assert named_losses(report, HIT) == lost
    assert named_losses(report, SPARED) == (lost if harm is cut else set())
    for topic in values:
        assert stored[topic] == without(values[topic], named_losses(report, topic))


def test_a_check_names_what_the_repair_of_a_store_known_to_be_damaged_gives_up(new_broker, random):
    broker = new_broker({"log.flush.interval.messages": 2**63 - 1})
    values = fill(broker, random, 8, 64_000)
    broker.kill()
    cut(*find(values[HIT][5], broker.data.glob("extents/*")))
    (broker.data / "damaged").write_text("for the sake of a test")
    report, stored = repair_and_read(broker)
    for topic in values:
        assert named_losses(report, topic) == {5, 6, 7}
        assert stored[topic] == without(values[topic], {5, 6, 7})


def test_a_table(new_broker, random):
    broker = new_broker()
    values = fill(broker, random, 200, 1000)
    assert broker.stop() == 0
    flip(*find(values[HIT][100], broker.data.glob("db/*.sst")))

    with Connection(broker.start().port) as connection:
        assert calls.fetch(connection, HIT, 100)["error_code"] == KAFKA_STORAGE_ERROR
        assert by_offset(connection, SPARED) == without(values[SPARED], ())
    calls.wait_until(lambda: "klamm storage repair" in broker.log.read_text(), "advice")
    assert "hit-0" in await_loss(broker)
    assert broker.stop() == 0

    report, stored = repair_and_read(broker)
    lost = named_losses(report, HIT)
    # A block has 16 KiB.
    assert 100 in lost and len(lost) <= 17
    assert stored == {HIT: without(values[HIT], lost), SPARED: without(values[SPARED], ())}


@pytest.mark.parametrize("harm", [flip, cut])
def test_the_write_ahead_log(new_broker, random, harm):
    broker = new_broker()
    values = fill(broker, random, 200, 1000)
    broker.kill()
    (log,) = broker.data.glob("db/*.log")
    harm(log, log.stat().st_size // 2)

    broker.spawn()
    assert broker.process.wait(60) == 1
    assert "no other broker has" in broker.log.read_text()

    report, stored = repair_and_read(broker)
    assert "The last records of any partition may be missing" in report
    for topic in values:
        if harm is flip:
            # RocksDB passes over the rest of a block of 32 KiB.
            lost = named_losses(report, topic)
            assert 0 < len(lost) <= 17
        else:
            lost = range(len(stored[topic]), 200)
            assert 90 < len(lost) < 110
        assert stored[topic] == without(values[topic], lost)


def test_the_loss_of_any_one_table_keeps_the_others_records(new_broker, random):
    broker = new_broker()
    values = fill(broker, random, 100, 200)
    assert broker.stop() == 0
    with_records = find(values[HIT][50][:100], broker.data.glob("db/*.sst"))[0]
    # That of the `state` family, which says whose the records are, is the last to be flushed.
    last = max(broker.data.glob("db/*.sst"))
    assert last != with_records
    last.unlink()
    _, stored = repair_and_read(broker)
    assert stored == {topic: without(each, ()) for topic, each in values.items()}


def test_a_repair_keeps_every_other_kind_of_state(new_broker):
    broker = everything.configure(new_broker()).start()
    everything.make(broker)
    assert broker.stop() == 0
    for directory in ("a", "b"):
        (broker.data / directory / "damaged").write_text("for the sake of a test")
    assert storage(broker, "repair", "--yes").count("Repaired") == 2
    everything.check(broker.start())


def test_a_second_repair_keeps_what_the_first_set_aside(new_broker, random):
    broker = new_broker()
    values = fill(broker, random, 8, 64_000)
    assert broker.stop() == 0
    for offset in (2, 5):
        flip(*find(values[HIT][offset], broker.data.glob("extents/*")))
        storage(broker, "repair", "--yes")
    broker.start()
    calls.wait_until(lambda: broker.log.read_text().count("may hold records") == 2, "warnings")
    assert len([*broker.data.glob("set-aside.*/db/CURRENT")]) == 2


def test_what_is_no_data_directory_is_left_alone(new_broker):
    broker = new_broker()
    assert "is not a data directory" in storage(broker, "check", code=1)
    assert not broker.data.exists()


def test_a_reader_that_has_left_hides_no_damage_and_stops_no_repair(new_broker, random):
    broker = new_broker()
    values = fill(broker, random, 8, 64_000)
    assert broker.stop() == 0
    flip(*find(values[HIT][5], broker.data.glob("extents/*")))
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as unread:
        for command, code in (["check"], DAMAGED), (["repair", "--yes"], 0):
            line = [klamm_binary(), "storage", *command, broker.properties]
            assert subprocess.run(line, stdout=unread, timeout=120).returncode == code
    assert " is sound" in storage(broker, "check")
