//! A Kerberos key, and what it encrypts and signs.

use anyhow::{anyhow, bail, ensure};
use picky_asn1::wrapper::OctetStringAsn1;
use picky_krb::crypto::CipherSuite;
use picky_krb::data_types::{Checksum, EncryptedData, EncryptionKey};
use serde::Serialize;

use super::wire::{absent, encode, integer, number};
use crate::security::random_bytes;

/// The encryption types that klamm has, strongest first.
pub(super) const ENCRYPTION_TYPES: [u32; 2] = [AES_256, AES_128];
pub(super) const ENCRYPTION_TYPE_NAMES: &str = "aes256-cts-hmac-sha1-96 or aes128-cts-hmac-sha1-96";
const AES_256: u32 = 18;
const AES_128: u32 = 17;

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub(super) struct Key {
    suite: CipherSuite,
    bytes: Vec<u8>,
}

fn suite(encryption_type: u32) -> anyhow::Result<CipherSuite> {
    let name = match encryption_type {
        AES_256 => return Ok(CipherSuite::Aes256CtsHmacSha196),
        AES_128 => return Ok(CipherSuite::Aes128CtsHmacSha196),
        16 => "des3-cbc-sha1".to_owned(),
        19 => "aes128-cts-hmac-sha256-128".to_owned(),
        20 => "aes256-cts-hmac-sha384-192".to_owned(),
        23 => "rc4-hmac".to_owned(),
        other => format!("number {other}"),
    };
    bail!(
        "klamm does not have the encryption type {name}; give the service's principal only keys of \
         {ENCRYPTION_TYPE_NAMES}"
    )
}

/// Fails unless klamm has the encryption type of `data`, which it returns.
pub(super) fn encryption_type_of(data: &EncryptedData) -> anyhow::Result<u32> {
    Ok(u32::from(&suite(number(&data.etype))?))
}

impl Key {
    pub(super) fn new(encryption_type: u32, bytes: &[u8]) -> anyhow::Result<Self> {
        let suite = suite(encryption_type)?;
        ensure!(bytes.len() == suite.cipher().key_size(), "a key has the wrong length");
        Ok(Self { suite, bytes: bytes.to_vec() })
    }

    /// A new key of the same type.
    pub(super) fn fresh(&self) -> Self {
        Self { suite: self.suite.clone(), bytes: random_bytes::<32>()[..self.bytes.len()].to_vec() }
    }

    pub(super) fn encryption_type(&self) -> u32 {
        u32::from(&self.suite)
    }

    pub(super) fn from_wire(key: &EncryptionKey) -> anyhow::Result<Self> {
        Self::new(number(&key.key_type), &key.key_value)
    }

    pub(super) fn to_wire(&self) -> EncryptionKey {
        EncryptionKey {
            key_type: integer(self.encryption_type()).into(),
            key_value: OctetStringAsn1(self.bytes.clone()).into(),
        }
    }

    /// `usage` is the number that RFC 4120 gives to this kind of message.
    pub(super) fn encrypt(
        &self,
        usage: i32,
        message: &impl Serialize,
    ) -> anyhow::Result<EncryptedData> {
        let encrypted = self.suite.cipher().encrypt(&self.bytes, usage, &encode(message)?)?;
        Ok(EncryptedData {
            etype: integer(self.encryption_type()).into(),
            kvno: absent(),
            cipher: OctetStringAsn1(encrypted).into(),
        })
    }

    /// `None` if `data` was encrypted with another key, or has been changed.
    pub(super) fn decrypt(&self, usage: i32, data: &EncryptedData) -> Option<Vec<u8>> {
        self.suite.cipher().decrypt(&self.bytes, usage, &data.cipher).ok()
    }

    pub(super) fn sign(&self, usage: i32, data: &[u8]) -> anyhow::Result<Vec<u8>> {
        let hasher = self.suite.cipher().checksum_type().hasher();
        hasher.checksum(&self.bytes, usage, data).map_err(|error| anyhow!("cannot sign: {error}"))
    }

    pub(super) fn checksum(&self, usage: i32, data: &[u8]) -> anyhow::Result<Checksum> {
        Ok(Checksum {
            cksumtype: integer(self.suite.cipher().checksum_type().into()).into(),
            checksum: OctetStringAsn1(self.sign(usage, data)?).into(),
        })
    }
}
