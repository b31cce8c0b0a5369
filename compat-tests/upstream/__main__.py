"""The command line: plays the suites, and fails on a difference that has no explanation."""

import argparse
import shutil
import signal
import sys
import time

from harness.broker import ROOT

from upstream import page
from upstream.results import KINDS, SUITES, Results, counts
from upstream.suite import Run

LOGS = ROOT / "target/upstream"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/upstream",
        description="Runs the test suites of Kafka's clients against klamm and Apache Kafka, and "
        "writes docs/compatibility.md from the results. What is not run keeps its last result.",
    )
    parser.add_argument("--suite", action="append", choices=SUITES, help="may be repeated")
    parser.add_argument("--broker", choices=KINDS, help="run only this one")
    parser.add_argument("--only", metavar="REGEX", help="run only these tests")
    parser.add_argument("--page", action="store_true", help="run nothing, and only write the page")
    return parser.parse_args()


def play(suite: str, run: Run) -> bool:
    """Returns whether nothing failed."""
    shutil.rmtree(run.home, ignore_errors=True)
    run.home.mkdir(parents=True)
    print(f"{suite} on {run.kind}, with logs in {run.home}", flush=True)
    began = time.monotonic()
    outcomes = SUITES[suite].play(run)
    if not outcomes and not run.only:
        sys.exit(f"{suite} has run no test")
    results = Results()
    kept = results.outcomes[suite, run.kind] if run.only else {}
    results.replace(suite, run.kind, kept | outcomes)
    results.save()
    failed = sorted(test for test, outcome in outcomes.items() if outcome == "failed")
    summary = f"{counts(outcomes)} in {time.monotonic() - began:.0f} s"
    print(f"  {summary}", *failed, sep="\n  failed: ", flush=True)
    return not failed


def main() -> bool:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    passed = [
        play(suite, Run(kind, LOGS / suite / kind, arguments.only or ""))
        for suite in ([] if arguments.page else arguments.suite or SUITES)
        for kind in ([arguments.broker] if arguments.broker else KINDS)
    ]
    page.FILE.write_text(page.render())
    unexplained = [each for each in Results().differences() if not each.reason]
    for suite, test, _ in unexplained:
        print(f"{suite}: {test} passes on Kafka and not on klamm")
    if arguments.only and not all(passed):
        return False
    return not unexplained


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except KeyboardInterrupt:
        sys.exit(130)
