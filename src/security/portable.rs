//! Makes a client's properties usable on another machine, by putting their files into them. A mirror's
//! brokers then need no copy of those files, and never open a file that a request has named.

use std::collections::BTreeMap;

use base64::prelude::*;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::keystore::{self, KeyPair};
use crate::config::{
    ClientProperties, INLINE_TOKEN, LoginConfig, Mechanism, TrustSource, names_a_file,
};

/// `properties` must have been read from `given`. This blocks.
pub(crate) fn without_files(
    mut given: BTreeMap<String, String>,
    properties: &ClientProperties,
) -> anyhow::Result<BTreeMap<String, String>> {
    let is_about_stores =
        |name: &str| name.starts_with("ssl.key") || name.starts_with("ssl.trusts");
    given.retain(|name, _| {
        !names_a_file(name) && !is_about_stores(name) && !properties.unused.contains(name)
    });
    let mut set = |name: &str, value: String| given.insert(name.to_owned(), value);
    if let Some((tls, _)) = &properties.tls {
        if let Some(source) = &tls.keys {
            let KeyPair { chain, key } = keystore::keys(source, tls.key_password.as_ref())?;
            let label = match key {
                PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
                PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
                _ => "PRIVATE KEY",
            };
            set("ssl.keystore.key", pem(label, key.secret_der()));
            set("ssl.keystore.certificate.chain", certificates(&chain));
        }
        if tls.trust != TrustSource::System {
            set("ssl.truststore.certificates", certificates(&keystore::trust(&tls.trust)?.entries));
        }
    }
    if let Some(LoginConfig::Secret(login)) = &properties.login
        && login.mechanism == Mechanism::OauthBearer
    {
        set(INLINE_TOKEN, login.password.reveal().to_owned());
    }
    Ok(given)
}

fn certificates(all: &[CertificateDer<'_>]) -> String {
    all.iter().map(|certificate| pem("CERTIFICATE", certificate)).collect()
}

fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
}
