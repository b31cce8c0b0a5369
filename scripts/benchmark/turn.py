"""One broker's turn: a start on an empty directory, a warm-up, then each workload once."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, cycle, islice
from pathlib import Path
from typing import NamedTuple

from harness.broker import ROOT, Broker, Kind

from benchmark.workloads import LATENCY_RECORDS_PER_SECOND, Figures, Plan, Workload

# Kafka would keep a deleted topic's files for a minute, and start no deletion for half a minute.
PROMPT_DELETION = {"log.segment.delete.delay.ms": 200, "log.initial.task.delay.ms": 1000}
IDLE_SECONDS = 1
DELETION_SECONDS = 3
EMPTY_BYTES = 200 * 10**6


class Cores(NamedTuple):
    """How many cores were kept busy, on average."""

    broker: float
    generator: float


@dataclass
class Outcome:
    figures: Figures = field(default_factory=dict)
    cores: dict[str, Cores] = field(default_factory=dict)


class Turn:
    def __init__(self, kind: Kind, home: Path, loadgen: Path):
        self._broker = Broker(kind, home, PROMPT_DELETION if kind == "kafka" else {})
        self._loadgen = loadgen
        self._topics = (f"bench-{number}" for number in count())

    def play(self, workloads: list[Workload], plan: Plan) -> Outcome:
        try:
            return self._play(workloads, plan)
        except subprocess.CalledProcessError:
            log = self._broker.log.read_text()[-3000:]
            sys.exit(f"The run against {self._broker.kind} failed. Its log ends:\n{log}")
        finally:
            self._broker.kill()

    def _play(self, workloads: list[Workload], plan: Plan) -> Outcome:
        start_seconds = self._start()
        time.sleep(IDLE_SECONDS)
        idle_megabytes = self._megabytes("VmRSS")
        for workload in islice(cycle(workloads), plan.warm_up_runs):
            self._run(workload, plan.warm_up_seconds, plan.warm_up_max_bytes)

        outcome = Outcome()
        for workload in workloads:
            self._settle()
            self._say(f"measuring {workload.title.lower()}")
            result = self._run(workload, plan.seconds, plan.max_bytes)
            outcome.figures |= workload.figures(result)
            outcome.cores[workload.title] = Cores(
                result["broker_cpu_seconds"] / result["seconds"],
                result["own_cpu_seconds"] / result["seconds"],
            )
        outcome.figures["Resident memory, idle (MB)"] = idle_megabytes
        if workloads:
            outcome.figures["Resident memory, peak (MB)"] = self._megabytes("VmHWM")
        outcome.figures["Start to first acknowledged write (ms)"] = start_seconds * 1000
        return outcome

    def _start(self) -> float:
        """Returns the seconds from starting the process to the first acknowledged write."""
        broker = self._broker
        if broker.kind == "kafka":
            broker.properties.write_text("".join(f"{k}={v}\n" for k, v in broker.settings.items()))
            subprocess.run([ROOT / "scripts/kafka", "format", broker.properties], check=True)
        os.sync()
        command = self._command("first-write", synced=True)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as poller:
            assert poller.stdout
            poller.stdout.readline()
            started_at = time.time()
            broker.spawn()
            assert broker.process
            while poller.poll() is None and broker.process.poll() is None:
                time.sleep(0.1)
            poller.kill()
            if poller.wait() != 0:
                raise subprocess.CalledProcessError(poller.returncode, command)
            acked_at: float = json.load(poller.stdout)["acked_at_unix"]
        self._say(f"started as process {self._pid}")
        return acked_at - started_at

    def _run(self, workload: Workload, seconds: float, max_bytes: int) -> dict[str, float]:
        command = [
            *self._command(workload.mode, workload.synced),
            f"-pid={self._pid}",
            f"-duration={seconds}s",
            f"-max-bytes={max_bytes}",
            f"-rate={LATENCY_RECORDS_PER_SECOND}",
        ]
        result: dict[str, float] = json.loads(subprocess.check_output(command))
        return result

    def _command(self, mode: str, synced: bool) -> list[str]:
        return [
            str(self._loadgen),
            f"-workload={mode}",
            f"-synced={synced}",
            f"-address={self._broker.address}",
            f"-topic={next(self._topics)}",
        ]

    def _settle(self) -> None:
        """Keeps a measurement from paying for the deletions and dirty pages of the one before."""
        deadline = time.monotonic() + DELETION_SECONDS
        while self._stored_bytes() > EMPTY_BYTES and time.monotonic() < deadline:
            time.sleep(0.1)
        os.sync()

    def _stored_bytes(self) -> int:
        total = 0
        for directory, _, names in os.walk(self._broker.data):
            for name in names:
                with suppress(FileNotFoundError):
                    total += Path(directory, name).stat().st_blocks * 512
        return total

    def _megabytes(self, name: str) -> float:
        status = Path(f"/proc/{self._pid}/status").read_text()
        [kibibytes] = re.findall(rf"{name}:\s+(\d+)", status)
        return int(kibibytes) * 1024 / 1e6

    @property
    def _pid(self) -> int:
        assert self._broker.process
        return self._broker.process.pid

    def _say(self, text: str) -> None:
        print(f"  {self._broker.kind}: {text}", file=sys.stderr)
