"""The things that the requests of `apis.py` are about: topics, groups and a transaction."""

import zlib
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from harness import calls
from harness.acl_calls import Acl, Operation, Resource
from harness.consumer import Consumer
from harness.records import TRANSACTIONAL, Batch, batch_of
from harness.share import start_at
from harness.streams import Thread, subtopology

NO_SUCH_ID = UUID(int=0xABCD << 100)


class Scene:
    """Until `create` these are only names, all of which start with the prefix."""

    def __init__(self, prefix: str):
        self.prefix = prefix
        self.topic = calls.Topic(self.name("topic"), NO_SUCH_ID)
        self.doomed = calls.Topic(self.name("doomed"))
        self.group, self.consumer_group = self.name("group"), self.name("consumers")
        self.share_group, self.streams_group = self.name("workers"), self.name("streams")
        self.transactional_id = self.name("transaction")
        self.producer: dict[str, Any] = {"producer_id": 1 << 40, "producer_epoch": 0}
        self.bystander = Acl("User:bystander", Operation.READ, Resource.TOPIC, self.topic.name)
        # A value for a setting of the whole cluster, which no other scene gives it.
        self.number = 10**9 + zlib.crc32(prefix.encode())

    def name(self, suffix: str) -> str:
        return f"{self.prefix}{suffix}"

    def create(self, admin: calls.Caller) -> "Scene":
        self.topic = calls.create_topic(admin, self.topic.name, 2)
        self.doomed = calls.create_topic(admin, self.doomed.name)
        calls.wait_until(lambda: calls.is_served(admin, self.topic.name, 2), "the topic")
        calls.wait_until(lambda: calls.is_served(admin, self.doomed.name), "the other topic")
        assert calls.produce(admin, self.topic, batch_of(b"private", b"data"))["error_code"] == 0
        reply = admin.call(
            "OffsetCommit", 8, **calls.commit_request(self.group, self.topic, {0: 1})
        )
        assert error_codes(reply) == set(), reply
        Consumer(admin, self.consumer_group, self.name("consumer"), [self.topic.name]).beat()
        start_at(admin, self.share_group, self.topic)
        Thread(admin, self.streams_group, "thread", [subtopology("0", [self.topic.name])]).beat()
        return self

    def init_producer(self, admin: calls.Caller) -> dict[str, Any]:
        who = {"transactional_id": self.transactional_id, "transaction_timeout_ms": 600_000}
        reply = admin.call("InitProducerId", 4, **who)
        assert reply["error_code"] == 0, reply
        return {name: reply[name] for name in self.producer}

    def begin_transaction(self, admin: calls.Caller) -> "Scene":
        """Until then, requests about the transaction name a producer that does not exist."""
        self.producer = self.init_producer(admin)
        topics = [{"name": self.topic.name, "partitions": [0]}]
        fields = {"transactional_id": self.transactional_id, "topics": topics} | self.producer
        reply = admin.call(
            "AddPartitionsToTxn", 3, **{f"v3_and_below_{k}": v for k, v in fields.items()}
        )
        assert error_codes(reply) == set(), reply
        return self

    def transactional_batch(self) -> Batch:
        return batch_of(b"new", flags=TRANSACTIONAL, base_sequence=0, **self.producer)


def leaves(value: Any, field: str = "") -> Iterator[tuple[str, Any]]:
    """Every plain value in a message, with the name of its field."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from leaves(each, name)
    elif isinstance(value, list):
        for each in value:
            yield from leaves(each, field)
    else:
        yield field, value


def error_codes(reply: Any) -> set[int]:
    return {value for field, value in leaves(reply) if field.endswith("error_code") and value}
