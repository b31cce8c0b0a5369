"""The order of a run: starts, a warm-up, then rounds in which the brokers take turns."""

import mmap
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import NamedTuple

from harness.broker import Kind

from benchmark.contender import Contender
from benchmark.workloads import Figures, Plan, Workload


class Cores(NamedTuple):
    """How many cores were kept busy, on average."""

    broker: float
    generator: float


@dataclass
class Outcome:
    figures: Figures = field(default_factory=dict)
    cores: dict[str, Cores] = field(default_factory=dict)


# Each broker's outcomes, one per round.
Rounds = dict[Kind, list[Outcome]]


def play(contenders: list[Contender], workloads: list[Workload], plan: Plan, count: int) -> Rounds:
    rounds = {each.kind: [Outcome() for _ in range(count)] for each in contenders}

    def turns(number: int) -> Iterator[tuple[Contender, Outcome]]:
        for contender in reversed(contenders) if number % 2 else contenders:
            yield contender, rounds[contender.kind][number]

    # The starts come first, because each one throws away a warm JVM. The last processes stay up.
    for number in range(count):
        for contender, outcome in turns(number):
            seconds = contender.start_afresh()
            outcome.figures["Start to first acknowledged write (ms)"] = seconds * 1000
            outcome.figures["Resident memory, idle (MB)"] = contender.idle_megabytes()
            _say(f"{contender.kind} started as process {contender.pid}")
    if not workloads:
        return rounds

    for contender in contenders:
        _say(f"Warming up {contender.kind}")
        for workload in islice(cycle(workloads), plan.warm_up_runs[contender.kind]):
            contender.run(workload, plan.warm_up)
        contender.settle()

    for number in range(count):
        for workload in workloads:
            for contender, outcome in turns(number):
                _say(f"Round {number + 1} of {count}: {workload.title.lower()}, {contender.kind}")
                _measure(contender, workload, plan, outcome)
        for contender, outcome in turns(number):
            outcome.figures["Resident memory, peak (MB)"] = contender.peak_megabytes()
    return rounds


def _measure(contender: Contender, workload: Workload, plan: Plan, outcome: Outcome) -> None:
    _touch_memory(plan.measurement.bytes * 3 // 2)
    result = contender.run(workload, plan.measurement)
    contender.settle()
    outcome.figures |= workload.figures(result)
    outcome.cores[workload.title] = Cores(
        result["broker_cpu_seconds"] / result["seconds"],
        result["own_cpu_seconds"] / result["seconds"],
    )


def _touch_memory(size: int) -> None:
    """Leaves the page cache free pages that are ready for use.

    A virtual machine may hand free memory back to its host. Getting it again can cost several
    times more than all that a broker does with it, and by an amount that changes from run to run.
    """
    mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE).close()


def _say(text: str) -> None:
    print(text, file=sys.stderr)
