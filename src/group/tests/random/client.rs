//! A consumer that keeps its side of the protocol, one message at a time.

use std::collections::BTreeMap;

use bytes::Bytes;
use tokio::sync::oneshot::Receiver;
use tokio::sync::oneshot::error::TryRecvError;

use super::TOPICS;
use crate::env::fake::Dice;
use crate::group::tests::rig::{self, GROUP, Rig};
use crate::group::*;
use crate::metadata::Image;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Consumer,
    /// A classic member that gives up everything before each join.
    Eager,
    Cooperative,
}

/// Where a classic member is.
enum Stage {
    MustJoin,
    Joining(Receiver<Result<Joined, GroupError>>),
    Syncing(Receiver<Result<Synced, GroupError>>),
    Stable,
}

pub(super) struct Client {
    pub(super) id: String,
    pub(super) instance: Option<&'static str>,
    pub(super) owned: Partitions,
    kind: Kind,
    topics: Vec<&'static str>,
    /// Whether a consumer names its topics by a pattern.
    by_pattern: bool,
    /// 0 until it has joined.
    epoch: i32,
    /// What it was last assigned, until it has acted on that.
    told: Option<Partitions>,
    sends_everything: bool,
    reported: Partitions,
    stage: Stage,
    /// What a classic leader last shared out.
    shared: Option<Partitions>,
}

impl Client {
    pub(super) fn new(
        dice: &Dice,
        number: usize,
        kind: Kind,
        instance: Option<&'static str>,
    ) -> Self {
        let mut client = Self {
            id: format!("m{number}"),
            instance,
            owned: Partitions::new(),
            kind,
            topics: Vec::new(),
            by_pattern: false,
            epoch: 0,
            told: None,
            sends_everything: true,
            reported: Partitions::new(),
            stage: Stage::MustJoin,
            shared: None,
        };
        client.subscribe(dice);
        client
    }

    /// Classic members keep to all topics, so that their leader's assignor can be simple.
    pub(super) fn subscribe(&mut self, dice: &Dice) {
        let wants = |_: &&str| self.kind != Kind::Consumer || !dice.one_in(3);
        self.topics = TOPICS.into_iter().filter(wants).collect();
        (self.by_pattern, self.sends_everything) = (dice.one_in(3), true);
    }

    pub(super) fn subscribed(&self, image: &Image) -> Partitions {
        let topics = self.topics.iter().filter_map(|name| image.topic(name));
        topics.flat_map(|topic| topic.partitions_by_id()).map(|(id, _)| id).collect()
    }

    /// A member that has overrun a timeout has no claim any more, and its commits are fenced.
    /// The classic protocol also passes over a static member that misses a rebalance.
    pub(super) fn note_standing(&mut self, group: Option<&Group>, is_member: bool) {
        let is_passed_over = self.instance.is_some()
            && group.is_some_and(|group| {
                group.classic.phase == classic::Phase::Syncing
                    && group.classic.generation != self.epoch
                    && !matches!(self.stage, Stage::Joining(_))
            });
        if !is_member || is_passed_over {
            (self.owned, self.told) = (Partitions::new(), None);
            if matches!(self.stage, Stage::Syncing(_)) {
                self.stage = Stage::MustJoin;
            }
        }
    }

    fn caller(&self) -> Caller {
        Caller { member_id: self.id.clone(), instance_id: self.instance.map(str::to_owned) }
    }

    pub(super) fn leave(self, rig: &mut Rig) {
        let epoch = if self.instance.is_some() { -2 } else { -1 };
        rig.step(|groups, step| match self.kind {
            Kind::Consumer => {
                drop(groups.consumer_heartbeat(step, rig::heartbeat(self.caller(), epoch, None)));
            }
            _ => drop(groups.leave(step, GROUP, &[self.caller()])),
        });
    }

    pub(super) fn act(&mut self, rig: &mut Rig, dice: &Dice, loses_reply: bool) {
        match self.kind {
            Kind::Consumer => self.beat(rig, dice, loses_reply),
            _ => self.act_classic(rig, loses_reply),
        }
    }

    fn beat(&mut self, rig: &mut Rig, dice: &Dice, loses_reply: bool) {
        // It takes partitions at once, but may be slow to give them up.
        if let Some(told) = self.told.take_if(|_| !dice.one_in(3)) {
            self.owned = told;
        }
        let request = || {
            let names = if self.by_pattern { &[] } else { &self.topics[..] };
            let topics = self.sends_everything.then_some(names);
            let pattern = if self.by_pattern { self.topics.join("|") } else { String::new() };
            let has_news = self.sends_everything || self.owned != self.reported;
            Heartbeat {
                pattern: topics.map(|_| pattern),
                owned: has_news.then(|| self.owned.clone()),
                ..rig::heartbeat(self.caller(), self.epoch, topics)
            }
        };
        let reply = rig.step(|groups, step| groups.consumer_heartbeat(step, request()));
        if loses_reply && dice.one_in(2) {
            // A proxy, or the client's own retry, sends the very same request again.
            drop(rig.step(|groups, step| groups.consumer_heartbeat(step, request())));
        }
        (self.reported, self.sends_everything) = (self.owned.clone(), true);
        match reply {
            _ if loses_reply => {}
            Ok(standing) => {
                (self.epoch, self.sends_everything) = (standing.epoch, false);
                self.told = standing.assignment.or(self.told.take());
                self.owned.extend(self.told.iter().flatten());
            }
            Err(_) => self.start_over(),
        }
    }

    fn start_over(&mut self) {
        (self.epoch, self.owned, self.told) = (0, Partitions::new(), None);
    }

    fn act_classic(&mut self, rig: &mut Rig, loses_reply: bool) {
        let outcome = match &mut self.stage {
            Stage::MustJoin => return self.join(rig),
            Stage::Joining(answer) => match answer.try_recv() {
                Err(TryRecvError::Empty) => return,
                Ok(Ok(joined)) if !loses_reply => return self.sync(rig, &joined),
                Ok(Err(error)) => error,
                _ => GroupError::RebalanceInProgress,
            },
            Stage::Syncing(answer) => match answer.try_recv() {
                Err(TryRecvError::Empty) => return,
                Ok(Ok(synced)) if !loses_reply => {
                    let assigned = embedded::assigned(&rig.image, &synced.assignment).unwrap();
                    let has_revoked = !self.owned.is_subset(&assigned);
                    self.stage = if has_revoked { Stage::MustJoin } else { Stage::Stable };
                    self.owned = assigned;
                    return;
                }
                Ok(Err(error)) => error,
                _ => GroupError::RebalanceInProgress,
            },
            Stage::Stable => {
                let (caller, all) = (self.caller(), self.subscribed(&rig.image));
                match rig.step(|groups, step| groups.heartbeat(step, GROUP, &caller, self.epoch)) {
                    Err(error) => error,
                    Ok(()) if self.shared.as_ref().is_none_or(|shared| *shared == all) => return,
                    Ok(()) => GroupError::RebalanceInProgress,
                }
            }
        };
        self.stage = Stage::MustJoin;
        match outcome {
            GroupError::RebalanceInProgress => {}
            GroupError::IllegalGeneration => self.owned.clear(),
            _ => {
                self.start_over();
                self.id.push('\'');
            }
        }
    }

    fn join(&mut self, rig: &mut Rig) {
        if self.kind == Kind::Eager {
            self.owned.clear();
        }
        if self.epoch == 0 {
            // It has not learnt an id, so the coordinator makes a new one.
            self.id.push('\'');
        }
        let protocols = vec![("range".to_owned(), rig.subscription(&self.topics, &self.owned))];
        let mut request = rig::first_join(self.caller(), protocols);
        if self.epoch != 0 {
            request.caller = self.caller();
        }
        let (responder, answer) = Responder::new();
        rig.step(|groups, step| groups.join(step, request, responder));
        self.stage = Stage::Joining(answer);
    }

    fn sync(&mut self, rig: &mut Rig, joined: &Joined) {
        self.epoch = joined.generation;
        let all = self.subscribed(&rig.image);
        let request = SyncRequest {
            group: GROUP.to_owned(),
            caller: self.caller(),
            generation: self.epoch,
            protocol_type: joined.protocol_type.clone(),
            protocol: joined.protocol.clone(),
            assignments: share_out(&rig.image, &all, &joined.members),
        };
        // A leader that was told to skip the assignment cannot know what that covers.
        let shared = if joined.skip_assignment { Partitions::new() } else { all };
        self.shared = (joined.leader == self.id).then_some(shared);
        let (responder, answer) = Responder::new();
        rig.step(|groups, step| groups.sync(step, request, responder));
        self.stage = Stage::Syncing(answer);
    }
}

/// Deals partitions in turn, but withholds any that another member says it owns (KIP-429).
fn share_out(
    image: &Image,
    all: &Partitions,
    members: &[(Caller, Bytes)],
) -> BTreeMap<String, Bytes> {
    let owned = |metadata| embedded::subscription(image, metadata).unwrap().owned;
    let claimed: Partitions = members.iter().flat_map(|(_, metadata)| owned(metadata)).collect();
    let shares = members.iter().enumerate().map(|(place, (caller, metadata))| {
        let own = owned(metadata);
        let dealt = all.iter().copied().skip(place).step_by(members.len());
        let share = dealt.filter(|it| own.contains(it) || !claimed.contains(it)).collect();
        (caller.member_id.clone(), embedded::assignment(image, metadata, &share))
    });
    shares.collect()
}
