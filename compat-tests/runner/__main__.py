"""Runs suites side by side, and prints their failures and totals. Other options go to pytest.

A suite is a folder of tests. Each gets its own pytest process, and with it its own block of ports,
temporary folder and shared brokers.
"""

import argparse
import shutil
import signal
import sys
import tempfile
import textwrap
import time
from pathlib import Path

from runner import schedule
from runner.suite import Result, Suite

SLOWEST_SHOWN = 10


def all_folders() -> list[Path]:
    root = Path(__file__).resolve().parents[1]
    return list({root / test.relative_to(root).parts[0] for test in root.rglob("test_*.py")})


def run(suites: list[Suite], workers: int, full: bool) -> None:
    waiting = sorted(suites, key=lambda suite: schedule.start_order(suite.name))
    running: list[Suite] = []
    try:
        while waiting or running:
            for suite in list(waiting):
                names = [each.name for each in (*running, suite)]
                if len(names) <= workers and schedule.can_run_together(names, full):
                    suite.start()
                    waiting.remove(suite)
                    running.append(suite)
            time.sleep(0.1)
            for suite in list(running):
                if suite.poll():
                    running.remove(suite)
                    print_suite(suite)
    finally:
        for suite in running:
            suite.interrupt()


def totals(results: list[Result], seconds: float) -> str:
    failed = sum(1 for each in results if each.errors)
    skipped = sum(1 for each in results if each.skipped and not each.errors)
    passed = len(results) - failed - skipped
    return f"{passed} passed, {failed} failed, {skipped} skipped in {seconds:.0f}s"


def print_suite(suite: Suite) -> None:
    for result in suite.results:
        if result.errors:
            print(f"____ {result.name} ____")
            # Indented, so that `scripts/test` takes none of these lines for a line of totals.
            print(textwrap.indent("\n".join([*result.errors, "Output:", result.output]), "    "))
    print(f"{suite.name}: {totals(suite.results, suite.seconds)}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--suite", type=Path, action="append", help="a folder; by default, all")
    parser.add_argument("--workers", type=int, default=schedule.WORKERS)
    options, pytest_arguments = parser.parse_known_args()
    if options.workers < 1:
        parser.error("--workers must be at least 1")
    # The suites are in process groups of their own, so `run` has to pass these signals on.
    for each in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(each) != signal.SIG_IGN:
            signal.signal(each, signal.default_int_handler)

    started_at = time.monotonic()
    home = Path(tempfile.mkdtemp(prefix="klamm-tests-"))
    print(f"Logs are in {home}, and stay there if a test fails.", flush=True)
    suites = [Suite(folder, home, pytest_arguments) for folder in options.suite or all_folders()]
    run(suites, options.workers, "--full" in pytest_arguments)

    results = [result for suite in suites for result in suite.results]
    print("Slowest tests:")
    for result in sorted(results, key=lambda each: each.seconds, reverse=True)[:SLOWEST_SHOWN]:
        print(f"{result.seconds:6.0f}s {result.name}")
    failures = [result for result in results if result.errors]
    for result in failures:
        print(f"FAILED {result.name}")
    print(totals(results, time.monotonic() - started_at))
    if failures:
        return 1
    shutil.rmtree(home, ignore_errors=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
