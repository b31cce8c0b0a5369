"""IncrementalAlterConfigs."""

import pytest
from harness.admin_calls import (
    APPEND,
    BROKER,
    DELETE,
    SET,
    SUBTRACT,
    TOPIC,
    config_changes,
)
from harness.calls import produce
from harness.records import batch_of

from differential.configs import VALUES, alter, change, describe
from differential.versions import every_version

RATES = "leader.replication.throttled.rate", "follower.replication.throttled.rate"
THROTTLED = "leader.replication.throttled.replicas"


@every_version("IncrementalAlterConfigs")
def test_topic_configs(pair, version):
    topic = TOPIC, pair.topic(configs={"max.message.bytes": "5000"}).name
    for step in [
        (SET, "retention.ms", "987654321", "987654321"),
        (SET, "max.message.bytes", "6000", "6000"),
        (DELETE, "max.message.bytes", None, "1048588"),
        (DELETE, "max.message.bytes", "ignored", "1048588"),
        (APPEND, "cleanup.policy", "compact", "delete,compact"),
        (APPEND, "cleanup.policy", "compact", "delete,compact"),
        (SUBTRACT, "cleanup.policy", "delete", "compact"),
        (SUBTRACT, "cleanup.policy", "other", "compact"),
        (APPEND, THROTTLED, "0:1,1:2", "0:1,1:2"),
        (SUBTRACT, THROTTLED, "0:1", "1:2"),
        (SET, THROTTLED, "*", "*"),
    ]:
        change(pair, topic, *step, version=version)
    describe(pair, 4, topic)


def test_a_change_takes_effect(pair):
    topic, large = pair.topic(), batch_of(bytes(2000))
    change(pair, (TOPIC, topic.name), SET, "max.message.bytes", "1000", "1000")
    pair.topic("later")
    produce(pair, topic, large)
    change(pair, (TOPIC, topic.name), DELETE, "max.message.bytes", None, "1048588")
    pair.topic("still-later")
    produce(pair, topic, large)


def test_values(pair):
    name = pair.topic().name
    for setting, values in VALUES.items():
        for value in values:
            alter(pair, config_changes(TOPIC, name, (SET, setting, value)), validate_only=True)
    describe(pair, 4, (TOPIC, name))


def test_refusals(pair):
    name = pair.topic(configs={"max.compaction.lag.ms": "5"}).name
    good = (SET, "retention.ms", "987654321")
    for changes in [
        [good, (SET, "segment.ms", "0")],
        [good, good],
        [(SET, "min.compaction.lag.ms", "10")],
        [(APPEND, "retention.ms", "1")],
        [(SUBTRACT, "retention.ms", "1")],
        [(APPEND, "cleanup.policy", "other")],
        [(APPEND, "cleanup.policy", None)],
        [(APPEND, "no.such.config", "1")],
        [(DELETE, "no.such.config", None)],
        [(9, "retention.ms", "1")],
        [],
    ]:
        alter(pair, config_changes(TOPIC, name, *changes))
    alter(pair, config_changes(TOPIC, name, good), config_changes(TOPIC, name, good))
    for resource in [
        (TOPIC, pair.name("unknown")),
        (TOPIC, "bad name"),
        (TOPIC, ""),
        (0, name),
        (99, name),
    ]:
        alter(pair, config_changes(*resource, good))
    alter(pair, config_changes(TOPIC, pair.name("unknown"), (SET, "segment.ms", "0")))
    alter(pair)
    pair.topic("later")
    describe(pair, 4, (TOPIC, name))


@pytest.mark.parametrize("broker", ["1", ""], ids=["one", "all"])
def test_throttled_rates(pair, broker):
    for rate in RATES:
        change(pair, (BROKER, broker), SET, rate, "12345", "12345")
        for value in ("-1", "fast", "", None):
            alter(pair, config_changes(BROKER, broker, (SET, rate, value)))
        alter(pair, config_changes(BROKER, broker, (APPEND, rate, "1")))
        change(pair, (BROKER, broker), DELETE, rate, None, None)


def test_other_broker_changes(pair):
    # Kafka's reassignment tool deletes this one along with the rates.
    unused = DELETE, "replica.alter.log.dirs.io.max.bytes.per.second", None
    alter(pair, config_changes(BROKER, "1", unused))
    alter(pair, config_changes(BROKER, "1", (SET, "node.id", "2")))
    for name in ("2", "-1", "one"):
        alter(pair, config_changes(BROKER, name, (SET, RATES[0], "1")), validate_only=True)
