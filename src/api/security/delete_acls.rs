//! DeleteAcls. An ACL is listed under every filter that matches it.

use std::sync::atomic::{AtomicUsize, Ordering};

use kafka_protocol::messages::delete_acls_response::{
    DeleteAclsFilterResult, DeleteAclsMatchingAcl,
};
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};

use super::acls::{Filter, check_enabled, pattern_of, permission_of};
use crate::api::admin_context::AdminContext;
use crate::api::api_error::ApiError;
use crate::api::convert::wire;
use crate::api::errors::{error_code, error_message};
use crate::cluster::controller::SecurityError;
use crate::cluster::metadata::Acl;

/// Filters may overlap, so without a limit a reply could list every ACL many times.
const MAX_LISTED_BYTES: usize = 32 << 20;

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    request: DeleteAclsRequest,
) -> DeleteAclsResponse {
    let all = Vec::from_iter(cx.image.security.acls.iter());
    let listed_bytes = AtomicUsize::new(0);
    let results = cx.decide(request.filters.iter().collect(), false, |delta, requested| {
        cx.identity.as_deref().map_or(Ok(()), check_enabled)?;
        let filter = Filter {
            kind: requested.resource_type_filter,
            name: &requested.resource_name_filter,
            pattern: requested.pattern_type_filter,
            principal: &requested.principal_filter,
            host: &requested.host_filter,
            operation: requested.operation,
            permission: requested.permission_type,
        };
        if !filter.is_valid() {
            Err(SecurityError::Request(
                "The resource type, pattern type, operation or permission is unknown.",
            ))?;
        }
        if listed_bytes.load(Ordering::Relaxed) > MAX_LISTED_BYTES {
            Err(SecurityError::Request("The filters before this one match too many ACLs."))?;
        }
        let matched: Vec<_> = all.iter().filter(|acl| filter.matches(acl)).collect();
        listed_bytes.fetch_add(matched.iter().map(|acl| acl.bytes()).sum(), Ordering::Relaxed);
        for acl in &matched {
            delta.delete_acl(acl);
        }
        Ok::<_, ApiError>(matched)
    });
    let answers = results.await.into_iter().map(|result| {
        DeleteAclsFilterResult::default()
            .with_error_code(error_code(&result))
            .with_error_message(error_message(&result))
            .with_matching_acls(result.into_iter().flatten().map(describe).collect())
    });
    DeleteAclsResponse::default().with_filter_results(answers.collect())
}

fn describe(acl: &Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(acl.kind as i8)
        .with_resource_name(wire(&acl.name))
        .with_pattern_type(pattern_of(acl))
        .with_principal(wire(&acl.principal))
        .with_host(wire(&acl.rule.host))
        .with_operation(acl.rule.operation as i8)
        .with_permission_type(permission_of(acl))
}
