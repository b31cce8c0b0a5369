//! CreateAcls. An ACL that exists already counts as created.

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};

use super::acls::{ALLOW, ANY, DENY, LITERAL, MATCH, PREFIXED, check_enabled};
use crate::api::admin_context::AdminContext;
use crate::api::api_error::ApiError;
use crate::api::errors::{error_code, error_message};
use crate::cluster::controller::SecurityError;
use crate::cluster::metadata::{Acl, Rule};

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    request: CreateAclsRequest,
) -> CreateAclsResponse {
    // ANY and MATCH are valid only in filters. As in Kafka, one of them fails the whole request.
    let has_filter = request.creations.iter().any(|it| {
        [it.resource_type, it.resource_pattern_type, it.operation, it.permission_type]
            .contains(&ANY)
            || it.resource_pattern_type == MATCH
    });
    let results = cx.decide(request.creations.iter().collect(), false, |delta, creation| {
        cx.identity.as_deref().map_or(Ok(()), check_enabled)?;
        if has_filter {
            Err(SecurityError::Request("ANY and MATCH are for filters, not for ACLs."))?;
        }
        let unknown = SecurityError::Request(
            "The resource type, pattern type, operation or permission is unknown.",
        );
        Ok::<_, ApiError>(delta.create_acl(acl(creation).ok_or(unknown)?)?)
    });
    let answers = results.await.into_iter().map(|result| {
        AclCreationResult::default()
            .with_error_code(error_code(&result))
            .with_error_message(error_message(&result))
    });
    CreateAclsResponse::default().with_results(answers.collect())
}

fn acl(creation: &AclCreation) -> Option<Acl> {
    let either = |code, no, yes| [no, yes].contains(&code).then_some(code == yes);
    Some(Acl {
        kind: i32::from(creation.resource_type).try_into().ok()?,
        is_prefix: either(creation.resource_pattern_type, LITERAL, PREFIXED)?,
        name: creation.resource_name.to_string(),
        principal: creation.principal.to_string(),
        rule: Rule {
            host: creation.host.to_string(),
            operation: i32::from(creation.operation).try_into().ok()?,
            allows: either(creation.permission_type, DENY, ALLOW)?,
        },
    })
}
