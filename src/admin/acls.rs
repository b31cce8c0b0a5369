//! ACLs, with names in place of Kafka's numbers.

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};
use serde::{Deserialize, Serialize};

use super::{Admin, Result, check_code, wire};

// These lists name the values of Kafka's ACL enums, in the order of their codes. In every enum, 0
// means unknown and 1 means any, so the first name has the code `FIRST_CODE`.
pub(crate) const OPERATIONS: &[&str] = &[
    "all",
    "read",
    "write",
    "create",
    "delete",
    "alter",
    "describe",
    "cluster-action",
    "describe-configs",
    "alter-configs",
    "idempotent-write",
    "create-tokens",
    "describe-tokens",
    "two-phase-commit",
];
const RESOURCES: &[&str] =
    &["topic", "group", "cluster", "transactional-id", "delegation-token", "user"];
const PATTERNS: &[&str] = &["match", "literal", "prefixed"];
const PERMISSIONS: &[&str] = &["deny", "allow"];
const FIRST_CODE: i8 = 2;
const ANY: i8 = 1;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Acl {
    pub(crate) principal: String,
    pub(crate) resource: &'static str,
    pub(crate) name: String,
    pub(crate) pattern: &'static str,
    pub(crate) operation: &'static str,
    pub(crate) permission: &'static str,
    pub(crate) host: String,
}

/// An [`Acl`] as the console sends it.
#[derive(Deserialize)]
pub(crate) struct AclText {
    principal: String,
    resource: String,
    name: String,
    pattern: String,
    operation: String,
    permission: String,
    host: String,
}

impl From<AclText> for Acl {
    fn from(text: AclText) -> Self {
        let known = |names, given: String| name_of(names, code_of(names, &given));
        Self {
            principal: text.principal,
            resource: known(RESOURCES, text.resource),
            name: text.name,
            pattern: known(PATTERNS, text.pattern),
            operation: known(OPERATIONS, text.operation),
            permission: known(PERMISSIONS, text.permission),
            host: text.host,
        }
    }
}

/// Selects ACLs. A field that is `None` matches anything.
#[derive(Default)]
pub(crate) struct AclFilter {
    pub(crate) principal: Option<String>,
    pub(crate) resource: Option<&'static str>,
    pub(crate) name: Option<String>,
    pub(crate) pattern: Option<&'static str>,
    pub(crate) permission: Option<&'static str>,
    pub(crate) host: Option<String>,
}

/// The code of `name` in one of the lists above. An unknown name gives 0, which every broker
/// refuses.
fn code_of(names: &[&str], name: &str) -> i8 {
    names.iter().position(|&each| each == name).map_or(0, |index| FIRST_CODE + index as i8)
}

fn name_of(names: &[&'static str], code: i8) -> &'static str {
    let index = usize::try_from(code.saturating_sub(FIRST_CODE)).ok();
    index.and_then(|index| names.get(index)).unwrap_or(&"unknown")
}

impl Admin {
    pub(crate) async fn acls(&self, filter: &AclFilter) -> Result<Vec<Acl>> {
        let request = DescribeAclsRequest::default()
            .with_principal_filter(filter.principal.as_deref().map(wire))
            .with_resource_type_filter(filter.resource.map_or(ANY, |it| code_of(RESOURCES, it)))
            .with_resource_name_filter(filter.name.as_deref().map(wire))
            .with_pattern_type_filter(filter.pattern.map_or(ANY, |it| code_of(PATTERNS, it)))
            .with_permission_type(filter.permission.map_or(ANY, |it| code_of(PERMISSIONS, it)))
            .with_host_filter(filter.host.as_deref().map(wire))
            .with_operation(ANY);
        let resources = self.retry_any(&request, |reply| {
            check_code(reply.error_code, reply.error_message.as_ref()).map(|()| reply.resources)
        });
        let mut acls = Vec::new();
        for resource in resources.await? {
            acls.extend(resource.acls.iter().map(|it| Acl {
                principal: it.principal.to_string(),
                resource: name_of(RESOURCES, resource.resource_type),
                name: resource.resource_name.to_string(),
                pattern: name_of(PATTERNS, resource.pattern_type),
                operation: name_of(OPERATIONS, it.operation),
                permission: name_of(PERMISSIONS, it.permission_type),
                host: it.host.to_string(),
            }));
        }
        acls.sort();
        Ok(acls)
    }

    pub(crate) async fn create_acls(&self, acls: &[Acl]) -> Result<()> {
        let creations = acls.iter().map(|acl| {
            AclCreation::default()
                .with_principal(wire(&acl.principal))
                .with_resource_type(code_of(RESOURCES, acl.resource))
                .with_resource_name(wire(&acl.name))
                .with_resource_pattern_type(code_of(PATTERNS, acl.pattern))
                .with_operation(code_of(OPERATIONS, acl.operation))
                .with_permission_type(code_of(PERMISSIONS, acl.permission))
                .with_host(wire(&acl.host))
        });
        let request = CreateAclsRequest::default().with_creations(creations.collect());
        self.retry_any(&request, |reply| {
            reply
                .results
                .iter()
                .try_for_each(|it| check_code(it.error_code, it.error_message.as_ref()))
        })
        .await
    }

    /// Deletes exactly these ACLs. A broader filter could also match one that was added meanwhile.
    pub(crate) async fn delete_acls(&self, acls: &[Acl]) -> Result<()> {
        let filters = acls.iter().map(|acl| {
            DeleteAclsFilter::default()
                .with_principal_filter(Some(wire(&acl.principal)))
                .with_resource_type_filter(code_of(RESOURCES, acl.resource))
                .with_resource_name_filter(Some(wire(&acl.name)))
                .with_pattern_type_filter(code_of(PATTERNS, acl.pattern))
                .with_operation(code_of(OPERATIONS, acl.operation))
                .with_permission_type(code_of(PERMISSIONS, acl.permission))
                .with_host_filter(Some(wire(&acl.host)))
        });
        let request = DeleteAclsRequest::default().with_filters(filters.collect());
        self.retry_any(&request, |reply| {
            reply
                .filter_results
                .iter()
                .try_for_each(|it| check_code(it.error_code, it.error_message.as_ref()))
        })
        .await
    }
}
