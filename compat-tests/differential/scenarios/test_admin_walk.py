"""A seeded random walk of an administrator over topics, their settings and the cluster."""

import itertools

from harness import admin_calls, calls
from harness.admin_calls import APPEND, DELETE, PREFERRED, SET, SUBTRACT, TOPIC, UNCLEAN
from harness.storage_calls import destination

from differential.configs import settings, wait_for_value
from differential.ids import UNKNOWN_ID
from differential.walk import Walk

# Most are good. The two lags can contradict each other.
VALUES = {
    "cleanup.policy": ["compact", "delete", "delete,compact", "other"],
    "compression.type": ["zstd", "producer"],
    "leader.replication.throttled.replicas": ["0:1", "0:1,1:1", "*"],
    "max.compaction.lag.ms": ["10", "1000"],
    "min.compaction.lag.ms": ["0", "100"],
    "retention.ms": ["-1", "987654321", "1h"],
    "segment.bytes": ["1048576", "2097152", "1"],
}
PATIENT = {"timeout_ms": 30_000}


class AdminWalk(Walk):
    """A request names several topics, of which some exist."""

    APIS = """CreateTopics CreatePartitions DeleteTopics Metadata DescribeTopicPartitions
        DescribeConfigs AlterConfigs IncrementalAlterConfigs ListConfigResources
        ElectLeaders AlterPartitionReassignments ListPartitionReassignments
        DescribeLogDirs AlterReplicaLogDirs ApiVersions DescribeCluster FindCoordinator
        DescribeQuorum AddRaftVoter RemoveRaftVoter UnregisterBroker UnregisterController
        UpdateFeatures"""
    STEPS = 200

    def __init__(self, pair, seed):
        super().__init__(pair, seed)
        self.names = [pair.name(each) for each in ("a", "b", "c", "d.e", "d_e")]
        self.marker = TOPIC, pair.topic("marker").name
        self.numbers = itertools.count(1)

    def step(self):
        weights = {
            self.create: 5,
            self.grow: 2,
            self.delete: 2,
            self.describe: 4,
            self.page: 1,
            self.change_settings: 5,
            self.replace_settings: 2,
            self.describe_settings: 4,
            self.elect: 1,
            self.reassign: 1,
            self.move: 1,
            self.look_around: 2,
            self.change_members: 1,
        }
        self.weighted(weights)(self.some_of(self.names))

    def create(self, names):
        # Kafka would create both of two names that collide, which `test_topics.py` covers.
        names = {name.replace(".", "_"): name for name in names}.values()
        topics = [
            calls.new_topic(name, self.one_of(-1, 0, 1, 2, 2), dict(self.some_settings(0)))
            | {"replication_factor": self.one_of(-1, 1, 1, 1, 2)}
            for name in names
        ]
        self.call("CreateTopics", topics=topics, **self.for_real(), **PATIENT)

    def grow(self, names):
        topics = [
            {"name": each, "count": self.one_of(1, 2, 3, 4), "assignments": None} for each in names
        ]
        self.call("CreatePartitions", topics=topics, **self.for_real(), **PATIENT)

    def delete(self, names):
        topics = [{"name": each} for each in names]
        self.call("DeleteTopics", topic_names=names, topics=topics, **PATIENT)

    def describe(self, names):
        version = self.version("Metadata")
        if version < 4:
            # These would create what is missing.
            topics = None if version else []
        else:
            topics = self.one_of(None, [{"name": each} for each in names])
        self.pair.call("Metadata", version, topics=topics, allow_auto_topic_creation=False)

    def page(self, names):
        request = {"topics": [{"name": each} for each in names], "cursor": None}
        request["response_partition_limit"] = self.one_of(1, 2, 3, 100)
        while cursor := self.call("DescribeTopicPartitions", **request)["next_cursor"]:
            request["cursor"] = cursor

    def change_settings(self, names):
        operations = SET, SET, SET, DELETE, APPEND, SUBTRACT
        resources = [
            admin_calls.config_changes(
                TOPIC, name, *((self.one_of(*operations), *each) for each in self.some_settings())
            )
            for name in names
        ]
        self.call("IncrementalAlterConfigs", resources=resources, **self.for_real())
        self.wait_until_applied()

    def replace_settings(self, names):
        resources = [settings(TOPIC, name, *self.some_settings(0)) for name in names]
        self.call("AlterConfigs", resources=resources, **self.for_real())
        self.wait_until_applied()

    def describe_settings(self, names):
        wanted = {"resource_type": TOPIC, "configuration_keys": list(VALUES)}
        resources = [wanted | {"resource_name": name} for name in names]
        self.call("DescribeConfigs", resources=resources, include_synonyms=self.chance())
        self.call("ListConfigResources", resource_types=[TOPIC])

    def elect(self, names):
        topics = [{"topic": name, "partitions": self.some_partitions()} for name in names]
        kind = self.one_of(PREFERRED, UNCLEAN)
        self.call("ElectLeaders", election_type=kind, topic_partitions=self.one_of(topics, None))

    def reassign(self, names):
        topics = [
            admin_calls.reassignment(
                name, {each: self.one_of([1], [1], [2], None) for each in self.some_partitions()}
            )
            for name in names
        ]
        self.call("AlterPartitionReassignments", topics=topics)
        self.call("ListPartitionReassignments", topics=None)

    def move(self, names):
        here = self.pair.brokers[0].data
        dirs = [
            destination(self.one_of(here, here, "/no/such/directory"), name, self.some_partitions())
            for name in names
        ]
        self.call("AlterReplicaLogDirs", dirs=dirs)
        topics = [{"topic": name, "partitions": self.some_partitions()} for name in names]
        self.call("DescribeLogDirs", topics=self.one_of(topics, None))

    def look_around(self, names):
        self.call("ApiVersions", client_software_name="walk", client_software_version="1")
        self.call("DescribeCluster", include_cluster_authorized_operations=self.chance())
        self.call(
            "FindCoordinator", key=names[0], coordinator_keys=names, key_type=self.one_of(0, 1)
        )
        self.call("DescribeQuorum", **admin_calls.quorum_request())

    def change_members(self, _):
        """A cluster of one refuses all of these, unless they change nothing."""
        voter = {"cluster_id": self.one_of(None, "another"), "voter_directory_id": UNKNOWN_ID}
        self.call("AddRaftVoter", voter_id=self.one_of(1, 2), listeners=[], **voter, **PATIENT)
        self.call("RemoveRaftVoter", voter_id=self.one_of(1, 2), **voter)
        self.call("UnregisterBroker", broker_id=self.one_of(0, 2))
        self.call("UnregisterController", controller_id=self.one_of(0, 1, 2))
        update = admin_calls.feature_update("transaction.version", self.random.randint(0, 3))
        self.call("UpdateFeatures", feature_updates=[update])

    def wait_until_applied(self):
        """Kafka applies changes late, but in order."""
        value = str(next(self.numbers))
        admin_calls.set_config(self.pair, *self.marker, "retention.bytes", value)
        wait_for_value(self.pair, self.marker, "retention.bytes", value)

    def for_real(self):
        return {"validate_only": self.chance(0.1)}

    def some_settings(self, fewest=1):
        return [(each, self.one_of(*VALUES[each])) for each in self.some_of(VALUES, fewest, 2)]

    def some_partitions(self):
        return self.some_of(range(4))


def test_admin_walk(pair, seed):
    AdminWalk(pair, seed).run()
