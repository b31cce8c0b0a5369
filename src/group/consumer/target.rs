//! Notices when a group needs a new target assignment, and makes it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crc_fast::{CrcAlgorithm, Digest};

use super::assign::{self, Pool};
use super::{Change, ConsumerGroup, Epoch, Matches, Member, Partitions, pattern};
use crate::config::{Assignor, ConsumerConfig};
use crate::group::{Groups, Step};
use crate::metadata::{Acls, Image, Topic};

/// Tells cheaply whether any topic has come, gone or grown, or an ACL has changed. Most new images
/// change only an ISR.
#[derive(Default)]
pub(crate) struct Fingerprint {
    image_version: Option<u64>,
    hash: i64,
    acls: Acls,
    acl_changes: i64,
}

impl Fingerprint {
    fn of(&mut self, image: &Image) -> i64 {
        if self.image_version.replace(image.version) != Some(image.version) {
            self.acl_changes += i64::from(!self.acls.is_copy_of(&image.security.acls));
            self.acls = image.security.acls.clone();
            self.hash = hash(image.topics.values()).wrapping_add(self.acl_changes);
        }
        self.hash
    }
}

/// It is stored, so it must be the same in every build. No topics give 0.
fn hash<'a>(topics: impl Iterator<Item = &'a Arc<Topic>>) -> i64 {
    let mut digest = Digest::new(CrcAlgorithm::Crc64Nvme);
    for topic in topics {
        digest.update(topic.id.0.as_bytes());
        digest.update(&(topic.partitions.len() as u32).to_be_bytes());
    }
    digest.finalize() as i64
}

impl Groups {
    /// Raises the epoch if the members have changed, or the topics that they subscribe to.
    pub(super) fn update_epoch(&mut self, step: &mut Step, id: &str, members_changed: bool) {
        let fingerprint = self.fingerprint.of(&step.image);
        let topics_changed = self.known(id).checked != Some(fingerprint);
        if !members_changed && !topics_changed {
            return;
        }
        let matches = self.known(id).match_patterns(step, &self.config.consumer, topics_changed);
        let matches_changed = !matches.is_empty();
        self.write(step, id, matches);

        let group = self.known(id);
        let (old, topics_hash) = (group.epoch.unwrap_or_default(), group.topics_hash(&step.image));
        if members_changed || matches_changed || topics_hash != old.topics_hash {
            let epoch = Epoch { number: old.number.saturating_add(1), topics_hash };
            self.write(step, id, vec![Change::Epoch(Some(epoch))]);
        }
        self.get_or_create(id).consumer.checked = Some(fingerprint);
    }

    pub(super) fn update_target(&mut self, step: &mut Step, id: &str) {
        let group = self.known(id);
        if group.target_epoch() == group.epoch() {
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
        let changes = changed.chain([Change::TargetEpoch(Some(group.epoch()))]).collect();
        self.write(step, id, changes);
    }
}

impl ConsumerGroup {
    /// Both maps are in the order of the ids, so one pass does for a lookup per member.
    fn members_with_targets(
        &self,
    ) -> impl Iterator<Item = (&String, &Member, Option<&Partitions>)> {
        let mut targets = self.targets.iter().peekable();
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

    /// Some may come more than once.
    pub(crate) fn subscribed_topics(&self) -> impl Iterator<Item = &String> {
        let mut lists = Vec::from_iter(self.members.values().map(|member| &member.topics));
        lists.dedup();
        let lists = BTreeSet::from_iter(lists.into_iter().map(|list| &**list));
        lists.into_iter().chain(self.matches.values().map(|matches| &matches.topics)).flatten()
    }

    fn existing_topics<'a>(&self, image: &'a Image) -> impl Iterator<Item = &'a Arc<Topic>> {
        BTreeSet::from_iter(self.subscribed_topics())
            .into_iter()
            .filter_map(|name| image.topic(name))
    }

    pub(crate) fn topics_hash(&self, image: &Image) -> i64 {
        hash(self.existing_topics(image))
    }

    pub(crate) fn targets_cover_all(&self, image: &Image) -> bool {
        let targets = BTreeSet::from_iter(self.targets.values().flatten());
        let mut partitions = self.existing_topics(image).flat_map(|topic| topic.partitions_by_id());
        partitions.all(|(partition, _)| targets.contains(&partition))
    }

    /// Matches new patterns, or with `again` all of them, and drops those that nobody has.
    fn match_patterns(&self, step: &Step, config: &ConsumerConfig, again: bool) -> Vec<Change> {
        let patterns = self.members.values().map(|member| &member.pattern);
        let patterns = BTreeSet::from_iter(patterns.filter(|pattern| !pattern.is_empty()));
        let unused = self.matches.keys().filter(|pattern| !patterns.contains(pattern));
        let mut changes =
            Vec::from_iter(unused.map(|pattern| Change::Matches(pattern.clone(), None)));
        for pattern in patterns {
            let known = self.matches.get(pattern).map(|matches| &matches.topics);
            if known.is_some() && !again {
                continue;
            }
            let mut topics = pattern::matching_topics(pattern, &step.image);
            if config.heeds_acls {
                self.hide_topics(pattern, &mut topics, &step.image);
            }
            if known != Some(&topics) {
                let matches =
                    Matches { topics, image_version: step.image.version, time: step.wall_clock };
                changes.push(Change::Matches(pattern.clone(), Some(matches)));
            }
        }
        changes
    }

    /// Members mostly share a subscription, so each distinct one is looked up once.
    fn pools<'a>(&self, image: &Image, members: impl Iterator<Item = &'a Member>) -> Vec<Pool> {
        let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        let numbered = members.map(|member| (&member.topics, &member.pattern)).enumerate();
        for run in Vec::from_iter(numbered).chunk_by(|one, next| one.1 == next.1) {
            alike.entry(run[0].1).or_default().extend(run.iter().map(|&(number, _)| number));
        }
        let subscriptions = alike.into_iter().map(|((names, pattern), members)| {
            let matched = self.matches.get(pattern).into_iter().flat_map(|found| &found.topics);
            let topics = names.iter().chain(matched).filter_map(|name| image.topic(name));
            let topics = topics.map(|topic| (topic.id, topic.partitions.len() as i32));
            Pool { topics: BTreeSet::from_iter(topics).into_iter().collect(), members }
        });
        assign::pools(&subscriptions.collect::<Vec<_>>())
    }
}
