//! Scenarios, one command a line. After `->` stand all replies that the command releases.
//!
//! A member's id is its name. `a@x` has the instance id `x`. `join` is a first join, which gets
//! that id; `rejoin` sends it. Sessions last 10 s and rebalances 30 s.

use std::time::Duration;

use bytes::Bytes;
use tokio::sync::oneshot::error::TryRecvError;
use uuid::Uuid;

use super::*;
use crate::config::Config;
use crate::types::{Offset, Timestamp, TopicId};

type Poll = Box<dyn FnMut() -> Option<String>>;

struct Scenario {
    groups: Groups,
    log: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    now: Instant,
    waiting: Vec<Poll>,
}

#[track_caller]
fn check_with(settings: &[&str], script: &str) {
    let groups = Groups::new(Config::with(settings).unwrap().groups);
    let mut scenario =
        Scenario { groups, log: Vec::new(), now: Instant::now(), waiting: Vec::new() };
    for line in script.lines() {
        let (command, expected) = line.split_once("->").unwrap_or((line, ""));
        scenario.run(&command.split_whitespace().collect::<Vec<_>>());
        let mut replies = Vec::new();
        scenario.waiting.retain_mut(|poll| poll().map(|reply| replies.push(reply)).is_none());
        replies.sort();
        assert_eq!(replies.join(", "), expected.trim(), "at `{}`", command.trim());
    }
}

#[track_caller]
fn check(script: &str) {
    check_with(&[], script);
}

fn caller(name: &str) -> Caller {
    let (id, instance) =
        name.split_once('@').map_or((name, None), |(id, instance)| (id, Some(instance)));
    Caller { member_id: id.to_owned(), instance_id: instance.map(str::to_owned) }
}

impl Scenario {
    fn run(&mut self, words: &[&str]) {
        let group = || "g".to_owned();
        match *words {
            ["advance", seconds] => {
                let end = self.now + Duration::from_secs(seconds.parse().unwrap());
                while let Some(deadline) = self.groups.next_deadline().filter(|&at| at <= end) {
                    self.now = deadline;
                    self.step(Groups::expire);
                }
                self.now = end;
            }
            ["restart"] => {
                self.groups = Groups::new(self.groups.config.clone());
                for (key, value) in &self.log {
                    self.groups.apply(Groups::decode(key, value.as_deref()).unwrap());
                }
                self.groups.resume(self.now);
            }
            [verb @ ("join" | "join4" | "rejoin"), name, ref protocols @ ..] => {
                let Caller { member_id, instance_id } = caller(name);
                let protocols = if protocols.is_empty() { &["range"] } else { protocols };
                let request = JoinRequest {
                    group: group(),
                    caller: Caller {
                        member_id: if verb == "rejoin" { member_id.clone() } else { String::new() },
                        instance_id,
                    },
                    fresh_id: member_id,
                    client_id: "client".into(),
                    client_host: "/host".into(),
                    session_timeout: Some(Duration::from_secs(10)),
                    rebalance_timeout: Duration::from_secs(30),
                    protocol_type: "consumer".into(),
                    protocols: protocols
                        .iter()
                        .map(|&name| (name.to_owned(), Bytes::from_static(b"topics")))
                        .collect(),
                    can_rejoin_with_id: verb == "join4",
                    can_skip_assignment: true,
                };
                let responder = self.expect(name, |joined: Joined| {
                    let role = match (joined.members.len(), joined.skip_assignment) {
                        (0, _) => String::new(),
                        (members, false) => format!(" leads {members}"),
                        (members, true) => format!(" keeps {members}"),
                    };
                    format!("{} {}{role}", joined.generation, joined.protocol.unwrap())
                });
                self.step(|groups, step| groups.join(step, request, responder));
            }
            ["sync", name, generation, ref assignments @ ..] => {
                let pairs = assignments.iter().map(|pair| pair.split_once('=').unwrap());
                let request = SyncRequest {
                    group: group(),
                    caller: caller(name),
                    generation: generation.parse().unwrap(),
                    protocol_type: None,
                    protocol: None,
                    assignments: pairs
                        .map(|(id, share)| (id.to_owned(), share.to_owned().into()))
                        .collect(),
                };
                let responder = self.expect(name, |synced: Synced| {
                    format!("[{}]", synced.assignment.escape_ascii())
                });
                self.step(|groups, step| groups.sync(step, request, responder));
            }
            ["heartbeat", name, generation] => {
                self.ask(name, |groups, step| {
                    groups.heartbeat(step, "g", &caller(name), generation.parse().unwrap())
                });
            }
            ["leave", name] => {
                self.ask(name, |groups, step| groups.leave(step, "g", &[caller(name)])?.remove(0))
            }
            ["commit", name, generation] => {
                let committed = Committed {
                    topic_id: TopicId(Uuid::from_u128(1)),
                    offset: Offset(5),
                    leader_epoch: None,
                    metadata: "note".into(),
                    time: Timestamp(7),
                };
                let (generation, offsets) =
                    (generation.parse().unwrap(), vec![("t".into(), 0, committed)]);
                let request =
                    CommitRequest { group: group(), caller: caller(name), generation, offsets };
                self.ask(name, |groups, step| groups.commit(step, request)?.remove(0));
            }
            ["describe"] => {
                let text = self.groups.describe("g").map_or("Dead".to_owned(), |group| {
                    group.members.iter().fold(group.listing.state.to_owned(), |text, member| {
                        text + " " + &member.caller.member_id
                    })
                });
                self.waiting.push(Box::new(move || Some(text.clone())));
            }
            _ => panic!("unknown command {words:?}"),
        }
    }

    fn expect<T: 'static>(
        &mut self,
        name: &str,
        show: impl Fn(T) -> String + 'static,
    ) -> Responder<T> {
        let (responder, mut answer) = Responder::new();
        let name = caller(name).member_id;
        self.waiting.push(Box::new(move || match answer.try_recv() {
            Ok(Ok(reply)) => Some(format!("{name}: {}", show(reply))),
            Ok(Err(error)) => Some(format!("{name}: {error:?}")),
            Err(TryRecvError::Closed) => Some(format!("{name}: dropped")),
            Err(TryRecvError::Empty) => None,
        }));
        responder
    }

    fn ask(
        &mut self,
        name: &str,
        command: impl FnOnce(&mut Groups, &mut Step) -> Result<(), GroupError>,
    ) {
        let responder = self.expect(name, |()| "ok".to_owned());
        self.step(|groups, step| {
            let reply = command(groups, step);
            step.reply(responder, reply);
        });
    }

    fn step(&mut self, command: impl FnOnce(&mut Groups, &mut Step)) {
        let mut step = Step::new(self.now, Timestamp(0));
        command(&mut self.groups, &mut step);
        for record in step.records {
            let (key, value) = Groups::encode(&record);
            assert_eq!(Groups::decode(&key, value.as_deref()).unwrap(), record);
            self.log.push((key, value));
            self.groups.apply(record);
        }
        step.replies.into_iter().for_each(|send| send());
    }
}

/// Generation 2, with `a` leading and holding partition 0, and `b` holding partition 1.
fn stable(a: &str, b: &str, then: &str) -> String {
    format!(
        "join {a} -> a: 1 range leads 1
         join {b}
         rejoin {a} -> a: 2 range leads 2, b: 2 range
         sync {b} 2
         sync {a} 2 a=0 b=1 -> a: [0], b: [1]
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
         sync a2@x 2 -> a2: [0]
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
         sync b 2 -> b: [1]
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
