//! Scenarios for the membership of a share group, one command a line. After `->` stands its result.
//!
//! `beat a 0` joins, and subscribes to `t` unless topics follow. That topic has the partitions `t0`
//! and `t1`. A reply with `init` asks for share state, and `initialized` reports the oldest such
//! request as done. Sessions last 45 s. The log is compacted and loaded after every scenario.

use std::collections::VecDeque;
use std::time::Duration;

use super::rig::{self, GROUP, Rig};
use crate::base::types::PartitionId;
use crate::coordinator::group::{
    GroupError, Initialization, MemberIdentity, ShareHeartbeat, StateDeletion,
};

/// Leaves `a` in epoch 3, with both partitions.
const STABLE: &str = "beat a 0 -> 2 [] init s1 [t0 t1]
    initialized
    beat a 2 -> 3 [t0 t1]";

struct Scenario {
    rig: Rig,
    initializations: VecDeque<Initialization>,
    deletion: Option<StateDeletion>,
}

#[track_caller]
fn check_with(settings: &[&str], script: &str) {
    let mut scenario =
        Scenario { rig: Rig::new(settings), initializations: VecDeque::new(), deletion: None };
    scenario.rig.grow_topic("t", 2);
    for (line, number) in script.lines().chain(["restart"]).zip(1..) {
        let (command, expected) = line.split_once("->").unwrap_or((line, ""));
        let result = scenario.run(&Vec::from_iter(command.split_whitespace()));
        let result = result.unwrap_or_else(|error| format!("{error:?}"));
        assert_eq!(result, expected.trim(), "in line {number}, at `{}`", command.trim());
    }
}

#[track_caller]
fn check(script: &str) {
    check_with(&[], script);
}

fn number(word: &str) -> i32 {
    word.parse().unwrap()
}

impl Scenario {
    fn run(&mut self, words: &[&str]) -> Result<String, GroupError> {
        let rig = &mut self.rig;
        match *words {
            ["advance", seconds] => rig.advance(Duration::from_secs(number(seconds) as u64)),
            ["restart"] => {
                rig.restart();
                rig.compact(rig.log.len(), false);
                rig.restart();
            }
            ["topic", name, count] => rig.grow_topic(name, number(count)),
            ["delete-topic", name] => rig.delete_topic(name),
            ["beat", name, epoch, ref topics @ ..] => {
                return self.beat(name, number(epoch), topics);
            }
            ["consumer-joins"] => {
                let caller = MemberIdentity { member_id: "c".to_owned(), instance_id: None };
                let beat = rig::heartbeat(caller, 0, Some(&["t"]));
                rig.step(|groups, step| groups.consumer_heartbeat(step, beat))?;
            }
            ["initialized"] => {
                let done = self.initializations.pop_front().unwrap();
                rig.step(|groups, step| groups.finish_initialization(step, GROUP, &done))?;
            }
            ["reset"] => {
                let all = rig.image.topic("t").unwrap().partitions_by_id();
                let offsets = all.map(|(id, _)| (id, None)).collect();
                let begun =
                    rig.step(|groups, step| groups.begin_share_reset(step, GROUP, offsets))?;
                return Ok(self.note(begun));
            }
            ["delete-state"] => {
                let begun = rig.step(|groups, step| groups.begin_state_deletion(step, GROUP, None));
                self.deletion = Some(begun?);
            }
            ["state-deleted"] => {
                let done = self.deletion.take().unwrap();
                rig.step(|groups, step| groups.finish_state_deletion(step, GROUP, &done))?;
            }
            ["delete"] => rig.step(|groups, step| groups.delete_share_group(step, GROUP))?,
            ["state"] => return Ok(self.show(self.rig.groups.initialized_partitions(GROUP))),
            ["records"] => return Ok(rig.log.len().to_string()),
            ["describe"] => {
                let group = rig.groups.describe_share_group(GROUP)?;
                let head = format!("{} {}", group.state, group.epoch);
                return Ok(group.members.into_iter().fold(head, |text, (id, _, assignment)| {
                    format!("{text} {id}{}", self.show(assignment.partitions))
                }));
            }
            _ => panic!("unknown command {words:?}"),
        }
        Ok(String::new())
    }

    fn beat(&mut self, name: &str, epoch: i32, topics: &[&str]) -> Result<String, GroupError> {
        let topics = if epoch == 0 && topics.is_empty() { &["t"] } else { topics };
        let request = ShareHeartbeat {
            group: GROUP.to_owned(),
            member_id: name.to_owned(),
            epoch,
            client_id: "client".into(),
            client_host: "/host".into(),
            rack: (epoch == 0).then(|| "rack".into()),
            topics: (!topics.is_empty()).then(|| topics.iter().map(ToString::to_string).collect()),
        };
        let reply = self.rig.step(|groups, step| groups.share_heartbeat(step, request))?;
        let mut words = vec![reply.epoch.to_string()];
        words.extend(reply.assignment.map(|partitions| self.show(partitions)));
        words.extend(reply.initialization.map(|it| self.note(it)));
        Ok(words.join(" "))
    }

    /// A partition that has a start offset of its own is shown with it, such as `t2@0`.
    fn note(&mut self, initialization: Initialization) -> String {
        let partitions = initialization.start_offsets.iter().map(|(&id, start)| {
            self.name(id) + &start.map_or(String::new(), |offset| format!("@{offset}"))
        });
        let text = format!(
            "init s{} [{}]",
            initialization.state_epoch,
            Vec::from_iter(partitions).join(" ")
        );
        self.initializations.push_back(initialization);
        text
    }

    fn name(&self, id: PartitionId) -> String {
        format!("{}{}", self.rig.image.topics[&id.topic].name, id.index)
    }

    fn show(&self, partitions: impl IntoIterator<Item = PartitionId>) -> String {
        format!("[{}]", Vec::from_iter(partitions.into_iter().map(|id| self.name(id))).join(" "))
    }
}

#[test]
fn partitions_are_assigned_only_once_they_have_state() {
    check(
        "beat a 0 -> 2 [] init s1 [t0 t1]
         beat a 2 -> 2 init s1 [t0 t1]
         initialized
         initialized
         beat a 2 -> 3 [t0 t1]
         beat a 3 -> 3",
    );
}

#[test]
fn a_new_coordinator_begins_an_initialization_again() {
    check(
        "beat a 0 -> 2 [] init s1 [t0 t1]
         restart
         beat a 2 -> 2 init s2 [t0 t1]
         initialized -> RebalanceInProgress
         state -> []
         initialized
         restart
         beat a 2 -> 3 [t0 t1]",
    );
}

#[test]
fn members_share_partitions_without_giving_any_up_first() {
    check(&format!(
        "{STABLE}
         beat b 0 -> 4 [t1]
         describe -> Stable 4 a[t0 t1] b[t1]
         beat a 3 -> 4 [t0]
         beat c 0 -> 5 [t1]
         beat a 4 -> 5 [t0 t1]
         beat b 4 -> 5 [t0]"
    ));
}

#[test]
fn only_the_current_epoch_and_the_one_before_are_accepted() {
    check(&format!(
        "{STABLE}
         restart
         beat a 2 -> 3 [t0 t1]
         beat a 1 -> FencedEpoch
         beat a 4 -> FencedEpoch
         beat b 3 -> UnknownMember
         beat b -1 -> UnknownMember
         beat a 0 -> 3 [t0 t1]"
    ));
}

#[test]
fn a_silent_member_is_removed_and_a_new_coordinator_renews_sessions() {
    check(&format!(
        "{STABLE}
         beat b 0 -> 4 [t1]
         advance 44
         restart
         advance 44
         beat b 4 -> 4
         advance 1
         beat a 3 -> UnknownMember
         beat b 4 -> 5 [t0 t1]
         beat b -1 -> -1
         describe -> Empty 6
         state -> [t0 t1]"
    ));
}

#[test]
fn assignments_follow_topics_and_subscriptions() {
    check(&format!(
        "{STABLE}
         topic t 3
         beat a 3 -> 4 init s2 [t2@0]
         initialized
         beat a 4 -> 5 [t0 t1 t2]
         topic u 1
         beat a 5 u -> 6 [] init s3 [u0]
         initialized
         beat a 6 -> 7 [u0]
         delete-topic u
         state -> [t0 t1 t2]
         topic u 1
         beat a 7 -> 8 [] init s4 [u0]"
    ));
}

#[test]
fn a_full_group_takes_no_new_member() {
    check_with(
        &["group.share.max.size=1"],
        &format!(
            "{STABLE}
             beat b 0 -> GroupFull
             beat a 0 -> 3 [t0 t1]"
        ),
    );
}

#[test]
fn an_id_has_one_kind_of_group() {
    check(&format!("{STABLE}\nconsumer-joins -> IsShareGroup"));
    check("consumer-joins\nbeat a 0 -> NotShareGroup");
}

#[test]
fn an_empty_group_is_deleted_after_its_state_and_leaves_no_record() {
    check(&format!(
        "{STABLE}
         reset -> GroupNotEmpty
         delete-state -> GroupNotEmpty
         beat a -1 -> -1
         delete-state
         restart
         delete -> GroupNotEmpty
         state-deleted
         delete
         describe -> GroupNotFound
         restart
         records -> 0"
    ));
}

#[test]
fn state_that_is_made_during_a_deletion_keeps_the_group() {
    check(
        "reset -> init s1 [t0 t1]
         initialized
         delete-state
         reset -> init s2 [t0 t1]
         initialized
         state-deleted
         delete -> GroupNotEmpty
         state -> [t0 t1]",
    );
}
