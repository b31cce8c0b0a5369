"""What starts, holds up and ends a rebalance."""

from harness.calls import describe_group
from harness.member import sync_all

from differential.groups import finish_joins, form, stable, start_rebalance, wait_for


def test_followers_wait_for_the_assignment(pair):
    leader, follower = stable(pair, "a", "b")
    start_rebalance(pair, leader, [follower])
    leader.connection.expect_held()
    finish_joins([leader], [follower])
    follower.send_sync()
    follower.connection.expect_held()
    leader.sync([leader, follower])
    follower.connection.receive()


def test_assignment_that_omits_a_member_and_names_a_stranger(pair):
    leader, follower = stable(pair, "a", "b")
    start_rebalance(pair, leader, [follower])
    finish_joins([leader], [follower])
    leader.sync([leader, pair.member("stranger", id="stranger")])
    follower.sync()
    describe_group(pair, leader.group)


def test_newcomer_interrupts_a_waiting_sync(pair):
    leader, follower = stable(pair, "a", "b")
    start_rebalance(pair, leader, [follower])
    finish_joins([leader], [follower])
    follower.send_sync()
    follower.connection.expect_held()
    newcomer = pair.member("c")
    start_rebalance(pair, newcomer, [leader, follower])
    follower.connection.receive()
    leader.sync([leader, follower])
    finish_joins([newcomer], [leader, follower])


def test_rejoining_before_the_assignment(pair):
    leader, follower = stable(pair, "a", "b")
    start_rebalance(pair, leader, [follower])
    finish_joins([leader], [follower])
    leader.join()
    follower.join()
    follower.subscription = b"changed"
    start_rebalance(pair, follower, [leader])
    finish_joins([follower], [leader])


def test_follower_with_a_new_subscription(pair):
    leader, follower = stable(pair, "a", "b")
    follower.subscription = b"changed"
    start_rebalance(pair, follower, [leader])
    finish_joins([follower], [leader])
    sync_all([leader, follower])
    describe_group(pair, leader.group)


def test_leader_leaves(pair):
    leader, follower = stable(pair, "a", "b")
    leader.leave()
    follower.heartbeat()
    follower.join()
    follower.sync([follower])


def test_leaving_completes_a_join(pair):
    leader, follower = stable(pair, "a", "b")
    start_rebalance(pair, leader, [follower])
    follower.leave()
    leader.finish_join()


def test_removed_while_waiting_to_join(pair):
    leader, follower = stable(pair, "a", "b")
    start_rebalance(pair, leader, [follower])
    follower.leave(members=[{"member_id": leader.id}])
    leader.finish_join()
    follower.join()


def test_generations_go_on_after_the_group_empties(pair):
    (first,) = stable(pair, "a")
    first.leave()
    first.try_join()
    first.sync()
    stable(pair, "b", protocol_type="other", protocols=["other"])
    describe_group(pair, first.group)


def test_pending_member_holds_up_a_join(pair):
    (leader,) = stable(pair, "a")
    pending = pair.member("b")
    pending.send_join()
    pending.finish_join()
    pending.heartbeat(generation_id=leader.generation)
    describe_group(pair, leader.group)
    leader.send_join()
    wait_for(pair, leader.group, "PreparingRebalance", 1)
    leader.connection.expect_held()
    pending.leave()
    leader.finish_join()
    pending.try_join()


def test_members_vote_on_the_protocol(pair):
    leader, second, third = form(
        pair,
        pair.member("a", protocols=["only-a", "range", "sticky"]),
        pair.member("b", protocols=["range", "sticky"]),
        pair.member("c", protocols=["sticky", "range"]),
    )
    pair.member("d", protocols=["only-a"]).try_join()
    second.protocols = ["sticky", "range"]
    start_rebalance(pair, second, [leader, third])
    finish_joins([second], [leader, third])
    sync_all([leader, second, third])
    describe_group(pair, leader.group)


def test_lone_member_changes_protocol(pair):
    (member,) = stable(pair, "a")
    member.try_join(protocols=[{"name": "other"}])
    member.protocols = ["other", "range"]
    member.join()


def test_rebalance_timeout_drops_dynamic_members(pair):
    leader, absent = stable(pair, "a", "b")
    for member in (leader, absent):
        member.rebalance_timeout_ms = 2000
    start_rebalance(pair, leader, [absent])
    finish_joins([leader], [absent])
    sync_all([leader, absent])
    leader.join()
    absent.heartbeat()
