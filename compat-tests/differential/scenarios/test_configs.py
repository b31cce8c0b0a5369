"""DescribeConfigs, and the checks on a new topic's configs."""

from harness.admin_calls import BROKER, TOPIC
from harness.calls import OFFSETS_TOPIC, new_topic

from differential.versions import every_version

# Values to try for each config, good ones first.
VALUES = {
    "cleanup.policy": [
        "compact",
        "compact,delete",
        "delete, compact",
        "",
        "Compact",
        "delete,delete",
    ],
    "compression.type": ["zstd", "uncompressed", "none", "GZIP", ""],
    "compression.gzip.level": ["-1", "9", "0", "10"],
    "compression.lz4.level": ["17", "0", "18"],
    "compression.zstd.level": ["-131072", "22", "23"],
    "delete.retention.ms": ["0", "-1"],
    "flush.messages": ["5", "0"],
    "flush.ms": ["0", "-1"],
    "follower.replication.throttled.replicas": ["0:1,1:2", "*", "", "0", "a:b", "*,0:1"],
    "leader.replication.throttled.replicas": ["0:1, 1:2", "*", "0:1:2", "-1:1"],
    "max.compaction.lag.ms": ["1", "0"],
    "max.message.bytes": ["0", "2147483647", "-1", "2147483648"],
    "message.timestamp.after.max.ms": ["0", "-1"],
    "message.timestamp.before.max.ms": ["0", "-1"],
    "message.timestamp.type": ["LogAppendTime", "logappendtime"],
    "min.cleanable.dirty.ratio": ["0", "1", ".25", "1.5", "half"],
    "min.compaction.lag.ms": ["0", "-1"],
    "min.insync.replicas": ["3", "0"],
    "preallocate": ["TRUE", "yes"],
    "remote.storage.enable": ["false", "true"],
    "retention.bytes": ["-1", "-2"],
    "retention.ms": ["-1", " 5 ", "+5", "-2", "1.5", "1h", "", None],
    "segment.bytes": ["1048576", "1048575"],
    "segment.ms": ["1", "0"],
    "unclean.leader.election.enable": ["true", "1"],
    "log.retention.ms": ["5"],
    "no.such.config": ["1"],
    "": ["1"],
}


def describe(pair, version, *resources, keys=None, **fields):
    listed = [
        {"resource_type": kind, "resource_name": name, "configuration_keys": keys}
        for kind, name in resources
    ]
    pair.call("DescribeConfigs", version, resources=listed, **fields)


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
