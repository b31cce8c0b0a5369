"""A consumer group whose members are real client processes.

All members append to one file, which so holds their events in the order in which they happened.
"""

import signal
import subprocess
from pathlib import Path

from harness.broker import Service
from harness.login import login_at

from clients.admin import Admin, unique, wait_until
from clients.catalog import CONFLUENT, DRIVER, FRANZ_GO, JAVA, Client
from clients.drivers.lines import Record, parse

ASSIGNORS = {
    (JAVA, "eager"): "org.apache.kafka.clients.consumer.RangeAssignor",
    (JAVA, "cooperative"): "org.apache.kafka.clients.consumer.CooperativeStickyAssignor",
    (CONFLUENT, "eager"): "range",
    (CONFLUENT, "cooperative"): "cooperative-sticky",
    (FRANZ_GO, "cooperative"): "cooperative-sticky",
}
# In place of an assignor: the member speaks the consumer protocol, and the broker assigns.
BY_THE_BROKER = "broker"


class Group:
    def __init__(self, broker: Service, topic: str, partitions: int, home: Path):
        self.id = unique("group")
        self._broker, self._admin = broker, Admin(broker)
        self._topic, self._partitions = topic, set(range(partitions))
        self._journal = home / f"{self.id}.events"
        self._members: dict[str, subprocess.Popen[bytes]] = {}
        self._parsed: list[tuple[str, str, list[str]]] = []
        self._parsed_bytes = 0

    def join(self, name: str, client: Client, assignor: str, *settings: str) -> None:
        command = [str(DRIVER), client.name, "member", self._broker.address, self._topic, self.id]
        if assignor == BY_THE_BROKER:
            command += [name, "group.protocol=consumer", *settings]
        else:
            command += [name, f"partition.assignment.strategy={ASSIGNORS[client, assignor]}"]
            # Members learn of a rebalance from a heartbeat, by default only every three seconds.
            command += ["heartbeat.interval.ms=300", *settings]
        command += client.settings(login_at(self._broker.port))
        with self._journal.open("ab") as journal:
            self._members[name] = subprocess.Popen(command, stdout=journal)

    def grow_topic(self, partitions: int) -> None:
        self._admin.grow_topic(self._topic, partitions)
        self._partitions = set(range(partitions))

    def stop(self, name: str) -> None:
        """Lets a member close its consumer."""
        self._end(name, signal.SIGTERM)

    def kill(self, name: str) -> None:
        self._end(name, signal.SIGKILL)
        with self._journal.open("a") as journal:
            journal.write(f"{name} killed\n")

    def close(self) -> None:
        for name in list(self._members):
            self.kill(name)

    def settle(self) -> dict[str, set[int]]:
        """Waits until the members share out all partitions just as the broker describes."""

        def is_settled() -> bool:
            self.assert_running()
            owned = self.owned()
            return (
                set().union(*owned.values()) == self._partitions
                and self._admin.stable_assignment(self.id) == owned
            )

        wait_until(is_settled, f"the group in {self._journal} has settled")
        return self.owned()

    def assert_running(self) -> None:
        """A member ends at the first error that its client shows it."""
        for name, process in self._members.items():
            assert process.poll() is None, f"member {name} ended"

    def owned(self) -> dict[str, set[int]]:
        """What each running member owns now. Fails if a partition ever had two owners."""
        owners: dict[int, str] = {}
        for name, event, details in self._events():
            if event == "assigned":
                for partition in map(int, details):
                    assert owners.setdefault(partition, name) == name, f"two own {partition}"
            elif event == "revoked":
                for partition in map(int, details):
                    assert owners.pop(partition) == name, f"{name} did not own {partition}"
            elif event == "killed":
                owners = {partition: owner for partition, owner in owners.items() if owner != name}
            else:
                assert owners.get(int(details[0])) == name, f"{name} read another's partition"
        return {name: {p for p, owner in owners.items() if owner == name} for name in self._members}

    def revoked(self, name: str) -> list[int]:
        """Every partition that the member has had to give up, in order."""
        found = [words for who, event, words in self._events() if (who, event) == (name, "revoked")]
        return [int(partition) for words in found for partition in words]

    def records(self, name: str | None = None) -> list[Record]:
        """What one member has read, or all of them."""
        return [
            parse(" ".join(details))
            for who, event, details in self._events()
            if event == "record" and name in (None, who)
        ]

    def last_offsets(self) -> dict[int, int]:
        """The offset that was read last in each partition."""
        found: dict[int, int] = {}
        for _, event, details in reversed(self._events()):
            if event == "record":
                found.setdefault(int(details[0]), int(details[1]))
            if found.keys() == self._partitions:
                break
        return found

    def wait_for_records(self, count: int) -> list[Record]:
        wait_until(lambda: len(self.records()) >= count, f"the group has read {count} records")
        self.owned()
        return self.records()

    def _events(self) -> list[tuple[str, str, list[str]]]:
        with self._journal.open("rb") as journal:
            journal.seek(self._parsed_bytes)
            whole_lines = journal.read().split(b"\n")[:-1]
        for line in whole_lines:
            name, event, *rest = line.decode().split()
            self._parsed.append((name, event, rest))
            self._parsed_bytes += len(line) + 1
        return self._parsed

    def _end(self, name: str, how: signal.Signals) -> None:
        self._members[name].send_signal(how)
        self._members[name].wait(timeout=60)
        del self._members[name]
