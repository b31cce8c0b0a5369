//! DeleteGroups and OffsetDelete.

use std::collections::BTreeSet;

use super::classic::ClassicState;
use super::record::Record;
use super::{Group, GroupError, Groups, OffsetKey, Step};

impl Groups {
    pub(crate) fn delete(&mut self, step: &mut Step, id: &str) -> Result<(), GroupError> {
        let group = self.groups.get(id).ok_or(GroupError::GroupNotFound)?;
        if group.has_members() || group.classic.state != ClassicState::Empty {
            return Err(GroupError::GroupNotEmpty);
        }
        step.records.extend(group.tombstones());
        Ok(())
    }

    /// Returns a result for each of `partitions`.
    pub(crate) fn delete_offsets(
        &mut self,
        step: &mut Step,
        id: &str,
        partitions: &[OffsetKey],
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        if id.is_empty() {
            return Err(GroupError::InvalidGroupId);
        }
        let group = self.groups.get(id).ok_or(GroupError::GroupNotFound)?;
        if group.classic.state != ClassicState::Empty && !group.classic.has_consumers() {
            return Err(GroupError::GroupNotEmpty);
        }
        let subscribed = group.subscribed_topics();
        let results = partitions.iter().map(|key| {
            if subscribed.as_ref().is_none_or(|topics| topics.contains(&key.0)) {
                return Err(GroupError::SubscribedToTopic);
            }
            let exists = group.offsets.contains_key(key) || group.pending_offsets.has(key);
            step.records.extend(exists.then(|| group.offset_tombstone(key)));
            Ok(())
        });
        Ok(results.collect())
    }
}

impl Group {
    /// `None` if the members' metadata does not tell.
    pub(super) fn subscribed_topics(&self) -> Option<BTreeSet<String>> {
        match self.consumer() {
            Some(group) => Some(group.subscribed_topics().cloned().collect()),
            None => self.classic.subscribed_topics(),
        }
    }

    /// The records that leave nothing of the group.
    pub(super) fn tombstones(&self) -> Vec<Record> {
        let group = || self.id().to_owned();
        let keys: BTreeSet<_> = self.offsets.keys().chain(self.pending_offsets.keys()).collect();
        let mut records: Vec<_> = keys.into_iter().map(|key| self.offset_tombstone(key)).collect();
        match self.consumer() {
            Some(consumer) => records.extend(
                consumer.tombstones().map(|change| Record::Consumer { group: group(), change }),
            ),
            None => records.push(Record::GroupMetadata { group: group(), metadata: None }),
        }
        records
    }
}
