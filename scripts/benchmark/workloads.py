"""The workloads, and the rows of the table that each one fills."""

from dataclasses import dataclass
from enum import Enum

from harness.broker import Kind

LATENCY_RECORDS_PER_SECOND = 1000

# What the load generator prints.
Result = dict[str, float]
# Figures by the label of their row.
Figures = dict[str, float]


@dataclass(frozen=True)
class Workload:
    title: str
    mode: str
    synced: bool = False
    transactors: int = 1

    def figures(self, result: Result) -> Figures:
        """Turns the load generator's result into rows."""
        if self.mode == "latency":
            return {
                f"{self.title}, p50 (ms)": result["p50_millis"],
                f"{self.title}, p99 (ms)": result["p99_millis"],
            }
        if self.mode == "transactions":
            commits = result["transactions"]
            return {
                f"{self.title} (commits/s)": commits / result["seconds"],
                f"{self.title}, p50 (ms)": result["p50_millis"],
                f"{self.title}, p99 (ms)": result["p99_millis"],
                f"{self.title}, broker CPU (ms/commit)": result["broker_cpu_seconds"]
                / (commits / 1000),
            }
        if self.mode == "quotas":
            return {
                "Throttled produce, rate / quota": result["produce_share"],
                "Throttled consume, rate / quota": result["fetch_share"],
                "Their neighbour, rate beside them / alone": result["neighbour_share"],
            }
        gigabytes = result["bytes"] / 1e9
        if self.mode == "retention":
            return {
                f"{self.title} (MB/s)": gigabytes * 1000 / result["seconds"],
                f"{self.title}, rate of the last tenth / the second": result["second_lap_seconds"]
                / result["last_lap_seconds"],
                f"{self.title}, peak disk use / the limits": result["peak_stored_bytes"]
                / result["retained_bytes"],
            }
        return {
            f"{self.title} (MB/s)": gigabytes * 1000 / result["seconds"],
            f"{self.title}, broker CPU (s/GB)": result["broker_cpu_seconds"] / gigabytes,
        }


class Fault(Enum):
    KILL = "kill -9"
    PAUSE = "SIGSTOP"
    SILENCE = "a silent link"


@dataclass(frozen=True)
class Outage:
    """A fault strikes a partition's leader, which is the Raft leader too, or is not."""

    fault: Fault
    raft_leader: bool

    @property
    def title(self) -> str:
        role = "leader" if self.raft_leader else "follower"
        return f"Write outage after {self.fault.value}, Raft {role}"

    def figures(self, result: Result) -> Figures:
        return {f"{self.title} (ms)": result["outage_millis"]}


LONE = {
    "produce": Workload("Unsynced produce", "produce"),
    "produce-synced": Workload("Synced produce", "produce", synced=True),
    "tail": Workload("Tailing consume", "tail"),
    "backlog": Workload("Backlog consume", "backlog"),
    "latency": Workload("Unsynced end-to-end", "latency"),
    "latency-synced": Workload("Synced end-to-end", "latency", synced=True),
    "retention": Workload("Produce under retention", "retention"),
}
REPLICATED = {
    "replicated": Workload("Unsynced replicated produce", "replicated"),
    "replicated-synced": Workload("Synced replicated produce", "replicated", synced=True),
}
SUSTAINED = {
    "sustained": Workload("Unsynced replicated produce, sustained", "replicated"),
    "sustained-synced": Workload("Synced replicated produce, sustained", "replicated", synced=True),
}
FAULTS = {fault.name.lower(): fault for fault in Fault}
LONE_TRANSACTIONS = {
    "commit": Workload("Synced transactions of 8 producers", "transactions", True, 8),
    "commit-single": Workload("Synced transactions of 1 producer", "transactions", True, 1),
}
REPLICATED_TRANSACTIONS = {
    "commit-replicated": Workload(
        "Synced replicated transactions of 8 producers", "transactions", True, 8
    ),
}
QUOTAS = {"throttle": Workload("Throttled clients and their neighbour", "quotas")}
GROUPS = {
    "lone": [*LONE, "start"],
    "cluster": [*REPLICATED, *SUSTAINED, *FAULTS],
    "transactions": [*LONE_TRANSACTIONS, *REPLICATED_TRANSACTIONS],
    "quotas": [*QUOTAS],
    "monitoring": ["scrape"],
}


@dataclass(frozen=True)
class Limit:
    """A run ends at whichever it reaches first."""

    seconds: float
    bytes: int


@dataclass(frozen=True)
class Plan:
    measurement: Limit
    warm_up: Limit
    warm_up_runs: dict[Kind, int]
    sustained: Limit = Limit(30, 15 * 10**9)
    # Ten times the sum of the partitions' size limits, however long that takes.
    retention: Limit = Limit(120, 20 * 10**9)

    def limit_of(self, workload: Workload) -> Limit:
        return self.retention if workload.mode == "retention" else self.measurement


# On two cores, Kafka's JIT compiler needs about 30 such runs before its figures level off.
FULL = Plan(Limit(3, 2 * 10**9), Limit(1.2, 10**9), {"klamm": 6, "kafka": 36})
# The limits count each record once, and a cluster stores it three times.
FULL_CLUSTER = Plan(Limit(3, 10**9), Limit(2, 5 * 10**8), {"klamm": 2, "kafka": 20})
# A transaction waits for several syncs, so Kafka's code takes longer to get hot.
FULL_TRANSACTIONS = Plan(Limit(4, 5 * 10**8), Limit(10, 10**9), {"klamm": 1, "kafka": 7})
# Only the time ends these runs, which last about three times as long as their limit.
FULL_QUOTAS = Plan(Limit(8, 2 * 10**9), Limit(4, 2 * 10**9), {"klamm": 1, "kafka": 4})
QUICK = Plan(
    Limit(1, 5 * 10**8),
    Limit(0.5, 2 * 10**8),
    {"klamm": 1, "kafka": 2},
    Limit(5, 10**9),
    Limit(60, 10**9),
)
