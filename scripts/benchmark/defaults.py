"""Default against default: each broker and each client on its own defaults, so only klamm syncs."""

import json
import os
import subprocess
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from benchmark.contender import Contender
from benchmark.default_rows import IDLE, IDLE_RATIO, ON_ONE_NODE, ON_THREE_NODES, WAITING, Row
from benchmark.memory import ready_memory
from benchmark.rounds import Rounds, say, warm_up
from benchmark.schedule import lone_brokers, running_trios
from benchmark.size import WIDE
from benchmark.trio import Trio
from benchmark.workloads import RECORD_BYTES, Limit, Plan, Result, Workload, megabytes_per_second

DISK = "The disk's own limit"
SYNC_MICROS = "A synced write of 1 KiB (µs)"
SYNCED_RATE = "Synced writes of 2 MiB (MB/s)"
BULK_WRITE_BYTES = 2 << 20
PEAK_MEMORY = "Resident memory, peak over these rows (MB)"
FEW_PARTITIONS = 10


def play_defaults(
    rounds: Rounds, home: Path, names: set[str], plan: Plan, cluster_plan: Plan
) -> None:
    if rows := [row for name, row in ON_ONE_NODE.items() if name in names]:
        _play_one_node(rounds, home / "one", rows, plan)
    if rows := [row for name, row in ON_THREE_NODES.items() if name in names]:
        with running_trios(rounds, home / "three", relayed=False) as trios:
            workloads: list[Workload] = [*rows]
            warm_up(trios, workloads, cluster_plan)
            for number in range(rounds.count):
                rounds.measure(trios, workloads, cluster_plan, number)
    if IDLE in names and "klamm" in rounds.outcomes:
        for _ in range(rounds.count):
            _play_idle_partitions(rounds, home / "idle", plan)


def _play_one_node(rounds: Rounds, home: Path, rows: Sequence[Row], plan: Plan) -> None:
    with lone_brokers(rounds, home) as brokers:
        for broker in brokers:
            if any(row.over_tls for row in rows):
                broker.add_tls_listener()
            broker.start_afresh()
            say(f"{broker.kind} started as process {broker.pids[0]}")
        warm_up(brokers, [*rows], plan)
        for number in range(rounds.count):
            _measure_the_disk(rounds, home, plan.measurement)
            rounds.measure(brokers, [*rows], plan, number)
            for broker, outcome in rounds.turns(brokers, number):
                outcome.figures[PEAK_MEMORY] = broker.peak_megabytes()


def _measure_the_disk(rounds: Rounds, home: Path, limit: Limit) -> None:
    def plain_loop(write_bytes: int, seconds: float) -> Result:
        flags = f"-value-bytes={write_bytes}", f"-duration={seconds}s", f"-max-bytes={limit.bytes}"
        command = [os.environ["LOADGEN"], "-workload=disk", *flags]
        result: Result = json.loads(subprocess.check_output(command, cwd=home))
        os.sync()
        return result

    small = plain_loop(RECORD_BYTES, limit.seconds / 3)
    with ready_memory(limit.cache_bytes):
        large = plain_loop(BULK_WRITE_BYTES, limit.seconds)
    figures = {
        SYNC_MICROS: small["seconds"] * 1e6 / small["operations"],
        SYNCED_RATE: megabytes_per_second(large),
    }
    rounds.add_alone(DISK, figures)


def _play_idle_partitions(rounds: Rounds, home: Path, plan: Plan) -> None:
    """Only klamm, since Kafka takes most of a minute to create as many."""

    def micros_per_write(trio: Contender, added_partitions: int) -> float:
        say(f"klamm: adding {added_partitions:,} idle partitions")
        trio.run(WIDE, Limit(0, 0), f"-partitions={added_partitions}")
        say(f"klamm: {WAITING.title}")
        result = trio.run(WAITING, plan.measurement)
        return float(result["broker_cpu_seconds"] * 1e6 / result["operations"])

    with closing(Trio("klamm", home, relayed=False)) as trio:
        trio.start()
        say(f"klamm started as processes {', '.join(map(str, trio.pids))}")
        trio.run(WAITING, plan.warm_up)
        few = micros_per_write(trio, FEW_PARTITIONS)
        many = micros_per_write(trio, plan.many_partitions - FEW_PARTITIONS)
    figures = {
        f"Beside {FEW_PARTITIONS} idle partitions (µs)": few,
        f"Beside {plan.many_partitions:,} idle partitions (µs)": many,
        IDLE_RATIO: many / few,
    }
    rounds.add_alone("klamm's CPU for a replicated write", figures)
