"""Matches the ids that the oracle makes up with those of the subject, one to one."""

import dataclasses
from uuid import UUID

from harness.records import Batch
from harness.schema import NO_ID

UNKNOWN_ID = UUID(int=0xABCD << 100)

# The kind of id that each field holds.
KINDS = {
    "cluster_id": "cluster",
    "topic_id": "topic",
    "member_id": "member",
    "leader": "member",
    "producer_id": "producer",
    "producer_id_filters": "producer",
    "v3_and_below_producer_id": "producer",
    "session_id": "session",
    "replica_directory_id": "directory",
    "voter_directory_id": "directory",
    "path": "path",
    "token_id": "token",
    "hmac": "hmac",
    "client_instance_id": "instance",
    "subscription_id": "subscription",
}
# The value of each kind that means "none". It matches only itself.
NONE = {
    "cluster": "",
    "topic": NO_ID,
    "member": "",
    "producer": -1,
    "session": 0,
    "directory": NO_ID,
    "path": "",
    "token": "",
    "hmac": b"",
    "instance": NO_ID,
    "subscription": 0,
}


class Ids:
    def __init__(self):
        self._to_subject = {}
        self._to_oracle = {}

    def match(self, field, expected, actual):
        """Whether the two are the same id. Two that are both new become a pair for good."""
        kind = KINDS[field]
        if {expected, actual} & {NONE[kind], None}:
            return expected == actual
        if (kind, expected) not in self._to_subject and (kind, actual) not in self._to_oracle:
            self._to_subject[kind, expected] = actual
            self._to_oracle[kind, actual] = expected
        return self._to_subject.get((kind, expected)) == actual

    def translate(self, value, field=None):
        """A request, or part of one, with the subject's ids in place of the oracle's."""
        if isinstance(value, dict):
            return {key: self.translate(each, key) for key, each in value.items()}
        if isinstance(value, list):
            return [self.translate(each, field) for each in value]
        if isinstance(value, Batch):
            producer_id = self.translate(value.producer_id, "producer_id")
            return dataclasses.replace(value, producer_id=producer_id)
        if field in KINDS:
            return self._to_subject.get((KINDS[field], value), value)
        return value
