"""The power fails during a `klamm storage` command, at each of its syncs in turn."""

import os
import shutil
import subprocess
from itertools import count

import pytest
from durability.disk import Disk
from harness import calls
from harness.broker import klamm_binary
from harness.wire import Connection

from recovery.filling import HIT, fill
from recovery.tools import by_offset, contents, find, flip, refusal_to_serve, storage

pytestmark = pytest.mark.klamm_only


@pytest.fixture
def disk(tmp_path, shim, random):
    return Disk(tmp_path, shim, random)


@pytest.fixture
def interruptions(disk, full, random):
    """Runs a command on the disk as it is now, and yields after each time that it is cut short."""

    def run(broker, *command):
        before = disk.root.with_name("before")
        shutil.copytree(disk.root, before)
        broker.write_properties()
        line = [klamm_binary(), "storage", *command, broker.properties]
        step = 1 if full else 5
        for sync in count(random.randint(1, step), step):
            print(f"interrupted at sync {sync}")
            shutil.rmtree(disk.root)
            shutil.copytree(before, disk.root)
            disk.settle()
            env = os.environ | disk.env(kill_at_sync=sync)
            done = subprocess.run(line, env=env, capture_output=True, text=True, timeout=120)
            if not disk.killed_at_sync():
                assert done.returncode == 0 and sync > step, done.stderr
                return
            # Half of the time only the process dies.
            if random.randrange(2):
                disk.lose_power()
            yield

    return run


def served(broker):
    with broker, Connection(broker.port) as connection:
        calls.wait_until(lambda: calls.is_served(connection, HIT.name), "a leader")
        return by_offset(connection, HIT)


def use_two_directories(broker, parent):
    broker.settings["log.dirs"] = f"{parent}/a,{parent}/b"
    return broker


def test_a_restore(new_broker, disk, interruptions, random, tmp_path):
    original, backup = new_broker(), tmp_path / "backup"
    values = fill(use_two_directories(original, original.data), random, 2, 64_000)
    assert original.stop() == 0
    storage(original, "backup", "--to", backup)

    broker = use_two_directories(new_broker(), disk.root)
    for _ in interruptions(broker, "restore", "--from", backup):
        names = {file.name for file in contents(disk.root)}
        has_begun = not names <= {"lock"}
        has_ended = len([*disk.root.glob("*/restored")]) == 2
        if has_begun and not has_ended:
            assert "run that command again" in refusal_to_serve(broker)
        storage(broker, "restore", "--from", backup)
        assert served(broker) == dict(enumerate(values[HIT]))


def test_a_backup(new_broker, disk, interruptions, random):
    broker, backup = new_broker(), disk.root / "backup"
    values = fill(broker, random, 2, 64_000)
    assert broker.stop() == 0
    for _ in interruptions(broker, "backup", "--to", backup):
        other = new_broker()
        if not (backup / "backup.json").exists():
            assert "never finished" in storage(other, "restore", "--from", backup, code=1)
            storage(broker, "backup", "--to", backup)
        storage(other, "restore", "--from", backup)
        assert served(other) == dict(enumerate(values[HIT]))


def test_a_repair(new_broker, disk, interruptions, random):
    broker = new_broker({"log.dirs": disk.root})
    values = fill(broker, random, 3, 64_000)
    assert broker.stop() == 0
    flip(*find(values[HIT][1], disk.root.glob("extents/*")))
    for _ in interruptions(broker, "repair", "--yes"):
        broker.start().kill()
        storage(broker, "repair", "--yes")
        assert served(broker) == {0: values[HIT][0], 2: values[HIT][2]}
        assert [*disk.root.glob("set-aside.*/db/CURRENT")], broker.log.read_text()[-4000:]
