//! DeleteTopics. v6 takes ids as well as names.

use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};
use uuid::Uuid;

use super::admin::Admin;
use super::convert::{distinct, wire};
use super::errors::{error_code, error_message};
use crate::controller::TopicError;
use crate::metadata::Image;
use crate::types::TopicId;

struct Target {
    name: Option<TopicName>,
    id: Uuid,
    /// Whether the request gave a name or an id, not both, and gave it once.
    is_well_formed: bool,
}

pub(super) async fn decide(cx: &Admin<'_>, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let image = &cx.image;
    let named = request.topic_names.into_iter().map(|name| (Some(name), Uuid::nil()));
    let asked = named.chain(request.topics.into_iter().map(|topic| (topic.name, topic.topic_id)));
    let targets = distinct(asked, Clone::clone)
        .map(|((name, id), is_repeated)| resolve(image, name, id, is_repeated));
    // One topic may have come by its name and by its id.
    let targets: Vec<_> = distinct(targets, |target| (target.name.clone(), target.id)).collect();

    let results = cx.decide(targets.iter().collect(), false, |draft, (target, is_repeated)| {
        if !cx.config.delete_topics {
            Err(TopicError::DeletionDisabled)
        } else if *is_repeated || !target.is_well_formed {
            Err(TopicError::Request("Give each topic once, by its name or by its id."))
        } else if target.id.is_nil() {
            Err(TopicError::UnknownName)
        } else {
            draft.delete_topic(TopicId(target.id))
        }
    });
    let answers = targets.iter().zip(results.await).map(|((target, _), result)| {
        DeletableTopicResult::default()
            .with_name(target.name.clone())
            .with_topic_id(target.id)
            .with_error_code(error_code(&result))
            .with_error_message(error_message(&result))
    });
    DeleteTopicsResponse::default().with_responses(answers.collect())
}

/// Fills in the half that the request left out, if the topic exists.
fn resolve(image: &Image, name: Option<TopicName>, id: Uuid, is_repeated: bool) -> Target {
    let is_well_formed = name.is_some() == id.is_nil() && !is_repeated;
    let topic =
        name.as_ref().map_or_else(|| image.topics.get(&TopicId(id)), |name| image.topic(name));
    match topic.filter(|_| is_well_formed) {
        Some(topic) => Target { name: Some(wire(&topic.name)), id: topic.id.0, is_well_formed },
        None => Target { name, id, is_well_formed },
    }
}
