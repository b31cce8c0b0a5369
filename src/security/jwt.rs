//! Checks a signed token (JWT, RFC 7519) against an issuer's public keys (JWKS, RFC 7517).
//!
//! The `jsonwebtoken` crate decodes the keys and verifies signatures. Its `decode` is not used:
//! that reads the system's clock instead of the environment's, ignores the `crit` header, and
//! refuses padded Base64. So the token is split here, and its claims are checked here.
//!
//! Invariant: no claim is read before the signature has been verified, and a token cannot choose an
//! algorithm that the type of the key does not allow.

use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::*;
use jsonwebtoken::{Algorithm, DecodingKey};
use serde_json::Value;

use crate::base::types::Timestamp;
use crate::config::OauthConfig;

const MAX_KEYS: usize = 256;
const RSA_ALGORITHMS: &[Algorithm] = &[
    Algorithm::RS256,
    Algorithm::RS384,
    Algorithm::RS512,
    Algorithm::PS256,
    Algorithm::PS384,
    Algorithm::PS512,
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum TokenError {
    #[error("the token is not a signed JWT")]
    Malformed,
    #[error("no known key fits the token's key id and algorithm")]
    UnknownKey,
    #[error("the token's signature is wrong")]
    Signature,
    #[error("the token has expired")]
    Expired,
    #[error("the token is not valid yet")]
    NotYetValid,
    #[error("the token has no expiry")]
    NoExpiry,
    #[error("the token is from another issuer")]
    Issuer,
    #[error("the token is for another audience")]
    Audience,
    #[error("the token names no user")]
    NoUser,
}

#[derive(Debug, PartialEq)]
pub(super) struct Token {
    pub(super) user: String,
    pub(super) time_left: Duration,
}

pub(super) struct KeySet(Vec<Key>);

struct Key {
    id: Option<String>,
    /// The algorithms that this key may verify. Never an HMAC, whose secret a public key is not.
    algorithms: Vec<Algorithm>,
    public_key: DecodingKey,
}

/// Base64url. The standard forbids padding, but some issuers write it.
fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(unpadded(text)).ok()
}

fn unpadded(text: &str) -> &str {
    text.trim_end_matches('=')
}

/// Java writes a leading zero as the sign of an RSA number, which the standard forbids.
fn decode_unsigned(text: &str) -> Option<Vec<u8>> {
    Some(decode(text)?.into_iter().skip_while(|&byte| byte == 0).collect())
}

impl Key {
    /// `None` for anything but a public key for signatures. A JWKS may hold other keys too.
    ///
    /// A key with an unknown curve or algorithm verifies nothing, but still counts as a key. A JWKS
    /// that has only such keys must replace the keys that its issuer has withdrawn. The crate's
    /// `Jwk` type refuses those keys, so their fields are read here.
    fn parse(json: &Value) -> Option<Self> {
        let field = |name: &str| json[name].as_str();
        if field("use").is_some_and(|usage| usage != "sig") {
            return None;
        }
        let public_key = match field("kty")? {
            "RSA" => {
                let modulus = decode_unsigned(field("n")?)?;
                let exponent = decode_unsigned(field("e")?)?;
                DecodingKey::from_rsa_raw_components(&modulus, &exponent)
            }
            "EC" => DecodingKey::from_ec_components(unpadded(field("x")?), unpadded(field("y")?))
                .ok()?,
            "OKP" => DecodingKey::from_ed_components(unpadded(field("x")?)).ok()?,
            _ => return None,
        };
        let mut algorithms = match (field("kty")?, field("crv")) {
            ("RSA", _) => RSA_ALGORITHMS.to_vec(),
            ("EC", Some("P-256")) => vec![Algorithm::ES256],
            ("EC", Some("P-384")) => vec![Algorithm::ES384],
            ("OKP", Some("Ed25519")) => vec![Algorithm::EdDSA],
            _ => Vec::new(),
        };
        // A key that names its algorithm is used with no other.
        if let Some(named) = field("alg") {
            algorithms.retain(|&algorithm| named.parse() == Ok(algorithm));
        }
        Some(Self { id: field("kid").map(str::to_owned), algorithms, public_key })
    }
}

impl KeySet {
    pub(super) fn parse(json: &[u8]) -> anyhow::Result<Self> {
        let set: Value = serde_json::from_slice(json).context("it is not JSON")?;
        let keys = set["keys"].as_array().context("it has no list of keys")?;
        let keys: Vec<_> = keys.iter().filter_map(Key::parse).collect();
        ensure!(!keys.is_empty(), "it has no RSA, EC or Ed25519 key for signatures");
        ensure!(keys.len() <= MAX_KEYS, "it has more than {MAX_KEYS} keys");
        Ok(Self(keys))
    }

    pub(super) fn check(
        &self,
        token: &str,
        config: &OauthConfig,
        now: Timestamp,
    ) -> Result<Token, TokenError> {
        let claims = self.verified_claims(token)?;
        let now = now.0 as f64 / 1000.0;
        let skew = config.clock_skew.as_secs_f64();
        let expiry = claims["exp"].as_f64().ok_or(TokenError::NoExpiry)?;
        if now >= expiry + skew {
            return Err(TokenError::Expired);
        }
        if claims["nbf"].as_f64().is_some_and(|start| now + skew < start) {
            return Err(TokenError::NotYetValid);
        }
        if config.issuer.as_ref().is_some_and(|issuer| claims["iss"] != **issuer) {
            return Err(TokenError::Issuer);
        }
        let is_ours = |audience: &Value| config.audiences.iter().any(|ours| *audience == **ours);
        let is_for_us = match &claims["aud"] {
            Value::Array(audiences) => audiences.iter().any(is_ours),
            audience => is_ours(audience),
        };
        if !is_for_us && !config.audiences.is_empty() {
            return Err(TokenError::Audience);
        }
        let user = claims[&config.user_claim].as_str().filter(|user| !user.trim().is_empty());
        // A token that has expired, but is within the allowed skew, lasts until the skew ends.
        let seconds_left = if expiry > now { expiry - now } else { expiry + skew - now };
        Ok(Token {
            user: user.ok_or(TokenError::NoUser)?.to_owned(),
            time_left: Duration::try_from_secs_f64(seconds_left).unwrap_or(Duration::MAX),
        })
    }

    /// Verifies the signature of `HEADER.CLAIMS.SIGNATURE`, and then parses the claims.
    fn verified_claims(&self, token: &str) -> Result<Value, TokenError> {
        let json = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
        let (message, signature) = token.rsplit_once('.').ok_or(TokenError::Malformed)?;
        let (header, claims) = message.split_once('.').ok_or(TokenError::Malformed)?;
        let header = json(header).ok_or(TokenError::Malformed)?;
        let algorithm = header["alg"].as_str().ok_or(TokenError::Malformed)?;
        // `crit` lists extensions that a verifier must understand, and klamm understands none.
        if algorithm == "none" || !header["crit"].is_null() || decode(signature).is_none() {
            return Err(TokenError::Malformed);
        }
        let algorithm: Algorithm = algorithm.parse().map_err(|_| TokenError::UnknownKey)?;

        // A token without a key id is tried with every key.
        let key_id = header["kid"].as_str();
        let mut error = TokenError::UnknownKey;
        for key in &self.0 {
            let has_other_id = key_id.is_some() && key.id.as_deref() != key_id;
            if has_other_id || !key.algorithms.contains(&algorithm) {
                continue;
            }
            let is_valid = jsonwebtoken::crypto::verify(
                unpadded(signature),
                message.as_bytes(),
                &key.public_key,
                algorithm,
            );
            if is_valid.unwrap_or(false) {
                return json(claims).ok_or(TokenError::Malformed);
            }
            error = TokenError::Signature;
        }
        Err(error)
    }
}

#[cfg(test)]
mod tests;
