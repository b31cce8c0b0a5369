"""Short ways to write the requests that look after a cluster, on a raw connection."""

from collections.abc import Iterable, Mapping, Sequence

from harness.calls import Caller, new_topic
from harness.schema import Message

METADATA_TOPIC = "__cluster_metadata"
PREFERRED, UNCLEAN = 0, 1
TOPIC, BROKER, GROUP = 2, 4, 32
SET, DELETE, APPEND, SUBTRACT = range(4)
UPGRADE, SAFE_DOWNGRADE, UNSAFE_DOWNGRADE = 1, 2, 3


def placed_topic(
    name: str, replicas: Sequence[Sequence[int]], configs: Mapping[str, str] | None = None
) -> Message:
    """One entry of a CreateTopics request, from the replicas of each partition."""
    listed = [{"partition_index": index, "broker_ids": ids} for index, ids in enumerate(replicas)]
    return new_topic(name, -1, configs, replication_factor=-1, assignments=listed)


def quorum_request(topic: str = METADATA_TOPIC, partitions: Iterable[int] = (0,)) -> Message:
    listed = [{"partition_index": each} for each in partitions]
    return {"topics": [{"topic_name": topic, "partitions": listed}]}


def feature_update(name: str, level: int, upgrade_type: int = UPGRADE) -> Message:
    """One entry of an UpdateFeatures request."""
    kind = {"upgrade_type": upgrade_type, "allow_downgrade": upgrade_type != UPGRADE}
    return {"feature": name, "max_version_level": level} | kind


def election_request(kind: int, topic: str, partitions: Iterable[int] = (0,)) -> Message:
    listed = [{"topic": topic, "partitions": list(partitions)}]
    return {"election_type": kind, "topic_partitions": listed}


def elect(caller: Caller, kind: int, topic: str) -> int:
    """Returns the error code of partition 0."""
    reply = caller.call("ElectLeaders", 2, **election_request(kind, topic))
    return int(reply["replica_election_results"][0]["partition_result"][0]["error_code"])


def reassignment(topic: str, targets: Mapping[int, Sequence[int] | None]) -> Message:
    """One entry of an AlterPartitionReassignments request. A target of `None` cancels."""
    listed = [{"partition_index": index, "replicas": ids} for index, ids in targets.items()]
    return {"name": topic, "partitions": listed}


def reassign(caller: Caller, topic: str, target: Sequence[int] | None, **fields: bool) -> int:
    """Returns the error code of partition 0."""
    topics = [reassignment(topic, {0: target})]
    reply = caller.call("AlterPartitionReassignments", 1, topics=topics, **fields)
    return int(reply["error_code"] or reply["responses"][0]["partitions"][0]["error_code"])


def reassignments(caller: Caller) -> dict[tuple[str, int], Message]:
    """Every move in progress, by topic and partition."""
    reply = caller.call("ListPartitionReassignments", 0, topics=None)
    assert reply["error_code"] == 0, reply
    return {
        (topic["name"], partition["partition_index"]): partition
        for topic in reply["topics"]
        for partition in topic["partitions"]
    }


def config_changes(kind: int, name: str, *changes: tuple[int, str, str | None]) -> Message:
    """One entry of an IncrementalAlterConfigs request, from (operation, setting, value)."""
    listed = [{"config_operation": op, "name": key, "value": value} for op, key, value in changes]
    return {"resource_type": kind, "resource_name": name, "configs": listed}


def set_config(caller: Caller, kind: int, name: str, setting: str, value: str) -> None:
    resources = [config_changes(kind, name, (SET, setting, value))]
    (result,) = caller.call("IncrementalAlterConfigs", 1, resources=resources)["responses"]
    assert result["error_code"] == 0, result


def configs(caller: Caller, kind: int, name: str) -> dict[str, str | None]:
    resources = [{"resource_type": kind, "resource_name": name, "configuration_keys": None}]
    (result,) = caller.call("DescribeConfigs", 4, resources=resources)["results"]
    return {each["name"]: each["value"] for each in result["configs"]}


def stored_partitions(caller: Caller, topic: str) -> dict[int, int]:
    """The size of each of the topic's replicas on this broker."""
    return {
        partition["partition_index"]: partition["partition_size"]
        for directory in caller.call("DescribeLogDirs", 4, topics=None)["results"]
        for each in directory["topics"]
        if each["name"] == topic
        for partition in each["partitions"]
    }
