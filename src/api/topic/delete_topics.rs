//! DeleteTopics. v6 takes ids as well as names.

use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};
use uuid::Uuid;

use crate::api::admin_context::AdminContext;
use crate::api::convert::{distinct, wire};
use crate::api::errors::{error_code, error_message};
use crate::base::types::TopicId;
use crate::cluster::access::{Access, CLUSTER, Denied, Resource};
use crate::cluster::controller::TopicError;
use crate::cluster::metadata::Image;
use crate::cluster::metadata::Operation::{Delete, Describe};

struct Target {
    name: Option<TopicName>,
    id: Uuid,
    /// Whether the request gave a name or an id, not both, and gave it once.
    is_well_formed: bool,
    allowed: Result<(), Denied>,
}

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    access: Access,
    request: DeleteTopicsRequest,
) -> DeleteTopicsResponse {
    let image = &cx.image;
    let named = request.topic_names.into_iter().map(|name| (Some(name), Uuid::nil()));
    let requested =
        named.chain(request.topics.into_iter().map(|topic| (topic.name, topic.topic_id)));
    let targets = distinct(requested, Clone::clone)
        .map(|((name, id), is_repeated)| resolve(image, &access, name, id, is_repeated));
    // One topic may have come by its name and by its id.
    let targets: Vec<_> = distinct(targets, |target| (target.name.clone(), target.id)).collect();

    let results = cx.decide(targets.iter().collect(), false, |delta, (target, is_repeated)| {
        if !cx.config.delete_topics {
            Err(TopicError::DeletionDisabled)?;
        }
        if *is_repeated || !target.is_well_formed {
            Err(TopicError::Request("Give each topic once, by its name or by its id."))?;
        }
        target.allowed?;
        if target.id.is_nil() {
            Err(TopicError::UnknownName)?;
        }
        cx.mutate(5, false, || {
            let before = delta.image().partition_count;
            delta.delete_topic(TopicId(target.id))?;
            Ok(((), before - delta.image().partition_count))
        })
    });
    let answers = targets.iter().zip(results.await).map(|((target, _), result)| {
        DeletableTopicResult::default()
            .with_name(target.name.clone())
            .with_topic_id(target.id)
            .with_error_code(error_code(&result))
            .with_error_message(error_message(&result))
    });
    DeleteTopicsResponse::default()
        .with_responses(answers.collect())
        .with_throttle_time_ms(cx.throttle_ms())
}

/// Authorizes one topic of the request. Adds its id to its name or its name to its id, if it exists
/// and the caller may know that.
fn resolve(
    image: &Image,
    access: &Access,
    name: Option<TopicName>,
    id: Uuid,
    is_repeated: bool,
) -> Target {
    let is_well_formed = name.is_some() == id.is_nil() && !is_repeated;
    let topic = match &name {
        _ if !is_well_formed => None,
        Some(name) => image.topic(name),
        None => image.topics.get(&TopicId(id)),
    };
    let mut target = Target { name, id, is_well_formed, allowed: Ok(()) };
    let known_name =
        topic.map(|topic| &*topic.name).or(target.name.as_ref().map(|name| name.as_str()));
    if let Some(resource) = known_name.map(Resource::topic)
        && !access.allows(Delete, CLUSTER)
    {
        let is_visible = access.allows(Describe, resource);
        // A caller with Describe is told that a missing topic is missing. Deleting by name needs
        // both Describe and Delete, and deleting by id only Delete.
        if topic.is_some() || !is_visible {
            target.allowed = access.check(Delete, resource);
        }
        if !is_visible && target.name.is_some() && target.allowed.is_ok() {
            target.allowed = access.check(Describe, resource);
        }
        if target.allowed.is_err() && (!is_visible || target.name.is_some()) {
            return target;
        }
    }
    match topic {
        Some(topic) => Target { name: Some(wire(&topic.name)), id: topic.id.0, ..target },
        None => target,
    }
}
