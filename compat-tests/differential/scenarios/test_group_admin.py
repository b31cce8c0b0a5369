"""DeleteGroups and OffsetDelete."""

from harness.calls import Topic, commit_request, committed, describe_group
from harness.consumer import describe_consumers

from differential.groups import assignable_topic, consumer, lone_classic_consumer, stable
from differential.versions import every_version


@every_version("DeleteGroups")
def test_delete_groups(pair, version):
    topic = assignable_topic(pair)
    (classic,) = stable(pair, "a", group="classic")
    modern = consumer(pair, "b", topic, group="modern")
    modern.beat()
    classic.commit(topic, 1)
    modern.commit(topic, {0: 2})
    pair.call("OffsetCommit", 8, **commit_request(pair.name("simple"), topic, {0: 3}))
    groups = [classic.group, modern.group, pair.name("simple"), pair.name("unknown")]

    def delete(*names):
        pair.call("DeleteGroups", version, groups_names=list(names))
        for group in groups:
            describe_group(pair, group)
            describe_consumers(pair, group)
            committed(pair, group)

    delete()
    delete(*groups, groups[2], "")
    classic.leave()
    modern.leave()
    delete(*groups)
    delete(*groups)
    stable(pair, "a", group="classic")
    consumer(pair, "b", topic, group="modern").beat()


@every_version("OffsetDelete")
def test_delete_offsets(pair, version):
    read, unread = assignable_topic(pair, "read", 2), assignable_topic(pair, "unread", 2)
    classic = lone_classic_consumer(pair, "a", read, [0, 1], group="classic")
    (opaque,) = stable(pair, "b", group="opaque", protocol_type="consumer")
    (other,) = stable(pair, "c", group="other")
    modern = consumer(pair, "d", read, group="modern")
    modern.beat()
    for topic in (read, unread):
        for member in (classic, opaque, other):
            member.commit(topic, 1)
        modern.commit(topic, {0: 1, 1: 2})
        pair.call("OffsetCommit", 8, **commit_request(pair.name("simple"), topic, {0: 3}))
    members = [classic, opaque, other, modern]

    def delete(group, wanted):
        topics = [
            {"name": topic.name, "partitions": [{"partition_index": each} for each in indexes]}
            for topic, indexes in wanted.items()
        ]
        pair.call("OffsetDelete", version, group_id=group, topics=topics)

    everything = {read: [0, 1], unread: [0, 2, -1], Topic(pair.name("unknown")): [0]}
    for group in ["", pair.name("unknown"), pair.name("simple")]:
        for wanted in ({}, {read: []}, {read: [9]}, everything):
            delete(group, wanted)
    describe_group(pair, pair.name("simple"))
    for member in members:
        for _ in range(2):
            delete(member.group, everything)
            committed(pair, member.group)
            if member.id:
                member.leave()
                member.id = ""
