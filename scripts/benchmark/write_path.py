"""The write path under ordinary clients: steady latency, and what retention costs klamm."""

from dataclasses import replace
from pathlib import Path

from benchmark.contender import Contender
from benchmark.default_rows import WAITING
from benchmark.memory import ready_memory
from benchmark.rounds import Rounds, warm_up
from benchmark.schedule import lone_brokers
from benchmark.workloads import BY_DEFAULT, RECORD_BYTES, Figures, Limit, Plan, Result, Workload

RETENTION_BYTES = 64 << 20
PAGE_BYTES = 4096
RETAINED = f"-retention-bytes={RETENTION_BYTES}"
EXCESS = "peak disk use beyond 1.3 times the live bytes (MB)"

STEADY = Workload("Two steady producers", "steady", BY_DEFAULT, ("-producers=2", "-rate=10000"))
EAGER = replace(STEADY, title="The same without linger", flags=(*STEADY.flags, "-no-linger"))
TRICKLE = Workload(
    "25 MB/s beside 5,000 trickling partitions",
    "trickle",
    BY_DEFAULT,
    (RETAINED, "-partitions=5000", "-rate=25000"),
)
ONE_AT_A_TIME = {
    size: Workload(
        f"{size // 1024} KiB batches, one at a time",
        "waiting",
        BY_DEFAULT,
        (*WAITING.flags, RETAINED, f"-value-bytes={size}"),
    )
    for size in (1024, 16384)
}


def play_write_path(rounds: Rounds, home: Path, plan: Plan) -> None:
    with lone_brokers(rounds, home) as brokers:
        for broker in brokers:
            broker.start_afresh()
        runs = {kind: count // 3 for kind, count in plan.warm_up_runs.items()}
        warm_up(brokers, [STEADY, EAGER], replace(plan, warm_up_runs=runs))
        for number in range(rounds.count):
            for broker, outcome in rounds.turns(brokers, number):
                rounds.announce(number, "The write path", broker.kind)
                outcome.add(_compared(broker, plan))
                if broker.kind == "klamm":
                    rounds.add_alone("klamm at retention.bytes", _under_retention(broker, plan))


def _run(broker: Contender, workload: Workload, limit: Limit) -> Result:
    with ready_memory(limit.cache_bytes):
        result = broker.run(workload, limit)
    broker.settle()
    return result


def _compared(broker: Contender, plan: Plan) -> Figures:
    """With each broker's default, so only klamm syncs."""
    figures = {}
    for workload in STEADY, EAGER:
        result = _run(broker, workload, Limit(plan.measurement.seconds * 4 / 3, 10**8))
        for name, key in ("p50", "p50"), ("p99", "p99"), ("p99.9", "p999"):
            figures[f"{workload.title}, {name} (ms)"] = result[f"{key}_millis"]
    return figures


def _under_retention(broker: Contender, plan: Plan) -> Figures:
    figures: Figures = {}
    for size, workload in ONE_AT_A_TIME.items():
        result = _run(broker, workload, Limit(plan.measurement.seconds * 2, 10 * RETENTION_BYTES))
        # Each sync writes its last page again, and so one page more than its bytes need.
        padding = result["operations"] * PAGE_BYTES
        figures |= {
            f"{workload.title}, bytes written beyond padding / received": (
                (result["disk_bytes"] - padding) / result["bytes"]
            ),
            f"{workload.title}, broker CPU (µs/batch)": (
                result["broker_cpu_seconds"] * 1e6 / result["operations"]
            ),
        }
        if size > RECORD_BYTES:
            figures[f"{workload.title}, {EXCESS}"] = _excess_megabytes(result)
    result = _run(broker, TRICKLE, Limit(plan.measurement.seconds * 5, 10**9))
    return figures | {
        f"{TRICKLE.title}, bytes written / received": result["disk_bytes"] / result["bytes"],
        f"{TRICKLE.title}, {EXCESS}": _excess_megabytes(result),
        f"{TRICKLE.title}, p99 (ms)": result["p99_millis"],
    }


def _excess_megabytes(result: Result) -> float:
    return float(result["peak_stored_bytes"] - 1.3 * result["retained_bytes"]) / 1e6
