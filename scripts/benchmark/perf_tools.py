"""Kafka's own perf tools, as a check on the load generator. Their JVM takes most of the machine."""

import re
import subprocess
from pathlib import Path

from harness.broker import ROOT

from benchmark.lone import LoneBroker
from benchmark.rounds import Rounds, touch_memory, warm_up
from benchmark.schedule import lone_brokers
from benchmark.workloads import LONE, RECORD_BYTES, Figures, Plan

UNSYNCED = f"flush.messages={2**63 - 1}"


def play_perf_tools(rounds: Rounds, home: Path, plan: Plan) -> None:
    with lone_brokers(rounds, home) as brokers:
        for broker in brokers:
            broker.start_afresh()
        warm_up(brokers, [LONE["produce"], LONE["backlog"]], plan)
        for number in range(rounds.count):
            for broker, outcome in rounds.turns(brokers, number):
                rounds.announce(number, "Kafka's perf tools", broker.kind)
                touch_memory(plan.measurement.cache_bytes)
                outcome.add(_measure(broker, f"perf-{number}", plan.measurement.bytes))
                broker.settle()


def _measure(broker: LoneBroker, topic: str, size: int) -> Figures:
    def tool(name: str, *arguments: object) -> str:
        target = "--bootstrap-server", broker.address, "--topic", topic
        command = [ROOT / "scripts/kafka", name, *target, *arguments]
        return subprocess.check_output([*map(str, command)], text=True)

    records = size // RECORD_BYTES
    tool("topics", "--create", "--partitions", 16, "--config", UNSYNCED)
    printed = tool(
        "producer-perf-test",
        *("--num-records", records, "--record-size", RECORD_BYTES, "--throughput", -1),
        *("--command-property", "batch.size=262144"),
    )
    [produced] = re.findall(
        rf"^{records} records sent, ([\d.]+) records/sec", printed, re.MULTILINE
    )
    names, values = tool("consumer-perf-test", "--num-records", records).splitlines()[-2:]
    consumed = dict(zip(names.split(", "), values.split(", "), strict=True))
    assert int(consumed["data.consumed.in.nMsg"]) == records, consumed
    tool("topics", "--delete")
    megabytes = RECORD_BYTES / 1e6
    return {
        "producer-perf-test, unsynced (MB/s)": float(produced) * megabytes,
        "consumer-perf-test (MB/s)": float(consumed["fetch.nMsg.sec"]) * megabytes,
    }
