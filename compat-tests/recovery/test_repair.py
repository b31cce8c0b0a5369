"""Damage without replicas: it is named, and the rest is recovered on request."""

import os
import re
import shutil
import subprocess

import pytest
from cli.command import Klamm
from cli.problems import await_status
from harness import calls
from harness.broker import klamm_binary
from harness.cluster import wait_for
from harness.codes import KAFKA_STORAGE_ERROR
from harness.records import batch_of
from harness.wire import Connection

from recovery import everything
from recovery.filling import HIT, INLINE_BYTES, SMALL_EXTENTS, SPARED, fill, outlive_frames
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
    flip(*find(values[HIT][5], broker.data.glob("extents/*")))
    (broker.data / "damaged").write_text("for the sake of a test")
    report, stored = repair_and_read(broker)
    assert (named_losses(report, HIT), named_losses(report, SPARED)) == ({5}, set())
    assert stored == {HIT: without(values[HIT], {5}), SPARED: without(values[SPARED], ())}


def read_through_a_restart(broker, topic, offset=0):
    def read():
        with Connection(broker.port) as connection:
            if "is rebuilt" in broker.log.read_text() and calls.is_served(connection, topic.name):
                return by_offset(connection, topic, offset)
            calls.fetch(connection, topic, 0)
        return None

    return wait_for(read, "the index to be rebuilt")


@pytest.mark.parametrize("size", [600, 16_000])
def test_a_flipped_bit_in_any_table_costs_no_record_that_is_in_an_extent(
    new_broker, random, size, tmp_path
):
    broker = new_broker({"log.scrubber.interval.ms": 100})
    values = fill(broker, random, 200, size)
    assert broker.stop() == 0
    sound = shutil.copytree(broker.data, tmp_path / "sound")
    for table in sorted(sound.glob("db/*.sst"))[-3:]:
        shutil.rmtree(broker.data)
        shutil.copytree(sound, broker.data)
        broker.log.unlink()
        flip(broker.data / "db" / table.name, 10)

        process = broker.start().process
        for topic in values:
            assert read_through_a_restart(broker, topic) == without(values[topic], ())
        assert "lost_ranges=0" in broker.log.read_text() and process.poll() is None
        await_status(Klamm(broker.address), 0, set())
        assert broker.stop() == 0
        assert sorted(each.name for each in broker.data.glob("*.*")) == ["klamm.properties"]


def test_a_table_with_the_only_copy_of_inline_batches(new_broker, random):
    broker = new_broker(SMALL_EXTENTS)
    values = fill(broker, random, 300, INLINE_BYTES)
    with Connection(broker.port) as connection:
        outlive_frames(broker, calls.create_served_topic(connection, "filler"), random)
    assert broker.stop() == 0
    flip(*find(values[HIT][150][:100], broker.data.glob("db/*.sst")))

    with Connection(broker.start().port) as connection:
        calls.fetch(connection, HIT, 150)
    assert read_through_a_restart(broker, SPARED, 250) == without(values[SPARED], range(250))
    with Connection(broker.port) as connection:
        assert calls.fetch(connection, HIT, 150)["error_code"] == KAFKA_STORAGE_ERROR
        assert by_offset(connection, HIT, 250) == without(values[HIT], range(250))
    calls.wait_until(lambda: "klamm storage repair" in broker.log.read_text(), "advice")
    assert "hit-0" in await_loss(broker)
    assert broker.stop() == 0

    report, stored = repair_and_read(broker)
    lost = {topic: named_losses(report, topic) for topic in values}
    assert 150 in lost[HIT] and len(lost[HIT]) + len(lost[SPARED]) <= 55
    assert stored == {topic: without(values[topic], lost[topic]) for topic in values}


@pytest.mark.parametrize("harm", [flip, cut])
def test_a_frame_that_recovery_needs(new_broker, random, harm):
    broker = new_broker()
    values = fill(broker, random, 200, INLINE_BYTES)
    broker.kill()
    harm(*find(values[HIT][100], broker.data.glob("extents/*")))

    broker.spawn()
    assert broker.process.wait(60) == 1
    assert "no other broker has" in broker.log.read_text()

    report, stored = repair_and_read(broker)
    assert "The last records of any partition may be missing" in report
    if harm is flip:
        lost = {HIT: {100}, SPARED: set()}
        assert {topic: named_losses(report, topic) for topic in values} == lost
    else:
        lost = dict.fromkeys(values, range(100, 200))
    assert stored == {topic: without(values[topic], lost[topic]) for topic in values}


@pytest.mark.parametrize("age", range(3))
def test_the_loss_of_any_one_table_costs_no_record(new_broker, random, age):
    """A clean stop writes a table each for the entries, the time index and the state."""
    broker = new_broker()
    values = fill(broker, random, 100, 200)
    assert broker.stop() == 0
    sorted(broker.data.glob("db/*.sst"), reverse=True)[age].unlink()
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


def test_a_copy_that_cannot_be_read_is_kept(new_broker, random):
    broker = new_broker()
    values = fill(broker, random, 8, 64_000)
    assert broker.stop() == 0
    flip(*find(values[HIT][2], broker.data.glob("extents/*")))
    storage(broker, "repair", "--yes")
    for table in broker.data.glob("set-aside.1/db/*.sst"):
        table.unlink()
    broker.start()
    calls.wait_until(lambda: "damaged copy is kept, since" in broker.log.read_text(), "a warning")
    assert [*broker.data.glob("set-aside.1/extents/*")]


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
