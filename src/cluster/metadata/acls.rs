//! The ACLs of an image, indexed by the resources that they apply to.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use imbl::OrdMap;

/// Kafka's ResourceType, with its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum ResourceType {
    Topic = 2,
    Group = 3,
    Cluster = 4,
    TransactionalId = 5,
    DelegationToken = 6,
    User = 7,
}

/// Kafka's AclOperation, with its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum Operation {
    All = 2,
    Read = 3,
    Write = 4,
    Create = 5,
    Delete = 6,
    Alter = 7,
    Describe = 8,
    ClusterAction = 9,
    DescribeConfigs = 10,
    AlterConfigs = 11,
    IdempotentWrite = 12,
    CreateTokens = 13,
    DescribeTokens = 14,
    TwoPhaseCommit = 15,
}

/// The name of the only resource of the kind `Cluster`.
pub(crate) const CLUSTER_NAME: &str = "kafka-cluster";
/// The ACLs of a schema registry's subject are those of a topic with this before the subject's name.
/// Kafka's tools know no other kind of resource, and no real topic has a slash in its name.
pub(crate) const SUBJECT_PREFIX: &str = "/subjects/";
/// Matches everything, as a literal resource name, a principal's name or a host.
pub(crate) const WILDCARD: &str = "*";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Acl {
    pub(crate) kind: ResourceType,
    pub(crate) is_prefix: bool,
    pub(crate) name: String,
    pub(crate) principal: String,
    pub(crate) rule: Rule,
}

/// The part of an ACL that is left when its resource pattern and its principal are known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rule {
    pub(crate) host: String,
    pub(crate) operation: Operation,
    pub(crate) allows: bool,
}

/// The rules on one name or prefix, by principal. Never empty.
pub(crate) type Rules = BTreeMap<String, BTreeSet<Rule>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Acls {
    /// The first key is the kind of resource, and whether the pattern is a prefix. The second is
    /// the name or prefix.
    index: OrdMap<(ResourceType, bool), OrdMap<String, Arc<Rules>>>,
    bytes: usize,
}

impl Acl {
    /// Roughly how many bytes this ACL takes in a record.
    pub(crate) fn bytes(&self) -> usize {
        self.name.len() + self.principal.len() + self.rule.host.len() + 24
    }

    /// Whether this ACL's pattern matches the resource called `name`. The caller checks the kind.
    pub(crate) fn covers(&self, name: &str) -> bool {
        if self.is_prefix {
            name.starts_with(&self.name)
        } else {
            self.name == name || self.name == WILDCARD
        }
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, name, principal, rule: Rule { host, operation, allows }, .. } = self;
        let verb = if *allows { "allow" } else { "deny" };
        let pattern = if self.is_prefix { "prefixed" } else { "literal" };
        write!(f, "{verb} {principal} from {host} {operation:?} on {pattern} {kind:?}:{name}")
    }
}

impl Acls {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// A cheap test that nothing has changed. It compares pointers, so it can be false for equal
    /// sets of ACLs.
    pub(crate) fn is_copy_of(&self, other: &Self) -> bool {
        (self.bytes, other.bytes) == (0, 0) || self.index.ptr_eq(&other.index)
    }

    pub(crate) fn contains(&self, acl: &Acl) -> bool {
        let rules = self.index.get(&(acl.kind, acl.is_prefix)).and_then(|all| all.get(&acl.name));
        rules
            .and_then(|it| it.get(&acl.principal))
            .is_some_and(|of_principal| of_principal.contains(&acl.rule))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Acl> {
        self.index.iter().flat_map(|(&(kind, is_prefix), names)| {
            names.iter().flat_map(move |(name, rules)| {
                rules.iter().flat_map(move |(principal, of_principal)| {
                    of_principal.iter().cloned().map(move |rule| Acl {
                        kind,
                        is_prefix,
                        name: name.clone(),
                        principal: principal.clone(),
                        rule,
                    })
                })
            })
        })
    }

    /// The literal or prefixed patterns for one kind of resource, each with its rules.
    pub(crate) fn named(
        &self,
        kind: ResourceType,
        is_prefix: bool,
    ) -> impl Iterator<Item = (&String, &Arc<Rules>)> {
        self.index.get(&(kind, is_prefix)).into_iter().flatten()
    }

    /// The rules of every pattern that covers a resource.
    pub(crate) fn covering<'a>(
        &'a self,
        kind: ResourceType,
        name: &'a str,
    ) -> impl Iterator<Item = &'a Rules> {
        let literals = self.index.get(&(kind, false));
        let literal = [name, WILDCARD].into_iter().filter_map(move |name| literals?.get(name));
        let prefixes = self.index.get(&(kind, true));
        let mut rest = name;
        // Find the matching prefixes, longest first, without a scan. Take the greatest key that is
        // not above `rest`. If it is a prefix of `rest`, yield it and look for shorter ones. If
        // not, no matching prefix is longer than what the two have in common, so cut `rest` to
        // that.
        let prefixed = std::iter::from_fn(move || {
            while !rest.is_empty() {
                let (key, rules) = prefixes?.get_prev(rest)?;
                let common = key.bytes().zip(rest.bytes()).take_while(|(a, b)| a == b).count();
                let is_prefix = common == key.len();
                rest = &rest[..rest.floor_char_boundary(common.saturating_sub(is_prefix.into()))];
                if is_prefix {
                    return Some(rules);
                }
            }
            None
        });
        literal.chain(prefixed).map(|rules| &**rules)
    }

    pub(super) fn set(&mut self, acl: Acl, is_present: bool) {
        if self.contains(&acl) == is_present {
            return;
        }
        self.bytes = if is_present { self.bytes + acl.bytes() } else { self.bytes - acl.bytes() };
        let names = self.index.entry((acl.kind, acl.is_prefix)).or_default();
        let rules = Arc::make_mut(names.entry(acl.name.clone()).or_default());
        let of_principal = rules.entry(acl.principal.clone()).or_default();
        if is_present {
            of_principal.insert(acl.rule);
            return;
        }
        of_principal.remove(&acl.rule);
        if of_principal.is_empty() {
            rules.remove(&acl.principal);
        }
        if rules.is_empty() {
            names.remove(&acl.name);
        }
        if names.is_empty() {
            self.index.remove(&(acl.kind, acl.is_prefix));
        }
    }
}
