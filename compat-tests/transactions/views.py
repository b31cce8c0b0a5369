"""What a cluster says of its offsets, coordinators and open transactions."""

from collections.abc import Callable

from cluster.replicated import create
from harness import calls
from harness.broker import Service
from harness.calls import Caller, Topic
from harness.cluster import Cluster, Node, wait_for
from harness.transactions import describe_producers, stable_offset
from harness.wire import Connection

Offsets = dict[tuple[str, int], int]


def create_topics(cluster: Cluster, partitions: int, *names: str) -> None:
    for name in names:
        create(cluster, calls.new_topic(name, partitions, replication_factor=3))


def _ask_leaders(
    cluster: Cluster, topic: str, ask: Callable[[Caller, Topic, int], int]
) -> list[int]:
    def answers() -> list[int] | None:
        found = []
        for index in range(len(cluster.partitions(topic))):
            with cluster.leader(topic, index).connect() as connection:
                found.append(ask(connection, Topic(topic), index))
        return None if -1 in found else found

    return wait_for(answers, f"the offsets of {topic}")


def end_offsets(cluster: Cluster, topic: str) -> list[int]:
    return _ask_leaders(cluster, topic, calls.end_offset)


def stable_offsets(cluster: Cluster, topic: str) -> list[int]:
    return _ask_leaders(cluster, topic, stable_offset)


def ends_of(cluster: Cluster, *topics: str) -> Offsets:
    return {
        (topic, index): end
        for topic in topics
        for index, end in enumerate(end_offsets(cluster, topic))
    }


def committed_offsets(service: Service, group: str) -> Offsets:
    """Empty while no coordinator serves the group."""
    with Connection(service.port) as connection:
        coordinator = calls.find_coordinator(connection, group)
    if coordinator["error_code"]:
        return {}
    with Connection(coordinator["port"]) as connection:
        reply = connection.call("OffsetFetch", 8, **calls.offset_fetch_request(group))
    return {
        (topic["name"], partition["partition_index"]): partition["committed_offset"]
        for topic in reply["groups"][0]["topics"]
        for partition in topic["partitions"]
    }


def group_coordinator(cluster: Cluster, group: str) -> Node:
    def find() -> Node | None:
        with cluster.connect() as connection:
            return cluster.nodes.get(calls.find_coordinator(connection, group)["node_id"])

    return wait_for(find, f"the coordinator of {group}")


def open_transactions(cluster: Cluster, topic: str) -> dict[str, Node]:
    """The coordinator of each transactional id that is undecided and has records in the topic."""
    writers = set()
    for index in range(len(cluster.partitions(topic))):
        with cluster.leader(topic, index).connect() as connection:
            active = describe_producers(connection, Topic(topic), index)["active_producers"]
        writers |= {each["producer_id"] for each in active if each["current_txn_start_offset"] >= 0}
    found = {}
    for node in cluster.live_brokers():
        with node.connect() as connection:
            reply = connection.call("ListTransactions", 0, state_filters=["Ongoing"])
        for each in reply["transaction_states"]:
            if each["producer_id"] in writers:
                found[each["transactional_id"]] = node
    return found


def topic_names(service: Service) -> set[str]:
    with Connection(service.port) as connection:
        return {each["name"] for each in connection.call("Metadata", 12, topics=None)["topics"]}
