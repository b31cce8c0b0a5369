"""A pytest plugin that writes down each result at once, so that a crash loses none of them.

The journal has one JSON object on each line, and `__main__.py` reads it. If pytest starts with a
journal that already names tests, it leaves those out and so carries on after a crash.
"""

import json
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import pytest

# A native client can also hang while the interpreter exits, where no test's timeout applies.
EXIT_TIMEOUT_SECONDS = 300


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--journal", type=Path, help="the file to which results are appended")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Journal(config.getoption("--journal")))


class Journal:
    def __init__(self, file: Path):
        self._file = file
        self._deselected = 0

    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        started = {json.loads(line).get("test") for line in self._file.read_text().splitlines()}
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in started])
        items[:] = [item for item in items if item.nodeid not in started]

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._deselected += len(items)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._write(event="start", test=nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._write(
            event="report",
            test=report.nodeid,
            outcome=report.outcome,
            seconds=report.duration,
            error=report.longreprtext if report.failed else "",
        )

    def pytest_sessionfinish(self) -> None:
        self._write(event="end", deselected=self._deselected)

    def pytest_unconfigure(self) -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(EXIT_TIMEOUT_SECONDS)

    def _write(self, **entry: object) -> None:
        # Standard output is a file, so its size tells which part of it belongs to which test.
        entry["output_bytes"] = os.fstat(sys.stdout.fileno()).st_size
        with self._file.open("a") as file:
            file.write(json.dumps(entry) + "\n")
