"""The members of a share group, and the admin calls for its offsets."""

from harness.calls import commit_request, committed, describe_group
from harness.consumer import LEAVE
from harness.share import ACCEPT, CLOSE, alter_offsets, describe_offsets

from differential.groups import assignable_topic, consumer, stable
from differential.queues import add, join, queue, worker
from differential.versions import every_version


def describe(pair, *groups, **fields):
    pair.call("ShareGroupDescribe", 1, group_ids=list(groups), **fields)


def delete_offsets(pair, group, *names):
    topics = [{"topic_name": name} for name in names]
    pair.call("DeleteShareGroupOffsets", 0, group_id=group, topics=topics)


@every_version("ShareGroupHeartbeat")
def test_members_come_and_go(pair, version):
    topic = assignable_topic(pair)
    a, b = (worker(pair, name, topic) for name in "ab")
    join(pair, a)
    a.beat()
    b.beat(rack_id="rack")
    a.beat()
    describe(pair, a.group)
    for epoch in a.member_epoch - 1, a.member_epoch + 1, 1:
        a.beat(member_epoch=epoch)
    for member in a, b, a:
        member.beat(member_epoch=LEAVE)
        describe(pair, a.group)


def test_wrong_heartbeats(pair):
    member = worker(pair, "a", pair.topic())
    for wrong in (
        {"group_id": ""},
        {"member_id": ""},
        {"member_id": "x" * 37},
        {"rack_id": ""},
        {"subscribed_topic_names": None},
        {"subscribed_topic_names": []},
        {"member_epoch": -2},
        {"member_epoch": -1},
        {"member_epoch": 3},
    ):
        member.beat(**wrong)


@every_version("ShareGroupDescribe")
def test_a_share_group_is_no_other_kind(pair, version):
    topic, a = queue(pair, "a")
    stable(pair, "classic", group="other")
    describe(pair, a.group, pair.name("other"), pair.name("none"), "")
    describe(pair, a.group, include_authorized_operations=True)
    a.beat(group_id=pair.name("other"))
    alter_offsets(pair, pair.name("other"), topic.name, {0: 0})
    pair.call("ListGroups", 5, types_filter=["share"])
    pair.call("ConsumerGroupDescribe", 1, group_ids=[a.group])
    pair.call("OffsetCommit", 9, **commit_request(a.group, topic, {0: 1}))
    describe_group(pair, a.group)
    committed(pair, a.group)
    consumer(pair, "consumer", topic).attempt()


@every_version("DescribeShareGroupOffsets")
def test_offsets_and_lag(pair, version):
    topic, a = queue(pair, "a")
    add(pair, topic, 3, 3)
    a.fetch()
    a.acknowledge((0, 0, [ACCEPT]), (2, 3, [ACCEPT]))
    named = [{"topic_name": name, "partitions": [0]} for name in (topic.name, pair.name("none"))]
    for group in a.group, pair.name("none"):
        for topics in None, named, []:
            groups = [{"group_id": group, "topics": topics}]
            pair.call("DescribeShareGroupOffsets", version, groups=groups)


@every_version("AlterShareGroupOffsets")
def test_only_an_empty_group_is_reset(pair, version):
    topic, a = queue(pair, "a")
    add(pair, topic, 2, 2)
    a.fetch()
    a.acknowledge((0, 3, [ACCEPT]), share_session_epoch=CLOSE)
    a.beat()
    alter_offsets(pair, a.group, topic.name, {0: 2})
    a.beat(member_epoch=LEAVE)
    alter_offsets(pair, a.group, topic.name, {0: 2, 1: 2})
    alter_offsets(pair, a.group, pair.name("none"), {0: 2})
    describe_offsets(pair, a.group)


@every_version("DeleteShareGroupOffsets")
def test_deletion(pair, version):
    topic, a = queue(pair, "a")
    a.beat()
    delete_offsets(pair, a.group, topic.name)
    pair.call("DeleteGroups", 3, groups_names=[a.group])
    a.beat(member_epoch=LEAVE)
    delete_offsets(pair, pair.name("none"), topic.name)
    for _ in range(2):
        delete_offsets(pair, a.group, topic.name, pair.name("none"))
        describe_offsets(pair, a.group)
    for _ in range(2):
        pair.call("DeleteGroups", 3, groups_names=[a.group])
        describe(pair, a.group)
