"""The power-loss shim, on tiny programs. Each test names every outcome that it allows."""

import signal
import subprocess
import sys
from random import Random

import pytest

from durability.disk import NOTHING_SYNCED, PAGE_BYTES, Disk
from durability.journal import Durable

pytestmark = pytest.mark.klamm_only

PRELUDE = """
import os

def append(name, data, flags=0):
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND | flags)
    os.write(fd, data)
    os.close(fd)

def sync(*names):
    for name in names:
        fd = os.open(name, os.O_RDONLY)
        (os.fsync if os.path.isdir(name) else os.fdatasync)(fd)
        os.close(fd)
"""
SYNCED_FILE = "append('a', b'12'); sync('a', '.')"


def run(disk, program, **options):
    command = [sys.executable, "-IS", "-c", PRELUDE + program + "\nos.kill(os.getpid(), 9)"]
    done = subprocess.run(
        command, cwd=disk.root, env=disk.env(**options), capture_output=True, text=True
    )
    assert done.returncode == -signal.SIGKILL, done.stderr


def contents(disk):
    return {
        str(path.relative_to(disk.root)): path.read_bytes() if path.is_file() else None
        for path in disk.root.rglob("*")
    }


@pytest.fixture
def outcomes(shim, tmp_path):
    """Runs the programs in turn and cuts the power. Returns what many seeds leave."""

    def collect(*programs):
        seen = []
        for seed in range(24):
            disk = Disk(tmp_path / str(seed), shim, Random(seed), sets_synced_back=True)
            for program in programs:
                run(disk, program)
            disk.lose_power()
            seen.append(contents(disk))
        return seen

    return collect


CASES = {
    "synced data stays": ([SYNCED_FILE], [{"a": b"12"}]),
    "an unsynced tail is cut at any byte": (
        [SYNCED_FILE + "; append('a', b'34')"],
        [{"a": b"12"}, {"a": b"123"}, {"a": b"1234"}],
    ),
    "syncing a file does not sync its name": (["append('a', b'1'); sync('a')"], [{}, {"a": b"1"}]),
    "syncing a name does not sync its file": (
        ["append('a', b'1'); sync('.')"],
        [{"a": b""}, {"a": b"1"}],
    ),
    "an unsynced directory takes its files along": (
        ["os.mkdir('d'); append('d/a', b'1'); sync('d/a', 'd')"],
        [{}, {"d": None, "d/a": b"1"}],
    ),
    "sync_file_range is not a sync": (
        [
            SYNCED_FILE + "; append('a', b'3'); from ctypes import CDLL, c_long\n"
            "assert CDLL(None).sync_file_range(os.open('a', 1), c_long(0), c_long(0), 7) == 0"
        ],
        [{"a": b"12"}, {"a": b"123"}],
    ),
    "a rename is undone whole or not at all": (
        [SYNCED_FILE + "; append('b', b'x'); sync('b', '.'); os.rename('b', 'a')"],
        [{"a": b"12", "b": b"x"}, {"a": b"x"}],
    ),
    "a synced rename stays": ([SYNCED_FILE + "; os.rename('a', 'b'); sync('.')"], [{"b": b"12"}]),
    "a deleted file can return": ([SYNCED_FILE + "; os.unlink('a')"], [{"a": b"12"}, {}]),
    "a deleted directory can return": (
        ["os.mkdir('d'); sync('.'); os.rmdir('d')"],
        [{"d": None}, {}],
    ),
    "a reused name starts unsynced": (
        [SYNCED_FILE + "; os.unlink('a'); append('a', b'x'); sync('.')"],
        [{"a": b""}, {"a": b"x"}],
    ),
    "a file reopened with O_TRUNC starts unsynced": (
        [SYNCED_FILE + "; append('a', b'x', os.O_TRUNC)"],
        [{"a": b""}, {"a": b"x"}],
    ),
    "bytes written after ftruncate are unsynced": (
        [SYNCED_FILE + "; os.ftruncate(os.open('a', os.O_WRONLY), 1); append('a', b'x')"],
        [{"a": b"1"}, {"a": b"1x"}],
    ),
    "a restart syncs nothing": (
        [SYNCED_FILE + "; append('a', b'3')", "sync('.')"],
        [{"a": b"12"}, {"a": b"123"}],
    ),
    "a sync covers what an earlier run wrote": (
        [SYNCED_FILE + "; append('a', b'3')", "sync('a')"],
        [{"a": b"123"}],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_power_loss(outcomes, case):
    programs, allowed = CASES[case]
    seen = {frozenset(each.items()) for each in outcomes(*programs)}
    assert seen == {frozenset(each.items()) for each in allowed}


@pytest.mark.parametrize("name", ["1.extent", "000004.log", "MANIFEST-000005"])
def test_a_file_can_keep_its_length_and_lose_pages(outcomes, name):
    length = 50 * PAGE_BYTES
    program = f"append('{name}', b'12'); sync('{name}', '.'); append('{name}', b'x' * {length})"
    files = [each[name] for each in outcomes(program)]
    assert all(file.startswith(b"12") for file in files)
    whole = [file for file in files if len(file) == 2 + length]
    assert any(bytes(PAGE_BYTES) + b"x" in file for file in whole)
    assert any(file.endswith(bytes(2 * PAGE_BYTES)) for file in whole)


def test_the_record_of_what_was_synced_can_be_set_back(outcomes):
    seen = outcomes("append('SYNCED', b'x' * 16); sync('SYNCED', '.')")
    assert {each["SYNCED"] for each in seen} == {b"x" * 16, NOTHING_SYNCED}


def test_what_survived_one_power_loss_survives_the_next(shim, tmp_path):
    disk = Disk(tmp_path, shim, Random(0))
    run(disk, SYNCED_FILE + "; append('a', b'x' * 1000); append('b', b'x' * 1000)")
    disk.lose_power()
    survivors = contents(disk)
    for _ in range(5):
        disk.lose_power()
        assert contents(disk) == survivors


def test_a_failed_sync_gives_eio_and_covers_nothing(shim, tmp_path):
    failing = """
import errno
append('a', b'3')
try:
    sync('a')
    raise SystemExit('the sync succeeded')
except OSError as error:
    assert error.errno == errno.EIO
"""
    seen = set()
    for seed in range(10):
        disk = Disk(tmp_path / str(seed), shim, Random(seed))
        run(disk, SYNCED_FILE)
        disk.begin("fail-syncs")
        run(disk, failing)
        disk.end("fail-syncs")
        run(disk, "sync('.')")
        disk.lose_power()
        seen.add(contents(disk)["a"])
    assert seen == {b"12", b"123"}


def test_the_process_can_be_killed_at_a_chosen_sync(shim, tmp_path):
    disk = Disk(tmp_path, shim, Random(0))
    program = "for digit in b'123': append('a', bytes([digit])); sync('a')"
    run(disk, program, kill_at_sync=4)
    assert not disk.killed_at_sync()
    run(disk, program, kill_at_sync=2)
    assert disk.killed_at_sync()
    assert contents(disk) == {"a": b"12312"}


def test_a_sync_covers_only_the_length_at_its_start(tmp_path):
    file, journal = tmp_path / "a", tmp_path / "journal"
    durable = Durable(tmp_path)
    file.touch()
    inode = file.stat().st_ino
    notes = [f"length 1 {inode} 10 .", f"length 2 {inode} 20 .", f"synced 1 {inode} ."]
    cut_short = f"synced 2 {inode}"
    journal.write_text("\n".join([*notes, cut_short]).replace(" ", "\t"))
    durable.replay(journal)
    assert durable.lengths[inode] == 10
