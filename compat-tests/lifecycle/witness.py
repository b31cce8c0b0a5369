"""Shows that a broker has had its chance to remove records, for tests that expect it not to."""

from harness.broker import Broker
from harness.records import HOUR

from lifecycle.log import Log, keyed
from lifecycle.settings import EAGER

# The first pass may have been under way already.
PASSES = 2


def wait_for_retention(broker: Broker) -> None:
    log = Log.create(broker, {"retention.ms": str(HOUR)})
    for _ in range(PASSES):
        log.write([keyed("old", age_ms=2 * HOUR)])
        log.wait_for_start(len(log.written))


def wait_for_compaction(broker: Broker) -> None:
    log = Log.create(broker, EAGER)
    for _ in range(PASSES):
        log.write([keyed("twice"), keyed("twice")])
        log.compact_to(log.latest())
