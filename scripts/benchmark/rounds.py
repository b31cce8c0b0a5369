"""Rounds in which the brokers take turns, and what is recorded in them."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import NamedTuple, TypeVar

from harness.broker import Kind

from benchmark.contender import Contender
from benchmark.memory import ready_memory
from benchmark.workloads import RECORD_BYTES, Figures, Plan, Result, Workload

C = TypeVar("C", bound=Contender)


class Cores(NamedTuple):
    """How many cores were kept busy, on average."""

    broker: float
    generator: float


@dataclass
class Outcome:
    figures: Figures = field(default_factory=dict)
    cores: dict[str, Cores] = field(default_factory=dict)

    def add(self, figures: Figures) -> None:
        self.figures |= figures
        _show(figures)


class Rounds:
    def __init__(self, kinds: list[Kind], count: int):
        self.count = count
        # Each broker's outcomes, one per round.
        self.outcomes = {kind: [Outcome() for _ in range(count)] for kind in kinds}
        # Every run of a cluster under full load, by title and broker.
        self.full_loads: dict[tuple[str, Kind], list[Result]] = {}
        # What has no counterpart in Kafka, by the title of its table: a set of figures per round.
        self.alone: dict[str, list[Figures]] = {}

    def turns(self, contenders: Sequence[C], number: int) -> Iterator[tuple[C, Outcome]]:
        for contender in reversed(contenders) if number % 2 else contenders:
            yield contender, self.outcomes[contender.kind][number]

    def ratios(self, label: str) -> list[float]:
        """klamm / Kafka within each round, where the machine was in much the same state."""
        pairs = zip(self.outcomes["klamm"], self.outcomes["kafka"], strict=True)
        return [ours.figures[label] / theirs.figures[label] for ours, theirs in pairs]

    def announce(self, number: int, title: str, kind: Kind) -> None:
        say(f"Round {number + 1} of {self.count}, {kind}: {title}")

    def measure(
        self, contenders: Sequence[Contender], workloads: list[Workload], plan: Plan, number: int
    ) -> None:
        for workload in workloads:
            for contender, outcome in self.turns(contenders, number):
                self.announce(number, workload.title, contender.kind)
                limit = workload.limit(plan)
                cache_bytes = min(limit.cache_bytes, plan.measurement.cache_bytes)
                with ready_memory(cache_bytes * contender.replicas):
                    result = contender.run(workload, limit, *self._pace(workload, number))
                contender.settle()
                outcome.add(workload.figures(result))
                for title, part in workload.timed_parts(result).items():
                    outcome.cores[title] = Cores(
                        part["broker_cpu_seconds"] / part["seconds"],
                        part["own_cpu_seconds"] / part["seconds"],
                    )
                if workload.mode == "replicated":
                    self.add_full_load(workload.title, contender.kind, result)

    def _pace(self, workload: Workload, number: int) -> list[str]:
        if not workload.paced_by:
            return []
        setter = self.outcomes.get("kafka") or self.outcomes["klamm"]
        best = setter[number].figures[workload.paced_by.rate_label]
        return [f"-rate={best * 1e6 / RECORD_BYTES / 2:.0f}"]

    def add_alone(self, title: str, figures: Figures) -> None:
        self.alone.setdefault(title, []).append(figures)
        _show(figures)

    def add_full_load(self, title: str, kind: Kind, result: Result) -> None:
        self.full_loads.setdefault((title, kind), []).append(result)


def warm_up(contenders: Sequence[Contender], workloads: list[Workload], plan: Plan) -> None:
    for contender in contenders:
        say(f"Warming up {contender.kind}")
        for workload in islice(cycle(workloads), plan.warm_up_runs[contender.kind]):
            contender.run(workload, workload.warm_up_limit(plan))
        contender.settle()


def _show(figures: Figures) -> None:
    """So that a run that fails later leaves something."""
    for label, value in figures.items():
        say(f"  {label}: {value:,.2f}")


def say(text: str) -> None:
    print(text, file=sys.stderr)
