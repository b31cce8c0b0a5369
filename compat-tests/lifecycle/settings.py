"""Settings under which a broker does within a second what it otherwise does in minutes."""

from harness.broker import Kind
from harness.records import HOUR, MIB

# A compacted topic whose records are all due a moment after they were written.
EAGER = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
# Kafka removes only whole segments, and these are its smallest.
SMALL_SEGMENTS = {"segment.bytes": str(MIB)}
# Age counts from a record's arrival too, so only a short retention lets records go within a test.
# A record stays young by a timestamp in the future. Kafka starts a new segment where timestamps lie
# more than `segment.ms` apart.
BRIEF_RETENTION = {"retention.ms": "200", "segment.ms": str(HOUR)}
OLD, YOUNG = 24 * HOUR, -HOUR // 2
UNSYNCED = {"flush.messages": str(2**63 - 1)}


def brisk(kind: Kind) -> dict[str, object]:
    settings: dict[str, object] = {
        "log.retention.check.interval.ms": 100,
        "log.cleaner.backoff.ms": 100,
        "log.segment.delete.delay.ms": 100,
        "offsets.topic.num.partitions": 3,
        "auto.leader.rebalance.enable": "false",
        "balancer.enable": "false",
    }
    if kind == "kafka":
        settings["log.initial.task.delay.ms"] = 100
        # A killed Kafka broker cannot register again until its old session has expired.
        settings |= {"broker.session.timeout.ms": 4000, "broker.heartbeat.interval.ms": 300}
    return settings
