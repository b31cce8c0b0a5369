//! OffsetForLeaderEpoch. After a change of leader, consumers use it to check that what they read is
//! still in the log (KIP-320).

use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::errors::error_code;
use super::request::{Outcome, Request};
use crate::partition::View;
use crate::types::LeaderEpoch;

pub(super) async fn handle(cx: Request<'_>, request: OffsetForLeaderEpochRequest) -> Outcome {
    let view = cx.services.partitions.view();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions =
            topic.partitions.iter().map(|asked| find(&view, &topic.topic, asked)).collect();
        OffsetForLeaderTopicResult::default().with_topic(topic.topic).with_partitions(partitions)
    });
    cx.reply(OffsetForLeaderEpochResponse::default().with_topics(topics.collect()))
}

fn find(view: &View, topic: &str, asked: &OffsetForLeaderPartition) -> EpochEndOffset {
    let known = LeaderEpoch::from_wire(asked.current_leader_epoch);
    let partition = view.named_partition(topic, asked.partition, known);
    let found = partition
        .ok()
        .and_then(|partition| partition.end_of_epoch(LeaderEpoch::from_wire(asked.leader_epoch)?));
    let (epoch, end) = found.map_or((-1, -1), |(epoch, end)| (epoch.0, end.0));
    EpochEndOffset::default()
        .with_partition(asked.partition)
        .with_error_code(error_code(&partition))
        .with_leader_epoch(epoch)
        .with_end_offset(end)
}
