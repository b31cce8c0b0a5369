//! Delegation tokens (KIP-48): what the cluster stores of them, and how one is recognised.
//!
//! A token is an id and an *HMAC*, which is derived from the id with `delegation.token.secret.key`.
//! A client logs in by SCRAM with the id as its name and the HMAC, in Base64, as its password.
//!
//! Invariant: the metadata holds neither the key nor an HMAC. A token counts only on a node whose
//! key gives the HMAC that it was made with.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
use imbl::OrdMap;

use super::scram::{Credential, Hash};
use crate::base::types::Timestamp;
use crate::config::Secret;

/// This is also the stored form. Users are named without `User:`.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct DelegationToken {
    #[prost(string, tag = "1")]
    pub(crate) id: String,
    /// The user whom the token logs in as.
    #[prost(string, tag = "2")]
    pub(crate) owner: String,
    /// The user who created it (KIP-373).
    #[prost(string, tag = "3")]
    pub(crate) requester: String,
    /// The users who may renew or expire it, besides its owner.
    #[prost(string, repeated, tag = "4")]
    pub(crate) renewers: Vec<String>,
    #[prost(int64, tag = "5")]
    pub(crate) issue_time_ms: i64,
    /// Never later than `max_time_ms`.
    #[prost(int64, tag = "6")]
    pub(crate) expiry_time_ms: i64,
    #[prost(int64, tag = "7")]
    pub(crate) max_time_ms: i64,
    #[prost(message, required, tag = "8")]
    pub(crate) verifiers: Verifiers,
}

/// What can recognise a token's HMAC, but not reveal it.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Verifiers {
    #[prost(bytes, tag = "1")]
    hmac_digest: Vec<u8>,
    #[prost(message, required, tag = "2")]
    scram_sha_256: Credential,
    #[prost(message, required, tag = "3")]
    scram_sha_512: Credential,
}

/// The cluster's tokens, including those that have expired and are not yet deleted. Cloning is
/// cheap.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tokens(OrdMap<String, Arc<DelegationToken>>);

pub(crate) fn hmac_of(key: &Secret, id: &str) -> Vec<u8> {
    Hash::Sha512.hmac(key.reveal().as_bytes(), id.as_bytes())
}

impl Verifiers {
    /// This takes milliseconds of CPU, once, so that a login with the token does not.
    pub(crate) fn new(hmac: &[u8]) -> Self {
        let password = Secret::new(BASE64_STANDARD.encode(hmac));
        Self {
            hmac_digest: Hash::Sha256.digest(hmac),
            scram_sha_256: Credential::from_password(Hash::Sha256, &password),
            scram_sha_512: Credential::from_password(Hash::Sha512, &password),
        }
    }
}

impl DelegationToken {
    /// `None` if the token was made with another key.
    pub(crate) fn hmac(&self, key: &Secret) -> Option<Vec<u8>> {
        let hmac = hmac_of(key, &self.id);
        (Hash::Sha256.digest(&hmac) == self.verifiers.hmac_digest).then_some(hmac)
    }

    /// `None` once the token has expired.
    pub(crate) fn time_left(&self, now: Timestamp) -> Option<Duration> {
        u64::try_from(self.expiry_time_ms.saturating_sub(now.0)).ok().map(Duration::from_millis)
    }

    pub(super) fn credential(&self, hash: Hash) -> &Credential {
        match hash {
            Hash::Sha256 => &self.verifiers.scram_sha_256,
            Hash::Sha512 => &self.verifiers.scram_sha_512,
        }
    }
}

impl Tokens {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &DelegationToken> {
        self.0.values().map(Arc::as_ref)
    }

    pub(super) fn by_id(&self, key: &Secret, id: &str) -> Option<&DelegationToken> {
        self.0.get(id).map(Arc::as_ref).filter(|token| token.hmac(key).is_some())
    }

    /// This compares digests, so its timing reveals nothing of a real HMAC.
    pub(crate) fn by_hmac(&self, key: &Secret, hmac: &[u8]) -> Option<&DelegationToken> {
        let digest = Hash::Sha256.digest(hmac);
        self.by_id(key, &self.iter().find(|token| token.verifiers.hmac_digest == digest)?.id)
    }

    pub(crate) fn set(&mut self, token: DelegationToken) {
        self.0.insert(token.id.clone(), Arc::new(token));
    }

    pub(crate) fn remove(&mut self, id: &str) {
        self.0.remove(id);
    }
}
