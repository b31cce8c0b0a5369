"""A well-behaved application beside the abuse."""

import time

from harness import calls
from harness.broker import Broker
from harness.member import Member, sync_all
from harness.records import batch_of, read_records
from harness.wire import Connection
from transactions.traffic import Background

# The shortest that a broker allows by default.
SESSION_TIMEOUT_MS = 6000


class Heart(Background):
    """A member of a group, which fails if it ever loses its place."""

    def __init__(self, broker: Broker):
        super().__init__()
        connection = Connection(broker.port)
        calls.wait_for_coordinators(connection)
        self._member = Member(
            connection, "bystanders", "one", session_timeout_ms=SESSION_TIMEOUT_MS
        )
        assert self._member.join()["error_code"] == 0
        sync_all([self._member])

    def step(self) -> None:
        assert self._member.heartbeat()["error_code"] == 0
        time.sleep(0.2)


class Bystander(Background):
    """Writes a small record and reads it back, again and again, while its heart beats."""

    def __init__(self, broker: Broker):
        super().__init__()
        self.rounds = 0
        self._heart = Heart(broker)
        # Far below the 30 s after which any peer that stalls is cut off.
        self._connection = Connection(broker.port, timeout=10)
        self._topic = calls.create_topic(self._connection, "bystander")
        self._heart.__enter__()

    def __exit__(self, failure: object = None, *_: object) -> None:
        try:
            if not failure:
                self.wait_for_a_round()
        finally:
            self.stop()
            self._heart.stop()
        assert self.errors == self._heart.errors == []

    def wait_for_a_round(self) -> None:
        goal = self.rounds + 2
        calls.wait_until(lambda: self.errors or self.rounds >= goal, "the bystander")

    def step(self) -> None:
        value = b"%d" % self.rounds
        reply = calls.produce(self._connection, self._topic, batch_of(value))
        assert (reply["error_code"], reply["base_offset"]) == (0, self.rounds)
        found = calls.fetch(self._connection, self._topic, self.rounds)
        assert [each["value"] for each in read_records(found["records"])] == [value]
        self.rounds += 1
        time.sleep(0.05)
