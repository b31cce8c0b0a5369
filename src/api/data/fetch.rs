//! Fetch. v7 adds sessions (KIP-227), v9 the leader epoch, v11 reading from followers (KIP-392),
//! v12 the check for divergence, v13 topic ids, v15 a follower's broker epoch, and v16 the address
//! of a new leader. What v17 and v18 add concerns Kafka's own Raft only.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint,
    PartitionData,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use tokio::time::Instant;

use super::leader_hints::LeaderHints;
use crate::api::activity::Work;
use crate::api::convert::{isolation, millis, size, topic_ref, wire};
use crate::api::errors::{KafkaError, partition_code};
use crate::api::request::{HandlerResult, Request};
use crate::base::types::{BrokerId, LeaderEpoch, Offset};
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Image;
use crate::cluster::metadata::Operation::Read;
use crate::partition::{
    FetchLimits, FetchOrigin, FetchRedirect, Fetched, Isolation, PartitionError, PartitionFetch,
    SessionRequest, TopicRef, cleanup_fields, read_cleanup_offsets,
};
use crate::protocol::extensions::{ARRIVALS_TAG, PRODUCERS_TAG, REPAIR_TAG};
use crate::protocol::wire::{RECORDS_PLACEHOLDER, Records};
use crate::storage::{Chunk, CleanupOffsets, SendFile};

/// The most that `max_wait_ms` can be, because a waiting fetch keeps an old view of the partitions
/// alive. An early empty reply only makes the client ask again.
pub(in crate::api) const MAX_WAIT: Duration = Duration::from_secs(30);

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: FetchRequest,
) -> HandlerResult {
    let mut origin = origin(&cx, &request);
    let is_false_replica = !is_consumer(&origin) && cx.check_node().is_err();
    if is_false_replica {
        // Treated as a consumer, it cannot take a follower's session, and is refused without a
        // wait.
        origin = FetchOrigin::Consumer { rack: None, isolation: Isolation::ReadUncommitted };
    }
    let session_request = session_request(&request, &origin, &access, cx.version() >= 13)?;
    let context = match cx.services.fetch_sessions.begin(session_request).await {
        Ok(context) => context,
        Err(error) => {
            cx.peer.record([Work { has_failed: true, ..Work::default() }]);
            return cx.reply(FetchResponse::default().with_error_code(error.code()));
        }
    };
    let session_id = context.session_id;
    if cx.quota.is_fetch_throttled {
        cx.peer.record([]);
        return cx.reply(FetchResponse::default().with_session_id(session_id));
    }
    let needs_topic_rights = access.uses_acls() && is_consumer(&origin);
    let authorize = move |image: &Image, fetches: &mut [PartitionFetch]| {
        if is_false_replica {
            for fetch in fetches {
                fetch.error = Some(PartitionError::Forbidden);
            }
        } else if needs_topic_rights {
            authorize_topics(&access, image, fetches);
        }
    };
    let limits = limits(&cx, &request, &origin);
    let services = cx.services.clone();
    let peer = cx.peer.clone();
    let reply_to = cx.reply_to;

    reply_to.pending(async move {
        let budget = &services.budget;
        let is_replication = origin.registered_follower().is_some();
        let pool = if is_replication { &budget.replication } else { &budget.replies };
        let (results, lease) = services.partitions.fetch(context, authorize, limits, pool).await;
        let image = services.controller_client.image();
        peer.record(works(&results, &image));
        let hints = LeaderHints::new(image, &peer);
        let (response, records) = respond(results, &origin, hints, reply_to.version);
        reply_to.frame(&response.with_session_id(session_id), records, lease).map(Some)
    })
}

/// What counts for the client, in each topic that has records or an error.
fn works(
    results: &[(PartitionFetch, Result<Fetched, PartitionError>)],
    image: &Image,
) -> impl Iterator<Item = Work> {
    results.chunk_by(|one, next| one.0.topic == next.0.topic).filter_map(|of_topic| {
        let outcomes = || of_topic.iter().map(|(_, result)| result);
        let fetched_bytes = outcomes().flatten().map(|fetched| fetched.chunk.bytes).sum();
        let has_failed = outcomes().any(Result::is_err);
        (fetched_bytes > 0 || has_failed).then(|| {
            let topic = of_topic[0].0.topic.find_in(image).ok().map(|topic| topic.id);
            Work { topic, produced_bytes: 0, fetched_bytes, has_failed }
        })
    })
}

fn is_consumer(origin: &FetchOrigin) -> bool {
    matches!(origin, FetchOrigin::Consumer { .. })
}

/// Who the request says that it is from.
fn origin(cx: &Request<'_>, request: &FetchRequest) -> FetchOrigin {
    let id = if cx.version() >= 15 { request.replica_state.replica_id } else { request.replica_id };
    if id.0 < 0 {
        return FetchOrigin::Consumer {
            rack: (cx.version() >= 11).then(|| request.rack_id.to_string()),
            isolation: isolation(request.isolation_level),
        };
    }
    if request.unknown_tagged_fields.contains_key(&REPAIR_TAG) {
        return FetchOrigin::ReplicaRepairer;
    }
    let broker = BrokerId(id.0);
    let is_registered = cx.services.controller_client.image().brokers.contains_key(&broker);
    let broker_epoch =
        if is_registered { request.replica_state.replica_epoch.try_into().ok() } else { None };
    FetchOrigin::Follower { broker, broker_epoch }
}

/// Marks the partitions that the caller may not read. A session has all of its partitions checked
/// again after a change of the metadata, so a revoked ACL takes effect at once.
fn authorize_topics(access: &Access, image: &Image, fetches: &mut [PartitionFetch]) {
    for of_topic in fetches.chunk_by_mut(|one, next| one.topic == next.topic) {
        let allowed = of_topic[0].topic.name_in(image).and_then(|name| {
            access.check(Read, Resource::topic(name)).map_err(|_| PartitionError::Forbidden)
        });
        for fetch in of_topic {
            fetch.error = allowed.err();
        }
    }
}

fn limits(cx: &Request<'_>, request: &FetchRequest, origin: &FetchOrigin) -> FetchLimits {
    let config = &cx.services.config;
    let quota_bytes = cx.quota.fetch_bytes.unwrap_or(usize::MAX);
    let skips_checks = is_consumer(origin) && !config.checks_fetch_crcs && !cx.peer.has_tls;
    let send_file = if skips_checks { SendFile::Unchecked } else { SendFile::Never };
    FetchLimits {
        min_bytes: size(request.min_bytes).min(quota_bytes),
        max_bytes: size(request.max_bytes).min(config.max_fetch_bytes).min(quota_bytes),
        deadline: Instant::now() + millis(request.max_wait_ms).unwrap_or_default().min(MAX_WAIT),
        send_file,
    }
}

/// Returns the response with a placeholder for each partition's records, and those records in
/// order.
fn respond(
    results: impl IntoIterator<Item = (PartitionFetch, Result<Fetched, PartitionError>)>,
    origin: &FetchOrigin,
    mut hints: LeaderHints<'_>,
    version: i16,
) -> (FetchResponse, Vec<Records>) {
    let mut response = FetchResponse::default();
    let mut records = Vec::new();
    let mut current_topic = None;
    for (fetch, result) in results {
        let leader = match result {
            Err(error) if version >= 16 => hints.leader(&fetch.topic, fetch.index, error),
            _ => None,
        };
        let mut data =
            partition_data(result, version, &mut records).with_partition_index(fetch.index);
        if let Some((leader, epoch)) = leader {
            data.current_leader = LeaderIdAndEpoch::default()
                .with_leader_id(leader.0.into())
                .with_leader_epoch(epoch.0);
        }
        if origin.isolation() != Isolation::ReadCommitted {
            data.aborted_transactions = None;
        }
        if current_topic.as_ref() != Some(&fetch.topic) {
            response.responses.push(match &fetch.topic {
                TopicRef::Name(name) => FetchableTopicResponse::default().with_topic(wire(name)),
                TopicRef::Id(id) => FetchableTopicResponse::default().with_topic_id(id.0),
            });
            current_topic = Some(fetch.topic);
        }
        if let Some(topic) = response.responses.last_mut() {
            topic.partitions.push(data);
        }
    }
    // A follower knows every broker's address.
    if is_consumer(origin) {
        response.node_endpoints.extend(hints.endpoints().map(|(id, (address, rack))| {
            let endpoint =
                NodeEndpoint::default().with_node_id(id.0.into()).with_rack(rack.map(wire));
            endpoint.with_host(wire(address.host)).with_port(address.port.into())
        }));
    }
    (response, records)
}

fn session_request(
    request: &FetchRequest,
    origin: &FetchOrigin,
    access: &Access,
    uses_topic_ids: bool,
) -> anyhow::Result<SessionRequest> {
    let epoch = |raw: i32| (raw >= 0).then_some(LeaderEpoch(raw));
    let mut fetches = Vec::new();
    let mut forgotten = Vec::new();
    for topic in &request.topics {
        let name = topic_ref(uses_topic_ids, &topic.topic, topic.topic_id)?;
        fetches.extend(topic.partitions.iter().map(|partition| PartitionFetch {
            topic: name.clone(),
            index: partition.partition,
            offset: Offset(partition.fetch_offset),
            max_bytes: size(partition.partition_max_bytes),
            current_epoch: epoch(partition.current_leader_epoch),
            last_fetched_epoch: epoch(partition.last_fetched_epoch),
            follower_cleanup: follower_cleanup(origin, partition),
            last_sent: None,
            error: None,
        }));
    }
    for topic in &request.forgotten_topics_data {
        let name = topic_ref(uses_topic_ids, &topic.topic, topic.topic_id)?;
        forgotten.extend(topic.partitions.iter().map(|&index| (name.clone(), index)));
    }
    Ok(SessionRequest {
        id: request.session_id,
        epoch: request.session_epoch,
        origin: origin.clone(),
        authorized_at: access.image_version(),
        uses_topic_ids,
        partitions: fetches,
        forgotten,
    })
}

fn follower_cleanup(origin: &FetchOrigin, partition: &FetchPartition) -> Option<CleanupOffsets> {
    match origin {
        FetchOrigin::Follower { broker_epoch: Some(_), .. } => {
            Some(read_cleanup_offsets(partition.log_start_offset, &partition.unknown_tagged_fields))
        }
        // A repair needs this replica's cleanup offsets, which a fetch is told only if it states
        // its own.
        FetchOrigin::ReplicaRepairer => Some(CleanupOffsets::default()),
        _ => None,
    }
}

/// Moves the partition's batches to `records`, from where the encoder takes them without a copy.
fn partition_data(
    result: Result<Fetched, PartitionError>,
    version: i16,
    records: &mut Vec<Records>,
) -> PartitionData {
    let fetched = match result {
        Ok(fetched) => fetched,
        Err(error) => {
            let code = partition_code(&error, version >= 6);
            return PartitionData::default().with_error_code(code).with_high_watermark(-1);
        }
    };
    let aborted = fetched.aborted.iter().map(|aborted| {
        AbortedTransaction::default()
            .with_producer_id(aborted.producer.0.into())
            .with_first_offset(aborted.first.0)
    });
    let mut data = PartitionData::default()
        .with_high_watermark(fetched.high_watermark.0)
        .with_last_stable_offset(fetched.last_stable_offset.0)
        .with_aborted_transactions(Some(aborted.collect()))
        .with_log_start_offset(fetched.cleanup.log_start_offset.0)
        .with_unknown_tagged_fields(cleanup_fields(fetched.cleanup));
    match fetched.redirect {
        Some(FetchRedirect::DivergingEpoch(epoch, end)) => {
            data.diverging_epoch =
                EpochEndOffset::default().with_epoch(epoch.0).with_end_offset(end.0);
        }
        Some(FetchRedirect::PreferredReadReplica(follower)) => {
            data.preferred_read_replica = follower.0.into()
        }
        Some(FetchRedirect::BeforeLogStart) => {
            data.unknown_tagged_fields.insert(PRODUCERS_TAG, fetched.producer_state.into());
        }
        None => {}
    }
    if !fetched.arrivals.is_empty() {
        data.unknown_tagged_fields.insert(ARRIVALS_TAG, fetched.arrivals.encode().into());
    }
    let Chunk { batches, regions: runs, .. } = fetched.chunk;
    if !batches.is_empty() {
        data.records = Some(Bytes::from_static(&RECORDS_PLACEHOLDER));
        records.push(Records { batches, regions: runs });
    }
    data
}
