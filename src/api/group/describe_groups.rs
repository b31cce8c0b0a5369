//! DescribeGroups. Until v6 a missing group is reported as dead, with no error (KIP-1043).
//! A group on the consumer protocol counts as missing.

use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use crate::api::convert::{limit_repeats, name, wire};
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::group::{Description, GroupError};

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: DescribeGroupsRequest,
) -> HandlerResult {
    limit_repeats(&request.groups)?;
    let groups = &cx.services.groups;
    let version = cx.version();
    let with_operations = request.include_authorized_operations;
    let mut answers = Vec::new();
    let mut response = DescribeGroupsResponse::default();
    for id in &request.groups {
        let id = name(id)?;
        if let Err(denied) = access.check(Describe, Resource::group(&id)) {
            response.groups.push(
                DescribedGroup::default().with_group_id(wire(id)).with_error_code(denied.code()),
            );
            continue;
        }
        let index = groups.partition_of(&id);
        let requested = id.clone();
        answers.push((
            id,
            groups
                .ask(index, move |groups, _| {
                    groups.describe(&requested).ok_or(GroupError::GroupNotFound)
                })
                .await,
        ));
    }
    cx.reply_later(async move {
        for (id, answer) in answers {
            let dead = DescribedGroup::default().with_group_state("Dead".into());
            let mut group = match answer.result().await {
                Ok(description) => described(description),
                Err(GroupError::GroupNotFound) if version < 6 => dead,
                Err(error @ GroupError::GroupNotFound) => {
                    dead.with_error_code(error.code()).with_error_message(error.message())
                }
                Err(error) => DescribedGroup::default().with_error_code(error.code()),
            };
            if with_operations && group.error_code == 0 {
                group.authorized_operations = access.operations(Resource::group(&id));
            }
            response.groups.push(group.with_group_id(wire(id)));
        }
        response
    })
}

fn described(Description { listing, protocol, members }: Description) -> DescribedGroup {
    let members = members.into_iter().map(|member| {
        DescribedGroupMember::default()
            .with_member_id(wire(member.caller.member_id))
            .with_group_instance_id(member.caller.instance_id.map(wire))
            .with_client_id(wire(member.client_id))
            .with_client_host(wire(member.client_host))
            .with_member_metadata(member.subscription)
            .with_member_assignment(member.assignment)
    });
    DescribedGroup::default()
        .with_group_state(listing.state.into())
        .with_protocol_type(wire(listing.protocol_type))
        .with_protocol_data(wire(protocol))
        .with_members(members.collect())
}
