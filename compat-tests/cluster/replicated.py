"""One replicated partition, reached by single requests so that no retry hides an answer."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsBytes

from clients.admin import unique
from harness import admin_calls, calls
from harness.calls import produced
from harness.cluster import NO_LEADER, Cluster, Node, Partition, wait_for
from harness.codes import ELECTION_NOT_NEEDED
from harness.records import batch_of, read_records
from harness.schema import Message


def create(cluster: Cluster, entry: Message) -> calls.Topic:
    """Creates a topic from an entry of a CreateTopics request, and waits until all know it."""
    with cluster.connect() as connection:
        (made,) = connection.call("CreateTopics", 7, topics=[entry], timeout_ms=30_000)["topics"]
    assert made["error_code"] == 0, made
    cluster.wait_for_partitions(made["name"], lambda each: each.leader != NO_LEADER, "leaders")
    return calls.Topic(made["name"], made["topic_id"])


class Replicated:
    """Partition 0 of a new topic. `written` is what `write` has had acknowledged."""

    def __init__(
        self,
        cluster: Cluster,
        replicas: Sequence[int],
        configs: Mapping[str, str] | None = None,
        name: str | None = None,
    ):
        self.cluster = cluster
        self.name = name or unique("topic")
        self.topic = create(cluster, admin_calls.placed_topic(self.name, [replicas], configs))
        self.written: list[bytes] = []

    def state(self) -> Partition:
        return self.cluster.partition(self.name)

    def leader(self) -> Node:
        return self.cluster.leader(self.name)

    def wait_for_isr(self, *isr: int) -> None:
        """With no arguments, for all replicas."""
        self.cluster.wait_for_isr(self.name, isr or None)

    def wait_for_leader(self, id: int) -> None:
        self.cluster.wait_for_partitions(self.name, lambda p: p.leader == id, f"leader {id}")

    def wait_for_replicas(self, *replicas: int) -> None:
        self.cluster.wait_for_partitions(
            self.name, lambda each: each.replicas == list(replicas), f"replicas {replicas}"
        )

    def produce(self, records: SupportsBytes, at: Node | None = None, **fields: Any) -> Message:
        """The partition's part of the reply, by default the leader's."""
        request = calls.produce_request(self.topic, records, **fields)
        with (at or self.leader()).connect() as connection:
            return produced(connection.call("Produce", 12, **request))

    def write(self, *values: bytes) -> None:
        reply = self.produce(batch_of(*values))
        assert (reply["error_code"], reply["base_offset"]) == (0, len(self.written)), reply
        self.written += values

    def write_megabytes(self, count: int) -> None:
        for number in range(count * 2):
            self.write(b"%500000d" % number)

    def end_offset(self) -> int:
        with self.leader().connect() as connection:
            return calls.end_offset(connection, self.topic)

    def read(self) -> list[bytes]:
        """All that the leader shows a consumer."""
        values: list[bytes] = []
        with self.leader().connect() as connection:
            while True:
                found = calls.fetch(connection, self.topic, len(values))
                assert found["error_code"] == 0, found
                if len(values) == found["high_watermark"]:
                    return values
                records = read_records(found["records"])
                assert records and records[0]["offset"] == len(values), found
                values += [each["value"] for each in records]

    def elect(self, kind: int = admin_calls.PREFERRED) -> int:
        with self.cluster.connect() as connection:
            return admin_calls.elect(connection, kind, self.name)

    def reassign(self, target: Sequence[int] | None, **fields: bool) -> int:
        with self.cluster.connect() as connection:
            return admin_calls.reassign(connection, self.name, target, **fields)

    def move_in_progress(self) -> Message | None:
        with self.cluster.connect() as connection:
            return admin_calls.reassignments(connection).get((self.name, 0))

    def size_on(self, id: int) -> int | None:
        with self.cluster[id].connect() as connection:
            return admin_calls.stored_partitions(connection, self.name).get(0)

    def assert_whole_on(self, ids: Iterable[int]) -> None:
        """Makes each of these replicas the leader in turn, and reads everything from it."""
        for id in ids:
            self.wait_for_isr()
            order = [id, *(each for each in self.state().replicas if each != id)]
            assert self.reassign(order) == 0
            assert self.elect() in (0, ELECTION_NOT_NEEDED)
            self.wait_for_leader(id)
            assert self.read() == self.written, f"broker {id} differs"

    def wait_until_dropped_by(self, id: int) -> None:
        wait_for(lambda: self.size_on(id) is None, f"broker {id} to drop its replica")
