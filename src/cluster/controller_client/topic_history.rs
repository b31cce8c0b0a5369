//! Remembers which topics the latest metadata updates have changed. Whoever follows the image can
//! then visit only those, and need not compare every topic of two images.

use std::collections::{BTreeSet, VecDeque};

use crate::base::types::TopicId;
use crate::cluster::metadata::Image;
use crate::cluster::quorum::calls::MetadataUpdate;

/// A reader that is more than this many changes behind must compare all topics.
const MAX_CHANGES: usize = 20_000;

#[derive(Default)]
pub(super) struct TopicHistory {
    /// Oldest first: the version of an image, and a topic that differs in it from the image before.
    changes: VecDeque<(u64, TopicId)>,
    /// `changes` is complete only for the images after this version.
    complete_after: u64,
}

/// The image that results from an update, and how it differs from the image before.
pub(super) struct UpdatedImage {
    pub(super) image: Image,
    /// `None` after a snapshot, which may have changed any topic.
    changed_topics: Option<BTreeSet<TopicId>>,
}

impl UpdatedImage {
    pub(super) fn new(current: &Image, update: MetadataUpdate) -> anyhow::Result<Self> {
        let mut image = if update.is_snapshot { Image::default() } else { current.clone() };
        let mut changed_topics = (!update.is_snapshot).then(BTreeSet::new);
        for record in update.changes.into_iter().flat_map(|changes| changes.into_records()) {
            let record = record?;
            if let Some(changed_topics) = &mut changed_topics {
                changed_topics.extend(record.topic());
            }
            image.apply(record)?;
        }
        image.version = update.version;
        Ok(Self { image, changed_topics })
    }
}

impl TopicHistory {
    pub(super) fn record(&mut self, updated: &UpdatedImage) {
        let version = updated.image.version;
        let Some(topics) = &updated.changed_topics else {
            self.changes.clear();
            self.complete_after = version;
            return;
        };
        for &topic in topics {
            if self.changes.len() == MAX_CHANGES
                && let Some((forgotten, _)) = self.changes.pop_front()
            {
                self.complete_after = forgotten;
            }
            self.changes.push_back((version, topic));
        }
    }

    /// The topics that may differ between the images with these two versions. `None` if the history
    /// does not reach back to `old_version`.
    pub(super) fn between(&self, old_version: u64, new_version: u64) -> Option<BTreeSet<TopicId>> {
        if old_version < self.complete_after {
            return None;
        }
        let [start, end] = [old_version, new_version]
            .map(|bound| self.changes.partition_point(|&(version, _)| version <= bound));
        Some(self.changes.range(start..end).map(|&(_, topic)| topic).collect())
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::base::env::fake::Dice;
    use crate::base::types::PartitionId;
    use crate::cluster::metadata::{Changes, PartitionState, Record};
    use crate::config::Overrides;

    fn topic_id(number: u64) -> TopicId {
        TopicId(Uuid::from_u128(number.into()))
    }

    /// A record that changes one of a few topics, or none.
    fn random_record(dice: &Dice, image: &Image) -> Record {
        let id = topic_id(dice.roll(1..20));
        let Some(topic) = image.topics.get(&id) else {
            return Record::Topic { id, name: id.to_string().into(), overrides: Overrides::new() };
        };
        match dice.roll(0..4) {
            0 => Record::RemoveTopic(id),
            1 => Record::TopicSettings(id, [("a".into(), image.version.to_string())].into()),
            2 => Record::Level(1),
            _ => {
                let index = dice.roll(0..=topic.partitions.len()) as i32;
                let state = PartitionState { loss: Some(image.version), ..Default::default() };
                Record::Partition(PartitionId { topic: id, index }, state)
            }
        }
    }

    #[test]
    fn the_history_names_every_topic_that_differs_between_two_images() {
        let dice = Dice::new(0);
        let mut history = TopicHistory::default();
        let mut images = vec![Image::default()];
        let mut last_snapshot = 0;
        let mut committed = Image::default();
        for _ in 0..150 {
            let mut changes = Vec::new();
            for _ in 0..dice.roll(1..4) {
                let decision = Changes::new(vec![random_record(&dice, &committed)], 0);
                let version = committed.version + dice.roll(1..3);
                committed = decision.clone().apply_to(committed, version).unwrap();
                changes.push(decision);
            }
            let is_snapshot = dice.one_in(30);
            if is_snapshot {
                changes = vec![Changes::snapshot_of(&committed)];
                last_snapshot = committed.version;
            }
            let update = MetadataUpdate { is_snapshot, changes, version: committed.version };
            let updated = UpdatedImage::new(images.last().unwrap(), update).unwrap();
            assert_eq!(updated.image, committed);
            history.record(&updated);
            images.push(updated.image);

            let first = images.len().saturating_sub(dice.roll(1..6));
            let old = &images[first];
            let new = &images[dice.roll(first..images.len())];
            let changed = history.between(old.version, new.version);
            assert_eq!(changed.is_some(), old.version >= last_snapshot);
            let Some(changed) = changed else { continue };
            for id in old.topics.keys().chain(new.topics.keys()) {
                assert!(changed.contains(id) || old.topics.get(id) == new.topics.get(id));
            }
        }
    }

    #[test]
    fn a_full_history_answers_only_for_the_updates_that_it_holds_whole() {
        let mut history = TopicHistory::default();
        let most = MAX_CHANGES as u64;
        for (version, topics) in [(1, 0..2), (2, 2..most), (3, most..most + 1)] {
            let mut image = Image::default();
            image.version = version;
            let changed_topics = Some(topics.map(topic_id).collect());
            history.record(&UpdatedImage { image, changed_topics });
        }
        assert_eq!(history.between(0, 3), None);
        assert_eq!(history.between(1, 2), Some((2..most).map(topic_id).collect()));
        assert_eq!(history.between(2, 3), Some([topic_id(most)].into()));
        assert_eq!(history.between(3, 3), Some(BTreeSet::new()));
    }
}
