//! DeleteGroups and OffsetDelete.

use std::collections::BTreeSet;

use super::classic::ClassicState;
use super::record::Record;
use super::{Group, GroupError, GroupKind, Groups, OffsetKey, StateDeletion, Step};

impl Groups {
    /// Deletes a group, unless it is a share group. For one of those, this returns the state to
    /// delete before [`Self::delete`] is called.
    pub(crate) fn begin_delete(
        &mut self,
        step: &mut Step,
        id: &str,
    ) -> Result<Option<StateDeletion>, GroupError> {
        if self.share.contains(id) {
            return self.begin_state_deletion(step, id, None).map(Some);
        }
        self.delete(step, id).map(|()| None)
    }

    pub(crate) fn delete(&mut self, step: &mut Step, id: &str) -> Result<(), GroupError> {
        if self.share.contains(id) {
            return self.delete_share_group(step, id);
        }
        let group = self.groups.get(id).ok_or(GroupError::GroupNotFound)?;
        let is_empty = match &group.kind {
            GroupKind::Classic(group) => {
                group.members.is_empty() && group.state == ClassicState::Empty
            }
            GroupKind::Consumer(_) | GroupKind::Streams(_) => !group.has_members(),
        };
        if !is_empty {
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
        // Only consumers say which topics they read, so any other live group keeps all its offsets.
        if let GroupKind::Classic(classic) = &group.kind
            && classic.state != ClassicState::Empty
            && !classic.has_consumers()
        {
            return Err(GroupError::GroupNotEmpty);
        }
        let subscribed = group.subscribed_topics();
        let results = partitions.iter().map(|key| {
            if subscribed.as_ref().is_none_or(|topics| topics.contains(&key.0)) {
                return Err(GroupError::SubscribedToTopic);
            }
            if group.offsets.contains_key(key) || group.pending_offsets.has(key) {
                step.records.push(group.offset_tombstone(key));
            }
            Ok(())
        });
        Ok(results.collect())
    }
}

impl Group {
    /// The tombstones that delete the group and all its offsets.
    pub(super) fn tombstones(&self) -> Vec<Record> {
        let keys: BTreeSet<_> = self.offsets.keys().chain(self.pending_offsets.keys()).collect();
        let mut records: Vec<_> = keys.into_iter().map(|key| self.offset_tombstone(key)).collect();
        records.extend(self.kind.tombstones(&self.id));
        records
    }
}
