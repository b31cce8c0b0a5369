"""Where the replicas and leaders of new partitions go."""

from collections import Counter

import pytest
from clients.admin import unique
from harness.calls import OFFSETS_TOPIC, find_coordinator, new_topic
from harness.cluster import wait_for
from harness.codes import INVALID_REPLICATION_FACTOR

from cluster.replicated import create


def place(cluster, partitions, factor):
    topic = create(cluster, new_topic(unique("topic"), partitions, replication_factor=factor))
    return cluster.partitions(topic.name)


def replicas_per_broker(partitions):
    return Counter(id for each in partitions for id in each.replicas)


def test_leaders_are_spread_evenly(cluster):
    partitions = place(cluster, 24, 3)
    assert Counter(each.leader for each in partitions) == dict.fromkeys([1, 2, 3, 4], 6)
    assert all(each.leader == each.replicas[0] and len(each.isr) == 3 for each in partitions)


@pytest.mark.klamm_only
def test_replicas_are_spread_evenly_and_so_are_the_partitions_of_a_dead_leader(cluster):
    partitions = place(cluster, 24, 3)
    assert replicas_per_broker(partitions) == dict.fromkeys([1, 2, 3, 4], 18)
    heirs = {each.replicas[1] for each in partitions if each.leader == 1}
    assert heirs == {2, 3, 4}


@pytest.mark.klamm_only
def test_many_small_topics_are_spread_evenly(new_cluster):
    cluster = new_cluster(brokers=1).start()
    partitions = [each for _ in range(12) for each in place(cluster, 1, 2)]
    leaders = Counter(each.leader for each in partitions)
    for counts in leaders, replicas_per_broker(partitions):
        assert len(counts) == 4 and max(counts.values()) - min(counts.values()) <= 2, counts


def test_every_partition_reaches_every_rack(new_cluster):
    racks = {1: "a", 2: "a", 3: "a", 4: "b"}
    cluster = new_cluster(combined=1, brokers=3)
    for id, rack in racks.items():
        cluster[id].settings["broker.rack"] = rack
    with cluster.start().connect() as connection:
        listed = connection.call("Metadata", 12, topics=[])["brokers"]
    assert {each["node_id"]: each["rack"] for each in listed} == racks
    for factor in 2, 3:
        partitions = place(cluster, 12, factor)
        assert all({racks[id] for id in each.replicas} == {"a", "b"} for each in partitions)
        assert replicas_per_broker(partitions).keys() == racks.keys()


def test_the_default_is_three_replicas(cluster):
    assert [len(each.replicas) for each in place(cluster, 2, -1)] == [3, 3]
    with cluster.connect() as connection:
        wait_for(lambda: find_coordinator(connection, "group")["error_code"] == 0, "a coordinator")
    assert {len(each.replicas) for each in cluster.partitions(OFFSETS_TOPIC)} == {3}


def test_more_replicas_than_brokers_are_refused(cluster):
    with cluster.connect() as connection:
        topics = [new_topic(unique("topic"), replication_factor=5)]
        (refused,) = connection.call("CreateTopics", 7, topics=topics)["topics"]
    assert refused["error_code"] == INVALID_REPLICATION_FACTOR


def test_a_stopped_broker_gets_replicas_only_when_it_is_needed_and_never_leads(cluster, kind):
    cluster[4].stop()
    cluster.wait_for_brokers()
    # Kafka takes the racks in turn, even one whose only broker is fenced.
    if kind == "klamm":
        assert 4 not in replicas_per_broker(place(cluster, 8, 3))
    for each in place(cluster, 8, 4):
        assert (set(each.replicas), each.isr) == ({1, 2, 3, 4}, {1, 2, 3})
