"""Describes and changes settings on both brokers."""

from harness.admin_calls import BROKER, DELETE, config_changes, configs

# The names of the resources that hold the defaults of one broker and of all.
ONE, ALL = "1", ""
SESSION, HEARTBEAT = "consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"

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


def alter(pair, *resources, version=1, **fields):
    return pair.call("IncrementalAlterConfigs", version, resources=list(resources), **fields)


def change(pair, resource, operation, setting, value, becomes, version=1):
    alter(pair, config_changes(*resource, (operation, setting, value)), version=version)
    wait_for_value(pair, resource, setting, becomes)
    describe(pair, 4, resource, keys=[setting], include_synonyms=True)


def settings(kind, name, *pairs):
    listed = [{"name": key, "value": value} for key, value in pairs]
    return {"resource_type": kind, "resource_name": name, "configs": listed}


def replace(pair, *resources, version=2, **fields):
    pair.call("AlterConfigs", version, resources=list(resources), **fields)


def wait_for_value(pair, resource, setting, value):
    """Kafka applies a change a moment after it has confirmed it."""
    pair.wait_until(lambda each: configs(each, *resource).get(setting) == value, setting)


class Defaults:
    """Changes the brokers that all scenarios share, and can undo that."""

    def __init__(self, pair):
        self._pair = pair
        self._changed = set()
        self._changes = 0

    def change(self, level, operation, setting, value=None, **fields):
        self._changed.add((level, setting))
        alter(self._pair, config_changes(BROKER, level, (operation, setting, value)), **fields)
        self.wait_until_applied()

    def wait_until_applied(self):
        """Kafka applies changes in order, so all are in force once a later topic is served."""
        self._changes += 1
        self._pair.topic(f"later-{self._changes}")

    def undo(self):
        for level, setting in sorted(self._changed):
            self.change(level, DELETE, setting)
