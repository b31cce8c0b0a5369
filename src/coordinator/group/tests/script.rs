//! Scenarios, one command a line. After `->` stand all replies that the command releases.
//!
//! A member's id is its name. `a@x` has the instance id `x`. `join` is a first classic join, which
//! gets that id; `rejoin` sends it. `beat` is a heartbeat of the consumer protocol. Sessions last
//! 10 s for classic members and 45 s for others, and rebalances 30 s. Members subscribe to the
//! topic `t` unless they say otherwise. It has the partitions `t0` and `t1`.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::oneshot::error::TryRecvError;

use super::rig::{self, GROUP, Rig};
use crate::base::types::{Offset, PartitionId, Timestamp};
use crate::cluster::metadata::{self, Image};
use crate::coordinator::group::*;
use crate::coordinator::runtime::Machine;

type Poll = Box<dyn FnMut() -> Option<String>>;
/// The words of a command that have the form `name=value`.
type Options<'a> = BTreeMap<&'a str, &'a str>;

struct Scenario {
    rig: Rig,
    waiting: Vec<Poll>,
}

#[track_caller]
pub(super) fn check_with(settings: &[&str], script: &str) {
    let mut scenario = Scenario { rig: Rig::new(settings), waiting: Vec::new() };
    scenario.rig.grow_topic("t", 2);
    for line in script.lines() {
        let (command, expected) = line.split_once("->").unwrap_or((line, ""));
        let words = Vec::from_iter(command.split_whitespace().filter(|word| !word.contains('=')));
        let options = command.split_whitespace().filter_map(|word| word.split_once('='));
        scenario.run(&words, &options.collect());
        let mut replies = Vec::new();
        scenario.waiting.retain_mut(|poll| poll().map(|reply| replies.push(reply)).is_none());
        replies.sort();
        assert_eq!(replies.join(", "), expected.trim(), "at `{}`", command.trim());
    }
    scenario.rig.restart();
}

#[track_caller]
pub(super) fn check(script: &str) {
    check_with(&[], script);
}

fn caller(name: &str) -> MemberIdentity {
    let (id, instance) =
        name.split_once('@').map_or((name, None), |(id, instance)| (id, Some(instance)));
    MemberIdentity { member_id: id.to_owned(), instance_id: instance.map(str::to_owned) }
}

fn number(word: &str) -> i32 {
    word.parse().unwrap()
}

fn partitions(image: &Image, list: &str) -> Partitions {
    let id = |(topic, index)| PartitionId {
        topic: image.topic(topic).unwrap().id,
        index: number(index),
    };
    list.split_terminator(',').map(|word| id(word.split_at(1))).collect()
}

fn show(image: &Image, partitions: &Partitions) -> String {
    let name = |it: &PartitionId| format!("{}{}", image.topics[&it.topic].name, it.index);
    format!("[{}]", Vec::from_iter(partitions.iter().map(name)).join(" "))
}

impl Scenario {
    fn run(&mut self, words: &[&str], options: &Options) {
        let image = self.rig.image.clone();
        match *words {
            ["advance", seconds] => self.rig.advance(Duration::from_secs(number(seconds) as u64)),
            ["restart"] => {
                self.rig.restart();
                self.rig.compact(self.rig.log.len(), false);
                self.rig.restart();
            }
            ["sweep"] => {
                self.rig.step(Groups::sweep);
                self.rig.advance(Duration::ZERO);
            }
            ["topic", name, count] => self.rig.grow_topic(name, number(count)),
            ["delete-topic", name] => self.rig.delete_topic(name),
            ["set"] => {
                let settings = options.iter().map(|(&name, &value)| (name.into(), value.into()));
                self.rig.change_image(metadata::Record::GroupSettings(
                    GROUP.into(),
                    settings.collect(),
                ));
            }
            [verb @ ("join" | "join4" | "rejoin"), name, ref protocols @ ..] => {
                self.join(verb, name, protocols, options);
            }
            ["sync", name, generation] => self.sync(name, number(generation), options),
            ["heartbeat", name, generation] => self.ask(name, |groups, step| {
                groups.heartbeat(step, GROUP, &caller(name), number(generation))
            }),
            ["leave", name] => {
                self.ask(name, |groups, step| {
                    groups.leave(step, GROUP, &[caller(name)])?.remove(0)
                });
            }
            ["beat", name, epoch] => self.beat(name, number(epoch), options),
            ["commit", name, generation, ref list @ ..] => {
                self.commit(name, number(generation), list.first().unwrap_or(&"t0"), options);
            }
            ["fetch", name, epoch] => {
                self.ask(name, |groups, _| groups.check_fetch(GROUP, Some(name), number(epoch)));
            }
            ["delete"] => self.ask("admin", |groups, step| groups.delete(step, GROUP)),
            ["delete-offset", topic, index] => self.ask("admin", |groups, step| {
                groups.delete_offsets(step, GROUP, &[(topic.to_owned(), number(index))])?.remove(0)
            }),
            ["offsets"] => {
                let offsets =
                    self.rig.groups.groups.get(GROUP).into_iter().flat_map(|it| &it.offsets);
                let names = offsets.map(|((topic, index), _)| format!("{topic}{index}"));
                self.say(format!("[{}]", Vec::from_iter(names).join(" ")));
            }
            ["describe"] => self.say(self.describe(&image)),
            _ => panic!("unknown command {words:?}"),
        }
    }

    fn describe(&self, image: &Image) -> String {
        if let Ok(group) = self.rig.groups.describe_consumers(GROUP) {
            let head = format!("{} {} {}", group.state, group.epoch, group.assignor);
            let members = group.members.iter();
            return members
                .fold(head, |text, it| format!("{text} {}{}", it.id, show(image, &it.held)));
        }
        self.rig.groups.describe(GROUP).map_or("Dead".to_owned(), |group| {
            let members = group.members.iter();
            members
                .fold(group.listing.state.to_owned(), |text, it| text + " " + &it.caller.member_id)
        })
    }

    fn join(&mut self, verb: &str, name: &str, protocols: &[&str], options: &Options) {
        let owned = partitions(&self.rig.image, options.get("owns").unwrap_or(&""));
        let metadata = match options.get("metadata") {
            Some(&raw) => raw.to_owned().into(),
            None => self.rig.subscription(&["t"], &owned),
        };
        let protocols = if protocols.is_empty() { &["range"] } else { protocols };
        let protocols = protocols.iter().map(|&name| (name.to_owned(), metadata.clone()));
        let mut request = rig::first_join(caller(name), protocols.collect());
        request.can_rejoin_with_id = verb == "join4";
        request.protocol_type = options.get("type").unwrap_or(&"consumer").to_string();
        if verb == "rejoin" {
            request.caller = caller(name);
        }
        let responder = self.expect(name, |joined: Joined| {
            let role = match (joined.members.len(), joined.skip_assignment) {
                (0, _) => String::new(),
                (members, false) => format!(" leads {members}"),
                (members, true) => format!(" keeps {members}"),
            };
            format!("{} {}{role}", joined.generation, joined.protocol.unwrap())
        });
        self.rig.step(|groups, step| groups.join(step, request, responder));
    }

    fn sync(&mut self, name: &str, generation: i32, assignments: &Options) {
        let image = self.rig.image.clone();
        let assignment =
            |list| embedded::assignment(&image, &Default::default(), &partitions(&image, list));
        let request = SyncRequest {
            group: GROUP.to_owned(),
            caller: caller(name),
            generation,
            protocol_type: None,
            protocol: None,
            assignments: assignments
                .iter()
                .map(|(&id, list)| (id.to_owned(), assignment(list)))
                .collect(),
        };
        let responder = self.expect(name, move |synced: Synced| {
            show(&image, &embedded::assigned(&image, &synced.assignment).unwrap())
        });
        self.rig.step(|groups, step| groups.sync(step, request, responder));
    }

    fn beat(&mut self, name: &str, epoch: i32, options: &Options) {
        let image = self.rig.image.clone();
        let topics = options.get("topics").copied().or((epoch == 0).then_some("t"));
        let topics = topics.map(|list| Vec::from_iter(list.split_terminator(',')));
        let mut beat = rig::heartbeat(caller(name), epoch, topics.as_deref());
        beat.owned = options.get("owns").map(|list| partitions(&image, list)).or(beat.owned);
        beat.pattern = options.get("pattern").map(ToString::to_string);
        beat.assignor = options.get("assignor").map(ToString::to_string);
        let responder = self.expect(name, move |reply: HeartbeatResult| {
            let assignment = reply.assignment.map(|it| format!(" {}", show(&image, &it)));
            let seconds = reply.heartbeat_interval.as_secs();
            let interval = (epoch >= 0 && seconds != 5).then(|| format!(" every {seconds}"));
            format!("{}{}", reply.epoch, String::from_iter(assignment.into_iter().chain(interval)))
        });
        self.rig.step(|groups, step| {
            let reply = groups.consumer_heartbeat(step, beat);
            step.reply(responder, reply);
        });
    }

    fn commit(&mut self, name: &str, generation: i32, list: &str, options: &Options) {
        let (image, time) = (self.rig.image.clone(), self.rig.wall_clock());
        let kept_for = options.get("retention").map(|seconds| i64::from(number(seconds)) * 1000);
        let offsets = partitions(&image, list).into_iter().map(|PartitionId { topic, index }| {
            let committed = CommittedOffset {
                topic_id: topic,
                offset: Offset(5),
                leader_epoch: None,
                metadata: "note".into(),
                time,
                expires: kept_for.map(|millis| Timestamp(time.0 + millis)),
                is_mirrored: false,
            };
            (image.topics[&topic].name.clone(), index, committed)
        });
        let request = CommitRequest {
            group: GROUP.to_owned(),
            caller: caller(name),
            generation,
            kind: if options.contains_key("version") {
                CommitKind::Classic
            } else {
                CommitKind::KnowsEpochs
            },
            offsets: offsets.collect(),
        };
        self.ask(name, |groups, step| groups.commit(step, request)?.remove(0));
    }

    fn say(&mut self, text: String) {
        self.waiting.push(Box::new(move || Some(text.clone())));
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
        self.rig.step(|groups, step| {
            let reply = command(groups, step);
            step.reply(responder, reply);
        });
    }
}
