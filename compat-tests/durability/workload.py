"""Producers, a consumer and offset commits on one new topic, for as long as a test crashes."""

import time
from random import Random
from typing import Self

from harness import calls
from harness.broker import Service
from harness.wire import Connection

from durability.clients import (
    BULK,
    PARTITIONS,
    SMALL,
    Client,
    Committer,
    Reader,
    Writer,
    read_commits,
    read_log,
)
from durability.history import Anomaly, History, check


class Workload:
    def __init__(self, broker: Service, topic: str, random: Random):
        self.history = History()
        self._broker, self._topic, self._random = broker, topic, random
        self._clients = self._make_clients()
        self._writers = [each for each in self._clients if isinstance(each, Writer)]

    def __enter__(self) -> Self:
        self._prepare()
        for client in self._clients:
            client.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Drops what is still unanswered, so that nothing is resent to a later broker."""
        for writer in self._writers:
            writer.abandoned = True
        self._stop()

    def run_a_while(self) -> None:
        """Returns at a random moment once every client is making progress."""
        # More than a client can still have in hand from before a crash.
        goals = {client: client.successes + Writer.MAX_UNANSWERED + 10 for client in self._clients}

        def all_progressed() -> bool:
            self._assert_no_errors()
            return all(client.successes >= goal for client, goal in goals.items())

        calls.wait_until(all_progressed, "every client to make progress", seconds=90)
        time.sleep(self._random.uniform(0, 0.2))

    def finish(self) -> None:
        """Stops once every record has been acknowledged."""
        self._stop()
        self._assert_no_errors()

    def anomalies(self) -> list[Anomaly]:
        commits = read_commits(self._broker, {group for group, _ in self.history.commits_sent})
        log = read_log(self._broker, self._topic)
        print(f"{self._topic}: {len(self.history.acked)} records acked, {len(log)} stored")
        return check(self.history, log, commits)

    def _make_clients(self) -> list[Client]:
        shared = self._broker, self._topic, self.history
        traffics = SMALL, SMALL, BULK
        writers = [Writer(*shared, each, self._random.getrandbits(32)) for each in traffics]
        return [*writers, Reader(*shared), Committer(*shared)]

    def _prepare(self) -> None:
        with Connection(self._broker.port) as connection:
            calls.create_served_topic(connection, self._topic, PARTITIONS)

    def _stop(self) -> None:
        for client in self._clients:
            client.stopping.set()
        for client in self._clients:
            client.join()

    def _assert_no_errors(self) -> None:
        for client in self._clients:
            assert not client.errors, f"{type(client).__name__} failed: {client.errors[:3]}"
