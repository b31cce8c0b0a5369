"""The runner on small suites that pass, fail and crash."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness.calls import wait_until

from runner import schedule
from runner.suite import MAX_STARTS

pytestmark = pytest.mark.klamm_only

COMPAT_TESTS = Path(__file__).resolve().parents[1]

# `crash` fails an assertion in C, which prints a message and aborts, as one in librdkafka does.
PRELUDE = """
import atexit, ctypes, os, pathlib, resource, subprocess, pytest
def crash():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    getattr(ctypes.CDLL(None), "__assert_fail")(b"refcnt > 0", b"client.c", 7, b"destroy")
def test_first(): print("from the first test")
"""
MESSAGE = "client.c:7: destroy: Assertion `refcnt > 0' failed"


@pytest.fixture
def run(tmp_path):
    """Runs one suite for each source text. Returns the exit code, the totals and the output."""

    def run(*sources, arguments=()):
        command = [sys.executable, "-m", "runner", *arguments]
        for number, source in enumerate(sources):
            folder = tmp_path / f"suite{number}"
            folder.mkdir()
            (folder / "test_it.py").write_text(PRELUDE + source)
            command.append(f"--suite={folder}")
        env = os.environ | {"PYTHONPATH": str(COMPAT_TESTS), "TMPDIR": str(tmp_path), "LC_ALL": "C"}
        done = subprocess.run(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True)
        print(done.stdout)
        return done.returncode, done.stdout.splitlines()[-1].partition(" in ")[0], done.stdout

    return run


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def test_a_native_crash_fails_one_test_and_shows_its_message(run, tmp_path):
    code, totals, output = run("""
def test_crash():
    pathlib.Path("child").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
    crash()
def test_last(): pass
""")
    assert (code, totals) == (1, "2 passed, 1 failed, 0 skipped")
    assert "FAILED suite0/test_it.py::test_crash" in output
    assert "SIGABRT" in output and MESSAGE in output
    assert "from the first test" not in output
    wait_until(lambda: not is_running((tmp_path / "child").read_text()), "its child to be killed")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("crash()", "0 passed, 1 failed"),
        ("atexit.register(crash)", "1 passed, 1 failed"),
        ("def test_last(): crash()", "1 passed, 1 failed"),
        ("def test_last(): os._exit(0)", "1 passed, 1 failed"),
        ("import no_such_module", "0 passed, 1 failed"),
    ],
    ids=["at import", "at exit", "in the last test", "with code 0", "in collection"],
)
def test_a_process_that_ends_early_or_badly_fails_the_run(run, source, expected):
    assert run(source)[:2] == (1, f"{expected}, 0 skipped")


def test_a_suite_that_keeps_crashing_is_given_up(run):
    code, totals, _ = run("@pytest.mark.parametrize('n', range(99))\ndef test_each(n): crash()")
    assert (code, totals) == (1, f"1 passed, {MAX_STARTS + 1} failed, 0 skipped")


def test_the_totals_cover_all_suites_and_teardowns(run):
    failing = "def test_wrong(): print('a clue'); assert 1 + 1 == 3"
    skipping = "def test_skip(): pytest.skip()"
    untidy = """
@pytest.fixture(scope="session", autouse=True)
def no_panics():
    yield
    assert False, "it panicked"
"""
    code, totals, output = run(failing, skipping, untidy)
    assert (code, totals) == (1, "2 passed, 2 failed, 1 skipped")
    assert "a clue" in output.partition("Output:")[2] and "it panicked" in output


def test_a_suite_may_have_all_of_its_tests_deselected(run):
    outcome = run("", "def test_chosen(): pass", arguments=["-k", "chosen"])
    assert outcome[:2] == (0, "1 passed, 0 failed, 0 skipped")


def test_the_schedule_names_only_suites_that_exist():
    named = {*schedule.FIRST, schedule.ALONE_IF_FULL}.union(*schedule.EXCLUSIVE)
    assert named <= {each.name for each in COMPAT_TESTS.iterdir()}
