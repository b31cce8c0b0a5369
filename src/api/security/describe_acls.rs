//! DescribeAcls, from this node's image.

use anyhow::ensure;
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use super::acls::{Filter, check_enabled, pattern_of, permission_of};
use crate::api::convert::wire;
use crate::api::errors::KafkaError;
use crate::api::local_context::LocalContext;
use crate::api::request::HandlerResult;

pub(in crate::api) fn respond(cx: LocalContext<'_>, request: DescribeAclsRequest) -> HandlerResult {
    let filter = Filter {
        kind: request.resource_type_filter,
        name: &request.resource_name_filter,
        pattern: request.pattern_type_filter,
        principal: &request.principal_filter,
        host: &request.host_filter,
        operation: request.operation,
        permission: request.permission_type,
    };
    let codes = [filter.kind, filter.pattern, filter.operation, filter.permission];
    ensure!(!codes.contains(&0), "its filter has an UNKNOWN element");
    let mut response = DescribeAclsResponse::default();
    if let Err(error) = check_enabled(cx.identity) {
        return cx
            .reply(response.with_error_code(error.code()).with_error_message(error.message()));
    }
    let image = cx.image();
    let found: Vec<_> = image.security.acls.iter().filter(|acl| filter.matches(acl)).collect();
    for acls in
        found.chunk_by(|a, b| (a.kind, a.is_prefix, &a.name) == (b.kind, b.is_prefix, &b.name))
    {
        let described = acls.iter().map(|acl| {
            AclDescription::default()
                .with_principal(wire(&acl.principal))
                .with_host(wire(&acl.rule.host))
                .with_operation(acl.rule.operation as i8)
                .with_permission_type(permission_of(acl))
        });
        response.resources.push(
            DescribeAclsResource::default()
                .with_resource_type(acls[0].kind as i8)
                .with_resource_name(wire(&acls[0].name))
                .with_pattern_type(pattern_of(&acls[0]))
                .with_acls(described.collect()),
        );
    }
    cx.reply(response)
}
