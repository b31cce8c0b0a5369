"""A committed, an aborted and an open transaction are the same after a crash as before it."""

import itertools
import threading
from contextlib import suppress

import pytest
from harness import calls
from harness.codes import UNSTABLE_OFFSET_COMMIT
from harness.transactions import ABORT, COMMIT, Transactor, codes, stable_offset, stable_offsets
from harness.wire import ClosedError

from transactions.single import GROUP, TOPIC, committed_values, connect, settings_for

pytestmark = pytest.mark.parametrize("protocol", [1, 2])


@pytest.fixture(params=["kill", pytest.param("power loss", marks=pytest.mark.klamm_only)])
def fragile(request, kind, new_broker, new_machine):
    """A running broker, and a function that crashes it and starts it again."""
    if request.param == "kill":
        broker = new_broker(settings_for(kind))
        end, start = broker.kill, broker.start
    else:
        machine = new_machine(settings_for(kind))
        broker, end, start = machine.broker, machine.lose_power, machine.start

    def crash():
        end()
        start()

    start()
    yield broker, crash
    assert "panicked" not in broker.log.read_text()


def test_each_state_survives(fragile, protocol):
    broker, crash = fragile
    with connect(broker) as connection:
        names = "committed", "aborted", "will commit", "will abort"
        producers = [Transactor(connection, name, protocol).start() for name in names]
        firsts = [each.write(TOPIC, each.id.encode()) for each in producers]
        for offset, producer in enumerate(producers):
            producer.stage(GROUP, TOPIC, {0: offset + 100})
        producers[0].finish(COMMIT)
        producers[1].finish(ABORT)
        before = [each.describe() for each in producers]
    crash()

    with connect(broker) as connection:
        producers = [each.but(caller=connection) for each in producers]
        assert [each.describe() for each in producers] == before
        assert stable_offset(connection, TOPIC) == firsts[2]
        assert committed_values(connection) == [b"committed"]
        assert calls.committed(connection, GROUP) == {(TOPIC.name, 0): 100}
        assert stable_offsets(connection, GROUP, TOPIC)["error_code"] == UNSTABLE_OFFSET_COMMIT

        *_, will_commit, will_abort = producers
        repeated = will_commit.produce(TOPIC, b"will commit", base_sequence=0)
        assert (repeated["error_code"], repeated["base_offset"]) == (0, firsts[2])
        will_commit.write(TOPIC, b"more")
        will_commit.finish(COMMIT)
        will_abort.finish(ABORT)
    crash()

    with connect(broker) as connection:
        assert committed_values(connection) == [b"committed", b"will commit", b"more"]
        assert stable_offset(connection, TOPIC) == calls.end_offset(connection, TOPIC)
        assert stable_offsets(connection, GROUP, TOPIC)["committed_offset"] == 102


class Clerk:
    """Transaction N writes N twice, and stages the offset N. Every third one is aborted."""

    def __init__(self, protocol):
        self.protocol = protocol
        self.number = 0
        self.committed = []
        self.has_asked_to_commit = False

    def work_until_the_broker_dies(self, connection, killer):
        """Starts the timer `killer` after three transactions."""
        producer = Transactor(connection, "clerk", self.protocol).start()
        with suppress(ClosedError):
            for done in itertools.count():
                if done == 3:
                    killer.start()
                self.number += 1
                self.has_asked_to_commit = False
                producer.write(TOPIC, b"%d" % self.number)
                producer.stage(GROUP, TOPIC, {0: self.number})
                producer.write(TOPIC, b"%d" % self.number)
                self.has_asked_to_commit = self.number % 3 != 0
                assert codes(producer.end(self.has_asked_to_commit)) == {0}
                if self.has_asked_to_commit:
                    self.committed.append(self.number)
                producer.wait_until_settled()
        killer.join()

    def check(self, connection):
        Transactor(connection, "clerk", self.protocol).start()
        assert stable_offset(connection, TOPIC) == calls.end_offset(connection, TOPIC)
        numbers = list(map(int, committed_values(connection)))
        # A commit whose reply was lost may have gone either way.
        if self.has_asked_to_commit and self.number in set(numbers) - set(self.committed):
            self.committed.append(self.number)
        assert numbers == sorted(self.committed * 2)
        offset = stable_offsets(connection, GROUP, TOPIC)["committed_offset"]
        assert offset == max(self.committed, default=-1)


def test_a_crash_at_any_moment_tears_no_transaction(fragile, protocol, random, kind):
    broker, crash = fragile
    clerk = Clerk(protocol)
    for _ in range(8 if kind == "klamm" else 2):
        with connect(broker) as connection:
            clerk.check(connection)
            killer = threading.Timer(random.uniform(0, 0.1), broker.process.kill)
            clerk.work_until_the_broker_dies(connection, killer)
        crash()
    with connect(broker) as connection:
        clerk.check(connection)
    assert len(clerk.committed) >= 4
