//! ConsumerGroupDescribe (KIP-848). v1 tells which protocol each member speaks (KIP-1099).

use kafka_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use crate::api::convert::{limit_repeats, name, wire};
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Image;
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::group::{ConsumerDescription, GroupError, Partitions, by_topic};

const CLASSIC_MEMBER: i8 = 0;
const CONSUMER_MEMBER: i8 = 1;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: ConsumerGroupDescribeRequest,
) -> HandlerResult {
    limit_repeats(&request.group_ids)?;
    let groups = &cx.services.groups;
    let with_operations = request.include_authorized_operations;
    let mut answers = Vec::new();
    let mut response = ConsumerGroupDescribeResponse::default();
    for id in &request.group_ids {
        let id = name(id)?;
        let requested = id.clone();
        if let Err(denied) = access.check(Describe, Resource::group(&id)) {
            response.groups.push(
                DescribedGroup::default().with_group_id(wire(id)).with_error_code(denied.code()),
            );
            continue;
        }
        let answer = groups.ask(groups.partition_of(&id), move |groups, step| {
            groups.describe_consumers(&requested).map(|group| (group, step.image.clone()))
        });
        answers.push((id, answer.await));
    }
    cx.reply_later(async move {
        for (id, answer) in answers {
            let result =
                if id.is_empty() { Err(GroupError::InvalidGroupId) } else { answer.result().await };
            let mut group = match result {
                Ok((description, image)) => {
                    hide_unauthorized(&access, described(&image, description))
                }
                Err(error) => DescribedGroup::default()
                    .with_error_code(error.code())
                    .with_error_message(error.message()),
            };
            if with_operations && group.error_code == 0 {
                group.authorized_operations = access.operations(Resource::group(&id));
            }
            response.groups.push(group.with_group_id(wire(id)));
        }
        response
    })
}

/// As in Kafka, one assigned topic that the caller may not describe hides the whole group.
fn hide_unauthorized(access: &Access, mut group: DescribedGroup) -> DescribedGroup {
    let assignments = group.members.iter().flat_map(|it| [&it.assignment, &it.target_assignment]);
    let mut topics = assignments.flat_map(|assignment| &assignment.topic_partitions);
    if let Err(denied) =
        topics.try_for_each(|it| access.check(Describe, Resource::topic(&it.topic_name)))
    {
        let message =
            "The group has described topic(s) that the client is not authorized to describe.";
        return DescribedGroup::default()
            .with_error_code(denied.code())
            .with_error_message(Some(message.into()));
    }
    drop(topics);
    for member in &mut group.members {
        member.subscribed_topic_names.retain(|name| access.allows(Describe, Resource::topic(name)));
    }
    group
}

fn described(image: &Image, group: ConsumerDescription) -> DescribedGroup {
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
            .with_subscribed_topic_names(profile.topics.iter().map(wire).collect())
            .with_subscribed_topic_regex(Some(wire(profile.pattern)))
            .with_assignment(assignment(image, &member.held))
            .with_target_assignment(assignment(image, &member.target))
    });
    DescribedGroup::default()
        .with_group_state(group.state.into())
        .with_group_epoch(group.epoch)
        .with_assignment_epoch(group.target_epoch)
        .with_assignor_name(group.assignor.into())
        .with_members(members.collect())
}

/// Leaves out topics that have been deleted.
fn assignment(image: &Image, partitions: &Partitions) -> Assignment {
    let topics = by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let topic = TopicPartitions::default().with_topic_id(id.0).with_partitions(indexes);
        Some(topic.with_topic_name(wire(&image.topics.get(&id)?.name)))
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
