//! CreatePartitions. It refuses internal topics, since their keys would then hash to other
//! partitions.

use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use crate::api::admin_context::AdminContext;
use crate::api::convert::{broker_ids, distinct};
use crate::api::errors::{error_code, error_message};
use crate::base::internal_topics::is_internal_topic;
use crate::cluster::access::{Access, Resource};
use crate::cluster::controller::TopicError;
use crate::cluster::metadata::Operation::Alter;

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    access: Access,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let requested: Vec<_> = distinct(&request.topics, |topic| topic.name.clone()).collect();
    let results =
        cx.decide(requested.clone(), request.validate_only, |delta, (topic, is_repeated)| {
            if is_repeated {
                Err(TopicError::Request("The request names this topic more than once."))?;
            }
            access.check(Alter, Resource::topic(&topic.name))?;
            if is_internal_topic(&topic.name) {
                Err(TopicError::Request(
                    "More partitions would cut groups off from their offsets.",
                ))?;
            }
            let assigned = topic
                .assignments
                .as_ref()
                .map(|all| all.iter().map(|each| broker_ids(&each.broker_ids)).collect());
            cx.mutate(3, request.validate_only, || {
                let before = delta.image().partition_count;
                delta.grow_topic(&topic.name, topic.count, assigned)?;
                Ok(((), delta.image().partition_count - before))
            })
        });
    let answers = requested.iter().zip(results.await).map(|((topic, _), result)| {
        CreatePartitionsTopicResult::default()
            .with_name(topic.name.clone())
            .with_error_code(error_code(&result))
            .with_error_message(error_message(&result))
    });
    CreatePartitionsResponse::default()
        .with_results(answers.collect())
        .with_throttle_time_ms(cx.throttle_ms())
}
