//! ListOffsets. v2 adds the isolation level, v4 leader epochs, v7 the greatest timestamp (KIP-734),
//! v8 and v9 the two bounds of tiered storage. With none, every record is local and none is tiered.

use std::sync::Arc;

use anyhow::ensure;
use bytes::Bytes;
use indexmap::IndexMap;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use prost::Message;

use crate::api::Services;
use crate::api::convert::{distinct, isolation, topic_name, wire};
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::base::types::{LeaderEpoch, Timestamp};
use crate::cluster::access::{Access, Denied, Resource};
use crate::cluster::metadata::Operation::Describe;
use crate::partition::{Isolation, LagProbes, MAX_PROBES_BYTES, OffsetQuery, PartitionError, View};
use crate::protocol::extensions::LAG_TAG;
use crate::storage::TimestampAndOffset;

struct Requested {
    topic: Arc<str>,
    index: i32,
    timestamp: i64,
    current_epoch: Option<LeaderEpoch>,
    isolation: Isolation,
    allowed: Result<(), Denied>,
}

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: ListOffsetsRequest,
) -> HandlerResult {
    if let Some(probes) = request.unknown_tagged_fields.get(&LAG_TAG).filter(|_| cx.is_from_node())
    {
        return measure_lag(cx, probes);
    }
    let mut requested = Vec::new();
    for topic in &request.topics {
        let name = topic_name(&topic.name)?;
        let allowed = access.check(Describe, Resource::topic(&name));
        requested.extend(topic.partitions.iter().map(|partition| Requested {
            topic: name.clone(),
            index: partition.partition_index,
            timestamp: partition.timestamp,
            current_epoch: LeaderEpoch::from_wire(partition.current_leader_epoch),
            isolation: isolation(request.isolation_level),
            allowed,
        }));
    }
    let (services, version) = (cx.services.clone(), cx.version());
    // Looking up in the second stage shows what earlier requests on the connection have produced.
    cx.reply_later(async move {
        let view = services.partitions.view();
        let mut topics: IndexMap<_, Vec<_>> = IndexMap::new();
        for (requested, is_repeated) in
            distinct(requested, |requested| (requested.topic.clone(), requested.index))
        {
            let found = if let Err(denied) = requested.allowed {
                Err(denied.kind())
            } else if is_repeated {
                Err(Code::InvalidRequest)
            } else {
                find(&services, &view, &requested, version).await
            };
            let answer =
                ListOffsetsPartitionResponse::default().with_partition_index(requested.index);
            topics.entry(requested.topic).or_default().push(match found {
                Ok(Some(TimestampAndOffset { offset, timestamp, epoch })) => answer
                    .with_offset(offset.0)
                    .with_timestamp(timestamp.0)
                    .with_leader_epoch(LeaderEpoch::to_wire(epoch.filter(|_| version >= 4))),
                Ok(None) => answer,
                Err(code) => answer.with_error_code(code.code()),
            });
        }
        let topics = topics.into_iter().map(|(name, answers)| {
            ListOffsetsTopicResponse::default().with_name(wire(name)).with_partitions(answers)
        });
        ListOffsetsResponse::default().with_topics(topics.collect())
    })
}

/// For the metrics of a broker that coordinates groups.
fn measure_lag(cx: Request<'_>, probes: &[u8]) -> HandlerResult {
    ensure!(probes.len() <= MAX_PROBES_BYTES, "it asks for the lag of too many offsets");
    let (probes, env) = (LagProbes::decode(probes)?, &cx.services.env);
    let (view, now) = (cx.services.partitions.view(), env.wall_clock());
    let lags = env.blocking(move || Bytes::from(view.measure_lag(&probes, now).encode_to_vec()));
    cx.reply_later(async {
        ListOffsetsResponse::default().with_unknown_tagged_field(LAG_TAG, lags.await)
    })
}

async fn find(
    services: &Services,
    view: &View,
    requested: &Requested,
    version: i16,
) -> Result<Option<TimestampAndOffset>, Code> {
    let query = match (requested.timestamp, version) {
        (0.., _) => Some(OffsetQuery::Time(Timestamp(requested.timestamp))),
        (-1, _) => Some(OffsetQuery::Latest),
        (-2, _) | (-4, 8..) => Some(OffsetQuery::Earliest),
        (-3, 7..) => Some(OffsetQuery::MaxTimestamp),
        (-5, 9..) => None,
        _ => return Err(Code::UnsupportedVersion),
    };
    let found = async {
        let partition =
            view.named_partition(&requested.topic, requested.index, requested.current_epoch)?;
        let _permit = match query {
            Some(OffsetQuery::Time(_) | OffsetQuery::MaxTimestamp) => {
                services.timestamp_lookups.acquire().await.ok()
            }
            _ => None,
        };
        match query {
            Some(query) => partition.find_offset(query, requested.isolation).await,
            None => Ok(None),
        }
    };
    found.await.map_err(|error| match error {
        PartitionError::OffsetNotAvailable if version < 5 => Code::LeaderNotAvailable,
        other => other.kind(),
    })
}
