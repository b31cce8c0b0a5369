"""Each request of the classic group protocol, at every version, right and wrong."""

from harness.calls import commit_request, describe_group

from differential.groups import (
    assignable_topic,
    consumer,
    finish_joins,
    form,
    stable,
    start_rebalance,
)
from differential.versions import every_version

WRONG_SENDERS = [
    {"group_id": ""},
    {"group_id": "no such group"},
    {"member_id": ""},
    {"member_id": "stranger"},
    {"generation_id": 0},
    {"generation_id": 9},
    {"generation_id": -1},
    {"generation_id": 9, "member_id": "stranger"},
    {"group_instance_id": "stranger"},
]


@every_version("JoinGroup")
def test_join(pair, version):
    first, second = (pair.member(name, versions={"JoinGroup": version}) for name in "ab")
    for wrong in [
        {"group_id": ""},
        {"group_id": "", "session_timeout_ms": 1},
        {"session_timeout_ms": 5999},
        {"session_timeout_ms": 1_800_001},
        {"session_timeout_ms": 1, "member_id": "stranger"},
        {"member_id": "stranger"},
    ]:
        first.try_join(**wrong)
    describe_group(pair, first.group)
    form(pair, first, second)
    for wrong in [
        {"member_id": "stranger"},
        {"member_id": "stranger", "protocol_type": "other"},
        {"member_id": "", "protocol_type": "other"},
        {"member_id": "", "protocols": [{"name": "other"}]},
        {"protocol_type": "other"},
        {"protocols": []},
    ]:
        second.try_join(**wrong)
    second.try_join(reason="no change")
    describe_group(pair, first.group)


def test_first_join_without_protocols(pair):
    for number, wrong in enumerate([{"protocol_type": ""}, {"protocols": []}]):
        pair.member("a", group=number).try_join(**wrong)


@every_version("SyncGroup")
def test_sync(pair, version):
    leader, follower = (pair.member(name, versions={"SyncGroup": version}) for name in "ab")
    form(pair, leader, follower)
    for wrong in WRONG_SENDERS:
        follower.sync(**wrong)
    for field in ("protocol_type", "protocol_name"):
        follower.sync(**{field: "other"})
        follower.sync(**{field: None})
        follower.sync(**{field: "other", "generation_id": 9})
    leader.sync(assignments=[{"member_id": leader.id, "assignment": b"too late"}])
    start_rebalance(pair, leader, [follower])
    follower.sync()


@every_version("Heartbeat")
def test_heartbeat(pair, version):
    leader, follower = stable(pair, "a", "b", versions={"Heartbeat": version})
    follower.heartbeat()
    for wrong in WRONG_SENDERS:
        follower.heartbeat(**wrong)
    start_rebalance(pair, leader, [follower])
    follower.heartbeat()
    follower.heartbeat(generation_id=9)
    finish_joins([leader], [follower])
    follower.heartbeat()


@every_version("LeaveGroup")
def test_leave(pair, version):
    first, second = stable(pair, "a", "b", versions={"LeaveGroup": version})
    first.leave(group_id="")
    first.leave(group_id="no such group")
    for stranger in ("stranger", ""):
        first.leave(member_id=stranger, members=[{"member_id": stranger}])
    first.leave(member_id="", members=[])
    first.heartbeat()
    named = [{"member_id": each, "reason": "done"} for each in (second.id, "stranger")]
    second.leave(members=named)
    second.leave()
    first.heartbeat()
    first.leave()
    first.heartbeat()
    describe_group(pair, first.group)


@every_version("DescribeGroups")
def test_describe(pair, version):
    first, second = pair.member("a"), pair.member("b", instance_id="b")

    def describe(*groups, **fields):
        pair.call("DescribeGroups", version, groups=list(groups), **fields)

    describe()
    describe(first.group, "", include_authorized_operations=True)
    form(pair, first)
    describe(first.group, first.group, include_authorized_operations=True)
    start_rebalance(pair, second, [first])
    describe(first.group)
    finish_joins([second], [first])
    describe(first.group)
    first.sync([first, second])
    describe(first.group)
    first.leave()
    second.leave()
    describe(first.group)


@every_version("ListGroups")
def test_list(pair, version):
    stable(pair, "a", group="stable")
    pair.member("b", group="completing").join()
    stable(pair, "c", group="empty")[0].leave()
    pair.call("OffsetCommit", 8, **commit_request(pair.name("simple"), pair.topic(), {0: 1}))
    topic = assignable_topic(pair, "read")
    for group, size in (("stable-consumers", 1), ("reconciling", 2), ("assigning", 2), ("gone", 1)):
        members = [consumer(pair, name, topic, group=group) for name in "ab"[:size]]
        for member in members:
            member.beat()
        if group in ("assigning", "gone"):
            members[0].leave()
    pair.call("ListGroups", version)
    pair.call("ListGroups", version, states_filter=["Assigning", "reconciling"])
    pair.call("ListGroups", version, states_filter=["Stable"], types_filter=["Consumer"])
    for states in (["Stable"], ["EMPTY", " completingrebalance "], ["no such state"]):
        pair.call("ListGroups", version, states_filter=states)
    for types in (["classic"], ["Classic", "share"], ["consumer"], ["no such type"]):
        pair.call("ListGroups", version, types_filter=types)
