"""For each API, a request about things that exist, and its answer to a caller without ACLs."""

from collections.abc import Callable
from typing import NamedTuple

from differential.versions import VERSIONS
from harness import admin_calls, calls, codes, sasl
from harness.acl_calls import Acl, Operation, Resource, acl_filter, creations
from harness.quota_calls import PRODUCE, USER, quota_change
from harness.records import batch_of
from harness.schema import Message
from harness.share import ACCEPT
from harness.storage_calls import deletion, destination
from harness.streams import no_tasks, subtopology
from harness.token_calls import principal, token_request

from security.scene import NO_SUCH_ID, Scene

TOPIC, GROUP = codes.TOPIC_AUTHORIZATION_FAILED, codes.GROUP_AUTHORIZATION_FAILED
CLUSTER = codes.CLUSTER_AUTHORIZATION_FAILED
TRANSACTION = codes.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
TOKEN = codes.DELEGATION_TOKEN_AUTHORIZATION_FAILED
# No ACL applies. A caller must hold the token, and the administrator does not hold this one either.
NO_SUCH_TOKEN = codes.DELEGATION_TOKEN_NOT_FOUND
# Nor does any apply to client metrics. This is the answer to a push without an instance id.
NO_INSTANCE = codes.INVALID_REQUEST
WITHOUT_ACL = NO_SUCH_TOKEN, NO_INSTANCE
# The reply has no error, and leaves out what the caller may not see.
FILTERED = 0
PATIENT = {"timeout_ms": 30_000}
BEFORE_LOGIN = {"ApiVersions", "SaslHandshake", "SaslAuthenticate"}


class Row(NamedTuple):
    api: str
    refusal: int
    request: Callable[[Scene], Message]
    # Whether the request changes something when it is allowed.
    changes: bool = False
    # Tells apart the rows of one API.
    variant: str = ""
    # The versions that can express the request, where not all can.
    only: range = range(99)

    @property
    def versions(self) -> list[int]:
        return [version for version in VERSIONS[self.api] if version in self.only]

    def __str__(self) -> str:
        return f"{self.api} {self.variant}".strip()


def _named(s: Scene, **fields: object) -> Message:
    return {"topics": [{"name": s.topic.name, **fields}]}


def _metadata(topics: list[Message] | None, create: bool = False) -> Message:
    return {
        "topics": topics,
        "allow_auto_topic_creation": create,
        "include_cluster_authorized_operations": True,
        "include_topic_authorized_operations": True,
    }


def _fetch(s: Scene) -> Message:
    return {"topics": [calls.fetch_topic(s.topic, {0: 0})]}


def _epoch_end(s: Scene) -> Message:
    return {"replica_id": -1, "topics": [{"topic": s.topic.name, "partitions": [{}]}]}


def _coordinator(key: str, type: int) -> Message:
    return {"key": key, "coordinator_keys": [key], "key_type": type}


def _member(s: Scene) -> Message:
    return {"group_id": s.group, "member_id": "nobody"}


def _join(s: Scene) -> Message:
    protocols = {"protocol_type": "test", "protocols": [{"name": "range"}]}
    timeouts = {"session_timeout_ms": 120_000, "rebalance_timeout_ms": 120_000}
    return {"group_id": s.name("joined"), "group_instance_id": "static", **protocols, **timeouts}


def _subscribe(s: Scene) -> Message:
    who = {"group_id": s.name("subscribed"), "member_id": s.name("member"), "topic_partitions": []}
    return who | {"rebalance_timeout_ms": 120_000, "subscribed_topic_names": [s.topic.name]}


def _share(s: Scene) -> Message:
    who = {"group_id": s.name("shared"), "member_id": "worker"}
    return who | {"subscribed_topic_names": [s.topic.name]}


def _in_share_session(s: Scene, epoch: int, *batches: Message) -> Message:
    partition = {"partition_index": 0, "acknowledgement_batches": list(batches)}
    who = {"group_id": s.share_group, "member_id": "worker", "share_session_epoch": epoch}
    return who | {"topics": [{"topic_id": s.topic.id, "partitions": [partition]}]}


def _share_fetch(s: Scene) -> Message:
    limits = {"max_wait_ms": 10_000, "min_bytes": 1, "max_records": 10, "batch_size": 10}
    return _in_share_session(s, 0) | limits


def _share_acknowledge(s: Scene) -> Message:
    return _in_share_session(s, 1, {"last_offset": 1, "acknowledge_types": [ACCEPT]})


def _share_offsets(s: Scene, **fields: object) -> Message:
    return {"group_id": s.share_group, "topics": [{"topic_name": s.topic.name, **fields}]}


def _share_state(s: Scene) -> Message:
    topics = [{"topic_id": s.topic.id, "partitions": [{"partition": 0}]}]
    return {"group_id": s.name("state"), "topics": topics}


def _stream(s: Scene) -> Message:
    who = {"group_id": s.name("streaming"), "member_id": "thread", "process_id": "process"}
    topology = {"subtopologies": [subtopology("0", [s.topic.name])]}
    return who | no_tasks() | {"rebalance_timeout_ms": 120_000, "topology": topology}


def _describe_configs(type: int, name: str, key: str) -> Message:
    resource = {"resource_type": type, "resource_name": name, "configuration_keys": [key]}
    return {"resources": [resource]}


def _set_config(type: int, name: str, key: str, value: int) -> Message:
    return {"resources": [admin_calls.config_changes(type, name, (0, key, str(value)))]}


def _replace_configs(type: int, name: str, key: str, value: int) -> Message:
    # Kafka does not let a cluster lose its `min.insync.replicas`.
    configs = [{"name": key, "value": str(value)}, {"name": "min.insync.replicas", "value": "1"}]
    return {"resources": [{"resource_type": type, "resource_name": name, "configs": configs}]}


def _transaction(s: Scene) -> Message:
    return {"transactional_id": s.transactional_id, **s.producer}


def _add_partitions(s: Scene) -> Message:
    one = _transaction(s) | _named(s, partitions=[1])
    return {"transactions": [one]} | {f"v3_and_below_{name}": each for name, each in one.items()}


def _marker(s: Scene) -> Message:
    return {"markers": [s.producer | _named(s, partition_indexes=[0]) | {"coordinator_epoch": 9}]}


def _voter(s: Scene) -> Message:
    return {"cluster_id": None, "voter_id": 2, "voter_directory_id": NO_SUCH_ID}


def _delete_topic(s: Scene, **how: object) -> Message:
    return {"topic_names": [s.doomed.name], "topics": [how]} | PATIENT


# fmt: off
# Rows that only read come first, so that one scene serves for a walk over all.
READS = [
    Row("Metadata", TOPIC, lambda s: _metadata([{"name": s.topic.name}]), only=range(4, 99)),
    Row("Metadata", TOPIC, lambda s: _metadata([{"name": None, "topic_id": s.topic.id}]),
        variant="by id", only=range(12, 99)),
    Row("Metadata", FILTERED, lambda s: _metadata(None), variant="of all", only=range(1, 99)),
    Row("DescribeTopicPartitions", TOPIC, _named),
    Row("DescribeCluster", FILTERED, lambda s: {"include_cluster_authorized_operations": True}),
    Row("Fetch", TOPIC, _fetch),
    Row("Fetch", TOPIC, lambda s: _fetch(s) | {"replica_id": 7}, variant="as a replica",
        only=range(15)),
    Row("Fetch", TOPIC, lambda s: _fetch(s) | {"replica_state": {"replica_id": 7}},
        variant="with a replica's state", only=range(15, 99)),
    Row("ListOffsets", TOPIC, lambda s: calls.list_offsets_request(s.topic, calls.LATEST)),
    Row("OffsetForLeaderEpoch", TOPIC, _epoch_end),
    Row("DescribeProducers", TOPIC, lambda s: _named(s, partition_indexes=[1])),
    Row("FindCoordinator", GROUP, lambda s: _coordinator(s.group, 0)),
    Row("FindCoordinator", TRANSACTION, lambda s: _coordinator(s.transactional_id, 1),
        variant="of a transaction", only=range(1, 99)),
    Row("OffsetFetch", GROUP, lambda s: calls.offset_fetch_request(s.group, {s.topic: [0]})),
    Row("OffsetFetch", GROUP, lambda s: calls.offset_fetch_request(s.group), variant="of all",
        only=range(2, 99)),
    Row("ListGroups", FILTERED, lambda s: {}),
    Row("DescribeGroups", GROUP,
        lambda s: {"groups": [s.group], "include_authorized_operations": True}),
    Row("ConsumerGroupDescribe", GROUP,
        lambda s: {"group_ids": [s.consumer_group], "include_authorized_operations": True}),
    Row("ShareGroupDescribe", GROUP,
        lambda s: {"group_ids": [s.share_group], "include_authorized_operations": True}),
    Row("DescribeShareGroupOffsets", GROUP,
        lambda s: {"groups": [_share_offsets(s, partitions=[0])]}),
    Row("DescribeShareGroupOffsets", GROUP,
        lambda s: {"groups": [{"group_id": s.share_group, "topics": None}]}, variant="of all"),
    Row("ReadShareGroupState", CLUSTER, _share_state),
    Row("ReadShareGroupStateSummary", CLUSTER, _share_state),
    Row("StreamsGroupDescribe", GROUP,
        lambda s: {"group_ids": [s.streams_group], "include_authorized_operations": True}),
    Row("Heartbeat", GROUP, _member),
    Row("SyncGroup", GROUP, lambda s: _member(s) | {"protocol_type": "a", "protocol_name": "b"}),
    Row("LeaveGroup", GROUP, lambda s: _member(s) | {"members": [{"member_id": "nobody"}]}),
    Row("DescribeTransactions", TRANSACTION, lambda s: {"transactional_ids": [s.transactional_id]}),
    Row("ListTransactions", FILTERED, lambda s: {}),
    Row("DescribeConfigs", TOPIC, lambda s: _describe_configs(2, s.topic.name, "retention.ms")),
    Row("DescribeConfigs", CLUSTER, lambda s: _describe_configs(4, "1", "num.partitions"),
        variant="of a broker"),
    Row("DescribeConfigs", GROUP,
        lambda s: _describe_configs(32, s.group, "consumer.session.timeout.ms"),
        variant="of a group"),
    Row("ListConfigResources", CLUSTER, lambda s: {"resource_types": [2]}),
    Row("DescribeLogDirs", CLUSTER, lambda s: {"topics": []}),
    Row("ListPartitionReassignments", CLUSTER, lambda s: {"topics": None}),
    Row("DescribeQuorum", CLUSTER, lambda s: admin_calls.quorum_request()),
    Row("DescribeAcls", CLUSTER, lambda s: acl_filter(principal_filter="User:bystander")),
    Row("DescribeClientQuotas", CLUSTER, lambda s: {"strict": True}),
    Row("DescribeUserScramCredentials", CLUSTER, lambda s: {"users": [{"name": s.name("user")}]}),
    Row("DescribeDelegationToken", FILTERED, lambda s: {"owners": [principal(s.name("user"))]}),
    Row("RenewDelegationToken", NO_SUCH_TOKEN, lambda s: {"hmac": bytes(64)}),
    Row("ExpireDelegationToken", NO_SUCH_TOKEN, lambda s: {"hmac": bytes(64)}),
    Row("GetTelemetrySubscriptions", FILTERED, lambda s: {}),
    Row("PushTelemetry", NO_INSTANCE, lambda s: {}),
]
WRITES = [
    Row("ShareFetch", GROUP, _share_fetch),
    Row("ShareAcknowledge", GROUP, _share_acknowledge),
    Row("AlterShareGroupOffsets", GROUP,
        lambda s: _share_offsets(s, partitions=[{"start_offset": 1}]), True),
    Row("DeleteShareGroupOffsets", GROUP, _share_offsets, True),
    Row("ShareGroupHeartbeat", GROUP, _share, True),
    Row("InitializeShareGroupState", CLUSTER, _share_state),
    Row("WriteShareGroupState", CLUSTER, _share_state),
    Row("DeleteShareGroupState", CLUSTER, _share_state),
    Row("StreamsGroupHeartbeat", GROUP, _stream, True),
    Row("StreamsGroupTopologyDescriptionUpdate", GROUP,
        lambda s: {"group_id": s.streams_group, "member_id": "thread"}),
    Row("Produce", TOPIC, lambda s: calls.produce_request(s.topic, batch_of(b"new")), True,
        only=range(3, 99)),
    Row("Produce", TRANSACTION,
        lambda s: calls.produce_request(s.topic, s.transactional_batch(), 1,
                                        transactional_id=s.transactional_id),
        variant="in a transaction", only=range(3, 99)),
    Row("InitProducerId", CLUSTER, lambda s: {"transactional_id": None}),
    Row("AddPartitionsToTxn", TRANSACTION, _add_partitions, True, only=range(4)),
    Row("AddPartitionsToTxn", CLUSTER, _add_partitions, True, "as a broker", range(4, 99)),
    Row("AddOffsetsToTxn", TRANSACTION, lambda s: _transaction(s) | {"group_id": s.group}, True),
    Row("TxnOffsetCommit", TRANSACTION,
        lambda s: _transaction(s) | calls.commit_request(s.group, s.topic, {1: 7})),
    Row("EndTxn", TRANSACTION, _transaction, True),
    Row("WriteTxnMarkers", CLUSTER, _marker, True),
    Row("InitProducerId", TRANSACTION,
        lambda s: {"transactional_id": s.name("fresh"), "transaction_timeout_ms": 60_000}, True,
        "for transactions"),
    Row("JoinGroup", GROUP, _join, True),
    Row("ConsumerGroupHeartbeat", GROUP, _subscribe, True),
    Row("OffsetCommit", GROUP, lambda s: calls.commit_request(s.group, s.topic, {0: 2}), True),
    Row("OffsetDelete", GROUP, lambda s: {"group_id": s.group} | _named(s, partitions=[{}]), True),
    Row("DeleteGroups", GROUP, lambda s: {"groups_names": [s.group]}, True),
    Row("DeleteRecords", TOPIC, lambda s: {"topics": [deletion(s.topic.name, {0: 1})]} | PATIENT,
        True),
    Row("CreateTopics", TOPIC, lambda s: {"topics": [calls.new_topic(s.name("new"))]}, True),
    Row("Metadata", TOPIC, lambda s: _metadata([{"name": s.name("automatic")}], True), True,
        "that creates"),
    Row("CreatePartitions", TOPIC, lambda s: _named(s, count=3, assignments=None) | PATIENT, True),
    Row("AlterConfigs", TOPIC, lambda s: _replace_configs(2, s.topic.name, "segment.ms", 9**9),
        True),
    Row("AlterConfigs", CLUSTER, lambda s: _replace_configs(4, "", "log.roll.ms", s.number), True,
        "of brokers"),
    Row("IncrementalAlterConfigs", TOPIC,
        lambda s: _set_config(2, s.topic.name, "segment.ms", 8**9), True),
    Row("IncrementalAlterConfigs", CLUSTER,
        lambda s: _set_config(4, "", "log.roll.ms", s.number + 1), True, "of brokers"),
    Row("IncrementalAlterConfigs", GROUP,
        lambda s: _set_config(32, s.group, "consumer.session.timeout.ms", 50_000), True,
        "of a group"),
    Row("ElectLeaders", CLUSTER, lambda s: admin_calls.election_request(0, s.topic.name)),
    Row("AlterPartitionReassignments", CLUSTER,
        lambda s: {"topics": [admin_calls.reassignment(s.topic.name, {0: [1]})]}),
    Row("AlterReplicaLogDirs", CLUSTER, lambda s: {"dirs": [destination("/none", s.topic.name)]}),
    Row("UnregisterBroker", CLUSTER, lambda s: {"broker_id": 7}),
    Row("UnregisterController", CLUSTER, lambda s: {"controller_id": 7}),
    Row("UpdateFeatures", CLUSTER,
        lambda s: {"feature_updates": [admin_calls.feature_update("group.version", 1)]}),
    Row("AddRaftVoter", CLUSTER, _voter),
    Row("RemoveRaftVoter", CLUSTER, _voter),
    Row("CreateAcls", CLUSTER,
        lambda s: creations([Acl("User:bystander", Operation.READ, Resource.TOPIC, s.name("acl"))]),
        True),
    Row("DeleteAcls", CLUSTER,
        lambda s: {"filters": [acl_filter(resource_name_filter=s.bystander.resource_name)]}, True),
    Row("AlterClientQuotas", CLUSTER,
        lambda s: {"entries": [quota_change({USER: s.name("user")}, {PRODUCE: 1000})]}, True),
    Row("AlterUserScramCredentials", CLUSTER,
        lambda s: {"upsertions": [sasl.credential(s.name("user"), sasl.SCRAM_256, "new")]}, True),
    Row("CreateDelegationToken", TOKEN, lambda s: token_request(s.name("user")), True,
        only=range(3, 99)),
    Row("DeleteTopics", TOPIC, lambda s: _delete_topic(s, name=s.doomed.name), True),
    Row("DeleteTopics", TOPIC, lambda s: _delete_topic(s, name=None, topic_id=s.topic.id), True,
        "by id", range(6, 99)),
]
# fmt: on
ROWS = READS + WRITES
