//! DescribeLogDirs. v4 adds the size of each disk, and v5 whether it is cordoned (KIP-1066). A
//! replica's size is that of its batches.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};

use crate::api::convert::wire;
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::partition::PartitionError;
use crate::protocol::extensions::STALLED_TAG;
use crate::storage::LogDir;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    request: DescribeLogDirsRequest,
) -> HandlerResult {
    let view = cx.services.partitions.view();
    let requested: Option<BTreeSet<_>> = request.topics.as_ref().map(|topics| {
        topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(|&index| (topic.topic.as_str(), index)))
            .collect()
    });
    let mut response = DescribeLogDirsResponse::default();
    for dir in &cx.services.dirs {
        let mut result =
            DescribeLogDirsResult::default().with_log_dir(wire(full_path(dir).display()));
        if let Err(error) = dir.check_online() {
            response.results.push(result.with_error_code(PartitionError::from(error).code()));
            continue;
        }
        result.is_cordoned = cx.services.is_cordoned(dir);
        // A disk that hangs may not even say how full it is.
        if dir.is_stalled() {
            result.unknown_tagged_fields.insert(STALLED_TAG, Default::default());
        } else if let Ok(space) = dir.space().await {
            (result.total_bytes, result.usable_bytes) =
                (space.total_bytes as i64, space.usable_bytes as i64);
        }
        let mut topics: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for log in dir.logs() {
            let id = log.partition();
            let Some(name) = view.image.topics.get(&id.topic).map(|topic| &*topic.name) else {
                continue;
            };
            if requested.as_ref().is_none_or(|requested| requested.contains(&(name, id.index))) {
                // A future replica is the copy that AlterReplicaLogDirs is still filling.
                let is_future = log.generation().is_none();
                let lag = match view.log_end(id) {
                    Some(end) if is_future => end.0 - log.head_offset().0,
                    _ => 0,
                };
                topics.entry(name).or_default().push(
                    DescribeLogDirsPartition::default()
                        .with_partition_index(id.index)
                        .with_partition_size(log.offsets().size() as i64)
                        .with_is_future_key(is_future)
                        .with_offset_lag(lag.max(0)),
                );
            }
        }
        let topics = topics.into_iter().map(|(name, partitions)| {
            DescribeLogDirsTopic::default().with_name(wire(name)).with_partitions(partitions)
        });
        response.results.push(result.with_topics(topics.collect()));
    }
    cx.reply(response)
}

pub(super) fn full_path(dir: &LogDir) -> PathBuf {
    std::path::absolute(dir.path()).unwrap_or(dir.path().to_owned())
}
