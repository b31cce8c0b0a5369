"""The six clients: what each can do, and how a test runs its driver."""

import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from harness.broker import Service
from harness.login import Login

from clients.drivers.lines import Record, parse_all

DRIVER = Path(__file__).with_name("driver")
# In the order of their numbers in a batch's attributes.
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


class ClientError(Exception):
    """A client failed. The message is what it printed."""


@dataclass(frozen=True)
class Client:
    name: str
    codecs: tuple[str, ...] = CODECS
    sets_timestamps: bool = True
    sends_null_headers: bool = True

    def __str__(self) -> str:
        return self.name

    def settings(self, login: Login) -> list[str]:
        """The arguments with which the driver logs in."""
        if login == Login():
            return []
        settings = login.java() if self.name == "java" else login.librdkafka()
        return [f"{name}={value}" for name, value in settings.items()]

    def produce(
        self,
        broker: Service,
        topic: str,
        records: Iterable[Record],
        codec: str = "default",
        acks: str = "default",
    ) -> None:
        lines = "".join(record.line() + "\n" for record in records)
        self._run("produce", broker.address, topic, codec, acks, stdin=lines)

    def consume(self, broker: Service, topic: str, group: str, count: int) -> list[Record]:
        """Reads `count` records in `group` and commits them."""
        output = self._run("consume", broker.address, topic, group, str(count))
        return parse_all(output.splitlines())

    def _run(self, *args: str, stdin: str = "") -> str:
        # Unlike the timeout of `subprocess`, this one also ends the driver's children.
        command = ["timeout", "--verbose", "--signal=KILL", "90", str(DRIVER), self.name, *args]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        if done.returncode:
            lines = len(done.stdout.splitlines())
            raise ClientError(
                f"{self} {' '.join(args)}: exit code {done.returncode} after {lines} records\n"
                f"{done.stderr[-4000:]}"
            )
        return done.stdout


KCAT = Client("kcat", sets_timestamps=False)
JAVA = Client("java")
CONFLUENT = Client("confluent-kafka")
KAFKA_PYTHON = Client("kafka-python", sends_null_headers=False)
FRANZ_GO = Client("franz-go")
KAFKAJS = Client("kafkajs", codecs=("none", "gzip"), sends_null_headers=False)
CLIENTS = (KCAT, JAVA, CONFLUENT, KAFKA_PYTHON, FRANZ_GO, KAFKAJS)
