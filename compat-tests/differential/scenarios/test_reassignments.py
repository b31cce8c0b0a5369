"""AlterPartitionReassignments and ListPartitionReassignments, with nowhere to move to."""

from harness.admin_calls import reassignment
from harness.calls import describe_topic

from differential.versions import every_version


@every_version("AlterPartitionReassignments")
def test_alter(pair, version):
    topic = pair.topic(partitions=2)

    def alter(*topics, **fields):
        pair.call("AlterPartitionReassignments", version, topics=list(topics), **fields)

    for target in ([1], None, [], [2], [1, 2], [1, 1], [-1]):
        alter(reassignment(topic.name, {0: target}))
        alter(reassignment(topic.name, {0: target}), allow_replication_factor_change=False)
    alter(reassignment(topic.name, {0: [1], 1: [2], 2: [1], 3: None, -1: [1]}))
    alter(reassignment(pair.name("unknown"), {0: [1], 1: None}), reassignment("bad name", {0: [1]}))
    alter(reassignment(topic.name, {}))
    alter()
    describe_topic(pair, topic.name)


@every_version("ListPartitionReassignments")
def test_list(pair, version):
    topic = pair.topic()
    for topics in [
        None,
        [],
        [{"name": topic.name, "partition_indexes": [0, 1, -1]}],
        [{"name": topic.name, "partition_indexes": []}],
        [{"name": pair.name("unknown"), "partition_indexes": [0]}],
    ]:
        pair.call("ListPartitionReassignments", version, topics=topics)
