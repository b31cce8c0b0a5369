//! Decides by ACLs, as Kafka's `StandardAuthorizer` does: a denial beats any allowance.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Identity, Privilege, Resource};
use crate::cluster::metadata::Operation::{self, *};
use crate::cluster::metadata::{Acls, ResourceKind, Rule, Rules, WILDCARD};

const EVERY_USER: &str = "User:*";

pub(super) fn operations_on(kind: ResourceKind) -> &'static [Operation] {
    match kind {
        ResourceKind::Topic => {
            &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]
        }
        ResourceKind::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
        ResourceKind::Cluster => &[
            Create,
            Alter,
            Describe,
            ClusterAction,
            DescribeConfigs,
            AlterConfigs,
            IdempotentWrite,
        ],
        ResourceKind::TransactionalId => &[Write, Describe],
        ResourceKind::DelegationToken | ResourceKind::User => &[],
    }
}

/// An allowance brings the right to describe with it. A denial is of its own operation only.
fn bears_on(rule: &Rule, operation: Operation) -> bool {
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
        let (mut is_listed, mut is_allowed) = (false, false);
        for rules in acls.covering(resource.0, resource.1) {
            is_listed = true;
            for rule in self.own(rules).filter(|rule| bears_on(rule, operation)) {
                if !rule.allows {
                    return false;
                }
                is_allowed = true;
            }
        }
        is_allowed || (!is_listed && self.privilege == Privilege::ListedOrOpen)
    }

    pub(super) fn may_some(&self, acls: &Acls, operation: Operation, kind: ResourceKind) -> bool {
        // With a NUL at its end a name has no literal ACL of its own, but keeps its prefixes.
        let may =
            |name: &str, end| self.may(acls, operation, Resource(kind, &format!("{name}{end}")));
        may("", "\0")
            || [(false, ""), (true, "\0")].into_iter().any(|(is_prefix, end)| {
                let mut named = acls.named(kind, is_prefix);
                named.any(|(name, rules)| self.own(rules).next().is_some() && may(name, end))
            })
    }

    fn own<'a>(&'a self, rules: &'a Rules) -> impl Iterator<Item = &'a Rule> {
        let is_here = |host: &str| {
            host == WILDCARD
                || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical() == self.host)
                || host.parse::<IpNet>().is_ok_and(|range| range.contains(&self.host))
        };
        let named =
            [self.principal.as_str(), EVERY_USER].into_iter().filter_map(|it| rules.get(it));
        named.flatten().filter(move |rule| is_here(&rule.host))
    }
}
