//! Computes the target assignment for the group epoch, like Kafka's `TargetAssignmentBuilder`.

use std::collections::{BTreeMap, BTreeSet};

use super::assign::{self, Pool};
use super::{Change, ConsumerGroup, Member, Partitions};
use crate::cluster::metadata::Image;
use crate::config::{Assignor, ConsumerConfig};
use crate::coordinator::group::{Groups, Step};

impl Groups {
    /// Runs the assignor if the target assignment is behind the group epoch. Only the targets that
    /// have changed are stored.
    pub(super) fn update_target(&mut self, step: &mut Step, id: &str) {
        let group = self.consumer_group(id);
        if group.modern.target_epoch() == group.modern.epoch() {
            return;
        }
        // Sort static members by instance id. A restart changes the member id but not this order,
        // so the range assignor gives the member the same partitions again.
        let mut members: Vec<_> = group.members_with_targets().collect();
        members.sort_by_key(|(_, member, _)| (member.instance_id.is_none(), &member.instance_id));
        let pools = group.pools(&step.image, members.iter().map(|&(_, member, _)| member));
        let none = Partitions::new();
        let previous: Vec<_> = members.iter().map(|(.., old)| old.unwrap_or(&none)).collect();
        let targets = match group.assignor(&self.config.consumer) {
            Assignor::Uniform => assign::uniform(&pools, &previous),
            Assignor::Range => assign::range(&pools, members.len()),
        };
        let changed = members.iter().zip(targets).filter_map(|(&(id, _, old), new)| {
            let is_same = old
                .is_some_and(|old| old.len() == new.len() && new.iter().all(|it| old.contains(it)));
            (!is_same).then(|| Change::Target(id.clone(), Some(new.into_iter().collect())))
        });
        let changes = changed.chain([Change::TargetEpoch(Some(group.modern.epoch()))]).collect();
        self.write(step, id, changes);
    }
}

impl ConsumerGroup {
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
        let subscriptions = by_subscription.into_iter().map(|((names, pattern), members)| {
            let matched =
                self.resolved_patterns.get(pattern).into_iter().flat_map(|found| &found.topics);
            let topics = names.iter().chain(matched).filter_map(|name| image.topic(name));
            let topics = topics.map(|topic| (topic.id, topic.partitions.len() as i32));
            Pool { topics: BTreeSet::from_iter(topics).into_iter().collect(), members }
        });
        assign::pools(&subscriptions.collect::<Vec<_>>())
    }
}
