"""The workloads, and the rows of the table that each one fills."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from harness.broker import Kind

# The value of `Workload.synced` for each broker's default: klamm syncs, and Kafka does not.
BY_DEFAULT = None
RECORD_BYTES = 1024

# What the load generator prints: numbers, and under "read" a further result.
Result = dict[str, Any]
# Figures by the label of their row.
Figures = dict[str, float]


def megabytes_per_second(result: Result) -> float:
    return float(result["bytes"] / 1e6 / result["seconds"])


@dataclass(frozen=True)
class Workload:
    title: str
    mode: str
    synced: bool | None = False
    flags: tuple[str, ...] = ()
    # Its producers keep to half the rate that Kafka had in this workload, in the same round.
    paced_by: "Workload | None" = None
    # klamm runs it on a new broker with these.
    klamm_settings: tuple[tuple[str, str], ...] = ()
    over_tls: bool = False

    @property
    def rate_label(self) -> str:
        return f"{self.title} (MB/s)"

    @property
    def has_retention(self) -> bool:
        return self.mode == "retention" or any("-retention-bytes" in flag for flag in self.flags)

    def limit(self, plan: "Plan") -> "Limit":
        return plan.retention if self.mode == "retention" else plan.measurement

    def warm_up_limit(self, plan: "Plan") -> "Limit":
        return plan.warm_up

    def timed_parts(self, result: Result) -> dict[str, Result]:
        """What was timed apart, by its title."""
        return {self.title: result}

    def memory_figures(self, result: Result) -> Figures:
        if self.mode != "retention":
            return {}
        return {f"{self.title}, peak resident memory (MB)": result["peak_resident_megabytes"]}

    def figures(self, result: Result) -> Figures:
        """Turns the load generator's result into rows."""
        if self.mode.startswith("latency"):
            return {
                f"{self.title}, p50 (ms)": result["p50_millis"],
                f"{self.title}, p99 (ms)": result["p99_millis"],
            } | ({f"{self.title}, p99.9 (ms)": result["p999_millis"]} if self.paced_by else {})
        if self.mode.startswith("settle"):
            groups = result["operations"]
            return {
                f"{self.title} (ms)": result["seconds"] * 1000 / groups,
                f"{self.title}, broker CPU (ms)": result["broker_cpu_seconds"] * 1000 / groups,
            }
        if self.mode == "offsets":
            commits = result["operations"]
            return {
                f"{self.title} (commits/s)": commits / result["seconds"],
                f"{self.title}, broker CPU (µs/commit)": result["broker_cpu_seconds"]
                / (commits / 1e6),
            }
        if self.mode == "transactions":
            commits = result["operations"]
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
                self.rate_label: megabytes_per_second(result),
                f"{self.title}, rate of the last tenth / the second": result["second_lap_seconds"]
                / result["last_lap_seconds"],
                f"{self.title}, peak disk use / the limits": result["peak_stored_bytes"]
                / result["retained_bytes"],
                f"{self.title}, bytes written / received": result["disk_bytes"] / result["bytes"],
            } | self.memory_figures(result)
        return {
            self.rate_label: megabytes_per_second(result),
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


TAIL = Workload("Tailing consume", "tail")
LONE = {
    "produce": Workload("Unsynced produce", "produce"),
    "produce-synced": Workload("Synced produce", "produce", synced=True),
    "tail": TAIL,
    "tail-ten": Workload("Tailing consume by ten groups", "tail", flags=("-groups=10",)),
    "backlog": Workload("Backlog consume, only klamm checking", "backlog", flags=("-rate=50000",)),
    "backlog-unchecked": Workload(
        "Backlog consume, both unchecked",
        "backlog",
        flags=("-rate=50000",),
        klamm_settings=(("fetch.check.crcs", "false"),),
    ),
    "latency": Workload("Unsynced end-to-end", "latency"),
    "latency-synced": Workload("Synced end-to-end", "latency", synced=True),
    "latency-loaded": Workload("End-to-end at half of Kafka's rate", "latency-bulk", paced_by=TAIL),
    "retention": Workload("Produce under retention", "retention"),
}
KEYED = ("-shape=keyed",)
SHAPES = {
    "keyed": Workload("Unsynced keyed produce", "produce", flags=KEYED),
    "keyed-synced": Workload("Synced keyed produce", "produce", True, KEYED),
    "lz4": Workload("Unsynced produce of JSON in lz4", "produce", flags=("-shape=lz4",)),
    "zstd": Workload("Unsynced produce of JSON in zstd", "produce", flags=("-shape=zstd",)),
}
CONSUMER_GROUPS = {
    "offsets": Workload("Unsynced offset commits", "offsets"),
    "offsets-synced": Workload("Synced offset commits", "offsets", synced=True),
    "settle-classic": Workload("Settling 200 members, classic", "settle-classic"),
    "settle-consumer": Workload("Settling 200 members, KIP-848", "settle-consumer"),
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
EIGHT = ("-transactors=8",)
LONE_TRANSACTIONS = {
    "commit": Workload("Synced transactions of 8 producers", "transactions", True, EIGHT),
    "commit-single": Workload("Synced transactions of 1 producer", "transactions", True),
}
REPLICATED_TRANSACTIONS = {
    "commit-replicated": Workload(
        "Synced replicated transactions of 8 producers", "transactions", True, EIGHT
    ),
}
QUOTAS = {"throttle": Workload("Throttled clients and their neighbour", "quotas")}
WAYS_IN = "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI"
LOGIN_LABELS = {
    name: f"Login by {name}, broker CPU (µs)"
    for name in (*WAYS_IN, "delegation token", "certificate")
}
GROUPS = {
    "lone": [*LONE, "start"],
    "storage": ["write-path"],
    "shapes": [*SHAPES],
    "groups": [*CONSUMER_GROUPS],
    "size": ["restart", "wide", "wide-failover"],
    "cluster": [*REPLICATED, *SUSTAINED, *FAULTS],
    "transactions": [*LONE_TRANSACTIONS, *REPLICATED_TRANSACTIONS],
    "quotas": [*QUOTAS],
    "security": ["logins"],
    "alone": ["machine", "growth", "widest", "scrape", "instructions"],
}


@dataclass(frozen=True)
class Limit:
    """A run ends at whichever it reaches first."""

    seconds: float
    bytes: int

    @property
    def cache_bytes(self) -> int:
        """The page cache that one copy of the run's records may take, with a margin."""
        return self.bytes * 3 // 2


@dataclass(frozen=True)
class Plan:
    measurement: Limit
    warm_up: Limit
    warm_up_runs: dict[Kind, int]
    sustained: Limit = Limit(30, 15 * 10**9)
    stored_bytes: int = 10**10
    many_partitions: int = 10_000
    logins: int = 300
    # Ten times the sum of the partitions' size limits, however long that takes.
    retention: Limit = Limit(120, 20 * 10**9)


# On two cores, Kafka's JIT compiler needs about 30 such runs before its figures level off.
FULL = Plan(Limit(3, 2 * 10**9), Limit(1.2, 10**9), {"klamm": 6, "kafka": 36})
# The limits count each record once, and a cluster stores it three times.
FULL_CLUSTER = Plan(Limit(3, 10**9), Limit(2, 5 * 10**8), {"klamm": 2, "kafka": 20})
# Fewer workloads share these runs.
FULL_APART = Plan(FULL.measurement, FULL.warm_up, {"klamm": 2, "kafka": 20})
# A transaction waits for several syncs, so Kafka's code takes longer to get hot.
FULL_TRANSACTIONS = Plan(Limit(4, 5 * 10**8), Limit(10, 10**9), {"klamm": 1, "kafka": 7})
# Only the time ends these runs, which last about three times as long as their limit.
FULL_QUOTAS = Plan(Limit(8, 2 * 10**9), Limit(4, 2 * 10**9), {"klamm": 1, "kafka": 4})
# Kafka warms up once on each usual row. Most rows write and then read, so a run outlasts its limit.
FULL_DEFAULTS = Plan(Limit(1.2, 8 * 10**8), Limit(1, 5 * 10**8), {"klamm": 2, "kafka": 18})
FULL_DEFAULTS_CLUSTER = Plan(
    FULL_DEFAULTS.measurement, FULL_DEFAULTS.warm_up, {"klamm": 1, "kafka": 6}
)
# A queue's run lasts about as long as its limit, and each row has its turn in the warm-up.
FULL_QUEUES = Plan(Limit(2, 2 * 10**8), Limit(2, 2 * 10**8), {"klamm": 6, "kafka": 24})
QUICK = Plan(
    Limit(1, 5 * 10**8),
    Limit(0.5, 2 * 10**8),
    {"klamm": 1, "kafka": 2},
    sustained=Limit(5, 10**9),
    stored_bytes=10**9,
    many_partitions=1000,
    logins=20,
    retention=Limit(60, 10**9),
)
