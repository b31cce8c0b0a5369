//! ConsumerGroupDescribe (KIP-848). v1 tells which protocol each member speaks (KIP-1099).

use std::collections::BTreeSet;

use kafka_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use super::describe_each::describe_each;
use crate::api::convert::wire;
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::{Access, Denied, Resource};
use crate::cluster::metadata::Image;
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::group::{ConsumerDescription, Groups, Partitions, by_topic};

const CLASSIC_MEMBER: i8 = 0;
const CONSUMER_MEMBER: i8 = 1;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: ConsumerGroupDescribeRequest,
) -> HandlerResult {
    let results =
        describe_each(&cx, &access, &request.group_ids, Groups::describe_consumers, described)
            .await?;
    let with_operations = request.include_authorized_operations;
    cx.reply_later(async move {
        let groups = results.await.into_iter().map(|(id, result)| {
            let group = match result {
                Ok(group) if with_operations => {
                    group.with_authorized_operations(access.operations(Resource::group(&id)))
                }
                Ok(group) => group,
                Err(error) => DescribedGroup::default()
                    .with_error_code(error.code())
                    .with_error_message(error.message()),
            };
            group.with_group_id(wire(id))
        });
        ConsumerGroupDescribeResponse::default().with_groups(groups.collect())
    })
}

/// As in Kafka, one assigned topic that the caller may not describe hides the whole group.
fn described(
    access: &Access,
    image: &Image,
    group: ConsumerDescription,
) -> Result<DescribedGroup, Denied> {
    let partitions = group.members.iter().flat_map(|it| it.held.iter().chain(&it.target));
    let topics = BTreeSet::from_iter(partitions.map(|id| id.topic));
    for topic in topics.iter().filter_map(|id| image.topics.get(id)) {
        access.check(Describe, Resource::topic(&topic.name))?;
    }
    let is_visible = |name: &&String| access.allows(Describe, Resource::topic(name));
    let members = group.members.into_iter().map(|member| {
        let profile = member.profile;
        Member::default()
            .with_member_id(wire(member.id))
            .with_member_type(if profile.uses_classic_protocol() {
                CLASSIC_MEMBER
            } else {
                CONSUMER_MEMBER
            })
            .with_member_epoch(member.epoch)
            .with_instance_id(profile.instance_id.map(wire))
            .with_rack_id(profile.rack.map(wire))
            .with_client_id(wire(profile.client_id))
            .with_client_host(wire(profile.client_host))
            .with_subscribed_topic_names(
                profile.topics.iter().filter(is_visible).map(wire).collect(),
            )
            .with_subscribed_topic_regex(Some(wire(profile.pattern)))
            .with_assignment(assignment(image, &member.held))
            .with_target_assignment(assignment(image, &member.target))
    });
    Ok(DescribedGroup::default()
        .with_group_state(group.state.into())
        .with_group_epoch(group.epoch)
        .with_assignment_epoch(group.target_epoch)
        .with_assignor_name(group.assignor.into())
        .with_members(members.collect()))
}

/// Leaves out topics that have been deleted.
fn assignment(image: &Image, partitions: &Partitions) -> Assignment {
    let topics = by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let topic = TopicPartitions::default().with_topic_id(id.0).with_partitions(indexes);
        Some(topic.with_topic_name(wire(&image.topics.get(&id)?.name)))
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
