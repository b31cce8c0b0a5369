"""One broker under test, and the load generator's runs against it."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NoReturn

from harness.broker import ROOT, Broker, Kind

from benchmark.workloads import LATENCY_RECORDS_PER_SECOND, Limit, Workload

# Kafka would keep a deleted topic's files for a minute, and start no deletion for half a minute.
PROMPT_DELETION = {"log.segment.delete.delay.ms": 200, "log.initial.task.delay.ms": 1000}
IDLE_SECONDS = 1
DELETION_SECONDS = 3
EMPTY_BYTES = 200 * 10**6


class Contender:
    def __init__(self, kind: Kind, home: Path, loadgen: Path):
        self.kind = kind
        self._broker = Broker(kind, home, PROMPT_DELETION if kind == "kafka" else {})
        self._loadgen = loadgen
        self._topics = (f"bench-{number}" for number in count())

    @property
    def pid(self) -> int:
        assert self._broker.process
        return self._broker.process.pid

    def start_afresh(self) -> float:
        """Returns the seconds from starting on an empty directory to the first acked write."""
        self.stop()
        broker = self._broker
        if self.kind == "kafka":
            broker.properties.write_text("".join(f"{k}={v}\n" for k, v in broker.settings.items()))
            subprocess.run([ROOT / "scripts/kafka", "format", broker.properties], check=True)
        os.sync()
        command = self._command("first-write", synced=True)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as poller:
            assert poller.stdout
            poller.stdout.readline()
            started_at = time.time()
            try:
                broker.spawn()
                assert broker.process
                while poller.poll() is None and broker.process.poll() is None:
                    time.sleep(0.1)
            finally:
                poller.kill()
            if poller.wait() != 0:
                self._fail("start")
            acked_at: float = json.load(poller.stdout)["acked_at_unix"]
        return acked_at - started_at

    def stop(self) -> None:
        self._broker.kill()
        shutil.rmtree(self._broker.data, ignore_errors=True)

    def run(self, workload: Workload, limit: Limit) -> dict[str, float]:
        if shutil.disk_usage(self._broker.data).free < 2 * limit.bytes:
            sys.exit(f"Too little space is left in {self._broker.data}. Try --dir or fewer rounds.")
        command = [
            *self._command(workload.mode, workload.synced),
            f"-pid={self.pid}",
            f"-duration={limit.seconds}s",
            f"-max-bytes={limit.bytes}",
            f"-rate={LATENCY_RECORDS_PER_SECOND}",
        ]
        done = subprocess.run(command, stdout=subprocess.PIPE)
        if done.returncode != 0:
            self._fail(workload.title.lower())
        result: dict[str, float] = json.loads(done.stdout)
        return result

    def settle(self) -> None:
        """Keeps the next run from paying for the last one's deleted topic and dirty pages."""
        deadline = time.monotonic() + DELETION_SECONDS
        while self._stored_bytes() > EMPTY_BYTES and time.monotonic() < deadline:
            time.sleep(0.1)
        os.sync()

    def idle_megabytes(self) -> float:
        time.sleep(IDLE_SECONDS)
        return self._megabytes("VmRSS")

    def peak_megabytes(self) -> float:
        return self._megabytes("VmHWM")

    def _command(self, mode: str, synced: bool) -> list[str]:
        return [
            str(self._loadgen),
            f"-workload={mode}",
            f"-synced={synced}",
            f"-address={self._broker.address}",
            f"-topic={next(self._topics)}",
        ]

    def _stored_bytes(self) -> int:
        total = 0
        for directory, _, names in os.walk(self._broker.data):
            for name in names:
                with suppress(FileNotFoundError):
                    total += Path(directory, name).stat().st_blocks * 512
        return total

    def _megabytes(self, name: str) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        [kibibytes] = re.findall(rf"{name}:\s+(\d+)", status)
        return int(kibibytes) * 1024 / 1e6

    def _fail(self, what: str) -> NoReturn:
        log = self._broker.log.read_text()[-3000:]
        sys.exit(f"{self.kind} failed in {what}. Its log ends:\n{log}")
