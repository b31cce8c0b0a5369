//! The messages of one login, separated by 0xff, behind a byte that chooses the mechanism.
//!
//! One choice makes a token of the first two and signs it, so that the claims are reached too.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::signature::{Ed25519KeyPair, KeyPair};
use tempfile::NamedTempFile;

use crate::base::env::{Tasks, fake};
use crate::config::{Config, Mechanism};
use crate::security::{Credentials, Exchange, SaslStep};

const MECHANISMS: [Mechanism; 4] =
    [Mechanism::Plain, Mechanism::ScramSha256, Mechanism::ScramSha512, Mechanism::OauthBearer];

static SIGNER: LazyLock<Ed25519KeyPair> =
    LazyLock::new(|| Ed25519KeyPair::from_seed_unchecked(&[1; 32]).unwrap());

pub(super) const PASSWORDS: &str = "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule \
                                    required username=alice password=secret user_alice=secret;";

thread_local! {
    static SETUP: (Config, NamedTempFile) = {
        let (keys, point) = (NamedTempFile::new().unwrap(), BASE64.encode(SIGNER.public_key()));
        let set = format!(r#"{{"keys":[{{"kty":"OKP","crv":"Ed25519","kid":"one","x":"{point}"}}]}}"#);
        std::fs::write(&keys, set).unwrap();
        let config = Config::with(&[
            "listeners=SASL_PLAINTEXT://localhost:9092",
            "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            &format!("listener.name.sasl_plaintext.plain.{PASSWORDS}"),
            &format!("sasl.oauthbearer.jwks.endpoint.url=file:{}", keys.path().display()),
            "sasl.oauthbearer.expected.audience=kafka",
            "sasl.oauthbearer.expected.issuer=idp",
        ]);
        (config.unwrap(), keys)
    };
}

pub(super) fn run(input: &[u8]) {
    accepted(input);
}

/// The user that gets in.
fn accepted(input: &[u8]) -> Option<String> {
    let (&choice, rest) = input.split_first()?;
    let mut messages: Vec<_> = rest.split(|&byte| byte == 0xff).map(<[u8]>::to_vec).collect();
    let mechanism = MECHANISMS[usize::from(choice & 3)];
    let is_signed = choice & 7 == 7 && messages.len() >= 2;
    if is_signed {
        let signed = format!("{}.{}", BASE64.encode(&messages[0]), BASE64.encode(&messages[1]));
        let signature = BASE64.encode(SIGNER.sign(signed.as_bytes()));
        messages[0] = format!("n,,\x01auth=Bearer {signed}.{signature}\x01\x01").into();
    }
    let user = SETUP.with(|(config, _)| super::block_on(log_in(config, mechanism, &messages)))?;
    let has_password = user == "alice" && messages[0].ends_with(b"\0alice\0secret");
    assert!(is_signed || has_password, "{user} got in");
    Some(user)
}

async fn log_in(config: &Config, mechanism: Mechanism, messages: &[Vec<u8>]) -> Option<String> {
    let all = Credentials::load_all(&fake::env(0), config, &Tasks::default()).await.unwrap();
    let (sasl, mut exchange) = (all["SASL_PLAINTEXT"].sasl()?, Exchange::new(mechanism));
    for message in messages {
        exchange = match sasl.step(exchange, message, &Default::default()).await.ok()? {
            SaslStep::Continue(next, _) | SaslStep::Failing(next, ..) => next,
            SaslStep::Done { user, .. } => return Some(user),
        };
    }
    None
}

#[test]
fn the_corpus_holds_a_token_that_gets_in() {
    let gets_in = |input: &[u8]| accepted(input).is_some() && input[0] & 7 == 7;
    assert!(super::corpus("sasl").iter().any(|input| gets_in(input)));
}
