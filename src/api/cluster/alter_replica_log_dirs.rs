//! AlterReplicaLogDirs (KIP-113). The reply says that a move has begun; DescribeLogDirs shows its
//! end.

use indexmap::IndexMap;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use kafka_protocol::messages::{AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse};

use super::describe_log_dirs::full_path;
use crate::api::Services;
use crate::api::convert::{topic_name, wire};
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::base::types::PartitionId;
use crate::partition::PartitionError;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    request: AlterReplicaLogDirsRequest,
) -> HandlerResult {
    // As in Kafka, if a partition is named twice, the last one counts.
    let mut requested: IndexMap<_, IndexMap<_, _>> = IndexMap::new();
    for dir in &request.dirs {
        for topic in dir.topics.iter().filter(|topic| !topic.partitions.is_empty()) {
            let moves = topic.partitions.iter().map(|&index| (index, dir.path.as_str()));
            requested.entry(topic_name(&topic.name)?).or_default().extend(moves);
        }
    }
    let mut response = AlterReplicaLogDirsResponse::default();
    for (name, moves) in requested {
        let mut topic = AlterReplicaLogDirTopicResult::default().with_topic_name(wire(&name));
        for (index, path) in moves {
            let code =
                begin(cx.services, &name, index, path).await.err().map_or(0, |code| code.code());
            if code == 0 {
                cx.auditor()(format_args!("move {name}-{index} to {path}"));
            }
            let answer = AlterReplicaLogDirPartitionResult::default().with_partition_index(index);
            topic.partitions.push(answer.with_error_code(code));
        }
        response.results.push(topic);
    }
    cx.reply(response)
}

async fn begin(services: &Services, topic: &str, index: i32, path: &str) -> Result<(), Code> {
    let dir = services.dirs.iter().find(|dir| full_path(dir).as_os_str() == path);
    let dir = dir.ok_or(Code::LogDirNotFound)?;
    let image = services.partitions.view().image.clone();
    if services.is_cordoned(dir) {
        return Err(Code::InvalidReplicaAssignment);
    }
    let topic = image.topic(topic).filter(|topic| topic.partition(index).is_some());
    let id = PartitionId { topic: topic.ok_or(Code::UnknownTopicOrPartition)?.id, index };
    services.partitions.move_replica(id, dir.clone()).await.map_err(|error| match error {
        // This broker has no such replica yet. kafka-reassign-partitions.sh retries on this code.
        PartitionError::NotLeader => Code::ReplicaNotAvailable,
        other => other.kind(),
    })
}
