"""One member of a classic group, moved through the protocol a request at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.calls import Caller, Topic, commit_request
from harness.codes import MEMBER_ID_REQUIRED
from harness.schema import Message

NEWEST = {"JoinGroup": 9, "SyncGroup": 5, "Heartbeat": 4, "LeaveGroup": 5, "OffsetCommit": 9}


@dataclass
class Member:
    """Keyword arguments of the methods replace fields of the request, to send a wrong one."""

    connection: Caller
    group: str
    name: str
    instance_id: str | None = None
    protocols: Sequence[str] = ("range",)
    protocol_type: str = "test"
    subscription: bytes = b""
    session_timeout_ms: int = 120_000
    rebalance_timeout_ms: int = 120_000
    versions: Mapping[str, int] = field(default_factory=dict)
    id: str = ""
    generation: int = -1
    protocol: str | None = None
    leads: bool = False

    def send_join(self, **fields: Any) -> None:
        protocols = [
            {"name": each, "metadata": self.subscription or f"{self.name} {each}".encode()}
            for each in self.protocols
        ]
        request = {
            "session_timeout_ms": self.session_timeout_ms,
            "rebalance_timeout_ms": self.rebalance_timeout_ms,
            "protocol_type": self.protocol_type,
            "protocols": protocols,
        }
        self._send("JoinGroup", request | fields)

    def start_join(self) -> None:
        """Sends the JoinGroup that counts, first asking for an id where the version needs that."""
        if not self.id and self.instance_id is None and self._version("JoinGroup") >= 4:
            self.send_join()
            reply = self.finish_join()
            assert reply["error_code"] == MEMBER_ID_REQUIRED, reply
        self.send_join()

    def finish_join(self) -> Message:
        reply = self.connection.receive()
        if reply.get("error_code") in (0, MEMBER_ID_REQUIRED):
            self.id = reply["member_id"]
        if reply.get("error_code") == 0:
            self.generation, self.protocol = reply["generation_id"], reply["protocol_name"]
            self.leads = reply["leader"] == self.id
        return reply

    def join(self) -> Message:
        self.start_join()
        return self.finish_join()

    def try_join(self, **fields: Any) -> Message:
        """Sends one JoinGroup and remembers nothing of the reply."""
        self.send_join(**fields)
        return self.connection.receive()

    def send_sync(self, members: Sequence["Member"] = (), **fields: Any) -> None:
        assignments = [
            {"member_id": each.id, "assignment": each.share(self.generation)} for each in members
        ]
        request = {
            "generation_id": self.generation,
            "protocol_type": self.protocol_type,
            "protocol_name": self.protocol,
            "assignments": assignments,
        }
        self._send("SyncGroup", request | fields)

    def sync(self, members: Sequence["Member"] = (), **fields: Any) -> Message:
        self.send_sync(members, **fields)
        return self.connection.receive()

    def share(self, generation: int) -> bytes:
        """What a leader assigns to this member."""
        return f"{self.name} in generation {generation}".encode()

    def heartbeat(self, **fields: Any) -> Message:
        self._send("Heartbeat", {"generation_id": self.generation} | fields)
        return self.connection.receive()

    def commit(self, topic: Topic, offset: int, **fields: Any) -> Message:
        request = commit_request(self.group, topic, {0: offset})
        request["generation_id_or_member_epoch"] = self.generation
        self._send("OffsetCommit", request | fields)
        return self.connection.receive()

    def leave(self, **fields: Any) -> Message:
        members = [{"member_id": self.id, "group_instance_id": self.instance_id}]
        request = {"group_id": self.group, "member_id": self.id, "members": members}
        return self.connection.call("LeaveGroup", self._version("LeaveGroup"), **request | fields)

    def _version(self, api: str) -> int:
        return self.versions.get(api, NEWEST[api])

    def _send(self, api: str, fields: Message) -> None:
        who = {"group_id": self.group, "member_id": self.id, "group_instance_id": self.instance_id}
        self.connection.send(api, self._version(api), **who | fields)


def sync_all(members: Sequence[Member]) -> None:
    """Ends a rebalance: the leader assigns, and the others collect."""
    for member in sorted(members, key=lambda each: not each.leads):
        reply = member.sync(members if member.leads else ())
        assert reply["error_code"] == 0, reply
