"""DescribeConfigs, and the checks on a new topic's configs."""

from harness.admin_calls import BROKER, TOPIC
from harness.calls import OFFSETS_TOPIC, new_topic

from differential.configs import VALUES, describe
from differential.versions import every_version


@every_version("DescribeConfigs")
def test_topic_configs(pair, version):
    topic = pair.topic(configs={"cleanup.policy": "compact", "retention.ms": " 987654321"})
    resource = (TOPIC, topic.name)
    describe(pair, version, resource)
    describe(pair, version, resource, include_synonyms=True)
    for keys in (["cleanup.policy", "no.such.config"], ["no.such.config"], []):
        describe(pair, version, resource, keys=keys)
    describe(pair, version, resource, keys=["retention.ms"], include_documentation=True)
    describe(pair, version, resource, resource, keys=["retention.ms"])
    describe(pair, version, (TOPIC, pair.name("unknown")), (TOPIC, "bad name"), (TOPIC, ""))
    describe(pair, version)


def test_internal_topic_configs(pair):
    describe(pair, 4, (TOPIC, OFFSETS_TOPIC))


def test_broker_configs(pair):
    keys = [
        "auto.create.topics.enable",
        "group.max.session.timeout.ms",
        "group.min.session.timeout.ms",
        "log.cleanup.policy",
        "message.max.bytes",
        "node.id",
        "num.partitions",
        "offsets.topic.num.partitions",
        "offsets.topic.replication.factor",
    ]
    describe(pair, 4, (BROKER, "1"), keys=keys, include_synonyms=True)
    describe(pair, 4, (BROKER, "1"), keys=["num.replica.alter.log.dirs.threads"])
    for name in ("", "2", "one"):
        describe(pair, 4, (BROKER, name), keys=keys)


def test_unknown_resource_type(pair):
    describe(pair, 4, (0, "name"))
    describe(pair, 4, (99, "name"))


def test_values(pair):
    for config, values in VALUES.items():
        for value in values:
            topic = new_topic(pair.name("topic"), 1, {config: value})
            pair.call("CreateTopics", 4, topics=[topic], validate_only=True)


def test_values_that_depend_on_each_other(pair):
    lags = {"min.compaction.lag.ms": "10", "max.compaction.lag.ms": "5"}
    pair.call("CreateTopics", 7, topics=[new_topic(pair.name("lags"), 1, lags)])
    twice = [{"name": "retention.ms", "value": value} for value in ("111111111", "222222222")]
    pair.call("CreateTopics", 7, topics=[new_topic(pair.name("twice")) | {"configs": twice}])
