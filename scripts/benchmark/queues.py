"""Share groups: how fast consumers empty a queue, and how late scheduled records are."""

import os
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from harness.broker import Kind
from harness.share import ONE_STATE_REPLICA

from benchmark.lone import LoneBroker
from benchmark.rounds import Cores, Rounds, say
from benchmark.workloads import BY_DEFAULT, Figures, Limit, Plan, Result, Workload

QUEUE = "-topic=queue", "-partitions=1", "-value-bytes=100"
CREATE = Workload("Creating a queue", "new-queue", BY_DEFAULT, QUEUE)
SCHEDULED = Workload("Scheduled delivery", "scheduled", BY_DEFAULT, (*QUEUE, "-consumers=10"))
# These affect only joining, which is not timed. Each new consumer would wait for a heartbeat.
PROMPT_JOINS = {
    "group.share.assignment.interval.ms": 0,
    "group.share.assignor.offload.enable": "false",
}
SETTINGS: dict[Kind, dict[str, object]] = {
    "klamm": {},
    "kafka": {**ONE_STATE_REPLICA, **PROMPT_JOINS},
}
MAX_BACKLOG = 1_000_000
# The records that wait for days meanwhile, by the title of their rows.
WAITING = {"No others waiting": 0, "A million waiting": 1_000_000}
LATENESS_LABELS = {title: f"{title}, lateness at p99 (ms)" for title in WAITING}


@dataclass(frozen=True)
class Crew:
    """The consumers of one row."""

    consumers: int
    one_by_one: bool

    @property
    def title(self) -> str:
        plural = "s" if self.consumers > 1 else ""
        manner = "record by record" if self.one_by_one else "in batches"
        return f"Queue, {self.consumers} consumer{plural}, {manner}"

    @property
    def rate_label(self) -> str:
        return f"{self.title} (records/s)"

    @property
    def cpu_label(self) -> str:
        return f"{self.title}, broker CPU (µs/record)"

    @property
    def min_backlog(self) -> int:
        """Enough that the timed part has many fetches."""
        return 500 + 5 * self.consumers if self.one_by_one else 50_000

    @property
    def workload(self) -> Workload:
        flags = f"-consumers={self.consumers}", f"-one-by-one={self.one_by_one}"
        return Workload(self.title, "queue", BY_DEFAULT, QUEUE + flags)


CREWS = {
    f"queue-{consumers}{'-singly' if one_by_one else ''}": Crew(consumers, one_by_one)
    for one_by_one in (False, True)
    for consumers in (1, 10, 200)
}
QUEUE_GROUPS = {"queues": [*CREWS, "scheduled"]}


class QueueBroker(LoneBroker):
    """All runs use one topic and one group."""

    def __init__(self, kind: Kind, home: Path):
        super().__init__(kind, home)
        self._broker.settings.update(SETTINGS[kind])
        self._last_rates: dict[Crew, float] = {}

    def empty_backlog(self, crew: Crew, limit: Limit) -> Result:
        """Sizes it by the crew's last run, so that each run takes about the limit's time."""
        expected = int(self._last_rates.get(crew, 0) * limit.seconds)
        records = min(max(expected, crew.min_backlog), MAX_BACKLOG)
        result = self.run(crew.workload, limit, f"-records={records}")
        self._last_rates[crew] = result["operations"] / result["seconds"]
        os.sync()
        return result


def play_queues(rounds: Rounds, home: Path, names: set[str], plan: Plan) -> None:
    if crews := [crew for name, crew in CREWS.items() if name in names]:
        _compare(rounds, home, crews, plan)
    if "scheduled" in names and "klamm" in rounds.outcomes:
        for number in range(rounds.count):
            rounds.announce(number, SCHEDULED.title, "klamm")
            rounds.add_alone("Scheduled delivery in klamm", _lateness(home / "scheduled", plan))


def _compare(rounds: Rounds, home: Path, crews: list[Crew], plan: Plan) -> None:
    with ExitStack() as cleanup:
        brokers = [
            cleanup.enter_context(closing(QueueBroker(kind, home / kind)))
            for kind in rounds.outcomes
        ]
        for broker in brokers:
            broker.start_afresh()
            broker.run(CREATE, plan.warm_up)
            say(f"Warming up {broker.kind}")
            for crew in islice(cycle(crews), plan.warm_up_runs[broker.kind]):
                broker.empty_backlog(crew, plan.warm_up)
        for number in range(rounds.count):
            for crew in crews:
                for broker, outcome in rounds.turns(brokers, number):
                    rounds.announce(number, crew.title, broker.kind)
                    result = broker.empty_backlog(crew, plan.measurement)
                    records, seconds = result["operations"], result["seconds"]
                    cpu, own_cpu = result["broker_cpu_seconds"], result["own_cpu_seconds"]
                    outcome.add(
                        {crew.rate_label: records / seconds, crew.cpu_label: cpu * 1e6 / records}
                    )
                    outcome.cores[crew.title] = Cores(cpu / seconds, own_cpu / seconds)


def _lateness(home: Path, plan: Plan) -> Figures:
    figures = {}
    with closing(LoneBroker("klamm", home)) as broker:
        for title, waiting in WAITING.items():
            broker.start_afresh()
            result = broker.run(SCHEDULED, plan.measurement, f"-records={waiting}")
            figures[LATENESS_LABELS[title]] = result["p99_millis"]
            figures[f"{title}, peak resident memory (MB)"] = broker.peak_megabytes()
    return figures
