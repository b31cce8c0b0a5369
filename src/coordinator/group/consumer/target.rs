//! Computes the target assignment for the group epoch, like Kafka's `TargetAssignmentBuilder`.

use std::collections::{BTreeMap, BTreeSet};

use super::assign::{self, Pool};
use super::even_targets::EvenTargets;
use super::{Change, ConsumerGroup, Member, Partitions};
use crate::base::types::TopicId;
use crate::cluster::metadata::Image;
use crate::config::{Assignor, ConsumerConfig};
use crate::coordinator::group::{Groups, Step};

/// The order in which the assignors see the members: static ones first, by instance id. A restart
/// changes the member id but not this order, so the range assignor gives the member the same
/// partitions again.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MemberOrder<S> {
    is_dynamic: bool,
    instance_id: Option<S>,
    pub(super) member_id: S,
}

impl<'a> MemberOrder<&'a str> {
    pub(super) fn of(member_id: &'a str, member: &'a Member) -> Self {
        let instance_id = member.instance_id.as_deref();
        Self { is_dynamic: instance_id.is_none(), instance_id, member_id }
    }

    pub(super) fn into_owned(self) -> MemberOrder<String> {
        MemberOrder {
            is_dynamic: self.is_dynamic,
            instance_id: self.instance_id.map(str::to_owned),
            member_id: self.member_id.to_owned(),
        }
    }
}

impl Groups {
    /// Runs the assignor if the target assignment is behind the group epoch.
    pub(super) fn update_target(&mut self, step: &mut Step, id: &str) {
        let group = self.consumer_group(id);
        if group.needs_target() {
            let changes = group.run_assignor(&step.image, group.assignor(&self.config.consumer));
            self.write_targets(step, id, changes);
        }
    }

    /// Like [`Self::update_target`], after `newcomer` has joined. `earlier` describes the targets
    /// as they were before that.
    pub(super) fn update_target_for_newcomer(
        &mut self,
        step: &mut Step,
        id: &str,
        newcomer: &str,
        earlier: Option<EvenTargets>,
    ) {
        let group = self.consumer_group(id);
        if !group.needs_target() || group.assignor(&self.config.consumer) != Assignor::Uniform {
            return self.update_target(step, id);
        }
        let even_targets = if let Some(mut even_targets) = earlier
            && let Some(changes) = even_targets.admit(group, &step.image, newcomer)
        {
            self.write_targets(step, id, changes);
            Some(even_targets)
        } else {
            self.update_target(step, id);
            EvenTargets::of(self.consumer_group(id), &step.image)
        };
        self.consumer_group_mut(id).even_targets = even_targets;
    }

    /// Stores the targets that have changed, and that they are those of the group epoch.
    fn write_targets(&mut self, step: &mut Step, id: &str, mut changes: Vec<Change>) {
        changes.push(Change::TargetEpoch(Some(self.consumer_group(id).modern.epoch())));
        self.write(step, id, changes);
    }
}

impl ConsumerGroup {
    fn needs_target(&self) -> bool {
        self.modern.target_epoch() != self.modern.epoch()
    }

    /// Computes every member's target, and returns a record for each that has changed.
    fn run_assignor(&self, image: &Image, assignor: Assignor) -> Vec<Change> {
        let mut members: Vec<_> = self.members_with_targets().collect();
        members.sort_by_key(|&(id, member, _)| MemberOrder::of(id, member));
        let pools = self.pools(image, members.iter().map(|&(_, member, _)| member));
        let none = Partitions::new();
        let previous: Vec<_> = members.iter().map(|(.., old)| old.unwrap_or(&none)).collect();
        let targets = match assignor {
            Assignor::Uniform => assign::uniform(&pools, &previous),
            Assignor::Range => assign::range(&pools, members.len()),
        };
        let changed = members.iter().zip(targets).filter_map(|(&(id, _, old), new)| {
            let is_same = old
                .is_some_and(|old| old.len() == new.len() && new.iter().all(|it| old.contains(it)));
            (!is_same).then(|| Change::Target(id.clone(), Some(new.into_iter().collect())))
        });
        changed.collect()
    }

    /// Each member with its target. Both maps are sorted by member id, so one pass over them
    /// replaces a lookup for each member.
    fn members_with_targets(
        &self,
    ) -> impl Iterator<Item = (&String, &Member, Option<&Partitions>)> {
        let mut targets = self.modern.targets().iter().peekable();
        self.members.iter().map(move |(id, member)| {
            let mut passed = std::iter::from_fn(|| targets.next_if(|&(owner, _)| owner <= id));
            (id, member, passed.find(|&(owner, _)| owner == id).map(|(_, target)| target))
        })
    }

    /// The assignor that most members ask for. A tie goes to the first in
    /// `group.consumer.assignors`.
    pub(super) fn assignor(&self, config: &ConsumerConfig) -> Assignor {
        let votes = |assignor: &&Assignor| self.totals.assignors.of(assignor.name());
        *config.assignors.iter().rev().max_by_key(votes).expect("the settings name an assignor")
    }

    /// Whether every partition of every subscribed topic is in some member's target.
    pub(crate) fn targets_cover_all(&self, image: &Image) -> bool {
        let targets = BTreeSet::from_iter(self.modern.targets().values().flatten());
        let mut partitions = self.existing_topics(image).flat_map(|topic| topic.partitions_by_id());
        partitions.all(|(partition, _)| targets.contains(&partition))
    }

    /// The assignor's input. Most members have the same subscription, so the topics of each
    /// distinct subscription are looked up only once.
    fn pools<'a>(&self, image: &Image, members: impl Iterator<Item = &'a Member>) -> Vec<Pool> {
        let mut by_subscription: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        let numbered = members.map(|member| (&member.topics, &member.pattern)).enumerate();
        for run in Vec::from_iter(numbered).chunk_by(|one, next| one.1 == next.1) {
            by_subscription
                .entry(run[0].1)
                .or_default()
                .extend(run.iter().map(|&(number, _)| number));
        }
        let subscriptions = by_subscription.into_iter().map(|((names, pattern), members)| Pool {
            topics: self.topics_of_subscription(image, names, pattern),
            members,
        });
        assign::pools(&subscriptions.collect::<Vec<_>>())
    }

    /// The existing topics that a subscription covers, by id, each with its number of partitions.
    pub(super) fn topics_of_subscription(
        &self,
        image: &Image,
        names: &BTreeSet<String>,
        pattern: &str,
    ) -> Vec<(TopicId, i32)> {
        let matched =
            self.resolved_patterns.get(pattern).into_iter().flat_map(|found| &found.topics);
        let topics = names.iter().chain(matched).filter_map(|name| image.topic(name));
        let topics = topics.map(|topic| (topic.id, topic.partitions.len() as i32));
        BTreeSet::from_iter(topics).into_iter().collect()
    }
}
