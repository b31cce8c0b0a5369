//! SCRAM users, delegation tokens, ACLs and quotas: their part of the image, their records, and how
//! those are stored.

use std::collections::BTreeMap;

use anyhow::Context;
use imbl::OrdMap;
use prost::{Message, Oneof};

use super::{Acl, Acls, QuotaEntity, QuotaType, Rates, Rule};
use crate::security::delegation::DelegationToken;
use crate::security::scram::{Credential, DecoyKey, Hash, Users};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Security {
    pub(crate) users: Users,
    pub(crate) acls: Acls,
    pub(crate) quotas: OrdMap<QuotaEntity, Rates>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SecurityRecord {
    /// Sets a user's credential for one hash, or with `None` removes it.
    Credential(String, Hash, Option<Credential>),
    Acl(Acl),
    RemoveAcl(Acl),
    /// All the quotas of an entity.
    Quotas(QuotaEntity, Rates),
    /// The key from which SCRAM derives salts for unknown users. From metadata level 2 on.
    DecoyKey(DecoyKey),
    /// A new delegation token, or one with a new expiry time. From metadata level 2 on.
    Token(Box<DelegationToken>),
    /// By the token's id.
    RemoveToken(String),
}

impl Security {
    pub(super) fn apply(&mut self, record: SecurityRecord) {
        match record {
            SecurityRecord::Credential(user, hash, new) => self.users.set(user, hash, new),
            SecurityRecord::Acl(acl) => self.acls.set(acl, true),
            SecurityRecord::RemoveAcl(acl) => self.acls.set(acl, false),
            SecurityRecord::Quotas(entity, rates) if rates.is_empty() => {
                self.quotas.remove(&entity);
            }
            SecurityRecord::Quotas(entity, rates) => {
                self.quotas.insert(entity, rates);
            }
            SecurityRecord::DecoyKey(key) => self.users.decoy_key = Some(key),
            SecurityRecord::Token(token) => self.users.tokens.set(*token),
            SecurityRecord::RemoveToken(id) => self.users.tokens.remove(&id),
        }
    }

    pub(super) fn to_records(&self) -> Vec<SecurityRecord> {
        let mut records = Vec::new();
        // A snapshot must show that there have been users, even if all are deleted. Otherwise
        // `sasl.scram.initial.users` would be created again. Any credential record shows that, so
        // this one removes a user who cannot exist.
        if self.users.has_begun() {
            records.push(SecurityRecord::Credential(String::new(), Hash::Sha256, None));
        }
        for (user, credentials) in self.users.by_name() {
            records.extend(credentials.iter().map(|(&hash, credential)| {
                SecurityRecord::Credential(user.clone(), hash, Some(credential.clone()))
            }));
        }
        records.extend(self.users.decoy_key.clone().map(SecurityRecord::DecoyKey));
        records.extend(self.users.tokens.iter().cloned().map(Box::new).map(SecurityRecord::Token));
        records.extend(self.acls.iter().map(SecurityRecord::Acl));
        let quotas = self.quotas.clone().into_iter();
        records.extend(quotas.map(|(entity, rates)| SecurityRecord::Quotas(entity, rates)));
        records
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct StoredSecurity {
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4, 5, 6, 7")]
    kind: Option<Kind>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Kind {
    #[prost(message, tag = "1")]
    Credential(StoredCredential),
    #[prost(message, tag = "2")]
    Acl(StoredAcl),
    #[prost(message, tag = "3")]
    RemoveAcl(StoredAcl),
    #[prost(message, tag = "4")]
    Quotas(StoredQuotas),
    #[prost(message, tag = "5")]
    DecoyKey(DecoyKey),
    #[prost(message, tag = "6")]
    Token(Box<DelegationToken>),
    #[prost(string, tag = "7")]
    RemoveToken(String),
}

#[derive(Clone, PartialEq, Message)]
struct StoredCredential {
    #[prost(string, tag = "1")]
    user: String,
    #[prost(int32, tag = "2")]
    hash: i32,
    #[prost(message, optional, tag = "3")]
    credential: Option<Credential>,
}

#[derive(Clone, PartialEq, Message)]
struct StoredAcl {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(bool, tag = "2")]
    is_prefix: bool,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(string, tag = "4")]
    principal: String,
    #[prost(string, tag = "5")]
    host: String,
    #[prost(int32, tag = "6")]
    operation: i32,
    #[prost(bool, tag = "7")]
    allows: bool,
}

#[derive(Clone, PartialEq, Message)]
struct StoredQuotas {
    /// The name for each entity type. An empty name stands for the default entity.
    #[prost(btree_map = "string, string", tag = "1")]
    entity: BTreeMap<String, String>,
    #[prost(btree_map = "string, double", tag = "2")]
    rates: BTreeMap<String, f64>,
}

impl From<SecurityRecord> for StoredSecurity {
    fn from(record: SecurityRecord) -> Self {
        let store = |Acl { kind, is_prefix, name, principal, rule }| StoredAcl {
            kind: kind.into(),
            is_prefix,
            name,
            principal,
            host: rule.host,
            operation: rule.operation.into(),
            allows: rule.allows,
        };
        let kind = match record {
            SecurityRecord::Credential(user, hash, credential) => {
                Kind::Credential(StoredCredential { user, hash: hash.into(), credential })
            }
            SecurityRecord::Acl(acl) => Kind::Acl(store(acl)),
            SecurityRecord::RemoveAcl(acl) => Kind::RemoveAcl(store(acl)),
            SecurityRecord::Quotas(entity, rates) => Kind::Quotas(StoredQuotas {
                entity: (entity.named_parts())
                    .map(|(kind, name)| (kind.into(), name.unwrap_or_default().into()))
                    .collect(),
                rates: rates.into_iter().map(|(rate, value)| (rate.name().into(), value)).collect(),
            }),
            SecurityRecord::DecoyKey(key) => Kind::DecoyKey(key),
            SecurityRecord::Token(token) => Kind::Token(token),
            SecurityRecord::RemoveToken(id) => Kind::RemoveToken(id),
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<StoredSecurity> for SecurityRecord {
    type Error = anyhow::Error;

    fn try_from(stored: StoredSecurity) -> anyhow::Result<Self> {
        let load = |StoredAcl { kind, is_prefix, name, principal, host, operation, allows }| {
            let rule = Rule { host, operation: operation.try_into()?, allows };
            anyhow::Ok(Acl { kind: kind.try_into()?, is_prefix, name, principal, rule })
        };
        Ok(match stored.kind.context("a security record is of an unknown kind")? {
            Kind::Credential(StoredCredential { user, hash, credential }) => {
                Self::Credential(user, hash.try_into()?, credential)
            }
            Kind::Acl(acl) => Self::Acl(load(acl)?),
            Kind::RemoveAcl(acl) => Self::RemoveAcl(load(acl)?),
            Kind::Quotas(StoredQuotas { entity, rates }) => {
                let parts = entity.iter().map(|(kind, name)| {
                    (kind.as_str(), Some(name.as_str()).filter(|name| !name.is_empty()))
                });
                let rates =
                    rates.iter().map(|(name, &value)| Some((QuotaType::named(name)?, value)));
                let unknown = "a quota is of an unknown kind";
                let entity = QuotaEntity::from_parts(parts).context(unknown)?;
                let rates = rates.collect::<Option<Rates>>().context(unknown)?;
                Self::Quotas(entity, rates)
            }
            Kind::DecoyKey(key) => Self::DecoyKey(key),
            Kind::Token(token) => Self::Token(token),
            Kind::RemoveToken(id) => Self::RemoveToken(id),
        })
    }
}
