"""Frames of klamm's own APIs, which nodes send to a controller's listener."""

import re
import struct

from harness.schema import unsigned_varint
from harness.wire import Connection, framed

PRIVATE_APIS = RAFT, CONTROLLER = 10_000, 10_001
VARINT, FIXED64, LENGTH_DELIMITED = 0, 1, 2


def private_frame(api: int, body: bytes, version: int = 0) -> bytes:
    """The header has no client id."""
    return framed(struct.pack(">hhi", api, version, 1) + body)


def tag(number: int, type: int) -> bytes:
    return unsigned_varint(number << 3 | type)


def field(number: int, data: bytes) -> bytes:
    return tag(number, LENGTH_DELIMITED) + unsigned_varint(len(data)) + data


def harmless_calls(controller: Connection, id: int) -> list[bytes]:
    """One for each API that this node answers: a request for the voters, and a lost pre-vote."""
    ask_for_voters = private_frame(CONTROLLER, field(2, b""))
    controller.send_bytes(ask_for_voters)
    voter = tag(1, VARINT) + unsigned_varint(id) + tag(2, FIXED64)
    found = re.search(re.escape(voter) + b"(.{8})", controller.receive_frame(), re.DOTALL)
    assert found, f"node {id} is not among the voters"
    pre_vote = tag(1, FIXED64) + found[1] + field(2, b"") + field(6, b"")
    return [ask_for_voters, private_frame(RAFT, pre_vote)]
