//! DescribeProducers (KIP-664). Any replica answers.

use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};

use crate::api::api_error::ApiError;
use crate::api::convert::{limit_repeats, topic_name, wire};
use crate::api::errors::{error_code, error_message};
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::{Access, Resource};
use crate::cluster::controller::check_topic_name;
use crate::cluster::metadata::Operation::Read;
use crate::partition::TopicRef;
use crate::storage::ProducerDescription;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: DescribeProducersRequest,
) -> HandlerResult {
    limit_repeats(
        request.topics.iter().flat_map(|topic| {
            topic.partition_indexes.iter().map(move |index| (&topic.name, index))
        }),
    )?;
    let view = cx.services.partitions.view();
    let mut response = DescribeProducersResponse::default();
    for requested in &request.topics {
        let name = topic_name(&requested.name)?;
        let topic = view.topic(&TopicRef::Name(name.clone()));
        let allowed = check_topic_name(&name)
            .map_err(ApiError::from)
            .and_then(|()| Ok(access.check(Read, Resource::topic(&name))?));
        let partitions = requested.partition_indexes.iter().map(|&index| {
            let producers =
                allowed.clone().and_then(|()| Ok(view.replica(topic?, index)?.producers()?));
            PartitionResponse::default()
                .with_partition_index(index)
                .with_error_code(error_code(&producers))
                .with_error_message(error_message(&producers))
                .with_active_producers(producers.iter().flatten().map(state).collect())
        });
        let answers = TopicResponse::default().with_name(wire(&name));
        response.topics.push(answers.with_partitions(partitions.collect()));
    }
    cx.reply(response)
}

fn state(known: &ProducerDescription) -> ProducerState {
    ProducerState::default()
        .with_producer_id(known.producer.id.0.into())
        .with_producer_epoch(known.producer.epoch.into())
        .with_last_sequence(known.last_sequence.unwrap_or(-1))
        .with_last_timestamp(known.last_timestamp.0)
        .with_coordinator_epoch(known.coordinator_epoch.unwrap_or(-1))
        .with_current_txn_start_offset(known.open_since.map_or(-1, |offset| offset.0))
}
