//! The four messages of SCRAM.

use base64::prelude::*;
use subtle::ConstantTimeEq;

use super::{Credential, Hash, ITERATIONS};
use crate::config::Secret;
use crate::security::random_bytes;

/// A bound on memory: the client's first message is kept until the exchange ends.
const MAX_HELLO_BYTES: usize = 8 << 10;
const MALFORMED: &str = "a SCRAM message is malformed";

/// The client's first message.
pub(in crate::security) struct Hello {
    pub(in crate::security) user: String,
    /// `user` is the id of a delegation token.
    pub(in crate::security) is_token: bool,
    /// RFC 5802's gs2-header.
    header: String,
    /// RFC 5802's client-first-message-bare.
    bare: String,
    nonce: String,
}

/// The server's state once it has answered the first message. `message` is its answer.
pub(in crate::security) struct Challenge {
    pub(in crate::security) hello: Hello,
    pub(in crate::security) message: String,
    hash: Hash,
    nonce: String,
}

fn new_nonce() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<24>())
}

fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(left, right)| left ^ right).collect()
}

/// The value of the next attribute, which must have this prefix.
fn next<'a>(
    parts: &mut impl Iterator<Item = &'a str>,
    prefix: &str,
) -> Result<&'a str, &'static str> {
    parts.next().and_then(|part| part.strip_prefix(prefix)).ok_or(MALFORMED)
}

impl Hello {
    pub(in crate::security) fn parse(message: &str) -> Result<Self, &'static str> {
        if message.len() > MAX_HELLO_BYTES {
            return Err("a SCRAM message is too long");
        }
        let mut parts = message.splitn(3, ',');
        let (binding, authorization_id, bare) =
            (next(&mut parts, "")?, next(&mut parts, "")?, next(&mut parts, "")?);
        let mut attributes = bare.split(',');
        let (name, nonce) = (next(&mut attributes, "n=")?, next(&mut attributes, "r=")?);
        if !matches!(binding, "n" | "y") {
            return Err("channel binding is not supported");
        }
        if name.is_empty()
            || nonce.is_empty()
            || name.replace("=2C", "").replace("=3D", "").contains('=')
        {
            return Err(MALFORMED);
        }
        if !authorization_id.is_empty() && authorization_id.strip_prefix("a=") != Some(name) {
            return Err("the authorization id differs from the user's name");
        }
        Ok(Self {
            is_token: attributes.any(|extension| extension.eq_ignore_ascii_case("tokenauth=true")),
            user: name.replace("=2C", ",").replace("=3D", "="),
            header: format!("{binding},{authorization_id},"),
            bare: bare.to_owned(),
            nonce: nonce.to_owned(),
        })
    }
}

impl Challenge {
    pub(in crate::security) fn new(hash: Hash, hello: Hello, salt: &[u8], iterations: u32) -> Self {
        Self::with_nonce(hash, hello, salt, iterations, &new_nonce())
    }

    pub(super) fn with_nonce(
        hash: Hash,
        hello: Hello,
        salt: &[u8],
        iterations: u32,
        own: &str,
    ) -> Self {
        let nonce = format!("{}{own}", hello.nonce);
        let message = format!("r={nonce},s={},i={iterations}", BASE64_STANDARD.encode(salt));
        Self { hello, message, hash, nonce }
    }

    /// Returns the server's final message, if the client's proof matches one of `credentials`.
    pub(in crate::security) fn finish(
        &self,
        message: &str,
        credentials: &[Credential],
    ) -> Result<String, &'static str> {
        let (without_proof, proof) = message.rsplit_once(",p=").ok_or(MALFORMED)?;
        let proof = BASE64_STANDARD.decode(proof).map_err(|_| MALFORMED)?;
        let mut parts = without_proof.split(',');
        let (binding, nonce) = (next(&mut parts, "c=")?, next(&mut parts, "r=")?);
        // librdkafka before 2.6.1 repeats its own nonce in front of the combined one. Kafka
        // accepts that.
        let is_ours =
            nonce == self.nonce || nonce.strip_prefix(&self.hello.nonce) == Some(&self.nonce);
        if !is_ours || binding != BASE64_STANDARD.encode(&self.hello.header) {
            return Err("the last SCRAM message does not follow from the first");
        }
        let hash = self.hash;
        let auth_message = format!("{},{},{without_proof}", self.hello.bare, self.message);
        let matches = |credential: &&Credential| {
            let signature = hash.hmac(&credential.stored_key, auth_message.as_bytes());
            proof.len() == signature.len()
                && hash.digest(&xor(&proof, &signature)).ct_eq(&credential.stored_key).into()
        };
        let Some(credential) = credentials.iter().find(matches) else {
            return Err(if credentials.is_empty() { "unknown user" } else { "wrong password" });
        };
        let signature = hash.hmac(&credential.server_key, auth_message.as_bytes());
        Ok(format!("v={}", BASE64_STANDARD.encode(signature)))
    }
}

/// The client's side, for authenticating to another node.
pub(crate) struct Client {
    hash: Hash,
    bare: String,
    nonce: String,
}

impl Client {
    pub(crate) fn new(hash: Hash, user: &str) -> Self {
        Self::with_nonce(hash, user, new_nonce())
    }

    pub(super) fn with_nonce(hash: Hash, user: &str, nonce: String) -> Self {
        let name = user.replace('=', "=3D").replace(',', "=2C");
        Self { hash, bare: format!("n={name},r={nonce}"), nonce }
    }

    pub(crate) fn hello(&self) -> String {
        format!("n,,{}", self.bare)
    }

    /// Returns the client's final message, and the reply that the server must give to prove that
    /// it has the user's credential. This takes milliseconds of CPU.
    pub(crate) fn prove(
        &self,
        challenge: &str,
        password: &Secret,
    ) -> Result<(String, String), &'static str> {
        let mut parts = challenge.split(',');
        let (nonce, salt, iterations) =
            (next(&mut parts, "r=")?, next(&mut parts, "s=")?, next(&mut parts, "i=")?);
        let salt = BASE64_STANDARD.decode(salt).map_err(|_| MALFORMED)?;
        let iterations = iterations.parse().map_err(|_| MALFORMED)?;
        if !ITERATIONS.contains(&iterations) || !nonce.starts_with(&self.nonce) {
            return Err(MALFORMED);
        }

        let hash = self.hash;
        // `biws` is the header `n,,` in Base64: no channel binding.
        let without_proof = format!("c=biws,r={nonce}");
        let auth_message = format!("{},{challenge},{without_proof}", self.bare);
        let salted = hash.salted(password, &salt, iterations);
        let credential = Credential::from_salted(hash, &salted, &salt, iterations);
        let sign = |key| hash.hmac(key, auth_message.as_bytes());
        let proof = xor(&hash.hmac(&salted, b"Client Key"), &sign(&credential.stored_key));
        Ok((
            format!("{without_proof},p={}", BASE64_STANDARD.encode(proof)),
            format!("v={}", BASE64_STANDARD.encode(sign(&credential.server_key))),
        ))
    }
}
