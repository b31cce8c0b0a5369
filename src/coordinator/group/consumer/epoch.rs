//! Bumps the group epoch when a group needs a new target assignment.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Change, ConsumerGroup, ResolvedPattern, pattern};
use crate::cluster::metadata::{Image, Topic};
use crate::config::ConsumerConfig;
use crate::coordinator::group::modern::hash_topics;
use crate::coordinator::group::{Groups, Step};

impl Groups {
    /// Bumps the group epoch if the members have changed, or the topics that they subscribe to.
    pub(super) fn update_epoch(&mut self, step: &mut Step, id: &str, members_changed: bool) {
        let fingerprint = self.fingerprint.of(&step.image);
        let topics_changed =
            self.consumer_group(id).modern.checked_fingerprint != Some(fingerprint);
        if !members_changed && !topics_changed {
            return;
        }
        let resolved =
            self.consumer_group(id).resolve_patterns(step, &self.config.consumer, topics_changed);
        let patterns_changed = !resolved.is_empty();
        self.write(step, id, resolved);

        let group = self.consumer_group(id);
        let topics_hash = group.topics_hash(&step.image);
        if members_changed || patterns_changed || topics_hash != group.modern.topics_hash() {
            let epoch =
                group.modern.next_epoch(topics_hash, group.members.is_empty(), step.wall_clock);
            self.write(step, id, vec![Change::Epoch(Some(epoch))]);
            self.note_rebalance(step, id);
        }
        self.consumer_group_mut(id).modern.checked_fingerprint = Some(fingerprint);
    }
}

impl ConsumerGroup {
    /// The topics that any member subscribes to, by name or by pattern. A topic may be repeated.
    pub(crate) fn subscribed_topics(&self) -> impl Iterator<Item = &String> {
        self.totals
            .topic_lists
            .keys()
            .map(|list| &**list)
            .chain(self.resolved_patterns.values().map(|resolved| &resolved.topics))
            .flatten()
    }

    /// The subscribed topics that exist, sorted by name.
    pub(super) fn existing_topics<'a>(
        &self,
        image: &'a Image,
    ) -> impl Iterator<Item = &'a Arc<Topic>> {
        BTreeSet::from_iter(self.subscribed_topics())
            .into_iter()
            .filter_map(|name| image.topic(name))
    }

    pub(crate) fn topics_hash(&self, image: &Image) -> i64 {
        hash_topics(self.existing_topics(image))
    }

    /// The records that bring the resolved patterns up to date. New patterns are matched against
    /// the topics, and if `topics_changed`, so are the others. Patterns that no member has are
    /// deleted.
    fn resolve_patterns(
        &self,
        step: &Step,
        config: &ConsumerConfig,
        topics_changed: bool,
    ) -> Vec<Change> {
        let patterns = &self.totals.patterns;
        let unused = self.resolved_patterns.keys().filter(|&pattern| patterns.of(pattern) == 0);
        let mut changes =
            Vec::from_iter(unused.map(|pattern| Change::ResolvedPattern(pattern.clone(), None)));
        for pattern in patterns.keys() {
            let known = self.resolved_patterns.get(pattern).map(|resolved| &resolved.topics);
            if known.is_some() && !topics_changed {
                continue;
            }
            let mut topics = pattern::matching_topics(pattern, &step.image);
            if config.has_authorizer {
                self.retain_authorized_topics(pattern, &mut topics, &step.image);
            }
            if known != Some(&topics) {
                let resolved = ResolvedPattern {
                    topics,
                    image_version: step.image.version,
                    time: step.wall_clock,
                };
                changes.push(Change::ResolvedPattern(pattern.clone(), Some(resolved)));
            }
        }
        changes
    }
}
