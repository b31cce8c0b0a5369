//! Groups that change their protocol, and classic members inside a consumer group.

use super::script::{check, check_with};
use super::{classic, consumer};

/// The classic members `a` and `b` hold `t0` and `t1` in epoch 2. `c` has made it epoch 3, and
/// has been given the new partition `t2`.
fn mixed(then: &str) -> String {
    let upgrade = format!(
        "topic t 3
         beat c 0 -> c: 3 [t2]
         {then}"
    );
    classic::stable("a", "b", &upgrade)
}

#[test]
fn a_live_group_goes_to_the_consumer_protocol_and_back() {
    check(&mixed(
        "commit a 2 version=8 -> a: ok
         heartbeat a 2 -> a: RebalanceInProgress
         sync a 2 -> a: RebalanceInProgress
         rejoin a -> a: 3 range
         sync a 3 -> a: [t0]
         restart
         rejoin b -> b: 3 range
         sync b 3 -> b: [t1]
         heartbeat b 3 -> b: ok
         heartbeat c 3 -> c: UnknownMember
         describe -> Stable 3 uniform a[t0] b[t1] c[t2]
         beat c -1 -> c: -1
         describe -> PreparingRebalance a b
         restart
         heartbeat a 3 -> a: RebalanceInProgress
         commit a 3 t1 -> a: ok
         rejoin a
         rejoin b -> a: 4 range leads 2, b: 4 range
         offsets -> [t0 t1]",
    ));
}

#[test]
fn a_cooperative_classic_member_revokes_before_another_member_takes_over() {
    check(
        "join a -> a: 1 range leads 1
         sync a 1 a=t0,t1 -> a: [t0 t1]
         beat c 0 -> c: 2 []
         rejoin a owns=t0,t1 -> a: 1 range
         sync a 1 -> a: [t0]
         beat c 2 -> c: 2
         heartbeat a 1 -> a: RebalanceInProgress
         rejoin a owns=t0 -> a: 2 range
         beat c 2 -> c: 2 [t1]",
    );
}

#[test]
fn an_upgrade_respects_a_classic_revocation_that_is_under_way() {
    check(
        "join a owns=t0,t1 -> a: 1 range leads 1
         sync a 1 a=t0 -> a: [t0]
         beat c 0 -> c: 2 []
         rejoin a owns=t0 -> a: 2 range
         beat c 2 -> c: 2 [t1]",
    );
}

#[test]
fn a_waiting_classic_member_is_called_back_once_its_partition_is_free() {
    check(
        r#"beat a 0 -> a: 2 [t0 t1]
           join4 b -> b: MemberIdRequired("b")
           rejoin b -> b: 3 range
           sync b 3 -> b: []
           beat a 2 -> a: 2 [t0]
           heartbeat b 3 -> b: ok
           beat a 2 owns=t0 -> a: 3
           heartbeat b 3 -> b: RebalanceInProgress
           rejoin b -> b: 3 range
           sync b 3 -> b: [t1]"#,
    );
}

#[test]
fn an_upgrade_sends_back_the_members_that_wait() {
    check(&classic::stable(
        "a",
        "b",
        "rejoin a
         beat c 0 -> a: RebalanceInProgress, c: 3 []",
    ));
}

#[test]
fn a_classic_member_that_only_sends_heartbeats_is_removed() {
    let wait = "heartbeat a 2 -> a: RebalanceInProgress\nadvance 8\n".repeat(4);
    check(&mixed(&format!("{wait}describe -> Assigning 5 uniform c[t2]")));
}

#[test]
fn classic_members_must_be_consumers_with_a_protocol_in_common() {
    check(&mixed(
        "join d sticky -> d: InconsistentProtocol
         join d type=connect -> d: InconsistentProtocol
         join d metadata=x -> d: InconsistentProtocol
         join d sticky range -> d: 4 sticky",
    ));
}

#[test]
fn static_members_change_their_protocol_in_place() {
    check(&classic::stable(
        "a@x",
        "b@y",
        "beat a2@x 0 -> a2: 2 [t0]
         heartbeat b@y 2 -> b: ok
         heartbeat a@x 2 -> a: FencedInstance
         beat a2@x -2 -> a2: -2
         join a3@x -> a3: 2 range
         describe -> PreparingRebalance a3 b",
    ));
}

#[test]
fn a_static_upgrade_does_not_keep_an_assignment_with_gaps() {
    check(&classic::stable(
        "a@x",
        "b@y",
        "topic t 3
         beat a2@x 0 -> a2: 3 [t0 t2]",
    ));
}

#[test]
fn a_refused_join_leaves_a_classic_group_as_it_was() {
    check(&classic::stable(
        "a",
        "b",
        r#"beat c 0 pattern=* -> c: InvalidPattern("repetition operator missing expression")
           beat c 2 -> c: GroupNotFound
           describe -> Stable a b"#,
    ));
    check(
        r#"join a type=connect -> a: 1 range leads 1
           beat c 0 -> c: CannotUpgrade("its members are not consumers")
           describe -> CompletingRebalance a"#,
    );
}

#[test]
fn the_policy_decides_which_way_a_live_group_may_go() {
    let forbidden = r#"beat c 0 -> c: CannotUpgrade("group.consumer.migration.policy forbids it")"#;
    for policy in ["downgrade", "disabled"] {
        let setting = format!("group.consumer.migration.policy={policy}");
        check_with(&[&setting], &classic::stable("a", "b", forbidden));
    }
    check_with(
        &["group.consumer.migration.policy=disabled"],
        &consumer::stable("a", "b", "join c -> c: InconsistentProtocol"),
    );
    check_with(
        &["group.consumer.migration.policy=upgrade"],
        &mixed(
            "beat c -1 -> c: -1
             rejoin a -> a: 4 range
             heartbeat a 4 -> a: ok
             topic t 4
             heartbeat a 4 -> a: RebalanceInProgress",
        ),
    );
}

#[test]
fn an_empty_group_takes_either_protocol_and_keeps_its_offsets() {
    check_with(
        &["group.consumer.migration.policy=disabled"],
        "commit admin -1 -> admin: ok
         beat a 0 -> a: 2 [t0 t1]
         beat a -1 -> a: -1
         join b -> b: 1 range leads 1
         leave b -> b: ok
         beat a 0 -> a: 2 [t0 t1]
         restart
         offsets -> [t0]",
    );
}
