//! SCRAM (RFC 5802): what is stored for a user, and both sides of the exchange.
//!
//! As in Kafka, names and passwords are not normalised (no SASLprep), and there is no channel
//! binding.

mod decoy;
mod exchange;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use imbl::OrdMap;
use ring::{digest, hmac, pbkdf2};

use crate::config::{Mechanism, Secret};
pub(crate) use decoy::DecoyKey;
use decoy::Shapes;
pub(crate) use exchange::Client;
pub(super) use exchange::{Challenge, Hello};

/// The iteration counts that Kafka allows.
pub(crate) const ITERATIONS: RangeInclusive<u32> = 4096..=16384;
const OWN_SALT_BYTES: usize = 24;

/// The numbers are those of Kafka's admin API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum Hash {
    Sha256 = 1,
    Sha512 = 2,
}

/// What the cluster stores for a user and a hash. It can verify a password, but not reveal it.
#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub(crate) struct Credential {
    #[prost(bytes, tag = "1")]
    pub(super) salt: Vec<u8>,
    #[prost(uint32, tag = "2")]
    pub(crate) iterations: u32,
    #[prost(bytes, tag = "3")]
    stored_key: Vec<u8>,
    #[prost(bytes, tag = "4")]
    server_key: Vec<u8>,
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

/// The users that the cluster has stored. Cloning is cheap.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Users {
    by_name: OrdMap<String, BTreeMap<Hash, Credential>>,
    has_begun: bool,
    /// The forms of the stored credentials, which decoys imitate.
    shapes: Shapes,
    /// `None` until every node is new enough to read the metadata record that holds this key.
    pub(crate) decoy_key: Option<DecoyKey>,
    pub(crate) tokens: super::delegation::Tokens,
}

impl Users {
    /// Whether a user was ever stored.
    pub(crate) fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub(crate) fn by_name(&self) -> &OrdMap<String, BTreeMap<Hash, Credential>> {
        &self.by_name
    }

    pub(crate) fn credential(&self, user: &str, hash: Hash) -> Option<&Credential> {
        self.by_name.get(user)?.get(&hash)
    }

    /// The salt and the iterations to challenge `user` with, who need not exist. `fallback_key` is
    /// used until the cluster has a decoy key.
    pub(super) fn salt_of(
        &self,
        user: &str,
        hash: Hash,
        fallback_key: &DecoyKey,
    ) -> (Vec<u8>, u32) {
        // The decoy is computed for a stored user too, so that both answers take the same time.
        let decoy = self.shapes.decoy(self.decoy_key.as_ref().unwrap_or(fallback_key), hash, user);
        match self.credential(user, hash) {
            Some(stored) => (stored.salt.clone(), stored.iterations),
            None => decoy,
        }
    }

    pub(crate) fn set(&mut self, user: String, hash: Hash, credential: Option<Credential>) {
        self.has_begun = true;
        let mut own = self.by_name.remove(&user).unwrap_or_default();
        if let Some(old) = own.remove(&hash) {
            self.shapes.remove(hash, &old);
        }
        if let Some(new) = credential {
            self.shapes.add(hash, &new);
            own.insert(hash, new);
        }
        if !own.is_empty() {
            self.by_name.insert(user, own);
        }
    }
}

impl Hash {
    pub(crate) const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub(crate) fn of(mechanism: Mechanism) -> Option<Self> {
        Self::ALL.into_iter().find(|hash| hash.mechanism() == mechanism)
    }

    pub(crate) fn mechanism(self) -> Mechanism {
        match self {
            Self::Sha256 => Mechanism::ScramSha256,
            Self::Sha512 => Mechanism::ScramSha512,
        }
    }

    fn output_bytes(self) -> usize {
        self.algorithm().digest_algorithm().output_len()
    }

    fn algorithm(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }

    pub(super) fn hmac(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithm(), key), message).as_ref().to_vec()
    }

    pub(super) fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithm().digest_algorithm(), bytes).as_ref().to_vec()
    }

    /// SCRAM's SaltedPassword. This takes milliseconds of CPU, by design.
    pub(crate) fn salted(self, password: &Secret, salt: &[u8], iterations: u32) -> Vec<u8> {
        let algorithm = match self {
            Self::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
            Self::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
        };
        let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        let mut salted = vec![0; self.output_bytes()];
        pbkdf2::derive(algorithm, iterations, salt, password.reveal().as_bytes(), &mut salted);
        salted
    }
}

impl Credential {
    /// From the salted password that an admin client sends in AlterUserScramCredentials.
    pub(crate) fn from_salted(hash: Hash, salted: &[u8], salt: &[u8], iterations: u32) -> Self {
        Self {
            salt: salt.to_vec(),
            iterations,
            stored_key: hash.digest(&hash.hmac(salted, b"Client Key")),
            server_key: hash.hmac(salted, b"Server Key"),
        }
    }

    /// From a password, with a new random salt.
    pub(crate) fn from_password(hash: Hash, password: &Secret) -> Self {
        Self::derive(hash, password, &super::random_bytes::<OWN_SALT_BYTES>(), *ITERATIONS.start())
    }

    pub(super) fn derive(hash: Hash, password: &Secret, salt: &[u8], iterations: u32) -> Self {
        Self::from_salted(hash, &hash.salted(password, salt, iterations), salt, iterations)
    }
}
