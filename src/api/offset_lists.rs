//! The list of offsets in a commit. OffsetCommit and TxnOffsetCommit have it in different types.

/// Adds an answer to `$response` for each partition of `$request`, with an error where the caller
/// may not read it or there is none. Gives the offsets of the others.
macro_rules! take_offsets {
    ($cx:expr, $access:expr, $request:expr, $expires:expr, $response:expr, $topic:ty, $partition:ty) => {{
        use crate::access::Resource;
        use crate::api::convert::{check_repeats, wire};
        use crate::api::errors::error_code;
        use crate::api::fault::Fault;
        use crate::group::Committed;
        use crate::metadata::Operation::Read;
        use crate::partition::PartitionError;
        use crate::types::{LeaderEpoch, Offset};

        let image = $cx.services.partitions.view().image.clone();
        let (time, mut offsets) = ($cx.services.env.wall_clock(), Vec::new());
        for asked in &$request.topics {
            let topic = image.topic(&asked.name);
            let allowed = $access.check(Read, Resource::topic(&asked.name));
            let mut answers = <$topic>::default().with_name(wire(asked.name.as_str()));
            for partition in &asked.partitions {
                let index = partition.partition_index;
                let topic = topic.filter(|topic| topic.partition(index).is_some());
                let topic = topic.ok_or(PartitionError::Unknown);
                let topic = allowed.map_err(Fault::from).and_then(|()| Ok(topic?));
                let answer = <$partition>::default().with_partition_index(index);
                answers.partitions.push(answer.with_error_code(error_code(&topic)));
                offsets.extend(topic.map(|topic| {
                    let metadata = partition.committed_metadata.as_deref().unwrap_or_default();
                    let committed = Committed {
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
            $response.topics.push(answers);
        }
        check_repeats(offsets.iter().map(|(topic, index, _)| (topic, index)))?;
        offsets
    }};
}

/// Gives each offset that [`take_offsets`] took its code.
macro_rules! fill_in_codes {
    ($response:expr, $codes:expr) => {
        let answers = $response.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        let known = answers.filter(|answer| answer.error_code == 0);
        known.zip($codes).for_each(|(answer, code)| answer.error_code = code);
    };
}

pub(super) use {fill_in_codes, take_offsets};
