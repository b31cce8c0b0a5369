"""What every suite has in common."""

import os
import re
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from harness.broker import LIGHT_JVM, ROOT, Kind
from harness.cluster import Cluster

Outcome = Literal["passed", "failed", "skipped"]
Outcomes = dict[str, Outcome]

KAFKA_RELEASE = re.findall(
    "<kafka.version>(.*)<", (ROOT / "scripts/lib/kafka-pom.xml").read_text()
)[0]
JVM = LIGHT_JVM | {"KAFKA_HEAP_OPTS": "-Xmx1G"}


class Run(NamedTuple):
    kind: Kind
    # For the logs of the brokers and of the tests.
    home: Path
    # Only the tests whose names have this regular expression.
    only: str

    def cluster(self, settings: Mapping[str, object], nodes: int = 3) -> Cluster:
        """Not yet started."""
        common = {
            # Tests expect a partition to stay where it is, as it does in Kafka.
            "balancer.enable": "false",
            "transaction.state.log.replication.factor": nodes,
            "transaction.state.log.min.isr": nodes // 2 + 1,
        }
        cluster = Cluster(self.kind, self.home, {**common, **settings}, combined=nodes)
        for node in cluster.nodes.values():
            node.env = JVM
        return cluster

    def execute(
        self,
        name: str,
        command: Sequence[object],
        folder: Path,
        env: Mapping[str, str],
        seconds: float,
    ) -> str:
        """Returns what it printed before it ended, or was ended. That is kept under `name`."""
        log = self.home / f"{name}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*map(str, command)],
                cwd=folder,
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        return log.read_text(errors="replace")


class Suite(NamedTuple):
    title: str
    play: Callable[[Run], Outcomes]


def prepare(name: str, release: str, **env: str) -> Path:
    command = [str(Path(__file__).with_name("prepare")), name, release]
    return Path(subprocess.check_output(command, env=os.environ | env, text=True).strip())
