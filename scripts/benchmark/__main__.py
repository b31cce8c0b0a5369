"""The command line: plays the rounds, then prints the tables."""

import argparse
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.broker import ROOT, Kind

from benchmark import environment, report
from benchmark.contender import Contender
from benchmark.rounds import play
from benchmark.workloads import FULL, LATENCY_RECORDS_PER_SECOND, QUICK, WORKLOADS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Runs klamm and Apache Kafka in turns under the same load.",
    )
    parser.add_argument(
        "--rounds", type=int, help="how often to measure each (3, or 1 with --quick)"
    )
    parser.add_argument(
        "--only",
        action="append",
        choices=[*WORKLOADS, "start"],
        metavar="WORKLOAD",
        help="one of %(choices)s; may be repeated",
    )
    parser.add_argument("--broker", choices=["klamm", "kafka"], help="run only this one")
    parser.add_argument("--quick", action="store_true", help="short runs on a JVM still cold")
    parser.add_argument(
        "--dir", type=Path, default=ROOT / "target", help="where brokers keep data (target/)"
    )
    arguments = parser.parse_args()
    if arguments.rounds is None:
        arguments.rounds = 1 if arguments.quick else 3
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    kinds: list[Kind] = [arguments.broker] if arguments.broker else ["klamm", "kafka"]
    workloads = [WORKLOADS[name] for name in WORKLOADS if name in (arguments.only or WORKLOADS)]
    plan = QUICK if arguments.quick else FULL
    versions = [environment.version(kind) for kind in kinds]

    directory = arguments.dir.resolve()
    directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        home = Path(cleanup.enter_context(TemporaryDirectory(prefix="bench-", dir=directory)))
        contenders = [Contender(kind, home / kind, Path(os.environ["LOADGEN"])) for kind in kinds]
        for contender in contenders:
            cleanup.callback(contender.stop)
        rounds = play(contenders, workloads, plan, arguments.rounds)

    print(report.figures_table(rounds), end="\n\n")
    if workloads:
        print(report.cores_table(rounds), end="\n\n")
    print(
        f"- Load: 1 KiB records on 16 partitions; latency at {LATENCY_RECORDS_PER_SECOND:,} "
        f"records/s. Rounds: {arguments.rounds}{', quick' if arguments.quick else ''}."
    )
    print(f"- Machine: {environment.hardware(directory)}.")
    print(f"- Versions: {'; '.join(versions)}.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
