//! A consumer that keeps its side of the protocol, one message at a time.

mod classic_side;

use super::TOPICS;
use crate::base::env::fake::Dice;
use crate::cluster::metadata::Image;
use crate::coordinator::group::tests::rig::{self, GROUP, Rig};
use crate::coordinator::group::*;
use classic_side::Stage;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Consumer,
    /// A classic member that gives up everything before each join.
    Eager,
    Cooperative,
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
    /// What a classic leader last assigned.
    covered: Option<Partitions>,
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
            covered: None,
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

    /// A member that has missed a timeout no longer owns its partitions, and its commits are
    /// fenced. The classic protocol also passes over a static member that misses a rebalance.
    pub(super) fn note_membership(&mut self, group: Option<&Group>, is_member: bool) {
        let is_passed_over = self.instance.is_some()
            && group.is_some_and(|group| {
                let GroupKind::Classic(group) = &group.kind else { return false };
                group.state == classic::ClassicState::CompletingRebalance
                    && group.generation != self.epoch
                    && !matches!(self.stage, Stage::Joining(_))
            });
        if !is_member || is_passed_over {
            (self.owned, self.told) = (Partitions::new(), None);
            if matches!(self.stage, Stage::Synced(_)) {
                self.stage = Stage::MustJoin;
            }
        }
    }

    fn caller(&self) -> MemberIdentity {
        MemberIdentity { member_id: self.id.clone(), instance_id: self.instance.map(str::to_owned) }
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
            let assignment_changed = self.sends_everything || self.owned != self.reported;
            Heartbeat {
                pattern: topics.map(|_| pattern),
                owned: assignment_changed.then(|| self.owned.clone()),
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
            Ok(reply) => {
                (self.epoch, self.sends_everything) = (reply.epoch, false);
                self.told = reply.assignment.or(self.told.take());
                self.owned.extend(self.told.iter().flatten());
            }
            Err(_) => self.start_over(),
        }
    }

    fn start_over(&mut self) {
        (self.epoch, self.owned, self.told) = (0, Partitions::new(), None);
    }
}
