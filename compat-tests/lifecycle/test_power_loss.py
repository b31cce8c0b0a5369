"""Power losses while retention, deletions and compaction are at work."""

import threading
from contextlib import suppress

import pytest
from harness.records import MIB, Batch
from harness.wire import ClosedError

from lifecycle.log import Log, keyed, without_tombstones
from lifecycle.settings import EAGER, UNSYNCED, brisk

pytestmark = pytest.mark.klamm_only

ROUNDS = 6
LIMIT = MIB


class Churn:
    """Writes to three logs that keep losing records, and to a fourth that keeps them all."""

    def __init__(self, broker, random, configs):
        self.random = random
        self.sized = Log.create(broker, configs | {"retention.bytes": str(LIMIT)})
        self.compacted = Log.create(broker, configs | EAGER | {"delete.retention.ms": "100"})
        self.trimmed, self.whole = Log.create(broker, configs), Log.create(broker, configs)
        self.logs = [self.sized, self.compacted, self.trimmed, self.whole]
        self.unanswered = {}
        self.deletion_sent = self.deletion_acked = 0

    def run_until_the_broker_dies(self):
        with suppress(ClosedError, ConnectionError):
            while True:
                (log,) = self.random.choices(self.logs, weights=[10, 10, 10, 1])
                self.unanswered = {log: [self._record() for _ in range(self.random.randint(1, 4))]}
                log.write(self.unanswered[log])
                self.unanswered = {}
                if log is self.trimmed and self.random.random() < 0.2:
                    self.deletion_sent = max(self.deletion_sent, len(log.written) - 10)
                    log.delete_before(self.deletion_sent)
                    self.deletion_acked = self.deletion_sent

    def adopt_what_survived(self):
        """Returns how many acknowledged records were lost from the ends of the logs."""
        lost = 0
        for log in self.logs:
            log.wait_until_served()
            sent, end = log.written + self.unanswered.get(log, []), log.end()
            assert end <= len(sent)
            lost += len(log.written[end:])
            log.written = sent[:end]
        return lost

    def _record(self):
        size = self.random.choice([None, 100, 100, 40_000])
        return keyed(self.random.randrange(40), size and self.random.randbytes(size))


def stop_retention(log):
    """So that the start holds still while the log is read."""
    log.configure("retention.bytes", -1)


@pytest.mark.parametrize("synced", [True, False], ids=["synced", "unsynced"])
def test_only_what_was_due_is_gone(new_machine, random, synced):
    machine = new_machine(brisk("klamm"))
    machine.start()
    churn = Churn(machine.broker, random, {} if synced else UNSYNCED)
    sized, compacted, trimmed, whole = churn.logs
    for _ in range(ROUNDS):
        sized.configure("retention.bytes", LIMIT)
        threading.Timer(random.uniform(0.5, 1.5), machine.broker.process.kill).start()
        churn.run_until_the_broker_dies()
        machine.lose_power()
        machine.start()

        lost = churn.adopt_what_survived()
        stop_retention(sized)
        start = sized.start()
        sized.assert_holds_all_from(start)
        whole.assert_holds_all_from(0)
        assert trimmed.start() <= churn.deletion_sent
        trimmed.assert_holds_all_from(trimmed.start())
        values = {each.key: (offset, each.value) for offset, each in compacted.read().items()}
        live = sorted(offset for offset, value in values.values() if value is not None)
        assert live == list(without_tombstones(compacted.latest()))
        if synced:
            assert lost == 0
            assert trimmed.start() >= churn.deletion_acked
            kept = sum(len(bytes(Batch([each]))) for each in sized.since(start).values())
            assert start == 0 or kept >= LIMIT
        churn.deletion_sent = churn.deletion_acked = trimmed.start()

    assert sized.start() > 0 and trimmed.start() > 0, "nothing was removed"
    assert len(compacted.read()) < len(compacted.written) / 2, "little was compacted"
