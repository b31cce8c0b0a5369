//! ShareFetch (KIP-932), which can carry acknowledgements too. v2 adds a strict limit on records
//! (KIP-1206), and the renewal of locks (KIP-1222).

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join;
use kafka_protocol::messages::share_fetch_response::{
    AcquiredRecords, NodeEndpoint, PartitionData, ShareFetchableTopicResponse,
};
use kafka_protocol::messages::{ShareFetchRequest, ShareFetchResponse};
use tokio::time::{Instant, sleep_until};

use super::acknowledgements::{
    self, Receipts, authorize_topic, lock_timeout_ms, new_leader, session_key,
};
use crate::api::activity::Work;
use crate::api::api_error::ApiError;
use crate::api::convert::{millis, size, wire};
use crate::api::data::fetch::MAX_WAIT;
use crate::api::data::leader_hints::LeaderHints;
use crate::api::errors::{KafkaError, error_code, error_message};
use crate::api::request::{HandlerResult, Request};
use crate::base::types::{PartitionId, TopicId};
use crate::cluster::access::Access;
use crate::coordinator::share::wire::by_topic;
use crate::protocol::wire::{RECORDS_PLACEHOLDER, Records};
use crate::share::{Delivered, FINAL_EPOCH, INITIAL_EPOCH, Session, ShareError, ShareFetchLimits};

/// The `share_acquire_mode` in which `max_records` is a hard limit.
const RECORD_LIMIT: i8 = 1;

/// The results of one partition's fetch and of its acknowledgements.
type Outcome = (Result<Delivered, ShareError>, Result<(), ShareError>);

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: ShareFetchRequest,
) -> HandlerResult {
    let limits = limits(&cx, &request);
    let (session, receipts) = match begin(&cx, &access, &request) {
        Ok(begun) => begun,
        Err(error) => {
            cx.peer.record([Work { has_failed: true, ..Work::default() }]);
            return cx.reply_later(async move {
                // The client would ask again at once.
                if error.kind() == ShareError::TooManySessions.kind() {
                    sleep_until(limits.deadline).await;
                }
                let response = ShareFetchResponse::default().with_error_code(error.code());
                response.with_error_message(error.message())
            });
        }
    };
    let services = cx.services.clone();
    let peer = cx.peer.clone();
    let reply_to = cx.reply_to;
    reply_to.pending(async move {
        let authorize = |topic| authorize_topic(&access, &services.partitions.view().image, topic);
        let fetch = services.shares.fetch(&session, authorize, limits, &services.budget.replies);
        // The fetch comes first, so that its locks and the acknowledgements can share one write.
        let ((fetched, lease), acknowledged) =
            join(fetch, acknowledgements::stored(receipts)).await;
        let mut outcomes =
            BTreeMap::from_iter(fetched.into_iter().map(|(id, it)| (id, (it, Ok(())))));
        for (id, result) in acknowledged {
            outcomes.entry(id).or_insert((Ok(Delivered::default()), Ok(()))).1 = result;
        }
        peer.record(works(&outcomes));
        let hints = LeaderHints::new(services.controller_client.image(), &peer);
        let (mut response, records) = respond(outcomes, hints);
        response.acquisition_lock_timeout_ms = lock_timeout_ms(&services, &session);
        reply_to.frame(&response, records, lease).map(Some)
    })
}

/// What counts for the client, in each topic that has records or an error.
fn works(outcomes: &BTreeMap<PartitionId, Outcome>) -> impl Iterator<Item = Work> {
    let mut by_topic = BTreeMap::new();
    for (id, (fetched, acknowledged)) in outcomes {
        let work =
            by_topic.entry(id.topic).or_insert(Work { topic: Some(id.topic), ..Work::default() });
        work.fetched_bytes += fetched.as_ref().map_or(0, |delivered| delivered.chunk.bytes);
        work.has_failed |= fetched.is_err() || acknowledged.is_err();
    }
    by_topic.into_values().filter(|work| work.fetched_bytes > 0 || work.has_failed)
}

/// Updates the session, and applies the acknowledgements. A partition that is new to the session gets
/// an entry in the receipts, and so in the reply.
fn begin(
    cx: &Request<'_>,
    access: &Access,
    request: &ShareFetchRequest,
) -> Result<(Arc<Session>, Receipts), ApiError> {
    let shares = &cx.services.shares;
    let key = session_key(cx.services, access, (&request.group_id, &request.member_id))?;
    let ShareFetchRequest { max_wait_ms, min_bytes, max_bytes, max_records, .. } = *request;
    if request.is_renew_ack && [max_wait_ms, min_bytes, max_bytes, max_records] != [0; 4] {
        return Err(ShareError::Invalid("A request that renews locks must not fetch.").into());
    }
    let mut parsed = BTreeMap::new();
    let mut has_acknowledgements = false;
    for topic in &request.topics {
        for partition in &topic.partitions {
            let id =
                PartitionId { topic: TopicId(topic.topic_id), index: partition.partition_index };
            let batches = partition.acknowledgement_batches.iter();
            has_acknowledgements |= batches.len() > 0;
            let batches =
                batches.map(|it| (it.first_offset, it.last_offset, &it.acknowledge_types[..]));
            parsed.insert(id, acknowledgements::parse(batches, request.is_renew_ack));
        }
    }
    let session = match request.share_session_epoch {
        INITIAL_EPOCH if has_acknowledgements => {
            return Err(ShareError::Invalid("A new session has nothing to acknowledge.").into());
        }
        INITIAL_EPOCH => shares.open_session(key, &cx.peer.closed)?,
        epoch => shares.continue_session(&key, epoch)?,
    };
    let is_final = request.share_session_epoch == FINAL_EPOCH;
    let mut new = Vec::new();
    if !is_final {
        let forgotten = request.forgotten_topics_data.iter().flat_map(|each| {
            let topic = TopicId(each.topic_id);
            each.partitions.iter().map(move |&index| PartitionId { topic, index })
        });
        let added = Vec::from_iter(parsed.keys().copied());
        new = shares.change_session(&session, &added, &Vec::from_iter(forgotten))?;
    }
    let receipts = match has_acknowledgements {
        true => acknowledgements::apply(cx.services, access, &session, parsed),
        false => new.into_iter().map(|id| (id, Ok(None))).collect(),
    };
    if is_final {
        shares.close_session(&session);
    }
    Ok((session, receipts))
}

fn limits(cx: &Request<'_>, request: &ShareFetchRequest) -> ShareFetchLimits {
    let quota_bytes = cx.quota.fetch_bytes.unwrap_or(usize::MAX);
    let max_bytes =
        size(request.max_bytes).min(cx.services.config.max_fetch_bytes).min(quota_bytes);
    ShareFetchLimits {
        min_bytes: size(request.min_bytes).min(max_bytes),
        max_bytes,
        max_records: if cx.quota.is_fetch_throttled { 0 } else { size(request.max_records) },
        is_strict: request.share_acquire_mode == RECORD_LIMIT,
        deadline: Instant::now() + millis(request.max_wait_ms).unwrap_or_default().min(MAX_WAIT),
        rotation: size(request.share_session_epoch),
    }
}

/// Returns the response with a placeholder for each partition's records, and those records in order.
fn respond(
    outcomes: BTreeMap<PartitionId, Outcome>,
    mut hints: LeaderHints<'_>,
) -> (ShareFetchResponse, Vec<Records>) {
    let mut records = Vec::new();
    let topics = by_topic(outcomes, |id, (fetched, acknowledged)| {
        let mut data = PartitionData::default()
            .with_partition_index(id.index)
            .with_error_code(error_code(&fetched))
            .with_error_message(error_message(&fetched))
            .with_acknowledge_error_code(error_code(&acknowledged))
            .with_acknowledge_error_message(error_message(&acknowledged));
        match fetched {
            Ok(Delivered { chunk, acquired }) if !acquired.is_empty() => {
                data.acquired_records.extend(acquired.iter().map(|acquired| {
                    AcquiredRecords::default()
                        .with_first_offset(acquired.offsets.start.0)
                        .with_last_offset(acquired.offsets.end.0 - 1)
                        .with_delivery_count(acquired.delivery_count)
                }));
                data.records = Some(Bytes::from_static(&RECORDS_PLACEHOLDER));
                records.push(Records { batches: chunk.batches, regions: Vec::new() });
            }
            Ok(_) => {}
            Err(error) => {
                if let Some(leader) = new_leader(&mut hints, id, error) {
                    (data.current_leader.leader_id, data.current_leader.leader_epoch) = leader;
                }
            }
        }
        data
    });
    let topics = topics.into_iter().map(|(topic, partitions)| {
        ShareFetchableTopicResponse::default().with_topic_id(topic.0).with_partitions(partitions)
    });
    let endpoints = hints.endpoints().map(|(id, (address, rack))| {
        let endpoint = NodeEndpoint::default().with_node_id(id.0.into()).with_rack(rack.map(wire));
        endpoint.with_host(wire(address.host)).with_port(address.port.into())
    });
    let response = ShareFetchResponse::default().with_responses(topics.collect());
    (response.with_node_endpoints(endpoints.collect()), records)
}
