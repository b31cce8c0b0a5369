"""CreateTopics, CreatePartitions and DeleteTopics."""

from harness.calls import OFFSETS_TOPIC, describe_topic, fetch, new_topic, produce
from harness.records import Batch

from differential.ids import UNKNOWN_ID
from differential.versions import every_version


def create(pair, *topics, version=7, **fields):
    pair.call("CreateTopics", version, topics=list(topics), **fields)


def assigned(name, replicas, **fields):
    listed = [{"partition_index": index, "broker_ids": ids} for index, ids in replicas]
    return new_topic(name, -1, replication_factor=-1, assignments=listed) | fields


def delete(pair, version, *names):
    topics = [{"name": name} for name in names]
    pair.call("DeleteTopics", version, topic_names=list(names), topics=topics, timeout_ms=30_000)


@every_version("CreateTopics")
def test_create(pair, version):
    name, default = pair.name("topic"), pair.name("default")
    wanted = new_topic(name, 2, {"retention.ms": "987654321"})
    create(pair, wanted, version=version, validate_only=True)
    describe_topic(pair, name)
    create(pair, wanted, new_topic(default, -1, replication_factor=-1), version=version)
    describe_topic(pair, name)
    describe_topic(pair, default)
    create(pair, wanted, new_topic("bad name"), new_topic(pair.name("none"), 0), version=version)
    create(pair, wanted, version=version, validate_only=True)
    create(pair, version=version)


def test_names(pair):
    for name in ["", ".", "..", "a b", "a/b", "ü", "a\0", "x" * 250, "__cluster_metadata"]:
        create(pair, new_topic(name))
    for name in ["...", pair.name("A.z_0-9"), pair.name("").ljust(249, "x"), OFFSETS_TOPIC]:
        create(pair, new_topic(name))


def test_duplicates_and_collisions(pair):
    twice, once = new_topic(pair.name("twice")), new_topic(pair.name("once"))
    create(pair, twice, once, twice)
    describe_topic(pair, twice["name"])
    create(pair, new_topic(pair.name("a.b")))
    create(pair, new_topic(pair.name("a_b")))
    create(pair, new_topic(pair.name("A.B")))
    delete(pair, 5, pair.name("a.b"))
    create(pair, new_topic(pair.name("a_b")))


def test_a_collision_within_one_request(pair):
    dotted, underscored = pair.name("a.b"), pair.name("a_b")
    create(pair, new_topic(dotted), new_topic(underscored), version=4)
    describe_topic(pair, dotted)


def test_counts(pair):
    for partitions, factor in [
        (0, 1),
        (-2, 1),
        (1, 0),
        (1, -2),
        (1, 2),
        (0, 0),
        (0, 2),
        (2**30, 1),
    ]:
        create(pair, new_topic(pair.name("topic"), partitions, replication_factor=factor))


def test_order_of_checks(pair):
    existing, bad_config = pair.topic(), {"no.such.config": "1"}
    create(pair, new_topic(existing.name, 0, bad_config))
    create(pair, new_topic("bad name", 0, bad_config))
    create(pair, new_topic(pair.name("new"), 0, bad_config))


def test_assignments(pair):
    name = pair.name("topic")
    for replicas in [
        [(0, [])],
        [(0, [2])],
        [(0, [-1])],
        [(0, [1, 1])],
        [(1, [1])],
        [(-1, [1])],
        [(0, [1]), (2, [1])],
        [(0, [1]), (0, [1])],
    ]:
        create(pair, assigned(name, replicas))
    create(pair, assigned(name, [(0, [1])], num_partitions=1))
    create(pair, assigned(name, [(0, [1])], replication_factor=1))
    create(pair, assigned(name, [(1, [1]), (0, [1])]))
    describe_topic(pair, name)


@every_version("CreatePartitions")
def test_create_partitions(pair, version):
    topic = pair.topic(partitions=2)

    def grow(count, replicas=None, names=(topic.name,), **fields):
        listed = None if replicas is None else [{"broker_ids": ids} for ids in replicas]
        topics = [{"name": name, "count": count, "assignments": listed} for name in names]
        pair.call("CreatePartitions", version, topics=topics, timeout_ms=30_000, **fields)

    for count in (2, 1, 0, -1):
        grow(count)
    for replicas in ([], [[1], [1]], [[2]], [[1, 1]], [[]]):
        grow(3, replicas)
    grow(3, names=[pair.name("unknown"), "bad name"])
    grow(3, names=[topic.name, topic.name])
    grow(3, names=[])
    grow(3, validate_only=True)
    describe_topic(pair, topic.name)
    grow(3)
    grow(5, [[1], [1]])
    describe_topic(pair, topic.name)
    produce(pair, topic, Batch(), partition=4)


@every_version("DeleteTopics")
def test_delete(pair, version):
    topic = pair.topic()
    produce(pair, topic, Batch())
    delete(pair, version)
    delete(pair, version, topic.name, topic.name)
    delete(pair, version, topic.name, pair.name("unknown"), "bad name", "")
    describe_topic(pair, topic.name)
    produce(pair, topic, Batch())
    fetch(pair, topic)
    delete(pair, version, topic.name)
    fetch(pair, pair.topic())


def test_delete_by_id(pair):
    first, second = pair.topic("first"), pair.topic("second")
    by_id = {"topic_id": first.id}
    for topics in [
        [{}],
        [{"topic_id": UNKNOWN_ID}],
        [by_id | {"name": first.name}],
        [by_id, by_id],
        [by_id, {"name": first.name}],
        [by_id, {"name": second.name}],
        [by_id],
    ]:
        pair.call("DeleteTopics", 6, topics=topics, timeout_ms=30_000)
        describe_topic(pair, first.name)
