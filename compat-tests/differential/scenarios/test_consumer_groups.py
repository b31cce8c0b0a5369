"""ConsumerGroupHeartbeat and ConsumerGroupDescribe, and offsets under member epochs."""

import dataclasses

from harness.calls import Topic, commit_request, committed, describe_group
from harness.consumer import JOIN, LEAVE, STEP_AWAY, describe_consumers, settle

from differential.groups import assignable_topic, consumer, stable
from differential.versions import every_version


def settled(pair, topic, *names, **options):
    members = []
    for name in names:
        members.append(consumer(pair, name, topic, **options))
        settle(members[-1], *members)
    return members


@every_version("ConsumerGroupHeartbeat")
def test_wrong_heartbeats(pair, version):
    member = consumer(pair, "a", assignable_topic(pair), version=version)
    for wrong in [
        {"group_id": ""},
        {"group_id": " "},
        {"instance_id": ""},
        {"rack_id": " "},
        {"rebalance_timeout_ms": -1},
        {"topic_partitions": None},
        {"topic_partitions": [{"partitions": [0]}]},
        {"subscribed_topic_names": None},
        {"server_assignor": "other"},
        {"server_assignor": "other", "rebalance_timeout_ms": -1},
        {"member_epoch": -3},
        {"member_epoch": STEP_AWAY},
        {"member_epoch": LEAVE},
        {"member_epoch": 1},
        {"member_epoch": 1, "member_id": ""},
        {"member_epoch": LEAVE, "member_id": ""},
    ]:
        member.attempt(**wrong)
    describe_consumers(pair, member.group)
    member.beat()
    for wrong in [
        {"member_id": "stranger"},
        {"member_id": "stranger", "member_epoch": LEAVE},
        {"instance_id": "stranger"},
        {"instance_id": "stranger", "member_epoch": STEP_AWAY},
        {"member_epoch": member.epoch + 1},
        {"member_epoch": member.epoch - 1},
        {"server_assignor": "other"},
    ]:
        member.attempt(**wrong)
    describe_consumers(pair, member.group)
    consumer(pair, "b", version=version, id="").attempt()


@every_version("ConsumerGroupHeartbeat")
def test_partitions_move(pair, version):
    topic = assignable_topic(pair, partitions=5)
    first, second = (consumer(pair, name, topic, version=version) for name in "ab")

    def then(*heartbeats):
        for heartbeat in heartbeats:
            heartbeat()
            describe_consumers(pair, first.group)

    then(first.beat, first.acknowledge, second.beat)
    everything = first.assigned
    then(first.beat, second.beat, first.beat)
    first.beat(topic_partitions=everything)
    then(first.acknowledge, second.beat, second.acknowledge)
    # As after a lost reply.
    for owned in (None, everything, first.assigned):
        again = first.everything() | {"member_epoch": first.epoch - 1, "topic_partitions": owned}
        first.attempt(**again)
    dataclasses.replace(first, epoch=JOIN).attempt()
    then(first.leave, second.beat, second.leave)
    first.epoch = JOIN
    then(first.beat)


def test_subscriptions_change(pair):
    one, two = assignable_topic(pair, "one", 2), assignable_topic(pair, "two", 3)
    later = Topic(pair.name("later"))
    first, second = consumer(pair, "a"), consumer(pair, "b", one, later)

    def show():
        settle(first, second)
        describe_consumers(pair, first.group)

    show()
    first.beat(subscribed_topic_names=[one.name, two.name, two.name], rack_id="rack")
    show()
    second.beat(subscribed_topic_names=[two.name, later.name])
    show()
    first.beat(subscribed_topic_names=[])
    show()
    first.beat(server_assignor="uniform")
    second.beat(server_assignor="uniform")
    show()


def test_invalid_patterns(pair):
    member = consumer(pair, "a")
    for pattern in ("[", "a)|(b", "*", r"(a)\1", "(?=a)"):
        member.attempt(subscribed_topic_regex=pattern)
    describe_consumers(pair, member.group)
    member.beat(subscribed_topic_names=None, subscribed_topic_regex="")
    describe_consumers(pair, member.group)


@every_version("ConsumerGroupHeartbeat")
def test_static_members(pair, version):
    topic = assignable_topic(pair, partitions=2)
    old, other, new = (
        consumer(pair, name, topic, instance_id=instance, version=version)
        for name, instance in ["ax", "by", "cx"]
    )
    settle(old, other)
    new.attempt()
    old.commit(topic, {0: 1})
    before = old.epoch
    old.beat(member_epoch=STEP_AWAY)
    describe_consumers(pair, old.group)
    old.attempt(member_epoch=before)
    other.beat()
    new.beat()
    for epoch in (before, LEAVE, STEP_AWAY):
        old.attempt(member_epoch=epoch)
    new.commit(topic, {0: 2}, generation_id_or_member_epoch=1)
    describe_consumers(pair, old.group)
    new.leave()
    other.beat()
    describe_consumers(pair, old.group)


def test_an_administrator_removes_members(pair):
    topic = assignable_topic(pair, partitions=3)
    members = [consumer(pair, name, topic, instance_id=name) for name in "ab"]
    members.append(consumer(pair, "c", topic))
    settle(*members)
    for leaving in [
        [{"group_instance_id": "stranger"}, {"member_id": "stranger"}, {"member_id": ""}],
        [{"group_instance_id": "a", "member_id": members[1].id}],
        [{"group_instance_id": "a"}, {"member_id": members[2].id}],
        [{"group_instance_id": "b", "member_id": members[1].id}],
        [{"group_instance_id": "b"}],
    ]:
        pair.call("LeaveGroup", 5, group_id=members[0].group, members=leaving)
        describe_consumers(pair, members[0].group)


@every_version("ConsumerGroupDescribe")
def test_describe(pair, version):
    topic = assignable_topic(pair, partitions=3)
    (classic,) = stable(pair, "a", group="classic")
    member = consumer(pair, "b", topic, instance_id="b", assignor=None)

    def describe(*groups, **fields):
        pair.call("ConsumerGroupDescribe", version, group_ids=list(groups), **fields)

    describe()
    describe(member.group, classic.group, "", include_authorized_operations=True)
    member.beat(rack_id="rack")
    describe(member.group, member.group, include_authorized_operations=True)
    describe_group(pair, member.group)
    pair.call("DescribeGroups", 6, groups=[member.group])
    member.leave()
    describe(member.group)


def test_commits_and_fetches_by_epoch(pair):
    topic = assignable_topic(pair, partitions=2)
    first, second = settled(pair, topic, "a", "b")
    offsets = iter(range(100))
    for member in (first, second):
        for epoch in range(-1, member.epoch + 2):
            for partitions in ([0], [1], [0, 1]):
                asked = dict.fromkeys(partitions, next(offsets))
                member.commit(topic, asked, generation_id_or_member_epoch=epoch)
            committed(pair, member.group)
    first.commit(topic, {0: 1}, version=8)
    first.commit(topic, {0: 1}, member_id="stranger")
    pair.call("OffsetCommit", 9, **commit_request(first.group, topic, {0: 1}))
    for member_id in (None, "", "stranger", first.id):
        for epoch in (-1, first.epoch - 1, first.epoch, first.epoch + 1):
            asker = {"member_id": member_id, "member_epoch": epoch}
            pair.call("OffsetFetch", 9, groups=[{"group_id": first.group, "topics": None} | asker])
    first.leave()
    second.leave()
    first.commit(topic, {0: 200}, generation_id_or_member_epoch=3)
    pair.call("OffsetCommit", 8, **commit_request(first.group, topic, {0: 201}))
    committed(pair, first.group)
