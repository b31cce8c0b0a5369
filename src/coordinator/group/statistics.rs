//! A snapshot of the groups for the metrics, cheap enough to take between two requests.

use std::collections::{BTreeMap, BTreeSet};

use super::{Group, GroupKind, Groups};
use crate::base::types::{Offset, PartitionId, TopicId};
use crate::cluster::metadata::Image;

/// A group with a longer id gets no metrics of its own. The id is a label of every series of its
/// group, and may be 32 KiB long.
pub(crate) const MAX_SHOWN_ID_BYTES: usize = 512;

#[derive(Default)]
pub(crate) struct GroupStatistics {
    /// The number of groups in each state, whether they are shown or hidden.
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
    /// The topics that have a committed offset, or that a member subscribes to.
    pub(crate) topics: BTreeSet<TopicId>,
    pub(crate) offsets: Vec<(PartitionId, Offset)>,
}

impl Groups {
    /// Counts all groups, and summarises up to `max_shown` of them.
    pub(crate) fn statistics(&self, image: &Image, max_shown: usize) -> GroupStatistics {
        let mut statistics = GroupStatistics::default();
        for group in self.groups.values() {
            let (protocol, state) = group.kind_and_state();
            let offsets = group.live_offsets(image);
            *statistics.states.entry(state).or_default() += 1;
            if statistics.shown.len() >= max_shown || group.id.len() > MAX_SHOWN_ID_BYTES {
                statistics.hidden.groups += 1;
                statistics.hidden.topics += offsets.chunk_by(|a, b| a.0.topic == b.0.topic).count();
                statistics.hidden.offsets += offsets.len();
                continue;
            }
            let members = group.kind.member_count();
            let epoch = match &group.kind {
                GroupKind::Classic(group) => group.generation,
                GroupKind::Consumer(group) => group.modern.epoch(),
                GroupKind::Streams(group) => group.modern.epoch(),
            };
            let id = group.id.clone();
            let subscribed = group.subscribed_topics().unwrap_or_default();
            let subscribed = subscribed.iter().filter_map(|name| Some(image.topic(name)?.id));
            let topics = offsets.iter().map(|(id, _)| id.topic).chain(subscribed).collect();
            statistics.shown.push(GroupSummary {
                id,
                protocol,
                state,
                members,
                epoch,
                topics,
                offsets,
            });
        }
        for summary in self.share.summaries() {
            *statistics.states.entry(summary.state).or_default() += 1;
            if statistics.shown.len() >= max_shown || summary.id.len() > MAX_SHOWN_ID_BYTES {
                statistics.hidden.groups += 1;
            } else {
                statistics.shown.push(summary);
            }
        }
        statistics
    }
}

impl Group {
    /// The offsets of partitions that still exist. A negative offset means that there is none.
    fn live_offsets(&self, image: &Image) -> Vec<(PartitionId, Offset)> {
        let offsets = self.offsets.iter().map(|(&(_, index), committed)| {
            (PartitionId { topic: committed.topic_id, index }, committed.offset)
        });
        offsets.filter(|&(id, offset)| offset.0 >= 0 && image.partition(id).is_some()).collect()
    }
}
