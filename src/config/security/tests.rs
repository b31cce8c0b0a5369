//! The security settings of listeners.

use super::*;
use crate::config::{Config, DynamicConfig};

const SASL: &str = "listeners=SASL_PLAINTEXT://:9092";
const AUTHORIZER: &str =
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";
const PLAIN_USERS: &str = "listener.name.sasl_plaintext.plain.sasl.jaas.config=\
                           x.PlainLoginModule required user_alice=\"hush\";";

#[test]
fn a_listeners_own_setting_beats_the_general_one() {
    let config = Config::with(&[
        "listeners=A://:1,B://:2,C://:3",
        "listener.security.protocol.map=A:SSL,B:SSL,C:SASL_SSL",
        "sasl.enabled.mechanisms=SCRAM-SHA-256",
        "ssl.keystore.location=keys",
        "ssl.truststore.location=trust",
        "ssl.client.auth=required",
        "listener.name.b.ssl.client.auth=none",
    ])
    .unwrap();
    let asks = |name: &str| config.security.listeners[name].tls.as_ref().unwrap().client_auth;
    assert_eq!(
        ["A", "B", "C"].map(asks),
        [ClientAuth::Required, ClientAuth::None, ClientAuth::None]
    );
    assert!(config.remarks.warnings[0].contains("listener.name.c.ssl.client.auth"));
}

#[test]
fn a_tls_setting_for_a_plaintext_listener_gets_a_warning() {
    let idle = "listener.name.plaintext.ssl.client.auth";
    let config = Config::with(&[
        "listeners=PLAINTEXT://:1,SSL://:2",
        "ssl.keystore.location=keys",
        &format!("{idle}=required"),
    ]);
    let warnings = config.unwrap().remarks.warnings;
    assert!(matches!(&warnings[..], [only] if only.starts_with(idle)), "{warnings:?}");
}

#[test]
fn no_password_is_shown() {
    let settings = [SASL, "sasl.enabled.mechanisms=PLAIN", PLAIN_USERS, "ssl.key.password=hush"];
    let config = Config::with(&settings).unwrap();
    assert!(!format!("{config:?}").contains("hush"));
    let dynamic = DynamicConfig::default();
    let described = config.describe_broker(&dynamic);
    assert!(described.iter().flat_map(|it| &it.layers).all(|layer| !layer.text.contains("hush")));
}

#[test]
fn an_incomplete_security_setup_stops_the_start() {
    let plain = "sasl.enabled.mechanisms=PLAIN";
    for (settings, expected) in [
        (&[SASL][..], "needs sasl.enabled.mechanisms"),
        (&[SASL, plain], "PLAIN needs its users"),
        (&[SASL, "sasl.enabled.mechanisms=NTLM"], "expected a list of PLAIN"),
        (&[SASL, "sasl.jaas.config=Krb5LoginModule required principal=hush;"], "useKeyTab=true"),
        (&[SASL, "sasl.enabled.mechanisms=OAUTHBEARER"], "no unsigned tokens"),
        (&["listener.name.typo.ssl.client.auth=required"], "no listener is named"),
        (&["ssl.key.password=${hush}"], "no config providers"),
        (&[SASL, "sasl.login.class=hush"], "cannot honour"),
        (&["sasl.scram.initial.users=hush"], "NAME:PASSWORD"),
        (&[AUTHORIZER, "super.users=User:a,User:b"], "semicolons"),
        (
            &["listeners=SSL://:1", "ssl.keystore.location=k", "ssl.client.auth=required"],
            "truststore",
        ),
        (
            &["listeners=SSL://:1,CONTROLLER://:2", "ssl.keystore.location=k"],
            "CONTROLLER has no protocol",
        ),
        (&["security.inter.broker.protocol=SSL"], "not a client listener"),
        (&["listeners=PLAINTEXT://:1,CONTROLLER://:2", AUTHORIZER], "around every ACL"),
    ] {
        let error = format!("{:#}", Config::with(settings).unwrap_err());
        assert!(error.contains(expected) && !error.contains("hush"), "{settings:?}: {error}");
    }
}

#[test]
fn super_users_with_commas_stop_nothing_without_an_authorizer() {
    let config = Config::with(&["super.users=User:a,User:b"]).unwrap();
    assert!(!config.security.super_users.contains("User:a"));
}

#[test]
fn tokens_need_an_issuer_and_an_audience_unless_each_is_waived() {
    let load = |issuer: &str, audience: &str| {
        let keys = "sasl.oauthbearer.jwks.endpoint.url=file:keys";
        let [issuer, audience] = [issuer, audience].map(|it| format!("sasl.oauthbearer.{it}"));
        Config::with(&[SASL, "sasl.enabled.mechanisms=OAUTHBEARER", keys, &issuer, &audience])
    };
    let refusal = |issuer, audience| load(issuer, audience).unwrap_err().to_string();
    let (any_issuer, any_audience) =
        ("allow.unverified.issuer=true", "allow.unverified.audience=true");
    assert!(refusal("expected.issuer=", any_audience).contains(any_issuer));
    assert!(refusal(any_issuer, "expected.audience=,").contains(any_audience));
    load(any_issuer, any_audience).unwrap();
    load("expected.issuer=idp", "expected.audience=kafka").unwrap();
}
