"""One member of a share group (KIP-932), moved a request at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from harness.calls import Caller, Topic, wait_until
from harness.schema import Message

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
OPEN, CLOSE = 0, -1
RECORD_LIMIT = 1
ONE_STATE_REPLICA = {
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
}

# The first offset, the last one, and one type for all of them or one for each.
Acknowledgement = tuple[int, int, list[int]]


@dataclass
class Worker:
    """It takes from partition 0 of `topic`. Keyword arguments replace fields of a request."""

    connection: Caller
    group: str
    id: str
    topic: Topic
    version: int = 2
    member_epoch: int = 0
    session_epoch: int = OPEN

    def beat(self, **fields: Any) -> Message:
        request = {"group_id": self.group, "member_id": self.id, "member_epoch": self.member_epoch}
        topics = [self.topic.name] if self.member_epoch == 0 else None
        reply = self.connection.call(
            "ShareGroupHeartbeat", 1, **request | {"subscribed_topic_names": topics} | fields
        )
        if reply["error_code"] == 0:
            self.member_epoch = max(reply["member_epoch"], 0)
        return reply

    def fetch(self, *acknowledgements: Acknowledgement, **fields: Any) -> Message:
        limits = {"max_wait_ms": 0, "min_bytes": 1, "max_records": 500, "batch_size": 500}
        return self._in_session("ShareFetch", acknowledgements, limits | fields)

    def acknowledge(self, *acknowledgements: Acknowledgement, **fields: Any) -> Message:
        return self._in_session("ShareAcknowledge", acknowledgements, fields)

    def take(self, **fields: Any) -> dict[int, int]:
        """Waits for some records, and returns the delivery count of each offset."""
        return acquired(self.fetch(**{"max_wait_ms": 10_000} | fields))

    def settle(self, kind: int, offsets: Iterable[int]) -> None:
        reply = self.acknowledge(*((each, each, [kind]) for each in sorted(offsets)))
        assert [each["error_code"] for each in (reply, *partitions(reply))] == [0, 0], reply

    def _in_session(
        self, api: str, acknowledgements: Iterable[Acknowledgement], fields: Message
    ) -> Message:
        batches = [
            {"first_offset": first, "last_offset": last, "acknowledge_types": kinds}
            for first, last, kinds in acknowledgements
        ]
        partition = {"partition_index": 0, "acknowledgement_batches": batches}
        request: Message = {
            "group_id": self.group,
            "member_id": self.id,
            "share_session_epoch": self.session_epoch,
            "topics": [{"topic_id": self.topic.id, "partitions": [partition]}],
        } | fields
        reply = self.connection.call(api, self.version, **request)
        if reply.get("error_code") == 0:
            self.session_epoch = request["share_session_epoch"] + 1
        return reply


def partitions(reply: Message) -> list[Message]:
    return [each for topic in reply["responses"] for each in topic["partitions"]]


def acquired(reply: Message) -> dict[int, int]:
    """The delivery count of each offset that a ShareFetch has locked."""
    return {
        offset: each["delivery_count"]
        for partition in partitions(reply)
        for each in partition["acquired_records"]
        for offset in range(each["first_offset"], each["last_offset"] + 1)
    }


def wait_for_share_coordinator(caller: Caller) -> None:
    """Has `__share_group_state` created. Clients never look for this coordinator themselves."""
    key = f"group:{'A' * 21}Q:0"

    def is_found() -> bool:
        reply = caller.call("FindCoordinator", 6, key_type=2, coordinator_keys=[key])
        return not reply["coordinators"][0]["error_code"]

    wait_until(is_found, "the share coordinator")


def alter_offsets(caller: Caller, group: str, name: str, offsets: Mapping[int, int]) -> Message:
    listed = [{"partition_index": index, "start_offset": at} for index, at in offsets.items()]
    topics = [{"topic_name": name, "partitions": listed}]
    return caller.call("AlterShareGroupOffsets", 0, group_id=group, topics=topics)


def start_at(caller: Caller, group: str, topic: Topic, offset: int = 0) -> None:
    """Creates the group if need be. The first call has to wait for the share coordinator."""

    def is_done() -> bool:
        reply = alter_offsets(caller, group, topic.name, {0: offset})
        return not any(each["error_code"] for each in (reply, *partitions(reply)))

    wait_until(is_done, f"the offsets of {group}", pause=0.1)


def describe_offsets(caller: Caller, group: str, version: int = 1) -> list[Message]:
    """One entry for each partition in which the group has state."""
    groups = [{"group_id": group, "topics": None}]
    (found,) = caller.call("DescribeShareGroupOffsets", version, groups=groups)["groups"]
    return [each for topic in found["topics"] for each in topic["partitions"]]
