"""Short ways to write the common requests, at any version, on a raw connection."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol, SupportsBytes
from uuid import UUID

from harness.codes import UNKNOWN_TOPIC_OR_PARTITION
from harness.records import read_records
from harness.schema import NO_ID, Message

LATEST, EARLIEST, MAX_TIMESTAMP, EARLIEST_LOCAL = -1, -2, -3, -4
OFFSETS_TOPIC = "__consumer_offsets"


class Caller(Protocol):
    """A `wire.Connection`, or something that stands in for one."""

    def call(self, api: str, version: int, /, **fields: Any) -> Message: ...
    def send(self, api: str, version: int, /, **fields: Any) -> None: ...
    def receive(self) -> Message: ...


class Topic(NamedTuple):
    """Requests name a topic in one way or the other, by their version."""

    name: str
    id: UUID = NO_ID


def wait_until(
    condition: Callable[[], object], what: str, seconds: float = 30, pause: float = 0.005
) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(pause)


def new_topic(
    name: str, partitions: int = 1, configs: Mapping[str, str | None] | None = None, **fields: Any
) -> Message:
    """One entry of a CreateTopics request."""
    listed = [{"name": key, "value": value} for key, value in (configs or {}).items()]
    entry = {"name": name, "num_partitions": partitions, "replication_factor": 1, "configs": listed}
    return entry | fields


def create_topic(
    caller: Caller, name: str, partitions: int = 1, configs: Mapping[str, str] | None = None
) -> Topic:
    (made,) = caller.call("CreateTopics", 7, topics=[new_topic(name, partitions, configs)])[
        "topics"
    ]
    assert made["error_code"] == 0, made
    return Topic(name, made["topic_id"])


def describe_topic(caller: Caller, name: str) -> Message:
    reply = caller.call("Metadata", 12, topics=[{"name": name}], allow_auto_topic_creation=False)
    return dict(reply["topics"][0])


def is_served(caller: Caller, name: str, partitions: int = 1) -> bool:
    """Whether the topic is listed and that many partitions have a leader at work."""
    listed = len(describe_topic(caller, name)["partitions"]) >= partitions
    return listed and all(end_offset(caller, Topic(name), each) >= 0 for each in range(partitions))


def create_served_topic(
    caller: Caller, name: str, partitions: int = 1, configs: Mapping[str, str] | None = None
) -> Topic:
    """Kafka confirms a topic a moment before it serves the partitions."""
    topic = create_topic(caller, name, partitions, configs)
    wait_until(lambda: is_served(caller, name, partitions), f"the leaders of {name}")
    return topic


def is_gone(caller: Caller, name: str) -> bool:
    unknown = UNKNOWN_TOPIC_OR_PARTITION
    unlisted = describe_topic(caller, name)["error_code"] == unknown
    return bool(unlisted and list_offset(caller, Topic(name), LATEST)["error_code"] == unknown)


def produce_request(
    topic: Topic, records: SupportsBytes | None, partition: int = 0, **fields: Any
) -> Message:
    data = [{"index": partition, "records": records}]
    topics = [{"name": topic.name, "topic_id": topic.id, "partition_data": data}]
    return {"acks": -1, "timeout_ms": 30_000, "topic_data": topics} | fields


def produce(
    caller: Caller, topic: Topic, records: SupportsBytes | None, partition: int = 0
) -> Message:
    """Returns the partition's part of the reply."""
    return produced(caller.call("Produce", 12, **produce_request(topic, records, partition)))


def produced(reply: Message) -> Message:
    """The first partition's part of a Produce reply."""
    return dict(reply["responses"][0]["partition_responses"][0])


def fetch_topic(topic: Topic, offsets: Mapping[int, int], **per_partition: Any) -> Message:
    """One entry of a Fetch request, from the offset of each partition."""
    partitions = [
        {"partition": index, "fetch_offset": offset, "partition_max_bytes": 1 << 20} | per_partition
        for index, offset in offsets.items()
    ]
    return {"topic": topic.name, "topic_id": topic.id, "partitions": partitions}


def fetch(caller: Caller, topic: Topic, offset: int = 0, partition: int = 0) -> Message:
    """Returns the partition's part of the reply, without waiting for records."""
    wanted = fetch_topic(topic, {partition: offset}, partition_max_bytes=1 << 24)
    return fetched(caller.call("Fetch", 12, topics=[wanted]))


def fetched(reply: Message) -> Message:
    """The first partition's part of a Fetch reply."""
    return dict(reply["responses"][0]["partitions"][0])


def stored_values(caller: Caller, topic: Topic, partition: int = 0) -> list[bytes | None]:
    found = fetch(caller, topic, 0, partition)
    assert found["error_code"] == 0, found
    return [record["value"] for record in read_records(found["records"])]


def list_offsets_request(topic: Topic, timestamp: int, partition: int = 0, **extra: Any) -> Message:
    partitions = [{"partition_index": partition, "timestamp": timestamp} | extra]
    topics = [{"name": topic.name, "partitions": partitions}]
    return {"replica_id": -1, "timeout_ms": 30_000, "topics": topics}


def list_offset(caller: Caller, topic: Topic, timestamp: int, partition: int = 0) -> Message:
    reply = caller.call("ListOffsets", 9, **list_offsets_request(topic, timestamp, partition))
    return dict(reply["topics"][0]["partitions"][0])


def end_offset(caller: Caller, topic: Topic, partition: int = 0) -> int:
    """The high watermark, or -1 after an error."""
    return int(list_offset(caller, topic, LATEST, partition)["offset"])


def init_producer(caller: Caller) -> Message:
    return caller.call("InitProducerId", 4, transactional_id=None, transaction_timeout_ms=60_000)


def commit_request(group: str, topic: Topic, offsets: Mapping[int, int], **extra: Any) -> Message:
    """An OffsetCommit request from outside the group. `extra` goes into each partition."""
    partitions = [
        {"partition_index": index, "committed_offset": offset} | extra
        for index, offset in offsets.items()
    ]
    topics = [{"name": topic.name, "topic_id": topic.id, "partitions": partitions}]
    return {"group_id": group, "topics": topics}


def offset_fetch_request(group: str, wanted: Mapping[Any, Iterable[int]] | None = None) -> Message:
    """Fits versions with one group and with many. `None` asks for every partition.

    The keys of `wanted` are topics. Before version 10, their names will do.
    """
    named = by_id = None
    if wanted is not None:
        topics = [each if isinstance(each, Topic) else Topic(each) for each in wanted]
        named = [
            {"name": topic.name, "partition_indexes": list(indexes)}
            for topic, indexes in zip(topics, wanted.values(), strict=True)
        ]
        by_id = [each | {"topic_id": topic.id} for topic, each in zip(topics, named, strict=True)]
    return {"group_id": group, "topics": named, "groups": [{"group_id": group, "topics": by_id}]}


def committed(caller: Caller, group: str) -> dict[tuple[str, int], int]:
    (found,) = caller.call("OffsetFetch", 8, **offset_fetch_request(group))["groups"]
    assert found["error_code"] == 0, found
    return {
        (topic["name"], partition["partition_index"]): partition["committed_offset"]
        for topic in found["topics"]
        for partition in topic["partitions"]
    }


def find_coordinator(caller: Caller, group: str) -> Message:
    return caller.call("FindCoordinator", 3, key=group)


def describe_group(caller: Caller, group: str) -> Message:
    return dict(caller.call("DescribeGroups", 5, groups=[group])["groups"][0])


def wait_for_coordinators(caller: Caller) -> None:
    """Waits until groups and producer ids are served. Kafka sets both up at their first use."""
    # These names hash to 50 consecutive numbers, so they reach every partition of the topic.
    groups = [{"group_id": chr(ord("A") + number), "topics": None} for number in range(50)]

    def ready() -> bool:
        found = find_coordinator(caller, "any")
        loaded = caller.call("OffsetFetch", 8, groups=groups)["groups"]
        return not any(each["error_code"] for each in [found, init_producer(caller), *loaded])

    wait_until(ready, "the coordinators", 120)
