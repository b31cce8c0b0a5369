//! ListOffsets. v4 adds leader epochs, v7 the greatest timestamp (KIP-734), v8 and v9 the two
//! bounds of tiered storage. With none, every record is local and no record is tiered.

use std::collections::HashSet;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use super::convert::distinct;
use super::errors::KafkaError;
use super::request::{Outcome, Request};
use crate::log::Found;
use crate::partition::{OffsetQuery, View};
use crate::types::{LeaderEpoch, Timestamp};

pub(super) async fn handle(cx: Request<'_>, request: ListOffsetsRequest) -> Outcome {
    let (services, envelope, lease) = (cx.services.clone(), cx.envelope, cx.lease);
    envelope.reply_later(async move {
        let view = services.partitions.view();
        let keys = request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|each| (&topic.name, each.partition_index))
        });
        let repeated: HashSet<_> = distinct(keys, |&key| key)
            .filter_map(|(key, is_repeated)| is_repeated.then_some(key))
            .collect();

        let mut response = ListOffsetsResponse::default();
        for topic in &request.topics {
            let mut answers = ListOffsetsTopicResponse::default().with_name(topic.name.clone());
            for (partition, _) in distinct(&topic.partitions, |partition| partition.partition_index)
            {
                let answer = ListOffsetsPartitionResponse::default()
                    .with_partition_index(partition.partition_index);
                let found = match repeated.contains(&(&topic.name, partition.partition_index)) {
                    true => Err(Code::InvalidRequest),
                    false => find(&view, &topic.name, partition, envelope.version).await,
                };
                answers.partitions.push(match found {
                    Ok(Some(Found { offset, timestamp, epoch })) => {
                        answer.with_offset(offset.0).with_timestamp(timestamp.0).with_leader_epoch(
                            LeaderEpoch::to_wire(epoch.filter(|_| envelope.version >= 4)),
                        )
                    }
                    Ok(None) => answer,
                    Err(code) => answer.with_error_code(code.code()),
                });
            }
            response.topics.push(answers);
        }
        drop(lease);
        response
    })
}

async fn find(
    view: &View,
    topic: &str,
    asked: &ListOffsetsPartition,
    version: i16,
) -> Result<Option<Found>, Code> {
    let query = match (asked.timestamp, version) {
        (0.., _) => Some(OffsetQuery::Time(Timestamp(asked.timestamp))),
        (-1, _) => Some(OffsetQuery::Latest),
        (-2, _) | (-4, 8..) => Some(OffsetQuery::Earliest),
        (-3, 7..) => Some(OffsetQuery::MaxTimestamp),
        (-5, 9..) => None,
        _ => return Err(Code::UnsupportedVersion),
    };
    let found = async {
        let partition = view.named_partition(topic, asked.partition_index)?;
        partition.check_epoch(LeaderEpoch::from_wire(asked.current_leader_epoch))?;
        match query {
            Some(query) => partition.find_offset(query).await,
            None => Ok(None),
        }
    };
    found.await.map_err(|error| error.kind())
}
