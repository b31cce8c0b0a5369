"""Strikes a cluster with faults while clients work, in rounds that are judged one by one."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from random import Random
from statistics import median

from durability.history import Anomaly

from chaos.faults import DESTRUCTIVE, FAULTS
from chaos.rig import Rig
from chaos.traffic import Workloads

ROUND_SECONDS = 60
# Both below and above the 3 s after which a silent broker counts as dead.
FAULT_SECONDS = [0.2, 1, 2, 4, 6]
# Retention, compaction and new replicas sync a directory too, and would hide most of the loss.
SYNCS_OFF = {"log.flush.interval.messages": 2**63 - 1, "balancer.enable": "false"}


@dataclass
class Outcome:
    anomalies: list[Anomaly] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)
    work: Counter[str] = field(default_factory=Counter)
    recovery_seconds: list[float] = field(default_factory=list)

    def __str__(self) -> str:
        times = self.recovery_seconds
        return (
            f"{len(times)} strikes with {self.faults.total()} faults: {_listed(self.faults)}\n"
            f"{_listed(self.work)}\n"
            f"all was in sync again after {median(times):.1f} s, at most {max(times):.1f} s"
        )


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{number} {name}" for name, number in sorted(counts.items()))


def say(text: str) -> None:
    """With the time as the nodes log it."""
    print(f"{datetime.now(UTC):%H:%M:%S.%f}"[:-3], text, flush=True)


def run(
    home: Path,
    seed: int,
    faults: Sequence[str],
    *,
    seconds: float = float("inf"),
    strikes: float = float("inf"),
    syncs: bool = True,
) -> Outcome:
    """Ends after that time or that many strikes, or with the first round that has an anomaly."""
    outcome, deadline = Outcome(), time.monotonic() + seconds
    mixes = _mixes(Random(seed), faults)

    def goes_on(until: float) -> bool:
        return time.monotonic() < until and len(outcome.recovery_seconds) < strikes

    with closing(Rig(home, Random(seed), {} if syncs else SYNCS_OFF)) as rig:
        rig.recover()
        for number in count(1):
            workloads = Workloads(rig.cluster, rig, rig.random, f"round-{number}")
            rig.topics = list(workloads.topics.values())
            round_ends = min(time.monotonic() + ROUND_SECONDS, deadline)
            try:
                workloads.start(removes_records=syncs)
                workloads.wait_for_progress()
                while goes_on(round_ends) and not workloads.errors():
                    _strike(rig, next(mixes), outcome)
                    workloads.wait_for_progress()
                outcome.anomalies += workloads.finish()
            finally:
                workloads.abandon()
            outcome.work.update(workloads.counts())
            say(f"round {number}: {len(outcome.anomalies)} anomalies in {workloads.counts()}")
            assert not rig.panics(), f"{rig.panics()} panicked"
            if outcome.anomalies or not goes_on(deadline):
                break
            workloads.delete_topics()
    return outcome


def _mixes(random: Random, faults: Sequence[str]) -> Iterator[list[str]]:
    """One to three faults at a time. Each has its turn before any has a second."""
    while True:
        deck = random.sample(faults, len(faults))
        while deck:
            mix = [deck.pop() for _ in range(min(len(deck), random.randint(1, 3)))]
            if DESTRUCTIVE.issubset(mix):
                mix.remove("wipe")
                deck.append("wipe")
            yield [name for name in FAULTS if name in mix]


def _strike(rig: Rig, mix: list[str], outcome: Outcome) -> None:
    time.sleep(rig.random.uniform(0, 1))
    rotting = rig.rotting or rig.random.choice(rig.nodes)
    others = [node for node in rig.nodes if node is not rotting or "rot" not in mix]
    rig.random.shuffle(others)
    with ExitStack() as faults:
        for name in mix:
            node = rotting if name == "rot" else others.pop()
            say(f"{name} {node} {faults.enter_context(FAULTS[name](rig, node))}")
            time.sleep(rig.random.uniform(0, 0.5))
        if mix[-1] != "blackout":
            time.sleep(rig.random.choice(FAULT_SECONDS))
        say("healing")
        healed = time.monotonic()
    rig.recover()
    outcome.faults.update(mix)
    outcome.recovery_seconds.append(time.monotonic() - healed)
