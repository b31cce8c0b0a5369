//! Checks a signed token (RFC 7519) against an issuer's public keys (RFC 7517).
//!
//! Invariant: no claim is read before the signature has been checked, and only the key's own type
//! decides which algorithms it can be used with.

use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::*;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};
use serde_json::Value;

use crate::base::types::Timestamp;
use crate::config::OauthConfig;

const MAX_KEYS: usize = 256;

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
    Early,
    #[error("the token has no expiry")]
    Eternal,
    #[error("the token is from another issuer")]
    Issuer,
    #[error("the token is for another audience")]
    Audience,
    #[error("the token names no user")]
    Nameless,
}

#[derive(Debug, PartialEq)]
pub(super) struct Token {
    pub(super) user: String,
    pub(super) time_left: Duration,
}

pub(super) struct KeySet(Vec<Key>);

struct Key {
    id: Option<String>,
    algorithm: Option<String>,
    material: Material,
}

enum Material {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    /// The curve's name, and the point.
    Curve(String, Vec<u8>),
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

impl Key {
    fn parse(key: &Value) -> Option<Self> {
        let text = |name: &str| key[name].as_str().map(str::to_owned);
        let bytes = |name: &str| decode(key[name].as_str()?);
        // Java writes a sign byte, which the standard forbids.
        let number = |name| Some(bytes(name)?.into_iter().skip_while(|&byte| byte == 0).collect());
        let material = match key["kty"].as_str()? {
            "RSA" => Material::Rsa(RsaPublicKeyComponents { n: number("n")?, e: number("e")? }),
            "EC" => Material::Curve(text("crv")?, [vec![4], bytes("x")?, bytes("y")?].concat()),
            "OKP" => Material::Curve(text("crv")?, bytes("x")?),
            _ => return None,
        };
        let signs = key["use"].as_str().is_none_or(|usage| usage == "sig");
        signs.then(|| Self { id: text("kid"), algorithm: text("alg"), material })
    }

    /// `None` if this key is not for `algorithm`.
    fn verify(&self, algorithm: &str, message: &[u8], signed: &[u8]) -> Option<bool> {
        if self.algorithm.as_ref().is_some_and(|own| own != algorithm) {
            return None;
        }
        let verified = match &self.material {
            Material::Rsa(key) => {
                let scheme = match algorithm {
                    "RS256" => &signature::RSA_PKCS1_2048_8192_SHA256,
                    "RS384" => &signature::RSA_PKCS1_2048_8192_SHA384,
                    "RS512" => &signature::RSA_PKCS1_2048_8192_SHA512,
                    "PS256" => &signature::RSA_PSS_2048_8192_SHA256,
                    "PS384" => &signature::RSA_PSS_2048_8192_SHA384,
                    "PS512" => &signature::RSA_PSS_2048_8192_SHA512,
                    _ => return None,
                };
                key.verify(scheme, message, signed)
            }
            Material::Curve(curve, point) => {
                let scheme: &dyn signature::VerificationAlgorithm = match (algorithm, &**curve) {
                    ("ES256", "P-256") => &signature::ECDSA_P256_SHA256_FIXED,
                    ("ES384", "P-384") => &signature::ECDSA_P384_SHA384_FIXED,
                    ("EdDSA", "Ed25519") => &signature::ED25519,
                    _ => return None,
                };
                UnparsedPublicKey::new(scheme, point).verify(message, signed)
            }
        };
        Some(verified.is_ok())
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
        rules: &OauthConfig,
        now: Timestamp,
    ) -> Result<Token, TokenError> {
        let claims = self.verified_claims(token)?;
        let (now, skew) = (now.0 as f64 / 1000.0, rules.clock_skew.as_secs_f64());
        let expiry = claims["exp"].as_f64().ok_or(TokenError::Eternal)?;
        if now >= expiry + skew {
            return Err(TokenError::Expired);
        }
        if claims["nbf"].as_f64().is_some_and(|start| now + skew < start) {
            return Err(TokenError::Early);
        }
        if rules.issuer.as_ref().is_some_and(|issuer| claims["iss"] != **issuer) {
            return Err(TokenError::Issuer);
        }
        let is_ours = |audience: &Value| rules.audiences.iter().any(|ours| *audience == **ours);
        let is_for_us = match &claims["aud"] {
            Value::Array(audiences) => audiences.iter().any(is_ours),
            audience => is_ours(audience),
        };
        if !is_for_us && !rules.audiences.is_empty() {
            return Err(TokenError::Audience);
        }
        let user = claims[&rules.user_claim].as_str().filter(|user| !user.trim().is_empty());
        // A token that only the skew lets in is good until that runs out.
        let seconds_left = if expiry > now { expiry - now } else { expiry + skew - now };
        Ok(Token {
            user: user.ok_or(TokenError::Nameless)?.to_owned(),
            time_left: Duration::try_from_secs_f64(seconds_left).unwrap_or(Duration::MAX),
        })
    }

    fn verified_claims(&self, token: &str) -> Result<Value, TokenError> {
        let json = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
        let parts = || {
            let (message, signed) = token.rsplit_once('.')?;
            let (header, claims) = message.split_once('.')?;
            Some((message, json(header)?, claims, decode(signed)?))
        };
        let (message, header, claims, signed) = parts().ok_or(TokenError::Malformed)?;
        // `crit` names extensions that we would have to understand.
        let algorithm =
            header["alg"].as_str().filter(|&it| it != "none" && header["crit"].is_null());
        let algorithm = algorithm.ok_or(TokenError::Malformed)?;
        let id = header["kid"].as_str();
        let named = self.0.iter().filter(|key| id.is_none() || key.id.as_deref() == id);
        match named.filter_map(|key| key.verify(algorithm, message.as_bytes(), &signed)).max() {
            None => Err(TokenError::UnknownKey),
            Some(false) => Err(TokenError::Signature),
            Some(true) => json(claims).ok_or(TokenError::Malformed),
        }
    }
}

#[cfg(test)]
mod tests;
