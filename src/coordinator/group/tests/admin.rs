//! Deleting groups and offsets, by request and by age.

use std::time::Duration;

use super::rig::{self, Rig};
use super::script::{check, check_with};
use super::{classic, consumer};
use crate::coordinator::group::{Groups, Heartbeat, MemberIdentity};
use crate::coordinator::runtime::Machine;

const A_MINUTE: &[&str] = &["offsets.retention.minutes=1"];

#[test]
fn only_a_group_without_members_can_be_deleted() {
    let then = "commit a 2 -> a: ok
                delete -> admin: GroupNotEmpty
                leave a -> a: ok
                leave b -> b: ok
                delete -> admin: ok
                describe -> Dead
                restart
                delete -> admin: GroupNotFound";
    check(&classic::stable("a", "b", then));
    check(&consumer::stable("a", "b", then));
}

#[test]
fn an_offset_can_be_deleted_unless_its_topic_has_a_subscriber() {
    let then = |epoch| {
        format!(
            "topic u 1
             commit a {epoch} t0,t1,u0 -> a: ok
             delete-offset t 0 -> admin: SubscribedToTopic
             delete-offset u 0 -> admin: ok
             leave a -> a: ok
             leave b -> b: ok
             delete-offset t 0 -> admin: ok
             offsets -> [t1]"
        )
    };
    check(&classic::stable("a", "b", &then(2)));
    check(&consumer::stable("a", "b", &then(3)));
    check(
        "beat a 0 topics= pattern=t -> a: 2 [t0 t1]
         delete-offset t 0 -> admin: SubscribedToTopic",
    );
    check(
        "join a metadata=x -> a: 1 range leads 1
         delete-offset u 0 -> admin: SubscribedToTopic",
    );
    check(
        "join a type=connect -> a: 1 range leads 1
         delete-offset u 0 -> admin: GroupNotEmpty",
    );
}

#[test]
fn offsets_from_outside_a_group_expire_one_by_one() {
    check_with(
        A_MINUTE,
        "commit admin -1 t0 -> admin: ok
         advance 30
         commit admin -1 t1 -> admin: ok
         advance 29
         sweep
         offsets -> [t0 t1]
         advance 1
         sweep
         restart
         offsets -> [t1]
         advance 30
         sweep
         describe -> Dead",
    );
}

#[test]
fn a_classic_group_keeps_what_it_reads_until_it_has_long_been_empty() {
    let stay = "advance 6\nheartbeat a 1 -> a: ok\n".repeat(10);
    let script = format!(
        "topic u 1
         join a -> a: 1 range leads 1
         sync a 1 a=t0 -> a: [t0]
         commit a 1 t0,t1,u0 -> a: ok
         {stay}sweep
         offsets -> [t0 t1]
         leave a -> a: ok
         advance 59
         restart
         sweep
         offsets -> [t0 t1]
         commit admin -1 t1 -> admin: ok
         advance 1
         sweep
         offsets -> [t1]
         advance 59
         sweep
         describe -> Dead"
    );
    check_with(A_MINUTE, &script);
}

#[test]
fn a_consumer_group_keeps_what_it_reads_until_it_has_long_been_empty() {
    check_with(
        A_MINUTE,
        "topic u 1
         beat a 0 -> a: 2 [t0 t1]
         sweep
         commit a 2 t0,u0 -> a: ok
         advance 30
         beat a 2 -> a: 2
         advance 30
         sweep
         offsets -> [t0]
         beat a -1 -> a: -1
         advance 59
         restart
         sweep
         offsets -> [t0]
         advance 1
         sweep
         restart
         describe -> Dead",
    );
}

#[test]
fn a_commit_may_bring_its_own_retention_time() {
    check_with(
        A_MINUTE,
        "commit admin -1 t0 retention=10 -> admin: ok
         commit admin -1 t1 retention=100 -> admin: ok
         restart
         advance 10
         sweep
         offsets -> [t1]
         advance 89
         sweep
         offsets -> [t1]",
    );
}

#[test]
fn a_sweep_reaches_every_group_in_slices_and_leaves_nothing_in_the_log() {
    let mut rig = Rig::new(&[]);
    let caller = MemberIdentity { member_id: "a".into(), instance_id: None };
    for number in 0..2500 {
        let beat = rig::heartbeat(caller.clone(), 0, Some(&["t"]));
        let beat = Heartbeat { group: number.to_string(), pattern: Some("u".into()), ..beat };
        rig.step(|groups, step| groups.consumer_heartbeat(step, beat)).unwrap();
    }
    rig.advance(Duration::from_secs(45));
    rig.step(Groups::sweep);
    rig.advance(Duration::ZERO);
    assert!((1..2500).contains(&rig.groups.list().len()));
    rig.advance(Duration::from_secs(1));
    assert_eq!(rig.groups.list().len(), 0);
    rig.compact(rig.log.len(), false);
    assert_eq!(rig.log, []);
}
