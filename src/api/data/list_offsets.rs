//! ListOffsets. v2 adds the isolation level, v4 leader epochs, and v7 the greatest timestamp
//! (KIP-734). v8, v9 and v11 ask for the bounds of tiered storage.
//!
//! With `LAG_TAG`, a request from another broker measures consumer lag instead, and so does
//! a client's with `CLIENT_LAG_TAG`. `DETAILS_TAG` adds each partition's size and last stable offset.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use indexmap::IndexMap;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use prost::Message;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use crate::api::Services;
use crate::api::convert::{distinct, isolation, millis, topic_name, wire};
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::base::types::{LeaderEpoch, PartitionId, Timestamp};
use crate::cluster::access::{Access, Denied, Resource};
use crate::cluster::metadata::Operation::Describe;
use crate::partition::{
    Isolation, LagProbe, LagProbes, MAX_PROBES_BYTES, OffsetQuery, PartitionError, View,
};
use crate::protocol::activity::PartitionDetails;
use crate::protocol::extensions::{CLIENT_LAG_TAG, DETAILS_TAG, LAG_TAG};
use crate::storage::TimestampAndOffset;

// The negative timestamps that have a meaning.
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;
const EARLIEST_PENDING_UPLOAD: i64 = -6;

/// Lookups in the bucket mostly wait, so those of one request run side by side.
const TIERED_LOOKUPS_AT_ONCE: usize = 16;
/// How long they may take if the request does not say (KIP-1075).
const TIERED_TIMEOUT: Duration = Duration::from_secs(30);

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
    if let Some(probes) = request.unknown_tagged_fields.get(&LAG_TAG)
        && cx.is_from_node()
    {
        return measure_lag(cx, &Access::default(), (LAG_TAG, probes));
    }
    if let Some(probes) = request.unknown_tagged_fields.get(&CLIENT_LAG_TAG) {
        return measure_lag(cx, &access, (CLIENT_LAG_TAG, probes));
    }
    let has_details = request.unknown_tagged_fields.contains_key(&DETAILS_TAG);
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
    let services = cx.services.clone();
    let version = cx.version();
    let timeout = millis(request.timeout_ms).filter(|it| version >= 10 && !it.is_zero());
    let deadline = Instant::now() + timeout.unwrap_or(TIERED_TIMEOUT);
    // The lookup is in the second stage, so that it sees what earlier requests on this connection
    // have produced.
    cx.reply_later(async move {
        let view = services.partitions.view();
        let mut topics: IndexMap<_, Vec<_>> = IndexMap::new();
        let requested = distinct(requested, |requested| (requested.topic.clone(), requested.index));
        let (services, view) = (&services, &view);
        let lookups =
            Vec::from_iter(requested.into_iter().map(|(requested, is_repeated)| async move {
                let found = if let Err(denied) = requested.allowed {
                    Err(denied.kind())
                } else if is_repeated {
                    Err(Code::InvalidRequest)
                } else {
                    find(services, view, &requested, (version, deadline)).await
                };
                (requested, found)
            }));
        let at_once = if view.image.tiers.logs.is_empty() { 1 } else { TIERED_LOOKUPS_AT_ONCE };
        let mut lookups = stream::iter(lookups).buffered(at_once);
        while let Some((requested, found)) = lookups.next().await {
            let mut answer =
                ListOffsetsPartitionResponse::default().with_partition_index(requested.index);
            if has_details && found.is_ok() {
                answer
                    .unknown_tagged_fields
                    .extend(details(view, &requested).map(|it| (DETAILS_TAG, it)));
            }
            topics.entry(requested.topic).or_default().push(match found {
                Ok(Some(TimestampAndOffset { offset, timestamp, epoch })) => answer
                    .with_offset(offset.0)
                    .with_timestamp(timestamp.0)
                    .with_leader_epoch(if version >= 4 { LeaderEpoch::to_wire(epoch) } else { -1 }),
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

fn details(view: &View, requested: &Requested) -> Option<Bytes> {
    let topic = view.image.topic(&requested.topic)?;
    let partition = view.partition(topic, requested.index).ok()?;
    let details = PartitionDetails {
        size_bytes: partition.size(),
        last_stable_offset: partition.last_stable_offset().0,
        start_offset: partition.log_start_offset().0,
    };
    Some(details.encode_to_vec().into())
}

/// Measures how far committed offsets lag behind this leader's logs. A group coordinator asks this
/// for its metrics, and the admin client to show a group.
fn measure_lag(cx: Request<'_>, access: &Access, (tag, probes): (i32, &[u8])) -> HandlerResult {
    ensure!(probes.len() <= MAX_PROBES_BYTES, "it asks for the lag of too many offsets");
    let probes = LagProbes::decode(probes)?;
    let (services, access) = (cx.services.clone(), access.clone());
    cx.reply_later(async move {
        // Each probe may read from disk, so a client's take turns like lookups by timestamp.
        let _turn = match tag {
            CLIENT_LAG_TAG => services.timestamp_lookups.acquire().await.ok(),
            _ => None,
        };
        let (view, now) = (services.partitions.view(), services.env.wall_clock());
        let lags = services.env.blocking(move || {
            let is_allowed = |probe: &LagProbe| {
                let topic = PartitionId::from(probe.partition).topic;
                !access.uses_acls()
                    || access.allows(Describe, Resource::topic(&view.image.topic_name(topic)))
            };
            let (places, probes): (Vec<u32>, _) =
                (0..).zip(probes.probes).filter(|(_, probe)| is_allowed(probe)).unzip();
            let mut measured = view.measure_lag(&LagProbes { probes }, now);
            for lag in &mut measured.lags {
                lag.probe = places[lag.probe as usize];
            }
            Bytes::from(measured.encode_to_vec())
        });
        ListOffsetsResponse::default().with_unknown_tagged_field(tag, lags.await)
    })
}

async fn find(
    services: &Services,
    view: &View,
    requested: &Requested,
    (version, deadline): (i16, Instant),
) -> Result<Option<TimestampAndOffset>, Code> {
    let query = match (requested.timestamp, version) {
        (0.., _) => OffsetQuery::Time(Timestamp(requested.timestamp)),
        (LATEST, _) => OffsetQuery::Latest,
        (EARLIEST, _) => OffsetQuery::Earliest,
        (MAX_TIMESTAMP, 7..) => OffsetQuery::MaxTimestamp,
        (EARLIEST_LOCAL, 8..) => OffsetQuery::EarliestLocal,
        (LATEST_TIERED, 9..) => OffsetQuery::LatestTiered,
        (EARLIEST_PENDING_UPLOAD, 11..) => OffsetQuery::EarliestPendingUpload,
        _ => return Err(Code::UnsupportedVersion),
    };
    let found = async {
        let partition =
            view.leader_by_name(&requested.topic, requested.index, requested.current_epoch)?;
        let lookup = async |permits: &Semaphore| {
            let _permit = permits.acquire().await.ok();
            partition.find_offset(query, requested.isolation).await
        };
        match query {
            // A lookup that waits for the bucket must not keep those of other topics waiting.
            OffsetQuery::Time(_) | OffsetQuery::MaxTimestamp if partition.is_tiered() => {
                let found = timeout_at(deadline, lookup(&services.tiered_timestamp_lookups)).await;
                found.unwrap_or(Err(PartitionError::Downloading))
            }
            OffsetQuery::Time(_) | OffsetQuery::MaxTimestamp => {
                lookup(&services.timestamp_lookups).await
            }
            _ => partition.find_offset(query, requested.isolation).await,
        }
    };
    found.await.map_err(|error| match error {
        PartitionError::OffsetNotAvailable if version < 5 => Code::LeaderNotAvailable,
        other => other.kind(),
    })
}
