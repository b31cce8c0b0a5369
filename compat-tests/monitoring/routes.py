"""Single requests to whichever node of a cluster must get them."""

from collections.abc import Mapping, Sequence

from cluster.replicated import create
from harness import admin_calls, calls
from harness.calls import Topic
from harness.cluster import Cluster, Node, wait_for
from harness.codes import TRANSACTIONAL_ID_NOT_FOUND
from harness.records import Batch, Record
from harness.transactions import codes


def place(cluster: Cluster, name: str, replicas: Sequence[Sequence[int]]) -> Topic:
    topic = create(cluster, admin_calls.placed_topic(name, replicas))
    for index in range(len(replicas)):
        cluster.leader(name, index)
    return topic


def write(cluster: Cluster, topic: Topic, partition: int, count: int, timestamp: int) -> None:
    """One batch."""
    with cluster.leader(topic.name, partition).connect() as connection:
        batch = Batch([Record(timestamp=timestamp)] * count)
        assert calls.produce(connection, topic, batch, partition)["error_code"] == 0


def coordinator(cluster: Cluster, key: str, key_type: int = 0) -> Node:
    def serving() -> Node | None:
        with cluster.connect() as connection:
            found = connection.call("FindCoordinator", 3, key=key, key_type=key_type)
        if found["error_code"]:
            return None
        with cluster[found["node_id"]].connect() as connection:
            if key_type:
                reply = connection.call("DescribeTransactions", 0, transactional_ids=[key])
            else:
                reply = connection.call("OffsetFetch", 8, **calls.offset_fetch_request(key))
        return (
            cluster[found["node_id"]] if codes(reply) <= {0, TRANSACTIONAL_ID_NOT_FOUND} else None
        )

    return wait_for(serving, f"the coordinator of {key[:20]!r}")


def commit(cluster: Cluster, group: str, topic: Topic, offsets: Mapping[int, int]) -> None:
    with coordinator(cluster, group).connect() as connection:
        reply = connection.call("OffsetCommit", 8, **calls.commit_request(group, topic, offsets))
    assert codes(reply) == {0}, reply
