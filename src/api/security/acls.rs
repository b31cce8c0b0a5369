//! What the three ACL APIs share: Kafka's numbers for pattern and permission types, and its
//! filters.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::protocol::StrBytes;

use crate::api::errors::HandlerError;
use crate::cluster::access::{Identity, Privilege};
use crate::cluster::metadata::{Acl, Operation, ResourceType};

pub(super) const ANY: i8 = 1;
/// In a filter: every ACL that applies to the name, whether literal, prefixed or wildcard.
pub(super) const MATCH: i8 = 2;
pub(super) const LITERAL: i8 = 3;
pub(super) const PREFIXED: i8 = 4;
pub(super) const DENY: i8 = 2;
pub(super) const ALLOW: i8 = 3;

/// Without an authorizer the ACL APIs fail, since ACLs that nothing enforces would mislead.
pub(super) fn check_enabled(identity: &Identity) -> Result<(), HandlerError> {
    match identity.privilege {
        Privilege::NoAuthorizer => Err(HandlerError(
            Code::SecurityDisabled,
            "No authorizer is configured; set authorizer.class.name.",
        )),
        _ => Ok(()),
    }
}

pub(super) fn pattern_of(acl: &Acl) -> i8 {
    if acl.is_prefix { PREFIXED } else { LITERAL }
}

pub(super) fn permission_of(acl: &Acl) -> i8 {
    if acl.rule.allows { ALLOW } else { DENY }
}

pub(super) struct Filter<'a> {
    pub(super) kind: i8,
    pub(super) name: &'a Option<StrBytes>,
    pub(super) pattern: i8,
    pub(super) principal: &'a Option<StrBytes>,
    pub(super) host: &'a Option<StrBytes>,
    pub(super) operation: i8,
    pub(super) permission: i8,
}

impl Filter<'_> {
    pub(super) fn is_valid(&self) -> bool {
        (self.kind == ANY || ResourceType::is_valid(self.kind.into()))
            && (self.operation == ANY || Operation::is_valid(self.operation.into()))
            && (ANY..=PREFIXED).contains(&self.pattern)
            && (ANY..=ALLOW).contains(&self.permission)
    }

    pub(super) fn matches(&self, acl: &Acl) -> bool {
        let matches_code = |filter, code| filter == ANY || filter == code;
        let matches_text =
            |filter: &Option<StrBytes>, text| filter.as_deref().is_none_or(|it| it == text);
        let has_pattern = match self.pattern {
            MATCH => self.name.as_ref().is_none_or(|name| acl.covers(name)),
            pattern => matches_code(pattern, pattern_of(acl)) && matches_text(self.name, &acl.name),
        };
        has_pattern
            && matches_code(self.kind, acl.kind as i8)
            && matches_code(self.operation, acl.rule.operation as i8)
            && matches_code(self.permission, permission_of(acl))
            && matches_text(self.principal, &acl.principal)
            && matches_text(self.host, &acl.rule.host)
    }
}
