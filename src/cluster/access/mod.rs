//! Authorization, client quotas and the audit log: what a client may do, how fast, and what it did.
//!
//! Invariant: a decision depends only on the client's identity and one image. Without an authorizer
//! or a quota, nothing is looked up.

pub(crate) mod audit;
mod authorizer;
mod bucket;
mod changes;
mod quotas;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::sync::Arc;

use crate::cluster::metadata::{CLUSTER_NAME, Image, Operation, ResourceType};
use crate::config::SecurityConfig;
use crate::security::Principal;
pub(crate) use bucket::Bucket;
pub(crate) use quotas::{Meter, Quotas};

/// Who a client is, and where it connects from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity {
    pub(crate) principal: Principal,
    pub(crate) host: IpAddr,
    pub(crate) listener: Arc<str>,
    pub(crate) privilege: Privilege,
}

/// How ACLs apply to a principal, by the broker's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum Privilege {
    /// The principal may do only what an ACL allows.
    Listed = 0,
    /// It may also use any resource that has no ACL (`allow.everyone.if.no.acl.found`).
    ListedOrOpen = 1,
    SuperUser = 2,
    NoAuthorizer = 3,
}

impl Privilege {
    pub(crate) fn of(principal: &Principal, config: &SecurityConfig) -> Self {
        if !config.has_authorizer {
            Self::NoAuthorizer
        } else if config.super_users.contains(principal.as_str()) {
            Self::SuperUser
        } else if config.allow_everyone_if_no_acl {
            Self::ListedOrOpen
        } else {
            Self::Listed
        }
    }
}

/// A permission that an API may check. The table of APIs declares these for each, and any other
/// check is denied.
pub(crate) type Need = (Operation, ResourceType);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Resource<'a>(pub(crate) ResourceType, pub(crate) &'a str);

pub(crate) const CLUSTER: Resource<'static> = Resource(ResourceType::Cluster, CLUSTER_NAME);

impl<'a> Resource<'a> {
    pub(crate) fn topic(name: &'a str) -> Self {
        Self(ResourceType::Topic, name)
    }

    pub(crate) fn group(id: &'a str) -> Self {
        Self(ResourceType::Group, id)
    }

    pub(crate) fn transaction(id: &'a str) -> Self {
        Self(ResourceType::TransactionalId, id)
    }

    pub(crate) fn token(id: &'a str) -> Self {
        Self(ResourceType::DelegationToken, id)
    }

    pub(crate) fn user(principal: &'a Principal) -> Self {
        Self(ResourceType::User, principal.as_str())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} authorization failed.")]
pub(crate) struct Denied(pub(crate) ResourceType);

/// Authorizes the operations of one request. It is empty if ACLs do not apply to the client, and
/// then allows everything.
#[derive(Clone, Default)]
pub(crate) struct Access(Option<AclContext>);

#[derive(Clone)]
struct AclContext {
    identity: Arc<Identity>,
    image: Arc<Image>,
    api: &'static str,
    needs: &'static [Need],
}

impl Access {
    pub(crate) fn new(
        identity: &Arc<Identity>,
        (api, needs): (&'static str, &'static [Need]),
        image: impl FnOnce() -> Arc<Image>,
    ) -> Self {
        let uses_acls = matches!(identity.privilege, Privilege::Listed | Privilege::ListedOrOpen);
        Self(uses_acls.then(|| AclContext {
            identity: identity.clone(),
            image: image(),
            api,
            needs,
        }))
    }

    /// Whether ACLs apply to this client at all.
    pub(crate) fn uses_acls(&self) -> bool {
        self.0.is_some()
    }

    /// The version of the metadata image that the ACLs are taken from, if any apply to this client.
    pub(crate) fn image_version(&self) -> Option<u64> {
        self.0.as_ref().map(|context| context.image.version)
    }

    /// Checks without an entry in the audit log. This is for filtering a response, such as the list
    /// of all topics.
    pub(crate) fn allows(&self, operation: Operation, resource: Resource<'_>) -> bool {
        self.0.as_ref().is_none_or(|context| {
            let is_declared = context.needs.contains(&(operation, resource.0));
            debug_assert!(
                is_declared,
                "{} asks for {operation:?} on {:?}",
                context.api, resource.0
            );
            is_declared && context.identity.may(&context.image.security.acls, operation, resource)
        })
    }

    /// Checks a resource that the client asked for by name, and writes a denial to the audit log.
    pub(crate) fn check(&self, operation: Operation, resource: Resource<'_>) -> Result<(), Denied> {
        match &self.0 {
            Some(context) if !self.allows(operation, resource) => {
                audit::denied(&context.identity, context.api, operation, resource);
                Err(Denied(resource.0))
            }
            _ => Ok(()),
        }
    }

    /// Whether there is any resource of this kind on which the operation is allowed.
    pub(crate) fn allows_some(&self, operation: Operation, kind: ResourceType) -> bool {
        (self.0.as_ref())
            .is_none_or(|it| it.identity.may_some(&it.image.security.acls, operation, kind))
    }

    /// Kafka's bit set of the operations that are allowed on a resource (KIP-430).
    pub(crate) fn operations(&self, resource: Resource<'_>) -> i32 {
        let mut bits = 0;
        for &operation in authorizer::operations_on(resource.0) {
            let is_allowed = self.0.as_ref().is_none_or(|context| {
                context.identity.may(&context.image.security.acls, operation, resource)
            });
            if is_allowed {
                bits |= 1 << operation as i32;
            }
        }
        bits
    }
}
