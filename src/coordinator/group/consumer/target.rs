//! Makes the target assignment for a group's epoch.

use std::collections::{BTreeMap, BTreeSet};

use super::assign::{self, Pool};
use super::{Change, ConsumerGroup, Member, Partitions};
use crate::cluster::metadata::Image;
use crate::config::{Assignor, ConsumerConfig};
use crate::coordinator::group::{Groups, Step};

impl Groups {
    pub(super) fn update_target(&mut self, step: &mut Step, id: &str) {
        let group = self.consumer_group(id);
        if group.modern.target_epoch() == group.modern.epoch() {
            return;
        }
        // A static member keeps its place in this order through a restart, and so its range.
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
    /// Both maps are in the order of the ids, so one pass does for a lookup per member.
    fn members_with_targets(
        &self,
    ) -> impl Iterator<Item = (&String, &Member, Option<&Partitions>)> {
        let mut targets = self.modern.targets().iter().peekable();
        self.members.iter().map(move |(id, member)| {
            let mut passed = std::iter::from_fn(|| targets.next_if(|&(owner, _)| owner <= id));
            (id, member, passed.find(|&(owner, _)| owner == id).map(|(_, target)| target))
        })
    }

    /// The one that most members ask for. A tie goes to the first in the settings.
    pub(super) fn assignor(&self, config: &ConsumerConfig) -> Assignor {
        let votes = |assignor: &&Assignor| {
            let wishes = self.members.values().filter_map(|member| member.assignor.as_deref());
            wishes.filter(|&name| name == assignor.name()).count()
        };
        *config.assignors.iter().rev().max_by_key(votes).expect("the settings name an assignor")
    }

    pub(crate) fn targets_cover_all(&self, image: &Image) -> bool {
        let targets = BTreeSet::from_iter(self.modern.targets().values().flatten());
        let mut partitions = self.existing_topics(image).flat_map(|topic| topic.partitions_by_id());
        partitions.all(|(partition, _)| targets.contains(&partition))
    }

    /// Members mostly share a subscription, so each distinct one is looked up once.
    fn pools<'a>(&self, image: &Image, members: impl Iterator<Item = &'a Member>) -> Vec<Pool> {
        let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        let numbered = members.map(|member| (&member.topics, &member.pattern)).enumerate();
        for run in Vec::from_iter(numbered).chunk_by(|one, next| one.1 == next.1) {
            alike.entry(run[0].1).or_default().extend(run.iter().map(|&(number, _)| number));
        }
        let subscriptions = alike.into_iter().map(|((names, pattern), members)| {
            let matched =
                self.resolved_patterns.get(pattern).into_iter().flat_map(|found| &found.topics);
            let topics = names.iter().chain(matched).filter_map(|name| image.topic(name));
            let topics = topics.map(|topic| (topic.id, topic.partitions.len() as i32));
            Pool { topics: BTreeSet::from_iter(topics).into_iter().collect(), members }
        });
        assign::pools(&subscriptions.collect::<Vec<_>>())
    }
}
