"""One member of a Streams group (KIP-1071), moved a heartbeat at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.calls import Caller, Topic, commit_request
from harness.consumer import JOIN
from harness.schema import Message

ROLES = "active_tasks", "standby_tasks", "warmup_tasks"


def subtopology(
    id: str,
    sources: Iterable[str] = (),
    changelogs: Iterable[str] = (),
    repartitioned: Mapping[str, int] | None = None,
    **fields: Any,
) -> Message:
    """`repartitioned` gives each repartition topic that it reads a partition count, or 0."""
    compacted = [{"key": "cleanup.policy", "value": "compact"}]
    counts = (repartitioned or {}).items()
    return {
        "subtopology_id": id,
        "source_topics": list(sources),
        "state_changelog_topics": [{"name": it, "topic_configs": compacted} for it in changelogs],
        "repartition_source_topics": [{"name": it, "partitions": count} for it, count in counts],
    } | fields


def no_tasks() -> Message:
    return {role: [] for role in ROLES}


@dataclass
class Thread:
    """Keyword arguments of the methods replace fields of the request."""

    connection: Caller
    group: str
    id: str
    subtopologies: list[Message]
    # What it says about itself when it joins, beyond its process id.
    profile: Message = field(default_factory=dict)
    instance_id: str | None = None
    version: int = 1
    epoch: int = JOIN
    endpoints_epoch: int = 0
    # What it was last assigned, as the reply had it.
    tasks: Message = field(default_factory=no_tasks)

    def attempt(self, **fields: Any) -> Message:
        """Sends a heartbeat with only the fields that it needs, and remembers nothing."""
        request: Message = {
            "group_id": self.group,
            "member_id": self.id,
            "member_epoch": self.epoch,
            "instance_id": self.instance_id,
            "endpoint_information_epoch": self.endpoints_epoch,
        }
        if fields.get("member_epoch", self.epoch) == JOIN:
            request |= no_tasks() | {
                "rebalance_timeout_ms": 120_000,
                "topology": {"epoch": 0, "subtopologies": self.subtopologies},
                "process_id": f"process of {self.id}",
                "client_tags": [],
            }
            request |= self.profile
        return self.connection.call("StreamsGroupHeartbeat", self.version, **request | fields)

    def beat(self, **fields: Any) -> Message:
        reply = self.attempt(**fields)
        assert reply["error_code"] == 0, reply
        self.epoch = max(reply["member_epoch"], JOIN)
        self.endpoints_epoch = reply["endpoint_information_epoch"]
        if self.epoch == JOIN:
            self.tasks = no_tasks()
        elif reply["active_tasks"] is not None:
            self.tasks = {role: reply[role] for role in ROLES}
        return reply

    def acknowledge(self) -> Message:
        return self.beat(**self.tasks)

    def send_description(self, description: Message) -> Message:
        request = {
            "group_id": self.group,
            "member_id": self.id,
            "topology_description": description,
        }
        return self.connection.call("StreamsGroupTopologyDescriptionUpdate", 0, **request)

    def commit(self, topic: Topic, offsets: Mapping[int, int], **fields: Any) -> Message:
        who = {"member_id": self.id, "generation_id_or_member_epoch": self.epoch}
        request = commit_request(self.group, topic, offsets) | who | fields
        return self.connection.call("OffsetCommit", 9, **request)
