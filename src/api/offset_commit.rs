//! OffsetCommit. v6 adds the leader epoch, v7 static members, and v9 member epochs (KIP-848). v9
//! also tells a missing group from a wrong generation. Up to v4 a client may set a retention time.

use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::convert::{caller, check_repeats, name, wire};
use super::errors::{KafkaError, error_code};
use super::request::{Outcome, Request};
use crate::group::{CommitRequest, Committed, GroupError};
use crate::partition::PartitionError;
use crate::types::{LeaderEpoch, Offset, Timestamp};

pub(super) async fn handle(cx: Request<'_>, request: OffsetCommitRequest) -> Outcome {
    let image = cx.services.partitions.view().image.clone();
    let time = cx.services.env.wall_clock();
    let retention_ms = Some(request.retention_time_ms).filter(|&millis| millis != -1);
    let expires = retention_ms.map(|millis| Timestamp(time.0.saturating_add(millis)));
    let mut response = OffsetCommitResponse::default();
    let mut offsets = Vec::new();
    for asked in &request.topics {
        let topic = image.topic(&asked.name);
        let mut answers = OffsetCommitResponseTopic::default().with_name(wire(asked.name.as_str()));
        for partition in &asked.partitions {
            let index = partition.partition_index;
            let topic = topic
                .filter(|topic| topic.partition(index).is_some())
                .ok_or(PartitionError::Unknown);
            let answer = OffsetCommitResponsePartition::default().with_partition_index(index);
            answers.partitions.push(answer.with_error_code(error_code(&topic)));
            offsets.extend(topic.map(|topic| {
                let committed = Committed {
                    topic_id: topic.id,
                    offset: Offset(partition.committed_offset),
                    leader_epoch: LeaderEpoch::from_wire(partition.committed_leader_epoch),
                    metadata: partition
                        .committed_metadata
                        .as_deref()
                        .unwrap_or_default()
                        .to_owned(),
                    time,
                    expires,
                };
                (topic.name.clone(), index, committed)
            }));
        }
        response.topics.push(answers);
    }
    if offsets.is_empty() {
        return cx.reply(response);
    }

    check_repeats(offsets.iter().map(|(topic, index, _)| (topic, index)))?;
    let count = offsets.len();
    let commit = CommitRequest {
        group: name(&request.group_id)?,
        caller: caller(&request.member_id, &request.group_instance_id)?,
        generation: request.generation_id_or_member_epoch,
        knows_epochs: cx.version() >= 9,
        offsets,
    };
    let (groups, version) = (&cx.services.groups, cx.version());
    let answer = groups
        .ask(groups.partition_of(&commit.group), |groups, step| groups.commit(step, commit))
        .await;
    cx.reply_later(async move {
        let codes = match answer.result().await {
            Ok(results) => results.iter().map(error_code).collect(),
            Err(GroupError::GroupNotFound) if version < 9 => {
                vec![GroupError::IllegalGeneration.code(); count]
            }
            Err(error) => vec![error.code(); count],
        };
        let known = response
            .topics
            .iter_mut()
            .flat_map(|topic| &mut topic.partitions)
            .filter(|answer| answer.error_code == 0);
        known.zip(codes).for_each(|(answer, code)| answer.error_code = code);
        response
    })
}
