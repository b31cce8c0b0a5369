//! OffsetForLeaderEpoch. After a change of leader, consumers use it to check that what they read is
//! still in the log (KIP-320).

use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use crate::api::errors::{KafkaError, error_code};
use crate::api::request::{HandlerResult, Request};
use crate::base::types::LeaderEpoch;
use crate::cluster::access::{Access, CLUSTER, Resource};
use crate::cluster::metadata::Operation::{ClusterAction, Describe};
use crate::partition::View;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: OffsetForLeaderEpochRequest,
) -> HandlerResult {
    let view = cx.services.partitions.view();
    let sees_all = access.allows(ClusterAction, CLUSTER);
    let topics = request.topics.into_iter().map(|topic| {
        let allowed =
            if sees_all { Ok(()) } else { access.check(Describe, Resource::topic(&topic.topic)) };
        let answer = |requested: &OffsetForLeaderPartition| match allowed {
            Ok(()) => find(&view, &topic.topic, requested),
            Err(denied) => EpochEndOffset::default()
                .with_partition(requested.partition)
                .with_error_code(denied.code()),
        };
        let partitions = topic.partitions.iter().map(answer).collect();
        OffsetForLeaderTopicResult::default().with_topic(topic.topic).with_partitions(partitions)
    });
    cx.reply(OffsetForLeaderEpochResponse::default().with_topics(topics.collect()))
}

fn find(view: &View, topic: &str, requested: &OffsetForLeaderPartition) -> EpochEndOffset {
    let known = LeaderEpoch::from_wire(requested.current_leader_epoch);
    let partition = view.leader_by_name(topic, requested.partition, known);
    let found = partition.ok().and_then(|partition| {
        partition.end_of_epoch(LeaderEpoch::from_wire(requested.leader_epoch)?)
    });
    let (epoch, end) = found.map_or((-1, -1), |(epoch, end)| (epoch.0, end.0));
    EpochEndOffset::default()
        .with_partition(requested.partition)
        .with_error_code(error_code(&partition))
        .with_leader_epoch(epoch)
        .with_end_offset(end)
}
