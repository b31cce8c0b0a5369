"""What klamm is held to without Kafka: the machine's limit, and its own figures when small."""

import json
import os
import subprocess
from contextlib import closing
from pathlib import Path

from benchmark.lone import LoneBroker
from benchmark.memory import ready_memory
from benchmark.rounds import Rounds, say
from benchmark.size import AT_REST, WIDE
from benchmark.workloads import Figures, Plan, Workload

AGED = Workload("Growth", "aged")


def play_machine(rounds: Rounds, home: Path, plan: Plan) -> None:
    command = [os.environ["LOADGEN"], "-workload=copy", f"-max-bytes={plan.measurement.bytes}"]
    for _ in range(rounds.count):
        os.sync()
        with ready_memory(plan.measurement.cache_bytes):
            result = json.loads(subprocess.check_output(command, cwd=home))
        figures = {
            "From sockets to files (MB/s)": result["copy_in_rate"],
            "From files to sockets (MB/s)": result["copy_out_rate"],
        }
        rounds.add_alone("A plain copy, with no broker", figures)


def play_growth(rounds: Rounds, home: Path, plan: Plan) -> None:
    def rates(stored_bytes: int, partitions: int) -> Figures:
        say(f"klamm with {stored_bytes / 1e9:g} GB in {partitions} partitions")
        broker.start_afresh()
        flags = f"-stored-bytes={stored_bytes}", f"-partitions={partitions}"
        with ready_memory(stored_bytes + plan.measurement.cache_bytes):
            result = broker.run(AGED, plan.measurement, *flags)
        return {
            "produce": result["bytes"] / result["seconds"],
            "random reads": result["reads_per_second"],
        }

    much, little = plan.stored_bytes, plan.stored_bytes // 10
    larger = {
        f"{much / 1e9:g} GB / {little / 1e9:g} GB": (much, 100),
        "1,000 partitions / 100": (little, 1000),
    }
    with closing(LoneBroker("klamm", home)) as broker:
        for _ in range(rounds.count):
            small = rates(little, 100)
            figures = {
                f"{title}, {name}": rate / small[name]
                for title, sizes in larger.items()
                for name, rate in rates(*sizes).items()
            }
            rounds.add_alone("Rates as klamm grows", figures)


def play_widest(rounds: Rounds, home: Path, plan: Plan) -> None:
    partitions = 10 * plan.many_partitions
    with closing(LoneBroker("klamm", home)) as broker:
        for _ in range(rounds.count):
            broker.start_afresh()
            result = broker.run(WIDE, AT_REST, f"-partitions={partitions}")
            figures = {
                "Creation (ms)": result["ready_millis"],
                "Idle CPU (% of a core)": result["broker_cpu_seconds"] / result["seconds"] * 100,
                "Resident memory, peak (MB)": broker.peak_megabytes(),
            }
            rounds.add_alone(f"klamm with {partitions:,} partitions", figures)
