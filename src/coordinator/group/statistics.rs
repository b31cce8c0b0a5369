//! A copy of what monitoring shows of the groups, cheap enough to take between two requests.

use std::collections::{BTreeMap, BTreeSet};

use super::{Group, GroupKind, Groups};
use crate::base::types::{Offset, PartitionId, TopicId};
use crate::cluster::metadata::Image;

/// An id is repeated in each of its group's series, and may have 32 KiB.
const MAX_SHOWN_ID_BYTES: usize = 512;

#[derive(Default)]
pub(crate) struct GroupStatistics {
    /// Of all groups, whether they are shown or not.
    pub(crate) states: BTreeMap<&'static str, usize>,
    pub(crate) shown: Vec<GroupSummary>,
    pub(crate) hidden: Hidden,
}

/// How many groups are not shown, and how many topics and partitions they have offsets for.
#[derive(Default)]
pub(crate) struct Hidden {
    pub(crate) groups: usize,
    pub(crate) topics: usize,
    pub(crate) offsets: usize,
}

pub(crate) struct GroupSummary {
    pub(crate) id: String,
    pub(crate) protocol: &'static str,
    pub(crate) state: &'static str,
    pub(crate) members: usize,
    pub(crate) epoch: i32,
    /// Those with a committed offset, or with a member that subscribes to them.
    pub(crate) topics: BTreeSet<TopicId>,
    pub(crate) offsets: Vec<(PartitionId, Offset)>,
}

impl Groups {
    /// Shows `most` groups at most.
    pub(crate) fn census(&self, image: &Image, most: usize) -> GroupStatistics {
        let mut census = GroupStatistics::default();
        for group in self.groups.values() {
            let (protocol, state) = group.kind_and_state();
            let offsets = group.live_offsets(image);
            *census.states.entry(state).or_default() += 1;
            if census.shown.len() >= most || group.id.len() > MAX_SHOWN_ID_BYTES {
                census.hidden.groups += 1;
                census.hidden.topics += offsets.chunk_by(|a, b| a.0.topic == b.0.topic).count();
                census.hidden.offsets += offsets.len();
                continue;
            }
            let members = group.kind.member_count();
            let epoch = match &group.kind {
                GroupKind::Classic(group) => group.generation,
                GroupKind::Consumer(group) => group.modern.epoch(),
            };
            let id = group.id.clone();
            let subscribed = group.subscribed_topics().unwrap_or_default();
            let subscribed = subscribed.iter().filter_map(|name| Some(image.topic(name)?.id));
            let topics = offsets.iter().map(|(id, _)| id.topic).chain(subscribed).collect();
            census.shown.push(GroupSummary {
                id,
                protocol,
                state,
                members,
                epoch,
                topics,
                offsets,
            });
        }
        census
    }
}

impl Group {
    /// A negative offset stands for none.
    fn live_offsets(&self, image: &Image) -> Vec<(PartitionId, Offset)> {
        let offsets = self.offsets.iter().map(|(&(_, index), committed)| {
            (PartitionId { topic: committed.topic_id, index }, committed.offset)
        });
        offsets.filter(|&(id, offset)| offset.0 >= 0 && image.partition(id).is_some()).collect()
    }
}
