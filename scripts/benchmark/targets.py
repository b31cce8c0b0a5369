"""What klamm aims for. Nearly all are ratios to Kafka, by the label of their row."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from benchmark import mirrors, operations, registry, tiers
from benchmark.default_rows import (
    BACKLOGS,
    BULK,
    IDLE_RATIO,
    ON_ONE_NODE,
    ON_THREE_NODES,
    WAITING,
    Row,
)
from benchmark.defaults import DISK, PEAK_MEMORY, SYNC_MICROS, SYNCED_RATE
from benchmark.queues import CREWS, LATENESS_LABELS
from benchmark.rounds import Rounds
from benchmark.workloads import LOGIN_LABELS, Fault, Outage

# Default against default.
CPU = 0.5
RATE = 1
BACKLOG_RATE = 1.2
REPLICATED_P99 = 0.25
# No broker that syncs can write faster than the disk does.
SHARE_OF_THE_DISK = 0.85
MEMORY = 1 / 6

# Where the client is the limit, it is enough for a queue to meet the target for CPU.
QUEUE_RATE = 2

LOGIN_CPU = 1

# klamm against itself: the most that each figure may be.
CEILINGS = {IDLE_RATIO: 1.2, mirrors.IDLE_LABEL: 2} | dict.fromkeys(LATENESS_LABELS.values(), 100)
CEILINGS |= {tiers.LATENCY: 1.2, tiers.PUTS: 100, tiers.GETS: 200, tiers.MEMORY: 128}
CEILINGS |= {registry.LOAD_SECONDS: 2, registry.LOAD_MEMORY: 200, registry.IDLE_MEMORY: 3}
CEILINGS |= {operations.SLOWEST_COMMAND: 1, operations.SLOWEST_PAGE: 1}
# And the least.
FLOORS = dict.fromkeys(tiers.READ_LABELS.values(), 0.8) | {tiers.REPLACEMENT: 10}
FLOORS |= {registry.LOOKUPS: 20_000, registry.ID_CHECK: 0.9}
FLOORS |= dict.fromkeys(operations.ACCOUNTING, 0.98)
FLOORS |= dict.fromkeys(operations.AGAINST_KCAT.values(), 1)

# From 1 up, more is better. Below it, less is.
TARGETS = {
    **{crew.rate_label: QUEUE_RATE for crew in CREWS.values()},
    **{crew.cpu_label: CPU for crew in CREWS.values()},
    **{backlog.rate_label: 3 for backlog in mirrors.BACKLOGS},
    **{backlog.cpu_label: 0.2 for backlog in mirrors.BACKLOGS},
    "Unsynced produce (MB/s)": 2,
    "Unsynced keyed produce (MB/s)": 3,
    "Synced keyed produce (MB/s)": 10,
    "Unsynced produce of JSON in lz4 (MB/s)": 1.2,
    "Unsynced produce of JSON in zstd (MB/s)": 1.2,
    "Unsynced replicated produce (MB/s)": 3,
    "Tailing consume (MB/s)": 2,
    "Tailing consume by ten groups (MB/s)": 2,
    "Backlog consume, only klamm checking (MB/s)": BACKLOG_RATE,
    "End-to-end at half of Kafka's rate, p99 (ms)": 0.5,
    "End-to-end at half of Kafka's rate, p99.9 (ms)": 0.5,
    "Two steady producers, p99 (ms)": 0.33,
    "Two steady producers, p99.9 (ms)": 0.33,
    "Unsynced offset commits (commits/s)": 2,
    "Settling 200 members, classic (ms)": 0.5,
    "Settling 200 members, KIP-848 (ms)": 0.5,
    "Resident memory, peak (MB)": MEMORY,
    "Produce under retention, peak resident memory (MB)": MEMORY,
    PEAK_MEMORY: MEMORY,
    "Resident memory, idle (MB)": 0.1,
    "Start to first acknowledged write (ms)": 0.05,
    "Start after kill -9 with 10 GB stored (ms)": 0.1,
    "10,000 partitions, creation (ms)": 0.25,
    "10,000 partitions, idle CPU (% of a core)": 0.25,
    "10,000 partitions, resident memory (MB)": 0.25,
    "10,000 partitions, failover (ms)": 0.25,
    **{
        f"{Outage(fault, raft_leader).title} (ms)": 0.2
        for fault in (Fault.PAUSE, Fault.SILENCE)
        for raft_leader in (False, True)
    },
}


@dataclass(frozen=True)
class Standing:
    label: str
    target: float
    more_is_better: bool
    # klamm / Kafka, one for each round.
    ratios: list[float]

    def lead(self, ratio: float) -> float:
        """How many times better than Kafka that is."""
        return ratio if self.more_is_better else 1 / ratio

    @property
    def verdict(self) -> str:
        lead = self.lead(median(self.ratios))
        return "met" if lead >= self.lead(self.target) else "missed" if lead >= 1 else "lost"


def standings(rounds: Rounds) -> Iterator[Standing]:
    """For the rows that were measured on both brokers, in the order of their table."""
    if len(rounds.outcomes) < 2:
        return
    measured = rounds.outcomes["klamm"][0].figures
    rates = {label: target for label, target in TARGETS.items() if target >= 1}
    costs = {label: target for label, target in TARGETS.items() if target < 1}
    costs |= dict.fromkeys(LOGIN_LABELS.values(), LOGIN_CPU)
    for row in (ON_ONE_NODE | ON_THREE_NODES).values():
        costs |= _default_costs(row)
        if row.read_title:
            is_backlog = row in (*BACKLOGS.values(), BULK["generator-large"])
            rates[row.rate_label_of(row.read_title)] = BACKLOG_RATE if is_backlog else RATE
        if row.shows_writes and row.rate_label_of(row.title) in measured:
            rates[row.rate_label_of(row.title)] = _default_write_rate(rounds, row)
    targets = costs | rates
    for label in measured:
        if label in targets:
            yield Standing(label, targets[label], label in rates, rounds.ratios(label))


def _default_costs(row: Row) -> dict[str, float]:
    cpu = {
        f"{title}, broker CPU ({unit})": CPU
        for title in (row.title, row.read_title)
        for unit in ("s/GB", "µs/record")
    }
    return cpu | {
        f"{row.title}, p99 (ms)": REPLICATED_P99,
        f"{row.title}, peak resident memory (MB)": MEMORY,
    }


def _default_write_rate(rounds: Rounds, row: Row) -> float:
    """Kafka's rate, unless the disk of the same round rules that out for a broker that syncs."""
    targets = []
    for kafka, disk in zip(rounds.outcomes["kafka"], rounds.alone[DISK], strict=True):
        rate = kafka.figures[row.rate_label_of(row.title)]
        if row is WAITING:
            # Each record may take Kafka's time and one sync.
            targets.append(1 / (1 + rate * disk[SYNC_MICROS] / 1e6))
        elif row.counts_records:
            targets.append(RATE)
        else:
            targets.append(min(RATE, SHARE_OF_THE_DISK * disk[SYNCED_RATE] / rate))
    return median(targets)
