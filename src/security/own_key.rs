//! Makes a keystore's private key ready to sign handshakes, or says why it cannot.
//!
//! rustls can do this too, but it refuses certificates of X.509 version 1 and Java's EC keys.

use anyhow::{Context, anyhow, ensure};
use pkcs8::PrivateKeyInfoRef;
use pkcs8::der::{Decode, Encode};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::CertifiedKey;
use sec1::EcPrivateKey;
use x509_parser::oid_registry::{OID_EC_P256, OID_NIST_EC_P384};
use x509_parser::public_key::PublicKey;
use x509_parser::x509::SubjectPublicKeyInfo;

use super::keystore::KeyPair;
use super::trust::parse;

const MISMATCH: &str = "the private key does not belong to the first certificate";

pub(super) fn certified(keys: KeyPair, provider: &CryptoProvider) -> anyhow::Result<CertifiedKey> {
    let KeyPair { chain, key } = keys;
    let first = chain.first().context("its key has no certificate")?;
    let first = parse(first).map_err(|_| anyhow!("its first certificate is damaged"))?;
    let public = first.public_key();

    let key = with_public_point(&key, public).unwrap_or(key);
    let key = provider.key_provider.load_private_key(key).map_err(|_| match unsupported(public) {
        Some(kind) => anyhow!(
            "its key is {kind}. klamm needs an RSA key of 2048 to 4096 bits, or a P-256, P-384 or \
             Ed25519 key, such as `keytool -genkeypair -keyalg RSA -keysize 3072` makes"
        ),
        None => anyhow!("{MISMATCH}, or it is damaged"),
    })?;
    ensure!(key.public_key().is_some_and(|own| own.as_ref() == public.raw), MISMATCH);
    Ok(CertifiedKey::new(chain, key))
}

/// Java stores an EC key without its public point, which ring requires. This adds the
/// certificate's, and ring then checks that the two fit. `None` if `key` needs no such repair.
fn with_public_point(
    key: &PrivateKeyDer<'_>,
    public: &SubjectPublicKeyInfo<'_>,
) -> Option<PrivateKeyDer<'static>> {
    let encoded = match key {
        PrivateKeyDer::Pkcs8(key) => {
            PrivateKeyInfoRef::from_der(key.secret_pkcs8_der()).ok()?.private_key.as_bytes()
        }
        other => other.secret_der(),
    };
    let bare = EcPrivateKey::from_der(encoded).ok().filter(|key| key.public_key.is_none())?;
    let whole = EcPrivateKey { public_key: Some(&public.subject_public_key.data), ..bare };
    Some(PrivateKeyDer::Sec1(whole.to_der().ok()?.into()))
}

/// Describes a key of a kind that ring cannot sign with.
fn unsupported(public: &SubjectPublicKeyInfo<'_>) -> Option<String> {
    match public.parsed() {
        Ok(PublicKey::RSA(rsa)) => {
            let bits = rsa.key_size();
            (!(2048..=4096).contains(&bits)).then(|| format!("an RSA key of {bits} bits"))
        }
        Ok(PublicKey::EC(_)) => {
            let curve = public.algorithm.parameters.as_ref().and_then(|it| it.as_oid().ok());
            let is_known = curve.is_some_and(|it| it == OID_EC_P256 || it == OID_NIST_EC_P384);
            (!is_known).then(|| "an EC key on another curve".to_owned())
        }
        Ok(PublicKey::DSA(_)) => Some("a DSA key".to_owned()),
        _ => Some("of another kind".to_owned()),
    }
}
