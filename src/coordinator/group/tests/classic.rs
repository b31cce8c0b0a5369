//! Groups on the classic protocol.

use super::script::{check, check_with};

/// Generation 2, with `a` leading and owning partition 0, and `b` owning partition 1.
pub(super) fn stable(a: &str, b: &str, then: &str) -> String {
    format!(
        "join {a} -> a: 1 range leads 1
         join {b}
         rejoin {a} -> a: 2 range leads 2, b: 2 range
         sync {b} 2
         sync {a} 2 a=t0 b=t1 -> a: [t0], b: [t1]
         {then}"
    )
}

#[test]
fn a_silent_member_triggers_a_rebalance() {
    check(&stable(
        "a",
        "b",
        "advance 6
         heartbeat a 2 -> a: ok
         advance 6
         heartbeat a 2 -> a: RebalanceInProgress
         heartbeat b 2 -> b: UnknownMember
         rejoin a -> a: 3 range leads 1",
    ));
}

#[test]
fn commits_are_fenced_by_generation_and_phase() {
    check(&stable(
        "a",
        "b",
        "commit a 1 -> a: IllegalGeneration
         commit admin -1 -> admin: UnknownMember
         leave b -> b: ok
         commit a 2 -> a: ok
         rejoin a -> a: 3 range leads 1
         commit a 3 -> a: RebalanceInProgress
         leave a -> a: ok
         commit admin -1 -> admin: ok
         join c -> c: 5 range leads 1",
    ));
}

#[test]
fn a_member_that_only_sends_heartbeats_misses_the_rebalance() {
    check(&stable(
        "a",
        "b",
        "rejoin a
         advance 9
         heartbeat b 2 -> b: RebalanceInProgress
         advance 9
         heartbeat b 2 -> b: RebalanceInProgress
         advance 9
         heartbeat b 2 -> b: RebalanceInProgress
         advance 3 -> a: 3 range leads 1",
    ));
}

#[test]
fn a_leader_that_dies_before_assigning_frees_its_followers() {
    check(
        "join a -> a: 1 range leads 1
         join b
         rejoin a -> a: 2 range leads 2, b: 2 range
         sync b 2
         advance 10 -> b: RebalanceInProgress
         rejoin b -> b: 3 range leads 1",
    );
}

#[test]
fn a_follower_rejoins_in_place_unless_it_has_changed() {
    check(&stable(
        "a",
        "b",
        "rejoin b -> b: 2 range
         rejoin b sticky -> b: InconsistentProtocol
         rejoin b sticky range
         rejoin a sticky range -> a: 3 sticky leads 2, b: 3 sticky",
    ));
}

#[test]
fn a_static_member_restarts_without_a_rebalance_and_fences_its_old_self() {
    check(&stable(
        "a@x",
        "b@y",
        "join a2@x -> a2: 2 range keeps 2
         sync a2@x 2 -> a2: [t0]
         heartbeat b@y 2 -> b: ok
         restart
         heartbeat a@x 2 -> a: FencedInstance
         heartbeat a2@x 2 -> a2: ok
         leave @y -> : ok
         heartbeat a2@x 2 -> a2: RebalanceInProgress",
    ));
}

#[test]
fn a_stable_group_outlives_a_restart_and_its_sessions_start_anew() {
    check(&stable(
        "a",
        "b",
        "advance 9
         restart
         advance 9
         sync b 2 -> b: [t1]
         advance 2
         describe -> PreparingRebalance b
         advance 10
         restart
         describe -> Empty
         join c -> c: 4 range leads 1",
    ));
}

#[test]
fn a_promised_id_holds_up_the_rebalance_until_it_lapses() {
    check(
        r#"join4 a -> a: MemberIdRequired("a")
           advance 10
           describe -> Dead
           join4 a -> a: MemberIdRequired("a")
           join4 b -> b: MemberIdRequired("b")
           rejoin a
           advance 10 -> a: 1 range leads 1
           rejoin b -> b: UnknownMember"#,
    );
}

#[test]
fn the_initial_delay_gathers_members_up_to_the_limit() {
    check_with(
        &["group.initial.rebalance.delay.ms=3000", "group.max.size=2"],
        "join a
         advance 2
         join b
         join c -> c: GroupFull
         advance 2
         advance 1 -> a: 1 range leads 2, b: 1 range",
    );
}

#[test]
fn a_protocol_that_one_member_lists_twice_is_not_thereby_shared() {
    check(
        "join a range range sticky -> a: 1 range leads 1
         join b sticky
         join c range -> c: InconsistentProtocol
         rejoin a range range sticky -> a: 2 sticky leads 2, b: 2 sticky",
    );
}
