"""Shows that a broker has had its chance to remove records, for tests that expect it not to."""

from harness.broker import Broker

from lifecycle.log import Log, keyed
from lifecycle.settings import BRIEF_RETENTION, EAGER, OLD

# The first pass may have been under way already.
PASSES = 2


def wait_for_retention(broker: Broker) -> None:
    log = Log.create(broker, BRIEF_RETENTION)
    for _ in range(PASSES):
        log.write([keyed("old", age_ms=OLD)])
        log.wait_for_start(len(log.written))


def wait_for_compaction(broker: Broker) -> None:
    log = Log.create(broker, EAGER)
    for _ in range(PASSES):
        log.write([keyed("twice"), keyed("twice")])
        log.compact_to(log.latest())
