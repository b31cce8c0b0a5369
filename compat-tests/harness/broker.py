"""One broker process, klamm or Apache Kafka, started from the same properties file."""

import os
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Protocol

from harness.ports import HOST, free_ports

ROOT = Path(__file__).resolve().parents[2]

Kind = Literal["klamm", "kafka"]

# For a Kafka that shares its cores with tests, and ends before the optimising compiler pays off.
LIGHT_JVM = {"KAFKA_JVM_PERFORMANCE_OPTS": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1"}


def klamm_binary() -> Path:
    return Path(os.environ.get("TEST_BINARY", ROOT / "target/release/klamm"))


def write_properties(file: Path, settings: Mapping[str, object]) -> Path:
    file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return file


class Service(Protocol):
    """What a client needs to know of a broker or of a cluster."""

    @property
    def kind(self) -> Kind: ...
    @property
    def address(self) -> str: ...
    @property
    def port(self) -> int: ...


class Broker:
    """Keeps its ports and its data across `stop`, `kill` and `start`."""

    def __init__(self, kind: Kind, home: Path, settings: Mapping[str, object] | None = None):
        self.kind = kind
        self.data = home / "data"
        self.log = home / "broker.log"
        self.properties = home / "server.properties"
        self.port, self.controller_port, self.http_port = free_ports(3)
        self.address = f"{HOST}:{self.port}"
        self.controller_address = f"{HOST}:{self.controller_port}"
        self.process: subprocess.Popen[bytes] | None = None
        self.program = klamm_binary() if kind == "klamm" else ROOT / "scripts/kafka"
        self.flags: list[str] = []
        # A program that runs the broker's, such as a profiler.
        self.wrapper: list[str] = []
        self.settings: dict[str, object] = {
            "node.id": 1,
            "process.roles": "broker,controller",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{self.controller_address}",
            "advertised.listeners": f"PLAINTEXT://{self.address}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self.controller_address}",
            "log.dirs": self.data,
            "http.listener": f"{HOST}:{self.http_port}",
            "offsets.topic.replication.factor": 1,
            "group.initial.rebalance.delay.ms": 0,
            **(settings or {}),
        }
        home.mkdir(parents=True, exist_ok=True)

    def write_properties(self) -> None:
        write_properties(self.properties, self.settings)

    def spawn(self, env: Mapping[str, str] | None = None) -> None:
        """Starts the process without waiting for it."""
        self.write_properties()
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.wrapper, self.program, "serve", self.properties, *self.flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **(env or {})},
            )

    def start(self, env: Mapping[str, str] | None = None) -> "Broker":
        """Starts the process and waits until it lists itself in Metadata."""
        self.spawn(env)
        assert self.process
        deadline = time.monotonic() + 120
        while not self._lists_itself():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{self.kind} did not start:\n{self.log.read_text()[-4000:]}")
            time.sleep(0.02)
        return self

    def stop(self) -> int | None:
        """Sends SIGTERM and returns the exit code."""
        return self._end(signal.SIGTERM)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def __enter__(self) -> "Broker":
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _end(self, how: signal.Signals) -> int | None:
        if self.process is None:
            return None
        self.process.send_signal(how)
        code = self.process.wait(timeout=60)
        self.process = None
        return code

    def _lists_itself(self) -> bool:
        no_topics = struct.pack(">hhihi", 3, 1, 0, -1, 0)  # Metadata v1
        try:
            with socket.create_connection((HOST, self.port), timeout=5) as connection:
                connection.sendall(struct.pack(">i", len(no_topics)) + no_topics)
                _size, _correlation, brokers = struct.unpack(
                    ">iii", connection.recv(12, socket.MSG_WAITALL)
                )
                return bool(brokers > 0)
        except (OSError, struct.error):
            return False
