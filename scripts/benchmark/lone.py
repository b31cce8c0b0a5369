"""A lone broker, whose start and memory are measured too."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

from harness.broker import ROOT, Broker, Kind

from benchmark.contender import SETTINGS, Contender

IDLE_SECONDS = 1
ONE_REPLICA = {"transaction.state.log.replication.factor": 1, "transaction.state.log.min.isr": 1}


class LoneBroker(Contender):
    def __init__(self, kind: Kind, home: Path):
        self._broker = Broker(kind, home, SETTINGS[kind] | ONE_REPLICA)
        super().__init__([self._broker])

    def start_afresh(self) -> float:
        """Returns the seconds from starting on an empty directory to the first acked write."""
        self.stop()
        broker = self._broker
        if self.kind == "kafka":
            broker.properties.write_text("".join(f"{k}={v}\n" for k, v in broker.settings.items()))
            subprocess.run([ROOT / "scripts/kafka", "format", broker.properties], check=True)
        os.sync()
        command = self._command("first-write", "-synced")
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

    def idle_megabytes(self) -> float:
        time.sleep(IDLE_SECONDS)
        return self._megabytes("VmRSS")

    def peak_megabytes(self) -> float:
        return self._megabytes("VmHWM")

    def _megabytes(self, name: str) -> float:
        status = Path(f"/proc/{self.pids[0]}/status").read_text()
        [kibibytes] = re.findall(rf"{name}:\s+(\d+)", status)
        return int(kibibytes) * 1024 / 1e6
