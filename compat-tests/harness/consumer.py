"""One member of a group on the consumer protocol (KIP-848), moved a heartbeat at a time."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.calls import Caller, Topic, commit_request
from harness.schema import Message, schema

JOIN, LEAVE, STEP_AWAY = 0, -1, -2


@dataclass
class Consumer:
    """Keyword arguments of the methods replace fields of the request, to send a wrong one."""

    connection: Caller
    group: str
    id: str
    topics: Sequence[str]
    instance_id: str | None = None
    assignor: str | None = None
    version: int = 1
    epoch: int = JOIN
    # What it was last assigned, as the reply had it.
    assigned: list[Message] = field(default_factory=list)

    def attempt(self, **fields: Any) -> Message:
        """Sends a heartbeat with only the fields that it needs, and remembers nothing."""
        request: Message = {
            "group_id": self.group,
            "member_id": self.id,
            "member_epoch": self.epoch,
            "instance_id": self.instance_id,
        }
        if self.epoch == JOIN:
            request |= self.everything() | {"topic_partitions": []}
        return self.connection.call("ConsumerGroupHeartbeat", self.version, **request | fields)

    def everything(self) -> Message:
        """The fields that a client sends again after a failure."""
        return {
            "rebalance_timeout_ms": 120_000,
            "subscribed_topic_names": list(self.topics),
            "server_assignor": self.assignor,
            "topic_partitions": self.assigned,
        }

    def beat(self, **fields: Any) -> Message:
        reply = self.attempt(**fields)
        assert reply["error_code"] == 0, reply
        self.id, self.epoch = reply["member_id"], reply["member_epoch"]
        if reply["assignment"] is not None:
            self.assigned = reply["assignment"]["topic_partitions"]
        return reply

    def acknowledge(self) -> Message:
        return self.beat(topic_partitions=self.assigned)

    def leave(self) -> Message:
        return self.beat(member_epoch=LEAVE)

    def partitions(self, topic: Topic) -> set[int]:
        own = [each["partitions"] for each in self.assigned if each["topic_id"] == topic.id]
        return {index for indexes in own for index in indexes}

    def commit(
        self, topic: Topic, offsets: Mapping[int, int], version: int = 9, **fields: Any
    ) -> Message:
        who = {"member_id": self.id, "generation_id_or_member_epoch": self.epoch}
        request = commit_request(self.group, topic, offsets) | who | fields
        return self.connection.call("OffsetCommit", version, **request)


def settle(*members: Consumer) -> None:
    """Three rounds are enough: to hear what to give up, to give it up, and to take over."""
    for _ in range(3):
        for member in members:
            member.acknowledge()


def describe_consumers(caller: Caller, group: str) -> Message:
    return dict(caller.call("ConsumerGroupDescribe", 1, group_ids=[group])["groups"][0])


def subscription(topic: Topic, owned: Iterable[int] = (), version: int = 3) -> bytes:
    """The metadata of a classic consumer."""
    partitions = [{"topic": topic.name, "partitions": list(owned)}]
    fields = {"topics": [topic.name], "owned_partitions": partitions, "rack_id": "rack"}
    layout = schema("ConsumerProtocolSubscription", version)
    return struct.pack(">h", version) + layout.encode(fields)


def assignment(topic: Topic, partitions: Iterable[int], user_data: bytes | None = None) -> bytes:
    """What a classic leader gives a consumer."""
    listed = [{"topic": topic.name, "partitions": list(partitions)}]
    fields = {"assigned_partitions": listed, "user_data": user_data}
    return struct.pack(">h", 3) + schema("ConsumerProtocolAssignment", 3).encode(fields)
