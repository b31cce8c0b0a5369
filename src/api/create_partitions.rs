//! CreatePartitions.

use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::convert::{broker_ids, distinct};
use super::errors::{error_code, error_message};
use super::request::{Outcome, Request};
use crate::controller::TopicError;
use crate::types::is_internal_topic;

pub(super) async fn handle(cx: Request<'_>, request: CreatePartitionsRequest) -> Outcome {
    let asked: Vec<_> = distinct(&request.topics, |topic| topic.name.clone()).collect();
    let results = cx.services.change_topics(
        asked.clone(),
        request.validate_only,
        |draft, (topic, is_repeated)| {
            if is_repeated {
                return Err(TopicError::Request("The request names this topic more than once."));
            }
            if is_internal_topic(&topic.name) {
                return Err(TopicError::Request(
                    "More partitions would cut groups off from their offsets.",
                ));
            }
            let assigned = topic
                .assignments
                .as_ref()
                .map(|all| all.iter().map(|each| broker_ids(&each.broker_ids)).collect());
            draft.grow_topic(&topic.name, topic.count, assigned)
        },
    );
    let answers = asked.iter().zip(results.await).map(|((topic, _), result)| {
        CreatePartitionsTopicResult::default()
            .with_name(topic.name.clone())
            .with_error_code(error_code(&result))
            .with_error_message(error_message(&result))
    });
    cx.reply(CreatePartitionsResponse::default().with_results(answers.collect()))
}
