"""The order of a run. Only the brokers that are being compared are up at any time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmark.lone import LoneBroker
from benchmark.rounds import Rounds, say, warm_up
from benchmark.trio import Trio
from benchmark.workloads import Fault, Limit, Outage, Plan, Workload


def play_lone(rounds: Rounds, home: Path, workloads: list[Workload], plan: Plan) -> None:
    with lone_brokers(rounds, home) as brokers:
        # The starts come first, because each one throws away a warm JVM. The last ones stay up.
        for number in range(rounds.count):
            for broker, outcome in rounds.turns(brokers, number):
                seconds = broker.start_afresh()
                say(f"{broker.kind} started as process {broker.pids[0]}")
                outcome.add({"Start to first acknowledged write (ms)": seconds * 1000})
                outcome.add({"Resident memory, idle (MB)": broker.idle_megabytes()})
        if not workloads:
            return

        warm_up(brokers, workloads, plan)
        for number in range(rounds.count):
            rounds.measure(brokers, workloads, plan, number)
            for broker, outcome in rounds.turns(brokers, number):
                outcome.figures["Resident memory, peak (MB)"] = broker.peak_megabytes()


def play_cluster(
    rounds: Rounds,
    home: Path,
    workloads: list[Workload],
    sustained: list[Workload],
    outages: list[Outage],
    plan: Plan,
) -> None:
    # A relay would slow the load, and accept connections for a dead process.
    relayed = [outage for outage in outages if outage.fault is Fault.SILENCE]
    direct = [outage for outage in outages if outage not in relayed]
    if workloads or sustained or direct:
        with running_trios(rounds, home / "direct", relayed=False) as trios:
            # The load comes first, because each kill throws away a warm JVM.
            if workloads or sustained:
                warm_up(trios, workloads or sustained, plan)
            for number in range(rounds.count):
                rounds.measure(trios, workloads, plan, number)
            _sustain(rounds, trios, sustained, plan.sustained)
            _suffer(rounds, trios, direct)
    if relayed:
        with running_trios(rounds, home / "relayed", relayed=True) as trios:
            _suffer(rounds, trios, relayed)


def play_apart(
    rounds: Rounds, home: Path, workloads: list[Workload], plan: Plan, warming: int | None = 1
) -> None:
    """On lone brokers of their own, which warm up on the first `warming` workloads, or on all."""
    if workloads:
        with lone_brokers(rounds, home) as brokers:
            for broker in brokers:
                broker.start_afresh()
                say(f"{broker.kind} started as process {broker.pids[0]}")
            warm_up(brokers, workloads[:warming], plan)
            for number in range(rounds.count):
                rounds.measure(brokers, workloads, plan, number)


@contextmanager
def lone_brokers(rounds: Rounds, home: Path) -> Iterator[list[LoneBroker]]:
    with ExitStack() as cleanup:
        brokers = [LoneBroker(kind, home / kind) for kind in rounds.outcomes]
        for broker in brokers:
            cleanup.callback(broker.close)
        yield brokers


@contextmanager
def running_trios(rounds: Rounds, home: Path, relayed: bool) -> Iterator[list[Trio]]:
    with ExitStack() as cleanup:
        trios = []
        for kind in rounds.outcomes:
            trio = Trio(kind, home / kind, relayed)
            cleanup.callback(trio.close)
            trio.start()
            say(f"{kind} started as processes {', '.join(map(str, trio.pids))}")
            trios.append(trio)
        yield trios


def _sustain(rounds: Rounds, trios: list[Trio], workloads: list[Workload], limit: Limit) -> None:
    """Runs once, however many rounds there are, since it gives counts rather than ratios."""
    for workload in workloads:
        for trio in trios:
            say(f"{trio.kind}: {workload.title}")
            fitted = Limit(limit.seconds, min(limit.bytes, trio.room() * 9 // 10))
            rounds.add_full_load(workload.title, trio.kind, trio.run(workload, fitted))
            trio.settle()


def _suffer(rounds: Rounds, trios: list[Trio], outages: list[Outage]) -> None:
    for number in range(rounds.count):
        for outage in outages:
            for trio, outcome in rounds.turns(trios, number):
                rounds.announce(number, outage.title, trio.kind)
                outcome.add(outage.figures(trio.suffer(outage)))
