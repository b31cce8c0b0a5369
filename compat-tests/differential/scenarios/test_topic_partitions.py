"""DescribeTopicPartitions, and its pages."""

from harness.calls import OFFSETS_TOPIC, create_topic

from differential.versions import every_version


def describe(pair, *names, version=0, limit=2000, cursor=None):
    return pair.call(
        "DescribeTopicPartitions",
        version,
        topics=[{"name": name} for name in names],
        response_partition_limit=limit,
        cursor=cursor,
    )


def at(topic, partition):
    return {"topic_name": topic, "partition_index": partition}


@every_version("DescribeTopicPartitions")
def test_describe(pair, version):
    topic = pair.topic(partitions=3)
    describe(pair, topic.name, version=version)
    describe(pair, topic.name, OFFSETS_TOPIC, topic.name)
    describe(pair, pair.name("unknown"), "bad name")
    describe(pair, "")


def test_pages(pair):
    names = [pair.topic(name, count).name for name, count in [("c", 1), ("a", 3), ("b", 2)]]
    for limit in (1, 2, 3, 5, 6):
        cursor = describe(pair, *names, limit=limit)["next_cursor"]
        while cursor:
            cursor = describe(pair, *names, limit=limit, cursor=cursor)["next_cursor"]
    describe(pair, *names, pair.name("a-unknown"), pair.name("unknown"), limit=4)
    for limit in (0, -1):
        describe(pair, *names, limit=limit)


def test_every_topic_from_a_cursor(pair):
    # These two sort after the topics of every other scenario.
    first, second = "zz-first", "zz-second"
    for name in first, second:
        create_topic(pair, name, 2)
    for cursor in (at(first, 0), at(first, 1), at("zz", 1), at("zz-missing", 1), at("zzz", 0)):
        describe(pair, cursor=cursor)
    describe(pair, cursor=at(first, 0), limit=3)


def test_odd_cursors(pair):
    first, second = pair.topic("a", 2).name, pair.topic("b", 2).name
    for cursor in (at(first, 2), at(first, 9), at(first, -1), at(pair.name("other"), 0)):
        describe(pair, first, second, cursor=cursor)
