"""The ratios to Kafka that klamm aims for, by the label of their row."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from benchmark.rounds import Rounds

# From 1 up, more is better. Below it, less is.
TARGETS = {
    "Unsynced produce (MB/s)": 1.2,
    "Unsynced keyed produce (MB/s)": 2,
    "Synced keyed produce (MB/s)": 10,
    "Keyed produce, only klamm synced (MB/s)": 1,
    "Unsynced produce of JSON in lz4 (MB/s)": 1.2,
    "Unsynced produce of JSON in zstd (MB/s)": 1.2,
    "Unsynced replicated produce (MB/s)": 1.3,
    "Tailing consume (MB/s)": 1.2,
    "Tailing consume by ten groups (MB/s)": 1.2,
    "Backlog consume, both unchecked (MB/s)": 1,
    "Backlog consume, only klamm checking (MB/s)": 1,
    "End-to-end at half of Kafka's rate, p99 (ms)": 0.5,
    "End-to-end at half of Kafka's rate, p99.9 (ms)": 0.5,
    "Two steady producers, p99 (ms)": 0.33,
    "Two steady producers, p99.9 (ms)": 0.33,
    "Unsynced offset commits (commits/s)": 2,
    "Settling 200 members, classic (ms)": 0.5,
    "Settling 200 members, KIP-848 (ms)": 0.5,
    "Resident memory, peak (MB)": 0.2,
    "Resident memory, idle (MB)": 0.1,
    "Start to first acknowledged write (ms)": 0.05,
    "Start after kill -9 with 10 GB stored (ms)": 0.1,
    "10,000 partitions, creation (ms)": 0.25,
    "10,000 partitions, idle CPU (% of a core)": 0.25,
    "10,000 partitions, resident memory (MB)": 0.25,
    "10,000 partitions, failover (ms)": 0.25,
}


@dataclass(frozen=True)
class Standing:
    label: str
    target: float
    # klamm / Kafka, one for each round.
    ratios: list[float]

    def lead(self, ratio: float) -> float:
        """How many times better than Kafka that is."""
        return ratio if self.target >= 1 else 1 / ratio

    @property
    def verdict(self) -> str:
        lead = self.lead(median(self.ratios))
        return "met" if lead >= self.lead(self.target) else "missed" if lead >= 1 else "lost"


def standings(rounds: Rounds) -> Iterator[Standing]:
    """For the rows that were measured on both brokers."""
    if len(rounds.outcomes) == 2:
        for label, target in TARGETS.items():
            if label in rounds.outcomes["klamm"][0].figures:
                yield Standing(label, target, rounds.ratios(label))
