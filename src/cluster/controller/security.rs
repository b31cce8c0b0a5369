//! Changes SCRAM users, ACLs and quotas.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::MetadataDelta;
use crate::cluster::metadata::{
    Acl, CLUSTER_NAME, QuotaEntity, QuotaType, Rates, Record, ResourceType, SecurityRecord, Who,
};
use crate::security::scram::{Credential, DecoyKey, Hash};

// A snapshot of the whole image travels in one frame. These limits keep it well within that.
const MAX_ACL_BYTES: usize = 16 << 20;
const MAX_USERS: usize = 50_000;
const MAX_QUOTAS: usize = 50_000;
pub(super) const MAX_NAME_BYTES: usize = 1024;
/// The metadata level from which nodes know [`SecurityRecord::DecoyKey`].
const DECOY_KEY_LEVEL: u32 = 2;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum SecurityError {
    #[error("{0}")]
    Request(&'static str),
    #[error("{0}")]
    Unacceptable(&'static str),
    #[error("The SCRAM mechanism is unknown.")]
    UnknownMechanism,
    #[error("The user has no such credential.")]
    NoCredential,
    #[error("The request names this user more than once.")]
    RepeatedUser,
    #[error("The cluster has as many {0} as it can hold.")]
    TooMany(&'static str),
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), SecurityError> {
    if holds { Ok(()) } else { Err(SecurityError::Request(otherwise)) }
}

impl MetadataDelta {
    pub(super) fn push_security(&mut self, record: SecurityRecord) {
        self.push(Record::Security(record));
    }

    /// Gives the cluster its *decoy key*, once all nodes can read that record. SCRAM derives salts
    /// for unknown users from it, so that every broker gives the same one and a client cannot tell
    /// which users exist.
    pub(crate) fn ensure_decoy_key(&mut self, random: u128) {
        if self.image.level >= DECOY_KEY_LEVEL && self.image.security.users.decoy_key.is_none() {
            self.push_security(SecurityRecord::DecoyKey(DecoyKey::new(&random.to_be_bytes())));
        }
    }

    /// A `credential` of `None` deletes the existing one.
    pub(crate) fn set_credential(
        &mut self,
        user: &str,
        hash: Hash,
        credential: Option<Credential>,
    ) -> Result<(), SecurityError> {
        self.check_credential(user, hash, credential.as_ref())?;
        self.push_security(SecurityRecord::Credential(user.to_owned(), hash, credential));
        Ok(())
    }

    pub(crate) fn check_credential(
        &self,
        user: &str,
        hash: Hash,
        credential: Option<&Credential>,
    ) -> Result<(), SecurityError> {
        let users = &self.image.security.users;
        if user.is_empty() || user.len() > MAX_NAME_BYTES {
            return Err(SecurityError::Unacceptable("A user's name must have 1 to 1,024 bytes."));
        }
        if credential.is_none() && users.credential(user, hash).is_none() {
            return Err(SecurityError::NoCredential);
        }
        if users.by_name().len() >= MAX_USERS && !users.by_name().contains_key(user) {
            return Err(SecurityError::TooMany("users"));
        }
        Ok(())
    }

    pub(crate) fn create_acl(&mut self, acl: Acl) -> Result<(), SecurityError> {
        require(!acl.name.is_empty(), "The resource's name is empty.")?;
        require(
            acl.kind != ResourceType::Cluster || acl.name == CLUSTER_NAME,
            "The only valid name for the CLUSTER resource is kafka-cluster.",
        )?;
        require(acl.principal.contains(':'), "A principal has the form User:NAME.")?;
        require(!acl.rule.host.is_empty(), "The host is empty; * stands for all.")?;
        require(
            !acl.rule.host.contains('/') || is_range(&acl.rule.host),
            "A range of hosts has the form 10.0.0.0/8 or 2001:db8::/32.",
        )?;
        let texts = [&acl.name, &acl.principal, &acl.rule.host];
        require(texts.iter().all(|text| text.len() <= i16::MAX as usize), "A name is too long.")?;
        let acls = &self.image.security.acls;
        if acls.contains(&acl) {
            return Ok(());
        }
        if acls.bytes() + acl.bytes() > MAX_ACL_BYTES {
            return Err(SecurityError::TooMany("ACLs"));
        }
        self.push_security(SecurityRecord::Acl(acl));
        Ok(())
    }

    pub(crate) fn delete_acl(&mut self, acl: &Acl) {
        if self.image.security.acls.contains(acl) {
            self.push_security(SecurityRecord::RemoveAcl(acl.clone()));
        }
    }

    /// Gives `entity` these rates, and no others.
    pub(super) fn replace_quotas(
        &mut self,
        entity: &QuotaEntity,
        rates: &Rates,
    ) -> Result<(), SecurityError> {
        let current = self.image.security.quotas.get(entity).into_iter().flatten();
        let kinds = BTreeSet::from_iter(current.chain(rates).map(|(&kind, _)| kind));
        let edits = kinds.into_iter().map(|kind| (kind.name(), rates.get(&kind).copied()));
        self.edit_quotas(entity.clone(), &Vec::from_iter(edits))
    }

    /// Sets each named rate, or with `None` removes it.
    pub(crate) fn edit_quotas(
        &mut self,
        entity: QuotaEntity,
        edits: &[(&str, Option<f64>)],
    ) -> Result<(), SecurityError> {
        let entity = check_entity(entity)?;
        let quotas = &self.image.security.quotas;
        let current = quotas.get(&entity).cloned().unwrap_or_default();
        let mut rates = current.clone();
        let names = BTreeSet::from_iter(edits.iter().map(|(name, _)| name));
        require(names.len() == edits.len(), "The request names a quota more than once.")?;
        for &(name, value) in edits {
            // An address has only a connection rate, and nothing else has that.
            let rate = QuotaType::named(name)
                .filter(|&it| (it == QuotaType::Connections) == entity.ip.is_some());
            match (rate, value) {
                (Some(rate), Some(value)) => {
                    rates.insert(rate, check_quota_value(rate, value)?);
                }
                (Some(rate), None) => {
                    rates.remove(&rate);
                }
                (None, value) => require(value.is_none(), "This entity has no such quota.")?,
            }
        }
        if rates == current {
            return Ok(());
        }
        if current.is_empty() && quotas.len() >= MAX_QUOTAS {
            return Err(SecurityError::TooMany("quotas"));
        }
        self.push_security(SecurityRecord::Quotas(entity, rates));
        Ok(())
    }
}

/// Whether `text` is a range of addresses in CIDR notation. An IPv4 range in its IPv6-mapped form
/// is refused, since clients are known by their plain IPv4 address and none would match.
fn is_range(text: &str) -> bool {
    text.parse::<IpNet>().is_ok_and(|range| range.addr().to_canonical() == range.addr())
}

/// Also gives an IP address its canonical spelling, which is the one that a connection looks up.
fn check_entity(mut entity: QuotaEntity) -> Result<QuotaEntity, SecurityError> {
    let is_client = entity.user.is_some() || entity.client.is_some();
    require(is_client != entity.ip.is_some(), "Name a user, a client id, both, or else an ip.")?;
    let fits = entity
        .named_parts()
        .filter_map(|(_, name)| name)
        .all(|name| (1..=MAX_NAME_BYTES).contains(&name.len()));
    require(fits, "An entity's name must have 1 to 1,024 bytes.")?;
    if let Some(Who::Named(ip)) = &mut entity.ip {
        let parsed = ip
            .parse::<IpAddr>()
            .map_err(|_| SecurityError::Request("The ip is not an IP address."))?;
        *ip = parsed.to_canonical().to_string();
    }
    Ok(entity)
}

fn check_quota_value(rate: QuotaType, value: f64) -> Result<f64, SecurityError> {
    require(value.is_finite() && value > 0.0, "A quota must be a number above 0.")?;
    let max_integer = match rate {
        QuotaType::Produce | QuotaType::Fetch => i64::MAX as f64,
        QuotaType::Connections => i32::MAX.into(),
        QuotaType::RequestTime | QuotaType::Mutations => return Ok(value),
    };
    require(
        value.fract() == 0.0 && value <= max_integer,
        "This quota must be an integer in range.",
    )?;
    Ok(value)
}
