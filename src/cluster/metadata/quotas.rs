//! The client quotas in an image: whom each applies to, and what it limits.

use std::collections::BTreeMap;
use std::fmt;

/// What a quota is set on: a user, a client id, both, or an IP address.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QuotaEntity {
    pub(crate) user: Option<Who>,
    pub(crate) client: Option<Who>,
    pub(crate) ip: Option<Who>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Who {
    /// Kafka's `<default>`: every name that has no quota of its own.
    Default,
    Named(String),
}

/// The kinds of quota. [`QuotaType::name`] gives Kafka's name for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum QuotaType {
    Produce,
    Fetch,
    RequestTime,
    Mutations,
    Connections,
}

/// An entity's quotas. Each value is finite and above zero.
pub(crate) type Rates = BTreeMap<QuotaType, f64>;

impl QuotaEntity {
    /// Kafka's entity types.
    pub(crate) const TYPES: [&str; 3] = ["user", "client-id", "ip"];

    /// In the order of [`Self::TYPES`].
    pub(crate) fn parts(&self) -> [&Option<Who>; 3] {
        [&self.user, &self.client, &self.ip]
    }

    /// The type and name of each part that it has. The default has no name.
    pub(crate) fn named_parts(&self) -> impl Iterator<Item = (&'static str, Option<&str>)> {
        Self::TYPES.into_iter().zip(self.parts()).filter_map(|(kind, who)| match who.as_ref()? {
            Who::Default => Some((kind, None)),
            Who::Named(name) => Some((kind, Some(name.as_str()))),
        })
    }

    /// `None` if a type is unknown or comes twice.
    pub(crate) fn from_parts<'a>(
        parts: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Option<Self> {
        let mut found = [None, None, None];
        for (kind, name) in parts {
            let who = name.map_or(Who::Default, |name| Who::Named(name.to_owned()));
            let index = Self::TYPES.iter().position(|&known| known == kind)?;
            if found[index].is_some() {
                return None;
            }
            found[index] = Some(who);
        }
        let [user, client, ip] = found;
        Some(Self { user, client, ip })
    }
}

impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |(kind, name): (_, Option<_>)| format!("{kind} {}", name.unwrap_or("<default>"));
        f.write_str(&Vec::from_iter(self.named_parts().map(part)).join(", "))
    }
}

impl QuotaType {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Produce => "producer_byte_rate",
            Self::Fetch => "consumer_byte_rate",
            Self::RequestTime => "request_percentage",
            Self::Mutations => "controller_mutation_rate",
            Self::Connections => "connection_creation_rate",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let all =
            [Self::Produce, Self::Fetch, Self::RequestTime, Self::Mutations, Self::Connections];
        all.into_iter().find(|rate| rate.name() == name)
    }
}
