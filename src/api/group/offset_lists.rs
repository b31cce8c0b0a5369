//! The lists of partitions in OffsetCommit, TxnOffsetCommit and OffsetDelete. They have the same
//! fields in different types, which is why these are macros.
//!
//! The reply is built before the coordinator is asked. A partition that is unknown or denied gets
//! its error at once. The others are left at 0, until [`fill_in_codes`] enters the coordinator's
//! results.

use std::sync::Arc;

use crate::api::errors::KafkaError;
use crate::base::types::TopicId;
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Operation::Read;
use crate::cluster::metadata::{Image, Topic};
use crate::partition::PartitionError;

/// A topic that exists and that the caller may read, or else the error code.
type Readable<'a> = Result<&'a Arc<Topic>, i16>;

/// The ACL comes first, so that a caller who is denied cannot tell whether the topic exists.
pub(in crate::api) fn topic_by_name<'a>(
    image: &'a Image,
    access: &Access,
    name: &str,
) -> Readable<'a> {
    access.check(Read, Resource::topic(name)).map_err(|denied| denied.code())?;
    image.topic(name).ok_or(PartitionError::Unknown.code())
}

/// The id of a deleted topic stays unknown, even if another topic has taken its name.
pub(in crate::api) fn topic_by_id<'a>(
    image: &'a Image,
    access: &Access,
    id: TopicId,
) -> Readable<'a> {
    let topic = image.topics.get(&id).ok_or(PartitionError::UnknownTopicId.code())?;
    topic_by_name(image, access, &topic.name)
}

pub(in crate::api) fn check_partition(topic: Readable<'_>, index: i32) -> Readable<'_> {
    topic?.partition(index).ok_or(PartitionError::Unknown.code())?;
    topic
}

/// Adds an answer to `$response` for each partition of `$request`. Gives the offsets of those that
/// pass [`check_partition`]. `$by_id` says whether the request names its topics by id.
macro_rules! take_offsets {
    ($cx:expr, $access:expr, $request:expr, $by_id:expr, $expires:expr, $response:expr) => {{
        use crate::api::convert::{limit_repeats, wire};
        use crate::api::group::offset_lists::{check_partition, topic_by_id, topic_by_name};
        use crate::base::types::{LeaderEpoch, Offset, TopicId};
        use crate::coordinator::group::CommittedOffset;

        let view = $cx.services.partitions.view();
        let time = $cx.services.partitions.clock.read().stamp;
        let mut offsets = Vec::new();
        for requested in &$request.topics {
            let topic = if $by_id {
                topic_by_id(&view.image, &$access, TopicId(requested.topic_id))
            } else {
                topic_by_name(&view.image, &$access, &requested.name)
            };
            let answers = $response.topics.push_mut(Default::default());
            answers.name = wire(requested.name.as_str());
            answers.topic_id = requested.topic_id;
            for partition in &requested.partitions {
                let index = partition.partition_index;
                let topic = check_partition(topic, index);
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
                        is_mirrored: false,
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
