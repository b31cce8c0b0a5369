//! The lists of partitions in OffsetCommit, TxnOffsetCommit and OffsetDelete. They have the same
//! fields in different types, which is why these are macros.
//!
//! The reply is built before the coordinator is asked. A partition that is unknown or denied gets
//! its error at once. The others are left at 0, until [`fill_in_codes`] enters the coordinator's
//! results.

use std::sync::Arc;

use crate::api::errors::KafkaError;
use crate::cluster::access::Denied;
use crate::cluster::metadata::Topic;
use crate::partition::PartitionError;

/// The topic of a partition that exists and that the caller may read, or else the error code.
pub(in crate::api) fn check_partition(
    allowed: Result<(), Denied>,
    topic: Option<&Arc<Topic>>,
    index: i32,
) -> Result<&Arc<Topic>, i16> {
    allowed.map_err(|denied| denied.code())?;
    topic.filter(|topic| topic.partition(index).is_some()).ok_or(PartitionError::Unknown.code())
}

/// Adds an answer to `$response` for each partition of `$request`. Gives the offsets of those that
/// pass [`check_partition`].
macro_rules! take_offsets {
    ($cx:expr, $access:expr, $request:expr, $expires:expr, $response:expr) => {{
        use crate::api::convert::{limit_repeats, wire};
        use crate::api::group::offset_lists::check_partition;
        use crate::base::types::{LeaderEpoch, Offset};
        use crate::cluster::access::Resource;
        use crate::cluster::metadata::Operation::Read;
        use crate::coordinator::group::CommittedOffset;

        let view = $cx.services.partitions.view();
        let time = $cx.services.partitions.clock.read().stamp;
        let mut offsets = Vec::new();
        for requested in &$request.topics {
            let topic = view.image.topic(&requested.name);
            let allowed = $access.check(Read, Resource::topic(&requested.name));
            let answers = $response.topics.push_mut(Default::default());
            answers.name = wire(requested.name.as_str());
            for partition in &requested.partitions {
                let index = partition.partition_index;
                let topic = check_partition(allowed, topic, index);
                let answer = answers.partitions.push_mut(Default::default());
                (answer.partition_index, answer.error_code) = (index, topic.err().unwrap_or(0));
                offsets.extend(topic.map(|topic| {
                    let metadata = partition.committed_metadata.as_deref().unwrap_or_default();
                    let committed = CommittedOffset {
                        topic_id: topic.id,
                        offset: Offset(partition.committed_offset),
                        leader_epoch: LeaderEpoch::from_wire(partition.committed_leader_epoch),
                        metadata: metadata.to_owned(),
                        time,
                        expires: $expires,
                    };
                    (topic.name.clone(), index, committed)
                }));
            }
        }
        limit_repeats(offsets.iter().map(|(topic, index, _)| (topic, index)))?;
        offsets
    }};
}

/// Gives the next of `$codes` to each answer in `$response` that has no error yet.
macro_rules! fill_in_codes {
    ($response:expr, $codes:expr) => {{
        let answers = $response.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        let unanswered = answers.filter(|answer| answer.error_code == 0);
        for (answer, code) in unanswered.zip($codes) {
            answer.error_code = code;
        }
    }};
}

pub(in crate::api) use {fill_in_codes, take_offsets};
