"""AlterConfigs, which replaces all the settings of a resource at once."""

import pytest
from harness.admin_calls import BROKER, TOPIC

from differential.configs import VALUES, describe, replace, settings, wait_for_value
from differential.versions import every_version


@every_version("AlterConfigs")
def test_topic_configs(pair, version):
    topic = TOPIC, pair.topic(configs={"max.message.bytes": "5000", "segment.ms": "777"}).name
    new = settings(*topic, ("retention.ms", "987654321"), ("segment.ms", "888"))
    replace(pair, new, version=version, validate_only=True)
    pair.topic("later")
    describe(pair, 4, topic)

    replace(pair, new, version=version)
    wait_for_value(pair, topic, "segment.ms", "888")
    describe(pair, 4, topic, include_synonyms=True)

    replace(pair, settings(*topic), version=version)
    wait_for_value(pair, topic, "segment.ms", "604800000")
    describe(pair, 4, topic)


def test_values(pair):
    name = pair.topic().name
    for setting, values in VALUES.items():
        for value in values:
            replace(pair, settings(TOPIC, name, (setting, value)), validate_only=True)


@every_version("AlterConfigs")
def test_refusals(pair, version):
    """A resource that is named twice is missing here, because Kafka never answers that."""
    name = pair.topic(configs={"max.message.bytes": "5000"}).name
    good = "retention.ms", "987654321"
    for resources in [
        [settings(TOPIC, name, good, ("segment.ms", "0"))],
        [settings(TOPIC, name, good, ("segment.ms", None))],
        [settings(TOPIC, name, good, ("no.such.config", "1"))],
        [settings(TOPIC, name, good, good)],
        [settings(TOPIC, name, ("min.compaction.lag.ms", "10"), ("max.compaction.lag.ms", "5"))],
        [settings(TOPIC, pair.name("unknown"), good)],
        [settings(TOPIC, pair.name("unknown"))],
        [settings(TOPIC, "bad name", good)],
        [settings(TOPIC, "", good)],
        [settings(0, name, good)],
        [settings(99, name, good)],
        [],
    ]:
        replace(pair, *resources, version=version)
    pair.topic("later")
    describe(pair, 4, (TOPIC, name))


def test_each_resource_fares_by_itself(pair):
    refused, changed = (TOPIC, pair.topic("refused").name), (TOPIC, pair.topic("changed").name)
    replace(pair, settings(*refused, ("segment.ms", "0")), settings(*changed, ("segment.ms", "9")))
    wait_for_value(pair, changed, "segment.ms", "9")
    describe(pair, 4, refused, changed, keys=["segment.ms"])


def test_the_old_values_do_not_count_against_the_new(pair):
    topic = TOPIC, pair.topic(configs={"max.compaction.lag.ms": "5"}).name
    replace(pair, settings(*topic, ("min.compaction.lag.ms", "10")))
    wait_for_value(pair, topic, "min.compaction.lag.ms", "10")
    describe(pair, 4, topic)


def test_broker_configs(pair):
    broker, keys = (BROKER, "1"), ["message.max.bytes", "log.retention.bytes"]
    try:
        for key in keys:
            replace(pair, settings(*broker, (key, "987654321")))
            wait_for_value(pair, broker, key, "987654321")
            describe(pair, 4, broker, keys=keys, include_synonyms=True)
    finally:
        replace(pair, settings(*broker))
        wait_for_value(pair, broker, keys[-1], "-1")
    describe(pair, 4, broker, keys=keys, include_synonyms=True)


@pytest.mark.parametrize("name", ["1", "", "2", "one"])
def test_broker_values(pair, name):
    # Kafka will not let a cluster-wide min.insync.replicas go.
    kept = [] if name else [("min.insync.replicas", "1")]
    for setting in [
        ("message.max.bytes", "5000"),
        ("message.max.bytes", "-1"),
        ("message.max.bytes", None),
        ("node.id", "2"),
    ]:
        replace(pair, settings(BROKER, name, setting, *kept), validate_only=True)
