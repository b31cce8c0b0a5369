"""Session and rebalance timeouts of classic groups."""

import time

import pytest
from harness.calls import describe_group, wait_until
from harness.codes import REBALANCE_IN_PROGRESS, UNKNOWN_MEMBER_ID
from harness.member import sync_all

SHORT_MS = 2000


def form(leader, follower):
    """Takes both through the join phase of generation 2."""
    leader.join()
    follower.start_join()
    wait_for_rebalance(leader)
    leader.join()
    assert follower.finish_join()["generation_id"] == 2


def wait_for_rebalance(member):
    wait_until(lambda: member.heartbeat()["error_code"] == REBALANCE_IN_PROGRESS, "a rebalance")


def member_ids(join_reply):
    return {each["member_id"] for each in join_reply["members"]}


@pytest.mark.parametrize("instance_id", [None, "static"])
def test_a_silent_member_is_removed(new_member, instance_id):
    leader = new_member("a")
    silent = new_member("b", session_timeout_ms=SHORT_MS, instance_id=instance_id)
    form(leader, silent)
    last_heard = time.monotonic()
    sync_all([leader, silent])
    wait_for_rebalance(leader)
    assert time.monotonic() - last_heard > 0.95 * SHORT_MS / 1000
    assert member_ids(leader.join()) == {leader.id}
    assert silent.heartbeat()["error_code"] == UNKNOWN_MEMBER_ID


@pytest.mark.parametrize("sign_of_life", ["heartbeat", "commit"])
def test_signs_of_life_extend_the_session(new_member, connection, topic, sign_of_life):
    member = new_member("a", session_timeout_ms=SHORT_MS)
    member.join()
    sync_all([member])
    until = time.monotonic() + 1.5 * SHORT_MS / 1000
    while time.monotonic() < until:
        member.heartbeat() if sign_of_life == "heartbeat" else member.commit(topic, 1)
        time.sleep(0.1)
    assert member.heartbeat()["error_code"] == 0
    wait_until(lambda: describe_group(connection, member.group)["group_state"] == "Empty", "expiry")


def test_a_closed_connection_ends_no_session(new_member, connect):
    member = new_member("a")
    member.join()
    sync_all([member])
    member.connection.close()
    time.sleep(0.2)
    member.connection = connect()
    assert member.heartbeat()["error_code"] == 0


def test_waiting_to_join_outlasts_the_session(new_member):
    leader, waiting = new_member("a"), new_member("b", session_timeout_ms=SHORT_MS)
    leader.join()
    waiting.start_join()
    assert waiting.connection.is_silent_for(1.5 * SHORT_MS / 1000)
    assert member_ids(leader.join()) == {leader.id, waiting.id}
    assert waiting.finish_join()["error_code"] == 0


def test_heartbeats_do_not_extend_the_rebalance_timeout(new_member):
    busy, newcomer = (new_member(each, rebalance_timeout_ms=SHORT_MS) for each in "ab")
    busy.join()
    sync_all([busy])
    newcomer.start_join()
    wait_until(lambda: busy.heartbeat()["error_code"] == UNKNOWN_MEMBER_ID, "the removal")
    assert member_ids(newcomer.finish_join()) == {newcomer.id}
    assert newcomer.leads


def test_a_leader_that_never_assigns_is_removed(new_member):
    leader, follower = (new_member(each, rebalance_timeout_ms=SHORT_MS) for each in "ab")
    form(leader, follower)
    assert follower.sync()["error_code"] == REBALANCE_IN_PROGRESS
    assert member_ids(follower.join()) == {follower.id}
    assert leader.heartbeat()["error_code"] == UNKNOWN_MEMBER_ID


def test_an_unused_member_id_expires(new_member):
    leader, pending = new_member("a"), new_member("b", session_timeout_ms=SHORT_MS)
    leader.join()
    sync_all([leader])
    pending.send_join()
    pending.finish_join()
    assert member_ids(leader.join()) == {leader.id}
    assert pending.try_join()["error_code"] == UNKNOWN_MEMBER_ID
