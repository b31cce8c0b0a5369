"""The command line: plays the rounds, then prints the tables."""

import argparse
import signal
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from harness.broker import ROOT, Kind

from benchmark import alone, environment, operations, registry, report, size, tiers
from benchmark.chart import chart
from benchmark.default_rows import DEFAULT_GROUPS, HELD_OUT
from benchmark.defaults import play_defaults
from benchmark.instructions import play_instructions
from benchmark.logins import play_logins
from benchmark.mirrors import play_idle_mirror, play_mirrors
from benchmark.queues import QUEUE_GROUPS, play_queues
from benchmark.rounds import Rounds
from benchmark.schedule import play_apart, play_cluster, play_lone
from benchmark.scraping import play_scrapes
from benchmark.targets import standings
from benchmark.workloads import (
    CONSUMER_GROUPS,
    FAULTS,
    FULL,
    FULL_APART,
    FULL_CLUSTER,
    FULL_DEFAULTS,
    FULL_DEFAULTS_CLUSTER,
    FULL_QUEUES,
    FULL_QUOTAS,
    FULL_TRANSACTIONS,
    GROUPS,
    LONE,
    LONE_TRANSACTIONS,
    QUICK,
    QUOTAS,
    REPLICATED,
    REPLICATED_TRANSACTIONS,
    SHAPES,
    SUSTAINED,
    Limit,
    Outage,
    Plan,
)
from benchmark.write_path import play_write_path

T = TypeVar("T")

USUAL_GROUPS = DEFAULT_GROUPS | GROUPS
ALL_GROUPS = USUAL_GROUPS | {"held-out": [*HELD_OUT]} | QUEUE_GROUPS
ALL_GROUPS |= {"mirrors": ["mirror-backlog", "mirror-idle"]}
ALL_GROUPS |= {"tiers": ["cold-reads", "replacement"]}
ALL_GROUPS |= {"schemas": ["lookups", "validation"]}
ALL_GROUPS |= {"operations": ["accounting", "crowded", "kcat"]}

# Each of these starts brokers of its own.
SINGLES = {
    "machine": alone.play_machine,
    "write-path": play_write_path,
    "restart": size.play_restart,
    "wide": size.play_wide,
    "wide-failover": size.play_failover,
    "logins": play_logins,
    "mirror-backlog": play_mirrors,
}
KLAMM_SINGLES = {
    "growth": alone.play_growth,
    "widest": alone.play_widest,
    "scrape": play_scrapes,
    "mirror-idle": play_idle_mirror,
    "cold-reads": tiers.play_cold_reads,
    "replacement": tiers.play_replacement,
    "lookups": registry.play_lookups,
    "validation": registry.play_validation,
    "accounting": operations.play_accounting,
    "crowded": operations.play_crowded,
    "kcat": operations.play_kcat,
    "instructions": play_instructions,
}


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
        choices=[*ALL_GROUPS, *(name for names in ALL_GROUPS.values() for name in names)],
        metavar="WORKLOAD",
        help="; ".join(
            f"{group}, or any of {', '.join(names)}"
            for group, names in ALL_GROUPS.items()
            if group != "defaults"
        )
        + "; defaults, for the first two groups; may be repeated."
        + " Without it, all but held-out, queues, mirrors, tiers, schemas and operations run",
    )
    parser.add_argument(
        "--seconds",
        type=float,
        help="how long each row of defaults, held-out and queues runs, as for profiling",
    )
    parser.add_argument("--broker", choices=["klamm", "kafka"], help="run only this one")
    parser.add_argument("--quick", action="store_true", help="short runs on a JVM still cold")
    parser.add_argument(
        "--dir", type=Path, default=ROOT / "target", help="where brokers keep data (target/)"
    )
    parser.add_argument("--chart", type=Path, help="an SVG file for the rows that have a target")
    arguments = parser.parse_args()
    if arguments.chart and arguments.broker:
        parser.error("--chart needs both brokers")
    if arguments.rounds is None:
        arguments.rounds = 1 if arguments.quick else 3
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.seconds is not None and not arguments.seconds >= 0.1:
        parser.error("--seconds must be at least 0.1")
    return arguments


def plan_for_defaults(full: Plan, arguments: argparse.Namespace) -> Plan:
    plan = QUICK if arguments.quick else full
    if arguments.seconds is None:
        return plan
    scaled_bytes = int(plan.measurement.bytes * arguments.seconds / plan.measurement.seconds)
    return replace(plan, measurement=Limit(arguments.seconds, scaled_bytes))


def play(rounds: Rounds, home: Path, names: set[str], quick: bool) -> None:
    def chosen(table: dict[str, T]) -> list[T]:
        return [table[name] for name in table if name in names]

    if "latency-loaded" in names:
        names.add("tail")
    plan = QUICK if quick else FULL
    if names.intersection(GROUPS["lone"]):
        play_lone(rounds, home / "lone", chosen(LONE), plan)
    for play_one in chosen(SINGLES | (KLAMM_SINGLES if "klamm" in rounds.outcomes else {})):
        with TemporaryDirectory(dir=home) as own:
            play_one(rounds, Path(own), plan)
    plan = QUICK if quick else FULL_APART
    play_apart(rounds, home / "shapes", chosen(SHAPES), plan, warming=None)
    play_apart(rounds, home / "groups", chosen(CONSUMER_GROUPS), plan, warming=None)
    outages = [Outage(fault, leads) for fault in chosen(FAULTS) for leads in (False, True)]
    plan = QUICK if quick else FULL_CLUSTER
    play_cluster(rounds, home, chosen(REPLICATED), chosen(SUSTAINED), outages, plan)
    plan = QUICK if quick else FULL_TRANSACTIONS
    play_apart(rounds, home / "transactions", chosen(LONE_TRANSACTIONS), plan)
    play_cluster(rounds, home / "transactions", chosen(REPLICATED_TRANSACTIONS), [], [], plan)
    play_apart(rounds, home / "quotas", chosen(QUOTAS), QUICK if quick else FULL_QUOTAS)


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    kinds: list[Kind] = [arguments.broker] if arguments.broker else ["klamm", "kafka"]
    versions = [environment.version(kind) for kind in kinds]

    directory = arguments.dir.resolve()
    directory.mkdir(parents=True, exist_ok=True)
    only = arguments.only or USUAL_GROUPS
    names = {name for each in only for name in ALL_GROUPS.get(each, [each])}
    defaults, others = Rounds(kinds, arguments.rounds), Rounds(kinds, arguments.rounds)
    with TemporaryDirectory(prefix="bench-", dir=directory) as home:
        plans = (
            plan_for_defaults(full, arguments) for full in (FULL_DEFAULTS, FULL_DEFAULTS_CLUSTER)
        )
        play_defaults(defaults, Path(home, "defaults"), names, *plans)
        plan = plan_for_defaults(FULL_QUEUES, arguments)
        play_queues(defaults, Path(home, "queues"), names, plan)
        play(others, Path(home), names, arguments.quick)

    for table in report.tables(defaults, "Default against default") + report.tables(others, ""):
        print(table, end="\n\n")
    print(f"- Rounds: {arguments.rounds}{', quick' if arguments.quick else ''}.")
    print(f"- Machine: {environment.hardware(directory)}.")
    print(f"- Versions: {'; '.join(versions)}.")
    if arguments.chart:
        arguments.chart.write_text(chart([*standings(defaults), *standings(others)]))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
