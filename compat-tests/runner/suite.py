"""Runs one suite in a pytest process of its own, and carries on if that process crashes.

librdkafka runs inside pytest, so its crash ends the process. pytest's own capture would lose the
last message then. So capture is off, and all output goes to a file that outlives the process.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pytest

# A fixture that always crashes would otherwise restart pytest once for every test.
MAX_STARTS = 5
MAX_SHOWN_BYTES = 20_000


@dataclass
class Result:
    """Of one test, or of a suite that failed outside its tests."""

    name: str
    errors: list[str] = field(default_factory=list)
    output: str = ""
    skipped: bool = False
    seconds: float = 0


class Suite:
    def __init__(self, folder: Path, home: Path, pytest_arguments: Sequence[str]):
        self.name = folder.name
        self.results: list[Result] = []
        self.seconds = 0.0
        self._folder, self._arguments = folder, pytest_arguments
        self._home = home / self.name
        self._journal = self._home / "journal"
        self._output = self._home / "output"
        self._starts = 0
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self._home.mkdir(exist_ok=True)
        self._journal.touch()
        self._journal_start = self._journal.stat().st_size
        self._started_at = time.monotonic()
        self._starts += 1
        command = [sys.executable, "-u", "-P", "-m", "pytest", str(self._folder), "-qs"]
        command += ["--tb=short", "-p", "runner.journal", f"--journal={self._journal}"]
        command += [f"--basetemp={self._home / str(self._starts)}", *self._arguments]
        with self._output.open("ab") as output:
            self._output_start = output.tell()
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=0
            )

    def poll(self) -> bool:
        """Returns whether the suite has finished. After a crash, starts the remaining tests."""
        assert self._process
        exit_code = self._process.poll()
        if exit_code is None:
            return False
        # A process that crashed has left its brokers running.
        self._signal_group(signal.SIGKILL)
        self.seconds += time.monotonic() - self._started_at
        crashed_in_a_test = self._read_results(exit_code)
        if not crashed_in_a_test:
            return True
        if self._starts == MAX_STARTS:
            error = f"pytest crashed {MAX_STARTS} times, so the remaining tests did not run"
            self.results.append(Result(self.name, [error]))
            return True
        self.start()
        return False

    def interrupt(self) -> None:
        """Lets fixtures clean up, as Ctrl-C does, and then kills whatever is left."""
        assert self._process
        self._signal_group(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        self._signal_group(signal.SIGKILL)

    def _signal_group(self, how: signal.Signals) -> None:
        assert self._process
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, how)

    def _read_results(self, exit_code: int) -> bool:
        """Adds the results of the process that has ended. Returns whether it died in a test."""
        output = self._output.read_bytes()
        results: list[Result] = []
        test_start, end = self._output_start, None
        for line in self._journal.read_bytes()[self._journal_start :].splitlines():
            entry = json.loads(line)
            if entry["event"] == "start":
                results.append(Result(entry["test"]))
                test_start = entry["output_bytes"]
            elif entry["event"] == "report":
                result = results[-1]
                result.seconds += entry["seconds"]
                result.skipped |= entry["outcome"] == "skipped"
                if entry["outcome"] == "failed":
                    result.errors.append(entry["error"])
                if result.errors:
                    result.output = _tail(output[test_start : entry["output_bytes"]])
            else:
                end = entry
        self.results += results

        if end is None and results:
            results[-1].errors.append(f"pytest {_describe_exit(exit_code)} during this test")
            results[-1].output = _tail(output[test_start:])
            return True

        if any(result.errors for result in results):
            expected = pytest.ExitCode.TESTS_FAILED
        elif not results and end and end["deselected"]:
            expected = pytest.ExitCode.NO_TESTS_COLLECTED
        else:
            expected = pytest.ExitCode.OK
        if end is None or exit_code != expected:
            error = f"pytest {_describe_exit(exit_code)} outside any test"
            self.results.append(Result(self.name, [error], _tail(output[test_start:])))
        return False


def _describe_exit(code: int) -> str:
    if code < 0:
        return f"was killed by {signal.Signals(-code).name}"
    return f"exited with code {code}"


def _tail(output: bytes) -> str:
    return output[-MAX_SHOWN_BYTES:].decode(errors="replace")
