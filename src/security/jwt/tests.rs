//! The verdict on each kind of token.

use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::json;

use super::*;
use crate::config::TrustSource;

const NOW: i64 = 1_000_000;

fn pair(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
}

/// Signs the usual header and claims, with `changes` laid over them.
fn check(signer: u8, changes: Value) -> Result<Token, TokenError> {
    let mut header = json!({"alg": "EdDSA", "kid": "one"});
    let mut claims = json!({"sub": "alice", "iss": "idp", "aud": ["x", "kafka"], "exp": NOW + 60});
    for (name, value) in changes.as_object().unwrap() {
        let is_header = ["alg", "kid", "crit"].contains(&name.as_str());
        (if is_header { &mut header } else { &mut claims })[name] = value.clone();
    }
    let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
    let message = [header, claims].map(|part| encode(part.to_string().as_bytes())).join(".");
    let token = format!("{message}.{}", encode(pair(signer).sign(message.as_bytes()).as_ref()));

    let point = encode(pair(1).public_key().as_ref());
    let keys = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "one", "x": point}]});
    let rules = OauthConfig {
        keys_url: String::new(),
        trust: TrustSource::System,
        refresh_interval: Duration::MAX,
        issuer: Some("idp".into()),
        audiences: vec!["kafka".into()],
        user_claim: "sub".into(),
        clock_skew: Duration::from_secs(30),
    };
    KeySet::parse(keys.to_string().as_bytes()).unwrap().check(&token, &rules, Timestamp(NOW * 1000))
}

#[test]
fn a_good_token_gives_its_user_and_the_time_that_it_has_left() {
    let token =
        |seconds| Ok(Token { user: "alice".into(), time_left: Duration::from_secs(seconds) });
    assert_eq!(check(1, json!({})), token(60));
    assert_eq!(check(1, json!({"aud": "kafka", "kid": null, "exp": NOW - 10})), token(20));
}

#[test]
fn each_fault_has_its_reason() {
    assert_eq!(check(2, json!({})), Err(TokenError::Signature));
    for (changes, expected) in [
        (json!({"alg": "none"}), TokenError::Malformed),
        (json!({"crit": ["b64"]}), TokenError::Malformed),
        (json!({"alg": "HS256"}), TokenError::UnknownKey),
        (json!({"alg": "RS256"}), TokenError::UnknownKey),
        (json!({"alg": "ES512"}), TokenError::UnknownKey),
        (json!({"kid": "two"}), TokenError::UnknownKey),
        (json!({"exp": NOW - 30}), TokenError::Expired),
        (json!({"exp": null}), TokenError::NoExpiry),
        (json!({"nbf": NOW + 31}), TokenError::NotYetValid),
        (json!({"iss": null}), TokenError::Issuer),
        (json!({"aud": "x"}), TokenError::Audience),
        (json!({"aud": null}), TokenError::Audience),
        (json!({"sub": " "}), TokenError::NoUser),
    ] {
        assert_eq!(check(1, changes), Err(expected));
    }
}

#[test]
fn only_public_keys_for_signatures_are_loaded() {
    let count = |keys: Value| {
        KeySet::parse(json!({"keys": keys}).to_string().as_bytes()).map_or(0, |set| set.0.len())
    };
    let padded = BASE64_URL_SAFE.encode(pair(1).public_key());
    let good = json!({"kty": "OKP", "crv": "Ed25519", "x": padded, "use": "sig"});
    let for_encryption = json!({"kty": "RSA", "n": "AQAB", "e": "AQAB", "use": "enc"});
    let shared_secret = json!({"kty": "oct", "k": "AQAB"});
    assert_eq!(count(json!([for_encryption, shared_secret, {"kty": "new"}, good])), 1);
    assert_eq!(count(json!([shared_secret])), 0);
}

#[test]
fn a_key_that_cannot_be_used_still_replaces_the_withdrawn_ones() {
    for key in [
        json!({"kty": "EC", "crv": "P-521", "alg": "ES512", "x": "AQAB", "y": "AQAB"}),
        json!({"kty": "OKP", "crv": "Ed448", "x": "AQAB"}),
    ] {
        let set = KeySet::parse(json!({"keys": [key]}).to_string().as_bytes()).unwrap();
        assert_eq!(set.0[0].algorithms, []);
    }
}

#[test]
fn a_mistyped_optional_field_does_not_disqualify_a_key() {
    let key = json!({"kty": "RSA", "n": "AQAB", "e": "AQAB", "x5c": "MII", "key_ops": "verify"});
    let set = KeySet::parse(json!({"keys": [key]}).to_string().as_bytes()).unwrap();
    assert_eq!(set.0[0].algorithms, RSA_ALGORITHMS);
}
