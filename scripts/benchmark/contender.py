"""The processes of one broker or cluster under test, and the load generator's runs against them."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NoReturn

from harness.broker import Broker, Kind

from benchmark.workloads import BY_DEFAULT, Limit, Result, Workload

# Kafka would keep a deleted topic's files for a minute, and start no deletion for half a minute.
# It would check the sizes of its logs every five minutes, where klamm does so every second.
# It would hold a write for 20 ms if the producer's last transaction is still ending.
# It would let a throttled client use ten seconds of its quota at once, and then starve it.
# It would assign the partitions of a group on the consumer protocol only once a second.
SETTINGS: dict[Kind, dict[str, object]] = {
    "klamm": {},
    "kafka": {
        "log.segment.delete.delay.ms": 200,
        "log.initial.task.delay.ms": 1000,
        "log.retention.check.interval.ms": 1000,
        "add.partitions.to.txn.retry.backoff.ms": 1,
        "quota.window.num": 2,
        "group.consumer.assignment.interval.ms": 0,
    },
}
DELETION_SECONDS = 3
DELETION_BYTES_PER_SECOND = 10**9
SAMPLE_SECONDS = 0.1
EMPTY_BYTES = 200 * 10**6
DRIVER_SCRIPT = Path(__file__).with_name("clients") / "run"


def cpu_seconds(pid: int) -> float:
    # Linux's id for the CPU clock of another process. /proc counts only hundredths of a second.
    return time.clock_gettime(~pid << 3 | 2)


class Contender:
    def __init__(self, brokers: Sequence[Broker]):
        self.kind = brokers[0].kind
        self.replicas = len(brokers)
        self._brokers = brokers
        self._addresses = [broker.address for broker in brokers]
        self._topics = (f"bench-{number}" for number in count())

    @property
    def pids(self) -> list[int]:
        return [broker.process.pid for broker in self._brokers if broker.process]

    def close(self) -> None:
        for broker in self._brokers:
            broker.kill()
        for broker in self._brokers:
            shutil.rmtree(broker.data, ignore_errors=True)

    def room(self) -> int:
        """The bytes of records whose replicas would fill half of the free disk space."""
        return shutil.disk_usage(self._brokers[0].data).free // (2 * self.replicas)

    def run(self, workload: Workload, limit: Limit, *flags: str) -> Result:
        if self.room() < limit.bytes:
            sys.exit(
                f"Too little space is left in {self._brokers[0].data}. Try --dir or fewer rounds."
            )
        synced = self.kind == "klamm" if workload.synced is BY_DEFAULT else workload.synced
        command = self._command(
            workload.mode,
            f"-synced={synced}",
            f"-duration={limit.seconds}s",
            f"-max-bytes={limit.bytes}",
            *workload.flags,
            *flags,
        )
        peak, peak_resident = 0, 0.0
        with subprocess.Popen(command, stdout=subprocess.PIPE) as generator:
            # Looking costs CPU, so the other workloads are left alone.
            while workload.has_retention and generator.poll() is None:
                peak = max(peak, self._stored_bytes())
                peak_resident = max(peak_resident, self._megabytes("VmRSS"))
                time.sleep(SAMPLE_SECONDS)
            printed, _ = generator.communicate()
        if generator.returncode != 0:
            self._fail(workload.title)
        result: Result = json.loads(printed)
        return result | {"peak_stored_bytes": peak, "peak_resident_megabytes": peak_resident}

    def settle(self) -> None:
        """Keeps the next run from paying for the last one's deleted topic and dirty pages."""
        seconds = max(DELETION_SECONDS, self._stored_bytes() / DELETION_BYTES_PER_SECOND)
        deadline = time.monotonic() + seconds
        while self._stored_bytes() > EMPTY_BYTES * self.replicas and time.monotonic() < deadline:
            time.sleep(0.1)
        os.sync()

    def _command(self, mode: str, *flags: str) -> list[str]:
        return [
            os.environ["LOADGEN"],
            f"-workload={mode}",
            f"-text={os.environ['LOADGEN_TEXT']}",
            f"-driver-script={DRIVER_SCRIPT}",
            f"-topic={next(self._topics)}",
            *(f"-address={address}" for address in self._addresses),
            *(f"-pid={pid}" for pid in self.pids),
            *(f"-data-dir={broker.data}" for broker in self._brokers),
            *flags,
        ]

    def _megabytes(self, name: str) -> float:
        """A line of the first node's /proc/PID/status."""
        status = Path(f"/proc/{self.pids[0]}/status").read_text()
        [kibibytes] = re.findall(rf"{name}:\s+(\d+)", status)
        return int(kibibytes) * 1024 / 1e6

    def _stored_bytes(self) -> int:
        total = 0
        for broker in self._brokers:
            for directory, _, names in os.walk(broker.data):
                for name in names:
                    with suppress(FileNotFoundError):
                        total += Path(directory, name).stat().st_blocks * 512
        return total

    def _fail(self, what: str) -> NoReturn:
        logs = [
            f"The log of node {number} ends:\n{broker.log.read_text()[-3000:]}"
            for number, broker in enumerate(self._brokers, start=1)
        ]
        sys.exit("\n".join([*logs, f'{self.kind} failed in "{what}".']))
