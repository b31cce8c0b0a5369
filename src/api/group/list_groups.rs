//! ListGroups. v4 filters by state (KIP-518), v5 by type.

use std::collections::HashSet;

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};
use kafka_protocol::protocol::StrBytes;

use crate::api::convert::wire;
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::{Access, CLUSTER, Resource};
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::group::{GroupError, GroupListing};

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: ListGroupsRequest,
) -> HandlerResult {
    let mut answers = Vec::new();
    for index in cx.services.groups.led_partitions() {
        answers.push(
            cx.services.groups.ask(index, |groups, _| Ok::<_, GroupError>(groups.list())).await,
        );
    }
    let mut response = ListGroupsResponse::default();
    let lowered =
        |filter: &[StrBytes]| filter.iter().map(|each| each.trim().to_lowercase()).collect();
    let states = lowered(&request.states_filter);
    let types = lowered(&request.types_filter);
    let passes = |filter: &HashSet<String>, value: &str| {
        filter.is_empty() || filter.contains(&value.to_lowercase())
    };

    let sees_all = access.allows(Describe, CLUSTER);
    cx.reply_later(async move {
        for answer in answers {
            match answer.result().await {
                Ok(groups) => {
                    let matching = groups
                        .into_iter()
                        .filter(|group| passes(&states, group.state) && passes(&types, group.kind))
                        .filter(|group| {
                            sees_all || access.allows(Describe, Resource::group(&group.id))
                        });
                    response.groups.extend(matching.map(listed));
                }
                Err(error) => return ListGroupsResponse::default().with_error_code(error.code()),
            }
        }
        response
    })
}

fn listed(group: GroupListing) -> ListedGroup {
    ListedGroup::default()
        .with_group_id(wire(group.id))
        .with_protocol_type(wire(group.protocol_type))
        .with_group_state(group.state.into())
        .with_group_type(group.kind.into())
}
