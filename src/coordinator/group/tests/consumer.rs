//! Groups on the consumer protocol.

use super::rig::{self, Rig};
use super::script::{check, check_with};
use crate::coordinator::group::{GroupError, Heartbeat, MemberIdentity};

/// `a` is in epoch 2 and must give up `t1`, for which `b` waits in epoch 3.
fn moving(a: &str, b: &str, then: &str) -> String {
    format!(
        "beat {a} 0 -> a: 2 [t0 t1]
         beat {b} 0 -> b: 3 []
         beat {a} 2 -> a: 2 [t0]
         {then}"
    )
}

/// Group epoch 3, with `a` owning `t0` and `b` owning `t1`.
pub(super) fn stable(a: &str, b: &str, then: &str) -> String {
    let finish = format!(
        "beat {a} 2 owns=t0 -> a: 3
         beat {b} 3 -> b: 3 [t1]
         {then}"
    );
    moving(a, b, &finish)
}

#[test]
fn a_partition_moves_only_once_its_owner_has_let_go() {
    check(&moving(
        "a",
        "b",
        "beat b 3 -> b: 3
         beat a 2 -> a: 2
         beat a 2 owns=t0,t1 -> a: 2
         restart
         beat b 3 -> b: 3
         describe -> Reconciling 3 uniform a[t0 t1] b[]
         beat a 2 owns=t0 -> a: 3
         beat b 3 -> b: 3 [t1]
         describe -> Stable 3 uniform a[t0] b[t1]",
    ));
}

#[test]
fn a_member_that_leaves_frees_its_partitions_at_once() {
    check(&stable(
        "a",
        "b",
        "beat a -1 -> a: -1
         describe -> Assigning 4 uniform b[t1]
         beat b 3 -> b: 4 [t0 t1]
         beat a 3 -> a: UnknownMember
         beat b -1 -> b: -1
         describe -> Empty 5 uniform",
    ));
}

#[test]
fn a_member_that_does_not_revoke_in_time_is_removed() {
    check(&moving(
        "a",
        "b",
        "advance 29
         beat a 2 owns=t0,t1 -> a: 2
         beat b 3 -> b: 3
         advance 1
         beat b 3 -> b: 4 [t0 t1]
         beat a 2 -> a: UnknownMember",
    ));
}

#[test]
fn both_timeouts_start_anew_after_a_restart() {
    check(&moving(
        "a",
        "b",
        "advance 29
         restart
         advance 29
         describe -> Reconciling 3 uniform a[t0 t1] b[]
         advance 1
         describe -> Assigning 4 uniform b[]
         advance 15
         describe -> Empty 5 uniform",
    ));
}

#[test]
fn a_silent_member_is_removed_and_one_that_revoked_in_time_is_not() {
    check(&stable(
        "a",
        "b",
        "advance 44
         beat a 3 -> a: 3
         advance 1
         beat a 3 -> a: 4 [t0 t1]
         beat b 3 -> b: UnknownMember",
    ));
}

#[test]
fn a_group_may_set_its_own_times_within_the_brokers_bounds() {
    check_with(
        &["group.consumer.min.session.timeout.ms=20000"],
        "beat a 0 -> a: 2 [t0 t1]
         set consumer.session.timeout.ms=20000 consumer.heartbeat.interval.ms=99000
         beat a 2 -> a: 2 every 15
         advance 19
         describe -> Stable 2 uniform a[t0 t1]
         advance 1
         describe -> Empty 3 uniform",
    );
}

#[test]
fn a_lost_reply_is_forgiven_and_any_other_epoch_is_fenced() {
    check(&stable(
        "a",
        "b",
        "beat a 2 topics=t owns=t0 -> a: 3 [t0]
         beat a 2 owns=t0,t1 -> a: FencedEpoch
         beat a 2 -> a: FencedEpoch
         beat a 1 owns=t0 -> a: FencedEpoch
         beat a 4 owns=t0 -> a: FencedEpoch
         beat a 0 -> a: 3 [t0]",
    ));
}

#[test]
fn a_partition_that_is_being_revoked_can_come_back() {
    check(&moving(
        "a",
        "b",
        "beat b -1 -> b: -1
         beat a 2 -> a: 2
         beat a 2 owns=t0 -> a: 4 [t0 t1]",
    ));
}

#[test]
fn a_member_that_is_revoking_loses_a_topic_as_soon_as_it_unsubscribes() {
    check(&moving(
        "a",
        "b",
        "beat a 2 topics=u -> a: 2 []
         beat b 3 -> b: 4
         beat a 2 owns=t0 -> a: 2
         beat a 2 owns= -> a: 4
         beat b 4 -> b: 4 [t0 t1]",
    ));
}

#[test]
fn topics_that_grow_come_and_go_are_followed() {
    check(
        "beat a 0 topics=t,u -> a: 2 [t0 t1]
         topic t 3
         topic x 1
         beat a 2 -> a: 3 [t0 t1 t2]
         topic x 2
         beat a 3 -> a: 3
         topic u 1
         restart
         beat a 3 -> a: 4 [t0 t1 t2 u0]
         delete-topic t
         topic t 1
         beat a 4 -> a: 4 [u0]
         beat a 4 owns=u0 -> a: 5 [u0 t0]",
    );
}

#[test]
fn a_pattern_picks_up_later_topics() {
    check(
        r#"beat a 0 topics= pattern=[ -> a: InvalidPattern("unclosed character class")
           describe -> Dead
           beat a 0 topics= pattern=[u-w] -> a: 2 []
           topic u 1
           topic uu 1
           beat a 2 -> a: 3 [u0]
           restart
           beat a 3 -> a: 3
           topic w 1
           beat a 3 topics=t -> a: 4 [t0 t1 u0 w0]
           beat a 4 pattern= -> a: 4 [t0 t1]"#,
    );
}

#[test]
fn a_static_member_comes_back_without_a_rebalance() {
    check(&stable(
        "a@x",
        "b@y",
        "beat a2@x 0 -> a2: InstanceInUse
         beat b@x 0 -> b: InstanceChanged
         beat a@x -2 -> a: -2
         beat b@y 3 -> b: 3
         restart
         beat a2@x 0 -> a2: 3 [t0]
         beat a@x 3 -> a: FencedInstance
         beat a@x -1 -> a: FencedInstance
         beat a2@x -2 -> a2: -2
         beat a2@x 0 -> a2: 3 [t0]
         describe -> Stable 3 uniform a2[t0] b[t1]",
    ));
}

#[test]
fn a_static_member_that_stays_away_times_out_or_is_removed() {
    check(&stable(
        "a@x",
        "b@y",
        "beat a@x -2 -> a: -2
         advance 44
         beat b@y 3 -> b: 3
         advance 1
         beat b@y 3 -> b: 4 [t0 t1]
         leave @x -> : UnknownMember
         leave c@y -> c: FencedInstance
         leave @y -> : ok
         describe -> Empty 5 uniform",
    ));
}

#[test]
fn a_full_group_still_takes_back_its_static_members() {
    check_with(
        &["group.consumer.max.size=2"],
        &stable(
            "a@x",
            "b",
            "beat c 0 -> c: GroupFull
             join c -> c: GroupFull
             beat a@x -2 -> a: -2
             beat a2@x 0 -> a2: 3 [t0]",
        ),
    );
}

#[test]
fn members_choose_among_the_brokers_assignors() {
    check(
        "beat a 0 -> a: 2 [t0 t1]
         beat a 2 assignor=uniform -> a: 2
         beat a 2 assignor=range -> a: 3
         describe -> Stable 3 range a[t0 t1]",
    );
    check_with(
        &["group.consumer.assignors=range"],
        "beat a 0 assignor=uniform -> a: UnknownAssignor
         beat a 0 -> a: 2 [t0 t1]
         describe -> Stable 2 range a[t0 t1]",
    );
}

#[test]
fn an_older_epoch_commits_only_what_the_member_has_held_since() {
    check(&stable(
        "a",
        "b",
        "commit a 3 t1 -> a: ok
         commit a 2 t0 -> a: ok
         commit a 2 t0,t1 -> a: StaleEpoch
         commit a 1 t0 -> a: StaleEpoch
         commit b 2 t1 -> b: StaleEpoch
         commit a 4 t0 -> a: StaleEpoch
         commit a 3 t0 version=8 -> a: CommitTooOld
         commit admin -1 -> admin: UnknownMember
         fetch a 3 -> a: ok
         fetch a 2 -> a: StaleEpoch
         fetch c 3 -> c: UnknownMember",
    ));
}

#[test]
fn a_group_at_its_limit_of_patterns_lets_only_a_sole_subscriber_change_to_a_new_one() {
    let mut rig = Rig::new(&[]);
    let mut join = |member: usize, pattern: &str| {
        let caller = MemberIdentity { member_id: member.to_string(), instance_id: None };
        let pattern = Some(pattern.to_owned());
        let request = Heartbeat { pattern, ..rig::heartbeat(caller, 0, Some(&[])) };
        rig.step(|groups, step| groups.consumer_heartbeat(step, request)).map(drop)
    };
    for member in 0..100 {
        assert_eq!(join(member, &format!("p{member}")), Ok(()));
    }
    assert_eq!(join(100, "new"), Err(GroupError::GroupFull));
    assert_eq!(join(100, "p0"), Ok(()));
    assert_eq!(join(0, "new"), Err(GroupError::GroupFull));
    assert_eq!(join(1, "new"), Ok(()));
    assert_eq!(join(2, ""), Ok(()));
    assert_eq!(join(101, "newer"), Ok(()));
}
