//! Takes the offsets that a mirror has copied from the groups of its source.
//!
//! Invariant: a copy never changes a group that has members here, and never lowers an offset that
//! was committed here since the topic became a mirror's.

use std::time::Duration;

use super::{CommitKind, CommitRequest, CommittedOffset, GroupError, Groups, MemberIdentity, Step};
use crate::base::types::{LeaderEpoch, Offset};
use crate::protocol::mirror::{CopiedOffset, GroupOffsets};

/// An unchanged offset is stored again after this long, so that it does not expire here while the
/// source keeps it.
const RENEWAL_INTERVAL: Duration = Duration::from_hours(1);

impl Groups {
    pub(crate) fn copy_offsets(
        &mut self,
        step: &mut Step,
        GroupOffsets { group, offsets }: GroupOffsets,
    ) -> Result<(), GroupError> {
        let mut changed = Vec::new();
        for CopiedOffset { topic, index, offset, leader_epoch, metadata } in offsets {
            let topic = step.image.topics.get(&topic.id()).filter(|topic| topic.follows_source());
            let Some((topic, origin)) = topic.and_then(|it| Some((it, it.origin.as_ref()?))) else {
                continue;
            };
            let copy = CommittedOffset {
                topic_id: topic.id,
                offset: Offset(offset),
                leader_epoch: leader_epoch.map(LeaderEpoch),
                metadata,
                time: step.wall_clock,
                expires: None,
                is_mirrored: true,
            };
            let replaces = |known: CommittedOffset| {
                if known.is_mirrored {
                    known.time < copy.time.minus(RENEWAL_INTERVAL)
                        || CommittedOffset { time: copy.time, ..known } != copy
                } else {
                    known.time.0 < origin.mirrored_since || known.offset < copy.offset
                }
            };
            if self.committed(&step.image, &group, &topic.name, index).is_none_or(replaces) {
                changed.push((topic.name.clone(), index, copy));
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        let request = CommitRequest {
            group,
            caller: MemberIdentity { member_id: String::new(), instance_id: None },
            generation: -1,
            kind: CommitKind::KnowsEpochs,
            offsets: changed,
        };
        match self.commit(step, request) {
            Ok(results) => results.into_iter().collect(),
            // The group has members, so its consumers have moved here.
            Err(GroupError::UnknownMember) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
