//! The ACLs of an image, indexed by the resources that they apply to.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use imbl::OrdMap;

/// The numbers are Kafka's, here and below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum ResourceKind {
    Topic = 2,
    Group = 3,
    Cluster = 4,
    TransactionalId = 5,
    DelegationToken = 6,
    User = 7,
}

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

/// The name of the one resource of its kind.
pub(crate) const CLUSTER_NAME: &str = "kafka-cluster";
/// As a literal name, a principal's name or a host, this stands for all.
pub(crate) const WILDCARD: &str = "*";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Acl {
    pub(crate) kind: ResourceKind,
    pub(crate) is_prefix: bool,
    pub(crate) name: String,
    pub(crate) principal: String,
    pub(crate) rule: Rule,
}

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
    /// By kind and whether the names are prefixes, then by name.
    index: OrdMap<(ResourceKind, bool), OrdMap<String, Arc<Rules>>>,
    bytes: usize,
}

impl Acl {
    /// About what it takes to store.
    pub(crate) fn bytes(&self) -> usize {
        self.name.len() + self.principal.len() + self.rule.host.len() + 24
    }

    /// Whether its pattern covers the resource of its kind with this name.
    pub(crate) fn covers(&self, name: &str) -> bool {
        match self.is_prefix {
            true => name.starts_with(&self.name),
            false => self.name == name || self.name == WILDCARD,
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

    /// Cheap, and so perhaps false for equal ones.
    pub(crate) fn is_copy_of(&self, other: &Self) -> bool {
        (self.bytes, other.bytes) == (0, 0) || self.index.ptr_eq(&other.index)
    }

    pub(crate) fn contains(&self, acl: &Acl) -> bool {
        let rules = self.index.get(&(acl.kind, acl.is_prefix)).and_then(|all| all.get(&acl.name));
        rules.and_then(|it| it.get(&acl.principal)).is_some_and(|own| own.contains(&acl.rule))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Acl> {
        self.index.iter().flat_map(|(&(kind, is_prefix), names)| {
            names.iter().flat_map(move |(name, rules)| {
                rules.iter().flat_map(move |(principal, own)| {
                    own.iter().cloned().map(move |rule| Acl {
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

    pub(crate) fn named(
        &self,
        kind: ResourceKind,
        is_prefix: bool,
    ) -> impl Iterator<Item = (&String, &Arc<Rules>)> {
        self.index.get(&(kind, is_prefix)).into_iter().flatten()
    }

    /// The rules of every pattern that covers a resource.
    pub(crate) fn covering<'a>(
        &'a self,
        kind: ResourceKind,
        name: &'a str,
    ) -> impl Iterator<Item = &'a Rules> {
        let literals = self.index.get(&(kind, false));
        let literal = [name, WILDCARD].into_iter().filter_map(move |name| literals?.get(name));
        let (prefixes, mut rest) = (self.index.get(&(kind, true)), name);
        // The greatest key up to `rest` either is a prefix of it, or shows how much of it can be.
        let prefixed = std::iter::from_fn(move || {
            while !rest.is_empty() {
                let (key, rules) = prefixes?.get_prev(rest)?;
                let shared = key.bytes().zip(rest.bytes()).take_while(|(a, b)| a == b).count();
                let is_prefix = shared == key.len();
                rest = &rest[..rest.floor_char_boundary(shared.saturating_sub(is_prefix.into()))];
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
        let own = rules.entry(acl.principal.clone()).or_default();
        if is_present {
            own.insert(acl.rule);
            return;
        }
        own.remove(&acl.rule);
        if own.is_empty() {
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
