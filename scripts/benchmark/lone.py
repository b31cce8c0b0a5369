"""A lone broker, whose start and memory are measured too."""

import json
import os
import subprocess
import time
from contextlib import closing
from pathlib import Path

from harness.broker import ROOT, Broker, Kind
from harness.ports import HOST, free_ports
from security.certificates import Authority
from security.listeners import pem_keystore

from benchmark.contender import SETTINGS, Contender
from benchmark.workloads import BY_DEFAULT, Limit, Result, Workload

IDLE_SECONDS = 1
ONE_REPLICA = {"transaction.state.log.replication.factor": 1, "transaction.state.log.min.isr": 1}


class LoneBroker(Contender):
    def __init__(self, kind: Kind, home: Path):
        self._broker = Broker(kind, home, SETTINGS[kind] | ONE_REPLICA)
        super().__init__([self._broker])
        self._tls_flags: tuple[str, ...] = ()

    def add_tls_listener(self) -> None:
        """It opens with the next start, for the workloads that are `over_tls`."""
        settings, authority = self._broker.settings, Authority(self._broker.data.with_name("tls"))
        address = f"{HOST}:{free_ports(1)[0]}"
        for name in "listeners", "advertised.listeners":
            settings[name] = f"{settings[name]},SSL://{address}"
        settings["listener.security.protocol.map"] = (
            "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL"
        )
        settings |= pem_keystore(authority.issue("CN=broker").pem(authority.home / "broker.pem"))
        self._tls_flags = f"-tls-address={address}", f"-authority={authority.pem}"

    def run(self, workload: Workload, limit: Limit, *flags: str) -> Result:
        if workload.over_tls:
            flags += self._tls_flags
        if self.kind != "klamm" or not workload.klamm_settings:
            return super().run(workload, limit, *flags)
        with closing(LoneBroker(self.kind, self._broker.data.with_name("twin"))) as twin:
            twin._broker.settings.update(workload.klamm_settings)
            twin._broker.start()
            return Contender.run(twin, workload, limit, *flags)

    def start_afresh(self) -> float:
        """Returns the seconds from starting on an empty directory to the first acked write."""
        self.close()
        if self.kind == "kafka":
            self._broker.write_properties()
            subprocess.run([ROOT / "scripts/kafka", "format", self._broker.properties], check=True)
        return self._time_start(self._command("first-write", "-synced"))

    def crash_with(self, stored_bytes: int) -> float:
        """Returns the seconds from a start after `kill -9` to an acked write to the full topic."""
        topic, fill = "-topic=full", Workload("Filling", "fill", BY_DEFAULT)
        self.run(fill, Limit(0, stored_bytes), topic, f"-stored-bytes={stored_bytes}")
        self._broker.kill()
        return self._time_start(self._command("next-write", topic))

    def _time_start(self, command: list[str]) -> float:
        broker = self._broker
        os.sync()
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
