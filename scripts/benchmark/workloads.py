"""The workloads, and the rows of the table that each one fills."""

from dataclasses import dataclass

LATENCY_RECORDS_PER_SECOND = 1000

# Figures by the label of their row.
Figures = dict[str, float]


@dataclass(frozen=True)
class Workload:
    title: str
    mode: str
    synced: bool = False

    def figures(self, result: dict[str, float]) -> Figures:
        """Turns the load generator's result into rows."""
        if self.mode == "latency":
            return {
                f"{self.title}, p50 (ms)": result["p50_millis"],
                f"{self.title}, p99 (ms)": result["p99_millis"],
            }
        gigabytes = result["bytes"] / 1e9
        return {
            f"{self.title} (MB/s)": gigabytes * 1000 / result["seconds"],
            f"{self.title}, broker CPU (s/GB)": result["broker_cpu_seconds"] / gigabytes,
        }


WORKLOADS = {
    "produce": Workload("Unsynced produce", "produce"),
    "produce-synced": Workload("Synced produce", "produce", synced=True),
    "tail": Workload("Tailing consume", "tail"),
    "backlog": Workload("Backlog consume", "backlog"),
    "latency": Workload("Unsynced end-to-end", "latency"),
    "latency-synced": Workload("Synced end-to-end", "latency", synced=True),
}


@dataclass(frozen=True)
class Plan:
    """How long one broker's turn runs. A run ends at its time or its bytes, whichever is first."""

    seconds: float
    max_bytes: int
    warm_up_runs: int
    warm_up_seconds: float
    warm_up_max_bytes: int


FULL = Plan(3, 2 * 10**9, warm_up_runs=12, warm_up_seconds=1.2, warm_up_max_bytes=10**9)
QUICK = Plan(1, 5 * 10**8, warm_up_runs=2, warm_up_seconds=0.5, warm_up_max_bytes=2 * 10**8)
