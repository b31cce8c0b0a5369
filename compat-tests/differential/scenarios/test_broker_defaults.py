"""The defaults of topic settings, changed at run time for one broker or for all."""

import pytest
from harness.admin_calls import APPEND, BROKER, DELETE, SET, SUBTRACT, TOPIC, config_changes
from harness.calls import fetch, new_topic, produce
from harness.records import batch_of

from differential.configs import ALL, ONE, alter, describe
from differential.versions import VERSIONS

either_level = pytest.mark.parametrize("level", [ONE, ALL], ids=["one", "all"])

# By broker setting: the topic setting, a value that harms no other scenario, and a bad one.
DEFAULTS = {
    "compression.type": ("compression.type", "lz4", "none"),
    "compression.gzip.level": ("compression.gzip.level", "5", "0"),
    "compression.zstd.level": ("compression.zstd.level", "5", "23"),
    "log.cleaner.delete.retention.ms": ("delete.retention.ms", "987654321", "-1"),
    "log.cleaner.max.compaction.lag.ms": ("max.compaction.lag.ms", "9876543210", "0"),
    "log.cleaner.min.cleanable.ratio": ("min.cleanable.dirty.ratio", "0.75", "1.5"),
    "log.cleaner.min.compaction.lag.ms": ("min.compaction.lag.ms", "1", "-1"),
    "log.cleanup.policy": ("cleanup.policy", "compact,delete", "other"),
    "log.flush.interval.messages": ("flush.messages", "5", "0"),
    "log.flush.interval.ms": ("flush.ms", "987654321", "soon"),
    "log.message.timestamp.after.max.ms": ("message.timestamp.after.max.ms", "5", "-1"),
    "log.message.timestamp.before.max.ms": ("message.timestamp.before.max.ms", "987654321", "-1"),
    "log.message.timestamp.type": ("message.timestamp.type", "LogAppendTime", "Never"),
    "log.retention.bytes": ("retention.bytes", "987654321", "1k"),
    "log.retention.ms": ("retention.ms", "987654321", "1h"),
    "log.roll.jitter.ms": ("segment.jitter.ms", "5", "some"),
    "log.roll.ms": ("segment.ms", "987654321", "0"),
    "log.segment.bytes": ("segment.bytes", "987654321", "1048575"),
    "log.segment.delete.delay.ms": ("file.delete.delay.ms", "5", "-1"),
    "message.max.bytes": ("max.message.bytes", "987654", "-1"),
}


def describe_all(pair, topic, setting, version=4):
    own = {"include_synonyms": True}
    describe(pair, version, (TOPIC, topic.name), keys=[DEFAULTS[setting][0]], **own)
    describe(pair, version, (BROKER, ONE), (BROKER, ALL), keys=[setting], **own)


@either_level
@pytest.mark.parametrize("setting", DEFAULTS)
def test_each_default(pair, defaults, level, setting):
    topic, (_, good, bad) = pair.topic(), DEFAULTS[setting]
    for value in (good, bad, None):
        alter(pair, config_changes(BROKER, level, (SET, setting, value)), validate_only=True)
    describe_all(pair, topic, setting)
    defaults.change(level, SET, setting, good)
    describe_all(pair, topic, setting)


@pytest.mark.parametrize("setting", ["message.max.bytes", "log.retention.ms"])
def test_a_topic_beats_its_broker_which_beats_the_cluster(pair, defaults, setting):
    plain, own = pair.topic("plain"), pair.topic("own", configs={DEFAULTS[setting][0]: "900000003"})
    for step in [
        (ALL, SET, setting, "900000001"),
        (ONE, SET, setting, "900000002"),
        (ALL, DELETE, setting),
        (ONE, DELETE, setting),
    ]:
        defaults.change(*step)
        for version in VERSIONS["DescribeConfigs"]:
            describe_all(pair, plain, setting, version)
            describe_all(pair, own, setting, version)
        pair.call("CreateTopics", 7, topics=[new_topic(pair.name("new"))], validate_only=True)


@either_level
def test_a_default_takes_effect(pair, defaults, level):
    old, exempt = pair.topic("old"), pair.topic("exempt", configs={"max.message.bytes": "5000"})
    large = batch_of(bytes(2000))
    defaults.change(level, SET, "message.max.bytes", "1000")
    for topic in (old, exempt, pair.topic("new")):
        produce(pair, topic, large)
    defaults.change(level, DELETE, "message.max.bytes")
    produce(pair, old, large)
    for setting in ("compression.type", "log.message.timestamp.type", "log.cleanup.policy"):
        defaults.change(level, SET, setting, DEFAULTS[setting][1])
        produce(pair, old, large)
    fetch(pair, old)


@either_level
def test_lists(pair, defaults, level):
    topic, setting = pair.topic(), "log.cleanup.policy"
    for operation, value in [(APPEND, "compact"), (APPEND, "other"), (SUBTRACT, "compact")]:
        defaults.change(level, operation, setting, value)
        describe_all(pair, topic, setting)


@either_level
def test_refusals(pair, level):
    good = SET, "message.max.bytes", "987654"
    for changes in [
        [good, (SET, "log.segment.bytes", "1")],
        [good, good],
        [(APPEND, "message.max.bytes", "1")],
        [(SET, "log.retention.hours", "1")],
        [(SET, "log.retention.minutes", "1")],
        [(SET, "log.roll.hours", "1")],
        [(SET, "log.retention.check.interval.ms", "1")],
        [(SET, "log.dirs", "elsewhere")],
        [(DELETE, "log.dirs", None)],
        [],
    ]:
        alter(pair, config_changes(BROKER, level, *changes))
    describe_all(pair, pair.topic(), "message.max.bytes")


@either_level
def test_min_insync_replicas(pair, level):
    for value in ("2", "0"):
        change = SET, "min.insync.replicas", value
        alter(pair, config_changes(BROKER, level, change), validate_only=True)
