"""Members with a group instance id."""

import pytest
from harness.calls import describe_group
from harness.member import sync_all

from differential.groups import finish_joins, form, start_rebalance


def static(pair, name, version=9, **options):
    return pair.member(
        name, instance_id=f"instance-{name}", versions={"JoinGroup": version}, **options
    )


def static_group(pair, version=9, **options):
    return form(pair, static(pair, "a", version, **options), static(pair, "b", version, **options))


@pytest.mark.parametrize("version", [5, 8, 9])
@pytest.mark.parametrize("name", ["a", "b"])
def test_restart_needs_no_rebalance(pair, version, name):
    members = static_group(pair, version)
    restarted = static(pair, name, version)
    restarted.join()
    restarted.sync()
    for member in (*members, restarted):
        member.heartbeat()
    describe_group(pair, restarted.group)


def test_replaced_member_is_fenced(pair):
    topic = pair.topic()
    _, old = static_group(pair)
    new = static(pair, "b")
    new.join()
    for instance_id in (old.instance_id, None, "stranger"):
        old.instance_id = instance_id
        old.try_join()
        old.sync()
        old.heartbeat()
        old.commit(topic, 1)
        old.leave()
    new.heartbeat(group_instance_id=None)
    new.heartbeat(group_instance_id="instance-a")


def test_restart_with_a_new_subscription(pair):
    leader, _ = static_group(pair)
    static(pair, "b", subscription=b"changed").join()
    leader.heartbeat()
    describe_group(pair, leader.group)


def test_restart_that_changes_the_protocol(pair):
    leader, _ = static_group(pair, protocols=["range", "sticky"])
    restarted = static(pair, "b", protocols=["sticky"])
    start_rebalance(pair, restarted, [leader])
    finish_joins([restarted], [leader])


def test_restart_while_waiting_to_join(pair):
    leader, follower = static_group(pair)
    start_rebalance(pair, leader, [follower])
    restarted = static(pair, "a")
    restarted.send_join()
    leader.finish_join()
    finish_joins([restarted], [follower])


def test_restart_while_waiting_for_the_assignment(pair):
    leader, follower = static_group(pair)
    start_rebalance(pair, leader, [follower])
    finish_joins([leader], [follower])
    follower.send_sync()
    follower.connection.expect_held()
    restarted = static(pair, "b")
    start_rebalance(pair, restarted, [leader])
    follower.connection.receive()
    finish_joins([restarted], [leader])


def test_removal_by_instance_id(pair):
    leader, follower = static_group(pair)
    for member_id, instance_id in [("", "stranger"), ("wrong", "instance-b"), ("", "instance-b")]:
        leader.leave(members=[{"member_id": member_id, "group_instance_id": instance_id}])
        leader.heartbeat()
    follower.heartbeat()
    follower.try_join()
    leader.join()


def test_rebalance_timeout_keeps_static_members(pair):
    absent, present = static_group(pair)
    for member in (absent, present):
        member.rebalance_timeout_ms = 2000
    start_rebalance(pair, absent, [present])
    finish_joins([absent], [present])
    sync_all([absent, present])
    present.subscription = b"changed"
    present.join()
    absent.heartbeat()
