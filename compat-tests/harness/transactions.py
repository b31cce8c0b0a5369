"""A transactional producer made of single requests, and short ways to look at its effects."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness import calls
from harness.calls import Caller, Topic
from harness.codes import CONCURRENT_TRANSACTIONS, TRANSACTIONAL_ID_NOT_FOUND
from harness.records import CONTROL, TRANSACTIONAL, Batch, Record, read_batches
from harness.schema import Message

STATE_TOPIC = "__transaction_state"
TRANSACTION_KEY = 1
READ_COMMITTED = 1
COMMIT, ABORT = True, False
ONE_REPLICA = {"transaction.state.log.replication.factor": 1, "transaction.state.log.min.isr": 1}

# The latest versions of each transaction protocol. In the second (KIP-890) a write adds its own
# partition, and the end of a transaction bumps the epoch.
_COMMON = {"InitProducerId": 5, "AddPartitionsToTxn": 3, "AddOffsetsToTxn": 4}
PROTOCOLS = {
    1: _COMMON | {"Produce": 11, "TxnOffsetCommit": 4, "EndTxn": 4},
    2: _COMMON | {"Produce": 12, "TxnOffsetCommit": 5, "EndTxn": 5},
}


def protocol_of(api: str, version: int) -> int:
    return 2 if PROTOCOLS[1][api] < PROTOCOLS[2][api] <= version else 1


@dataclass
class Transactor:
    """Methods that return a reply send one request, and go on from whatever it grants."""

    caller: Caller
    id: str
    protocol: int = 2
    timeout_ms: int = 600_000
    # Replaces versions of the protocol.
    versions: Mapping[str, int] = field(default_factory=dict)
    producer_id: int = -1
    epoch: int = -1
    sequences: dict[tuple[str, int], int] = field(default_factory=dict)

    def but(self, **changes: Any) -> "Transactor":
        """Another process that knows what this one does, apart from the changes."""
        other = copy.copy(self)
        vars(other).update({"sequences": dict(self.sequences)} | changes)
        return other

    def start(self) -> "Transactor":
        """Takes over the transactional id, as a new process does."""
        reply = self.init()
        if reply["error_code"] == CONCURRENT_TRANSACTIONS:
            self.wait_until_settled()
            reply = self.init()
        assert reply["error_code"] == 0, reply
        return self

    def write(self, topic: Topic, *records: bytes | Record, partition: int = 0) -> int:
        """Adds the records to the transaction, and returns the offset of the first."""
        if self.protocol == 1:
            assert codes(self.add_partitions(topic, [partition])) == {0}
        reply = self.produce(topic, *records, partition=partition)
        assert reply["error_code"] == 0, reply
        return int(reply["base_offset"])

    def stage(self, group: str, topic: Topic, offsets: Mapping[int, int]) -> None:
        """Adds the group's offsets to the transaction."""
        if self.protocol == 1:
            assert codes(self.add_offsets(group)) == {0}
        assert codes(self.commit_offsets(group, topic, offsets)) == {0}

    def finish(self, outcome: bool) -> None:
        """Ends the transaction, and waits for its markers."""
        assert codes(self.end(outcome)) == {0}
        self.wait_until_settled()

    def wait_until_settled(self) -> None:
        calls.wait_until(lambda: is_settled(self.caller, self.id), f"the markers of {self.id}")

    def describe(self) -> Message:
        return describe_transaction(self.caller, self.id)

    def init(self, **fields: Any) -> Message:
        request = {"transactional_id": self.id, "transaction_timeout_ms": self.timeout_ms}
        return self._adopt(self._call("InitProducerId", request | fields))

    def bump(self) -> Message:
        """Asks for the next epoch, as a producer does to recover from an error (KIP-360)."""
        return self.init(producer_id=self.producer_id, producer_epoch=self.epoch)

    def add_partitions(self, topic: Topic, partitions: Iterable[int] = (0,)) -> Message:
        return self.add_topics({topic.name: partitions})

    def add_topics(self, topics: Mapping[str, Iterable[int]]) -> Message:
        one = self.addition(topics)
        request = {f"v3_and_below_{name}": value for name, value in one.items()}
        return self._call("AddPartitionsToTxn", request | {"transactions": [one]})

    def addition(self, topics: Mapping[str, Iterable[int]]) -> Message:
        """One entry of an AddPartitionsToTxn request in the form that brokers send."""
        listed = [{"name": name, "partitions": list(each)} for name, each in topics.items()]
        return self._identity() | {"topics": listed}

    def add_offsets(self, group: str) -> Message:
        return self._call("AddOffsetsToTxn", self._identity() | {"group_id": group})

    def commit_offsets(
        self, group: str, topic: Topic, offsets: Mapping[int, int], **fields: Any
    ) -> Message:
        request = self._identity() | calls.commit_request(group, topic, offsets)
        return self._call("TxnOffsetCommit", request | fields)

    def batch(self, records: Iterable[bytes | Record], sequence: int, **changes: Any) -> Batch:
        listed = [each if isinstance(each, Record) else Record(each) for each in records]
        options = {"flags": TRANSACTIONAL, "base_sequence": sequence} | changes
        return Batch(listed, producer_id=self.producer_id, producer_epoch=self.epoch, **options)

    def produce(
        self, topic: Topic, *records: bytes | Record, partition: int = 0, **changes: Any
    ) -> Message:
        """Returns the partition's part of the reply. The changes are to the batch."""
        sequence = self.sequences.get((topic.name, partition), 0)
        batch = self.batch(records or [b"value"], sequence, **changes)
        reply = self.produce_batch(topic, batch, partition)
        if reply.get("error_code") == 0:
            following = batch.base_sequence + len(batch.records)
            self.sequences[topic.name, partition] = max(sequence, following)
        return reply

    def produce_batch(
        self, topic: Topic, batch: Batch, partition: int = 0, **fields: Any
    ) -> Message:
        request = calls.produce_request(topic, batch, partition, transactional_id=self.id)
        reply = self._call("Produce", request | fields)
        return calls.produced(reply) if "responses" in reply else {}

    def end(self, outcome: bool) -> Message:
        return self._adopt(self._call("EndTxn", self._identity() | {"committed": outcome}))

    def _identity(self) -> Message:
        ids = {"transactional_id": self.id, "producer_id": self.producer_id}
        return ids | {"producer_epoch": self.epoch}

    def _call(self, api: str, request: Message) -> Message:
        return self.caller.call(
            api, self.versions.get(api, PROTOCOLS[self.protocol][api]), **request
        )

    def _adopt(self, reply: Message) -> Message:
        if reply.get("error_code") == 0 and reply.get("producer_id", -1) >= 0:
            granted = reply["producer_id"], reply["producer_epoch"]
            if granted != (self.producer_id, self.epoch):
                self.producer_id, self.epoch = granted
                self.sequences = {}
        return reply


def codes(reply: object) -> set[int]:
    """Every error code in a reply, however deep."""
    if isinstance(reply, dict):
        own = {value for name, value in reply.items() if name.endswith("error_code")}
        return own | codes(list(reply.values()))
    return {code for each in reply for code in codes(each)} if isinstance(reply, list) else set()


def describe_transaction(caller: Caller, id: str) -> Message:
    reply = caller.call("DescribeTransactions", 0, transactional_ids=[id])
    return dict(reply["transaction_states"][0])


def is_settled(caller: Caller, id: str) -> bool:
    """EndTxn is answered once the outcome is decided. The markers follow."""
    return not describe_transaction(caller, id)["transaction_state"].startswith("Prepare")


def wait_for_transaction_coordinators(caller: Caller) -> None:
    """Waits until every partition of the state topic, which its first use creates, is loaded."""
    ids = [chr(ord("A") + number) for number in range(50)]

    def ready() -> bool:
        found = caller.call("FindCoordinator", 3, key="any", key_type=TRANSACTION_KEY)
        described = caller.call("DescribeTransactions", 0, transactional_ids=ids)
        return codes(found) == {0} and codes(described) == {TRANSACTIONAL_ID_NOT_FOUND}

    calls.wait_until(ready, "the transaction coordinators", 120, 0.05)


def describe_producers(caller: Caller, topic: Topic, partition: int = 0) -> Message:
    """Returns the partition's part of the reply."""
    topics = [{"name": topic.name, "partition_indexes": [partition]}]
    return dict(caller.call("DescribeProducers", 0, topics=topics)["topics"][0]["partitions"][0])


def marker(producer: Transactor, outcome: bool, topic: Topic, **changes: Any) -> Message:
    """One entry of a WriteTxnMarkers request, by default for partition 0."""
    return {
        "producer_id": producer.producer_id,
        "producer_epoch": producer.epoch,
        "transaction_result": outcome,
        "topics": [{"name": topic.name, "partition_indexes": [0]}],
        "coordinator_epoch": 0,
    } | changes


def fetch_committed(
    caller: Caller, topic: Topic, offset: int = 0, partition: int = 0, **limits: int
) -> Message:
    """Returns the partition's part of the reply, without waiting for records."""
    wanted = calls.fetch_topic(topic, {partition: offset}, **limits)
    reply = caller.call("Fetch", 12, topics=[wanted], isolation_level=READ_COMMITTED)
    return calls.fetched(reply)


def stable_offset(caller: Caller, topic: Topic, partition: int = 0) -> int:
    """The last stable offset, or -1 after an error."""
    request = calls.list_offsets_request(topic, calls.LATEST, partition)
    reply = caller.call("ListOffsets", 9, isolation_level=READ_COMMITTED, **request)
    return int(reply["topics"][0]["partitions"][0]["offset"])


def read_committed(
    caller: Caller, topic: Topic, offset: int = 0, partition: int = 0
) -> list[Message]:
    """The records that a consumer gets from the offset on, filtered as Java's does it."""
    records: list[Message] = []
    while True:
        found = fetch_committed(caller, topic, offset, partition)
        assert found["error_code"] == 0, found
        if not (batches := read_batches(found["records"])):
            return records
        ahead = {(a["first_offset"], a["producer_id"]) for a in found["aborted_transactions"] or []}
        aborting: set[int] = set()
        for batch in batches:
            last = batch["base_offset"] + batch["last_offset_delta"]
            begun = {each for each in ahead if each[0] <= last}
            ahead -= begun
            aborting |= {producer for _, producer in begun}
            if batch["attributes"] & CONTROL:
                if any(each["key"] == bytes(4) for each in batch["records"]):
                    aborting.discard(batch["producer_id"])
            elif not (batch["attributes"] & TRANSACTIONAL and batch["producer_id"] in aborting):
                records += [each for each in batch["records"] if each["offset"] >= offset]
        offset = last + 1


def stable_offsets(caller: Caller, group: str, topic: Topic, partition: int = 0) -> Message:
    """The partition's part of an OffsetFetch reply that refuses offsets still in doubt."""
    request = calls.offset_fetch_request(group, {topic.name: [partition]})
    (found,) = caller.call("OffsetFetch", 8, require_stable=True, **request)["groups"]
    assert found["error_code"] == 0, found
    return dict(found["topics"][0]["partitions"][0])
