//! ShareAcknowledge (KIP-932). v2 can renew locks (KIP-1222).

use std::collections::BTreeMap;

use kafka_protocol::messages::share_acknowledge_response::{
    NodeEndpoint, PartitionData, ShareAcknowledgeTopicResponse,
};
use kafka_protocol::messages::{ShareAcknowledgeRequest, ShareAcknowledgeResponse};

use super::acknowledgements::{self, lock_timeout_ms, new_leader, session_key};
use crate::api::convert::wire;
use crate::api::data::leader_hints::LeaderHints;
use crate::api::errors::{KafkaError, error_code, error_message};
use crate::api::request::{HandlerResult, Request};
use crate::base::types::{PartitionId, TopicId};
use crate::cluster::access::Access;
use crate::coordinator::share::wire::by_topic;
use crate::share::FINAL_EPOCH;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: ShareAcknowledgeRequest,
) -> HandlerResult {
    let services = cx.services.clone();
    let epoch = request.share_session_epoch;
    let session = session_key(&services, &access, (&request.group_id, &request.member_id))
        .and_then(|key| Ok(services.shares.continue_session(&key, epoch)?));
    let session = match session {
        Ok(session) => session,
        Err(error) => {
            let response = ShareAcknowledgeResponse::default().with_error_code(error.code());
            return cx.reply(response.with_error_message(error.message()));
        }
    };
    let mut parsed = BTreeMap::new();
    for topic in &request.topics {
        for partition in &topic.partitions {
            let id =
                PartitionId { topic: TopicId(topic.topic_id), index: partition.partition_index };
            let batches = partition.acknowledgement_batches.iter();
            let batches =
                batches.map(|it| (it.first_offset, it.last_offset, &it.acknowledge_types[..]));
            parsed.insert(id, acknowledgements::parse(batches, request.is_renew_ack));
        }
    }
    let mut receipts = acknowledgements::apply(&services, &access, &session, parsed);
    // As in Kafka, a partition with nothing to acknowledge gets no answer.
    receipts.retain(|_, receipt| !matches!(receipt, Ok(None)));
    if epoch == FINAL_EPOCH {
        services.shares.close_session(&session);
    }
    let peer = cx.peer.clone();
    cx.reply_later(async move {
        let results = acknowledgements::stored(receipts).await;
        let mut hints = LeaderHints::new(services.controller_client.image(), &peer);
        let topics = by_topic(results, |id, result| {
            let mut data = PartitionData::default()
                .with_partition_index(id.index)
                .with_error_code(error_code(&result))
                .with_error_message(error_message(&result));
            if let Some(leader) = result.err().and_then(|error| new_leader(&mut hints, id, error)) {
                (data.current_leader.leader_id, data.current_leader.leader_epoch) = leader;
            }
            data
        });
        let topics = topics.into_iter().map(|(topic, partitions)| {
            ShareAcknowledgeTopicResponse::default()
                .with_topic_id(topic.0)
                .with_partitions(partitions)
        });
        let endpoints = hints.endpoints().map(|(id, (address, rack))| {
            let endpoint =
                NodeEndpoint::default().with_node_id(id.0.into()).with_rack(rack.map(wire));
            endpoint.with_host(wire(address.host)).with_port(address.port.into())
        });
        ShareAcknowledgeResponse::default()
            .with_acquisition_lock_timeout_ms(lock_timeout_ms(&services, &session))
            .with_responses(topics.collect())
            .with_node_endpoints(endpoints.collect())
    })
}
