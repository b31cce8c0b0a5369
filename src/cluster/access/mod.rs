//! What a caller may do and how fast, and the log of what it did.
//!
//! Invariant: a decision follows from the caller's identity and one image. Without an authorizer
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

use crate::cluster::metadata::{CLUSTER_NAME, Image, Operation, ResourceKind};
use crate::config::SecurityConfig;
use crate::security::Principal;
pub(crate) use bucket::Bucket;
pub(crate) use quotas::{Meter, Quotas};

/// Who calls, and from where.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity {
    pub(crate) principal: Principal,
    pub(crate) host: IpAddr,
    pub(crate) listener: Arc<str>,
    pub(crate) privilege: Privilege,
}

/// How ACLs bear on a principal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum Privilege {
    /// It may do what an ACL allows.
    Listed = 0,
    /// It may also use a resource that has no ACL.
    ListedOrOpen = 1,
    SuperUser = 2,
    NoAuthorizer = 3,
}

impl Privilege {
    pub(crate) fn of(principal: &Principal, config: &SecurityConfig) -> Self {
        match config {
            _ if !config.has_authorizer => Self::NoAuthorizer,
            _ if config.super_users.contains(principal.as_str()) => Self::SuperUser,
            _ if config.allows_unlisted => Self::ListedOrOpen,
            _ => Self::Listed,
        }
    }
}

/// A right that an API may ask of its caller.
pub(crate) type Need = (Operation, ResourceKind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Resource<'a>(pub(crate) ResourceKind, pub(crate) &'a str);

pub(crate) const CLUSTER: Resource<'static> = Resource(ResourceKind::Cluster, CLUSTER_NAME);

impl<'a> Resource<'a> {
    pub(crate) fn topic(name: &'a str) -> Self {
        Self(ResourceKind::Topic, name)
    }

    pub(crate) fn group(id: &'a str) -> Self {
        Self(ResourceKind::Group, id)
    }

    pub(crate) fn transaction(id: &'a str) -> Self {
        Self(ResourceKind::TransactionalId, id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} authorization failed.")]
pub(crate) struct Denied(pub(crate) ResourceKind);

/// What one request may do. It is empty where ACLs do not bind the caller.
#[derive(Clone, Default)]
pub(crate) struct Access(Option<Bound>);

#[derive(Clone)]
struct Bound {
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
        let is_bound = matches!(identity.privilege, Privilege::Listed | Privilege::ListedOrOpen);
        Self(is_bound.then(|| Bound { identity: identity.clone(), image: image(), api, needs }))
    }

    pub(crate) fn is_bound(&self) -> bool {
        self.0.is_some()
    }

    /// For leaving out what the caller did not name. A refusal is not logged.
    pub(crate) fn allows(&self, operation: Operation, resource: Resource<'_>) -> bool {
        self.0.as_ref().is_none_or(|bound| {
            let is_declared = bound.needs.contains(&(operation, resource.0));
            debug_assert!(is_declared, "{} asks for {operation:?} on {:?}", bound.api, resource.0);
            is_declared && bound.identity.may(&bound.image.security.acls, operation, resource)
        })
    }

    /// For what the caller asked for by name.
    pub(crate) fn check(&self, operation: Operation, resource: Resource<'_>) -> Result<(), Denied> {
        match &self.0 {
            Some(bound) if !self.allows(operation, resource) => {
                audit::denied(&bound.identity, bound.api, operation, resource);
                Err(Denied(resource.0))
            }
            _ => Ok(()),
        }
    }

    /// Whether there is any resource of this kind on which the operation is allowed.
    pub(crate) fn allows_some(&self, operation: Operation, kind: ResourceKind) -> bool {
        (self.0.as_ref())
            .is_none_or(|it| it.identity.may_some(&it.image.security.acls, operation, kind))
    }

    /// Kafka's bit set of the operations that are allowed on a resource (KIP-430).
    pub(crate) fn operations(&self, resource: Resource<'_>) -> i32 {
        let is_allowed = |&&operation: &&Operation| {
            (self.0.as_ref())
                .is_none_or(|it| it.identity.may(&it.image.security.acls, operation, resource))
        };
        let allowed = authorizer::operations_on(resource.0).iter().filter(is_allowed);
        allowed.fold(0, |bits, &operation| bits | 1 << operation as i32)
    }
}
