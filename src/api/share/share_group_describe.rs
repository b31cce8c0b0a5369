//! ShareGroupDescribe (KIP-932).

use kafka_protocol::messages::share_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{ShareGroupDescribeRequest, ShareGroupDescribeResponse};

use crate::api::convert::wire;
use crate::api::errors::KafkaError;
use crate::api::group::describe_each::describe_each;
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::{Access, Denied, Resource};
use crate::cluster::metadata::Image;
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::group::{Groups, ShareDescription, by_topic};

const ASSIGNOR: &str = "simple";

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: ShareGroupDescribeRequest,
) -> HandlerResult {
    let results =
        describe_each(&cx, &access, &request.group_ids, Groups::describe_share_group, described)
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
        ShareGroupDescribeResponse::default().with_groups(groups.collect())
    })
}

/// As in Kafka, one assigned topic that the caller may not describe hides the whole group.
fn described(
    access: &Access,
    image: &Image,
    group: ShareDescription,
) -> Result<DescribedGroup, Denied> {
    let mut members = Vec::new();
    for (id, member, assignment) in group.members {
        let mut topics = Vec::new();
        for (topic, indexes) in by_topic(&assignment.partitions) {
            let Some(topic) = image.topics.get(&topic) else { continue };
            access.check(Describe, Resource::topic(&topic.name))?;
            let assigned = TopicPartitions::default().with_topic_id(topic.id.0);
            topics.push(assigned.with_topic_name(wire(&topic.name)).with_partitions(indexes));
        }
        let subscribed =
            member.topics.iter().filter(|it| access.allows(Describe, Resource::topic(it)));
        members.push(
            Member::default()
                .with_member_id(wire(id))
                .with_member_epoch(assignment.epoch)
                .with_rack_id(member.rack.map(wire))
                .with_client_id(wire(member.client_id))
                .with_client_host(wire(member.client_host))
                .with_subscribed_topic_names(subscribed.map(wire).collect())
                .with_assignment(Assignment::default().with_topic_partitions(topics)),
        );
    }
    Ok(DescribedGroup::default()
        .with_group_state(group.state.into())
        .with_group_epoch(group.epoch)
        .with_assignment_epoch(group.target_epoch)
        .with_assignor_name(ASSIGNOR.into())
        .with_members(members))
}
