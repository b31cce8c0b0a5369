//! Evaluates ACLs as Kafka's `StandardAuthorizer` does: any DENY beats any ALLOW.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Identity, Privilege, Resource};
use crate::cluster::metadata::Operation::{self, *};
use crate::cluster::metadata::{Acls, ResourceType, Rule, Rules, WILDCARD};

const EVERY_USER: &str = "User:*";

pub(super) fn operations_on(kind: ResourceType) -> &'static [Operation] {
    match kind {
        ResourceType::Topic => {
            &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]
        }
        ResourceType::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
        ResourceType::Cluster => &[
            Create,
            Alter,
            Describe,
            ClusterAction,
            DescribeConfigs,
            AlterConfigs,
            IdempotentWrite,
        ],
        ResourceType::TransactionalId => &[Write, Describe],
        ResourceType::DelegationToken | ResourceType::User => &[],
    }
}

/// Allowing an operation also allows describing the resource. Denying one denies nothing else.
fn applies_to(rule: &Rule, operation: Operation) -> bool {
    let implies = matches!(
        (rule.operation, operation),
        (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
    );
    rule.operation == All || rule.operation == operation || (rule.allows && implies)
}

impl Identity {
    pub(crate) fn may(&self, acls: &Acls, operation: Operation, resource: Resource<'_>) -> bool {
        if matches!(self.privilege, Privilege::SuperUser | Privilege::NoAuthorizer) {
            return true;
        }
        let mut has_any_acl = false;
        let mut is_allowed = false;
        for rules in acls.covering(resource.0, resource.1) {
            has_any_acl = true;
            for rule in self.rules_for_client(rules).filter(|rule| applies_to(rule, operation)) {
                if !rule.allows {
                    return false;
                }
                is_allowed = true;
            }
        }
        is_allowed || (!has_any_acl && self.privilege == Privilege::ListedOrOpen)
    }

    /// Whether the operation is allowed on at least one resource of this kind, like Kafka's
    /// `authorizeByResourceType`.
    pub(super) fn may_some(&self, acls: &Acls, operation: Operation, kind: ResourceType) -> bool {
        let may_use = |name: &str| self.may(acls, operation, Resource(kind, name));
        // A prefix followed by a NUL stands for any name under that prefix. It matches the prefixed
        // ACLs and the wildcard, but no literal ACL.
        let may_use_under = |prefix: &str| may_use(&format!("{prefix}\0"));
        let names_client = |rules: &Rules| self.rules_for_client(rules).next().is_some();
        may_use_under("")
            || acls.named(kind, false).any(|(name, rules)| names_client(rules) && may_use(name))
            || acls
                .named(kind, true)
                .any(|(name, rules)| names_client(rules) && may_use_under(name))
    }

    /// Those of `rules` that match this client's principal and host.
    fn rules_for_client<'a>(&'a self, rules: &'a Rules) -> impl Iterator<Item = &'a Rule> {
        let matches_host = |host: &str| {
            host == WILDCARD
                || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical() == self.host)
                || host.parse::<IpNet>().is_ok_and(|range| range.contains(&self.host))
        };
        let named =
            [self.principal.as_str(), EVERY_USER].into_iter().filter_map(|it| rules.get(it));
        named.flatten().filter(move |rule| matches_host(&rule.host))
    }
}
