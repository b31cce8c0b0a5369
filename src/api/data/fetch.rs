//! Fetch. v7 adds sessions (KIP-227), v9 the leader epoch, v11 reading from followers (KIP-392),
//! v12 the check for divergence, v13 topic ids, v15 a follower's broker epoch, and v16 the address
//! of a new leader. What v17 and v18 add concerns Kafka's own Raft only.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint,
    PartitionData,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use tokio::time::Instant;

use super::leader_hints::LeaderHints;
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
use crate::storage::{Chunk, SendFile};

/// A waiting fetch holds on to a view. An early empty reply makes the client ask again.
const MAX_WAIT: Duration = Duration::from_secs(30);

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: FetchRequest,
) -> HandlerResult {
    let reader = reader(&cx, &request);
    let is_impostor = !matches!(reader, FetchOrigin::Consumer { .. }) && cx.check_node().is_err();
    // As a consumer it takes no broker's session, and its refusal does not wait.
    let reader = match is_impostor {
        true => FetchOrigin::Consumer { rack: None, isolation: Isolation::ReadUncommitted },
        false => reader,
    };
    let follower = match reader {
        FetchOrigin::Follower { broker, broker_epoch: Some(_) } => Some(broker),
        _ => None,
    };
    let mut round = match cx.services.fetch_sessions.begin(session_request(
        &request,
        follower,
        cx.version() >= 13,
    )?) {
        Ok(round) => round,
        Err(error) => return cx.reply(FetchResponse::default().with_error_code(error.code())),
    };
    if cx.quota.is_fetch_throttled {
        return cx.reply(FetchResponse::default().with_session_id(round.session_id));
    }
    if is_impostor {
        round.wanted.iter_mut().for_each(|it| it.refusal = Some(PartitionError::Forbidden));
    } else if access.is_bound() && matches!(reader, FetchOrigin::Consumer { .. }) {
        refuse_unreadable(&access, &cx.services.partitions.view().image, &mut round.wanted);
    }
    if matches!(reader, FetchOrigin::ReplicaRepairer) {
        // Only those who have marks are told of ours.
        round.wanted.iter_mut().for_each(|wanted| wanted.held = Some(Default::default()));
    }
    let share = cx.quota.fetch_bytes.unwrap_or(usize::MAX);
    let limits = FetchLimits {
        min_bytes: size(request.min_bytes).min(share),
        max_bytes: size(request.max_bytes).min(cx.services.config.max_fetch_bytes).min(share),
        deadline: Instant::now() + millis(request.max_wait_ms).unwrap_or_default().min(MAX_WAIT),
        send_file: match reader {
            _ if cx.peer.has_tls => SendFile::Never,
            FetchOrigin::Consumer { .. } if !cx.services.config.checks_fetches => {
                SendFile::Unchecked
            }
            _ => SendFile::Checked,
        },
    };
    let lists_aborted = reader.isolation() == Isolation::ReadCommitted;
    let (services, peer, reply_to) = (cx.services.clone(), cx.peer.clone(), cx.reply_to);

    reply_to.pending(async move {
        let pool = if follower.is_some() {
            &services.budget.replication
        } else {
            &services.budget.replies
        };
        let (results, lease) =
            services.partitions.fetch(&reader, &round.wanted, limits, pool).await;
        let mut hints = LeaderHints::new(services.controller_client.image(), &peer);
        let mut response = FetchResponse::default().with_session_id(round.session_id);
        let mut records = Vec::new();
        let mut current_topic = None;
        for (wanted, result) in round.finish(results) {
            let error = result.as_ref().err().filter(|_| reply_to.version >= 16);
            let leader = error.and_then(|&error| hints.leader(&wanted.topic, wanted.index, error));
            if current_topic.as_ref() != Some(&wanted.topic) {
                response.responses.push(match current_topic.insert(wanted.topic) {
                    TopicRef::Name(name) => {
                        FetchableTopicResponse::default().with_topic(wire(name))
                    }
                    TopicRef::Id(id) => FetchableTopicResponse::default().with_topic_id(id.0),
                });
            }
            let mut data = partition_data(result, reply_to.version, &mut records)
                .with_partition_index(wanted.index);
            if let Some((leader, epoch)) = leader {
                data.current_leader = LeaderIdAndEpoch::default()
                    .with_leader_id(leader.0.into())
                    .with_leader_epoch(epoch.0);
            }
            if let Some(topic) = response.responses.last_mut() {
                data.aborted_transactions.take_if(|_| !lists_aborted);
                topic.partitions.push(data);
            }
        }

        // A follower knows every broker's address.
        let endpoints =
            hints.endpoints().filter(|_| matches!(reader, FetchOrigin::Consumer { .. }));
        response.node_endpoints.extend(endpoints.map(|(id, (address, rack))| {
            let endpoint =
                NodeEndpoint::default().with_node_id(id.0.into()).with_rack(rack.map(wire));
            endpoint.with_host(wire(address.host)).with_port(address.port.into())
        }));
        reply_to.frame(&response, records, lease).map(Some)
    })
}

/// This covers a session's partitions too, so a right that is taken away ends the reading. An
/// unknown id is refused for good, since its topic could appear while the fetch waits.
fn refuse_unreadable(access: &Access, image: &Image, wanted: &mut [PartitionFetch]) {
    for run in wanted.chunk_by_mut(|one, next| one.topic == next.topic) {
        let allowed = run[0].topic.name_in(image).and_then(|name| {
            access.check(Read, Resource::topic(name)).map_err(|_| PartitionError::Forbidden)
        });
        run.iter_mut().for_each(|wanted| wanted.refusal = allowed.err());
    }
}

fn reader(cx: &Request<'_>, request: &FetchRequest) -> FetchOrigin {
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
    let is_trusted = cx.services.controller_client.image().brokers.contains_key(&broker);
    FetchOrigin::Follower {
        broker,
        broker_epoch: request.replica_state.replica_epoch.try_into().ok().filter(|_| is_trusted),
    }
}

fn session_request(
    request: &FetchRequest,
    follower: Option<BrokerId>,
    uses_topic_ids: bool,
) -> anyhow::Result<SessionRequest> {
    let epoch = |raw: i32| (raw >= 0).then_some(LeaderEpoch(raw));
    let (mut wanted, mut forgotten) = (Vec::new(), Vec::new());
    for topic in &request.topics {
        let name = topic_ref(uses_topic_ids, &topic.topic, topic.topic_id)?;
        wanted.extend(topic.partitions.iter().map(|partition| PartitionFetch {
            topic: name.clone(),
            index: partition.partition,
            offset: Offset(partition.fetch_offset),
            max_bytes: size(partition.partition_max_bytes),
            current_epoch: epoch(partition.current_leader_epoch),
            last_fetched_epoch: epoch(partition.last_fetched_epoch),
            held: follower.map(|_| {
                read_cleanup_offsets(partition.log_start_offset, &partition.unknown_tagged_fields)
            }),
            reported: None,
            refusal: None,
        }));
    }
    for topic in &request.forgotten_topics_data {
        let name = topic_ref(uses_topic_ids, &topic.topic, topic.topic_id)?;
        forgotten.extend(topic.partitions.iter().map(|&index| (name.clone(), index)));
    }
    Ok(SessionRequest {
        id: request.session_id,
        epoch: request.session_epoch,
        follower,
        uses_topic_ids,
        wanted,
        forgotten,
    })
}

/// The batches go to `records`, from where the encoder takes them without a copy.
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
        .with_last_stable_offset(fetched.last_stable.0)
        .with_aborted_transactions(Some(aborted.collect()))
        .with_log_start_offset(fetched.marks.log_start_offset.0)
        .with_unknown_tagged_fields(cleanup_fields(fetched.marks));
    match fetched.detour {
        Some(FetchRedirect::Diverges(epoch, end)) => {
            data.diverging_epoch =
                EpochEndOffset::default().with_epoch(epoch.0).with_end_offset(end.0);
        }
        Some(FetchRedirect::Nearer(follower)) => data.preferred_read_replica = follower.0.into(),
        Some(FetchRedirect::StartsLater) => {
            data.unknown_tagged_fields.insert(PRODUCERS_TAG, fetched.producers.into());
        }
        None => {}
    }
    if !fetched.arrivals.is_empty() {
        data.unknown_tagged_fields.insert(ARRIVALS_TAG, fetched.arrivals.encode().into());
    }
    let Chunk { batches, runs, .. } = fetched.chunk;
    if !batches.is_empty() {
        data.records = Some(Bytes::from_static(&RECORDS_PLACEHOLDER));
        records.push(Records { batches, regions: runs });
    }
    data
}
