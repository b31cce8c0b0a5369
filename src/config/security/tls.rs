//! One listener's TLS settings.

use std::path::PathBuf;

use anyhow::{bail, ensure};

use super::{Scope, Secret, Usage};

#[derive(Clone, Debug)]
pub(crate) struct TlsConfig {
    /// `None` only where this node calls and does not serve.
    pub(crate) keys: Option<KeySource>,
    pub(crate) key_password: Option<Secret>,
    pub(crate) trust: TrustSource,
    pub(crate) client_auth: ClientAuth,
    pub(crate) mapping_rules: String,
    pub(crate) versions: Vec<String>,
    /// Empty allows all.
    pub(crate) cipher_suites: Vec<String>,
    pub(crate) verifies_hosts: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum KeySource {
    /// The key and its chain.
    Pem(Secret),
    File(StoreFile),
}

#[derive(Clone, Debug)]
pub(crate) enum TrustSource {
    System,
    Pem(Secret),
    File(StoreFile),
}

#[derive(Clone, Debug)]
pub(crate) struct StoreFile {
    pub(crate) path: PathBuf,
    /// `None` leaves it to the content. Java too reads PKCS12 where JKS is named.
    pub(crate) kind: Option<StoreType>,
    pub(crate) password: Option<Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StoreType {
    Pem,
    Pkcs12,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClientAuth {
    None,
    Requested,
    Required,
}

impl StoreFile {
    pub(super) fn new(path: &str, kind: &str, password: Option<Secret>) -> Self {
        let kind = match kind.to_ascii_uppercase().as_str() {
            "PEM" => Some(StoreType::Pem),
            "PKCS12" => Some(StoreType::Pkcs12),
            _ => None,
        };
        Self { path: path.into(), kind, password }
    }
}

impl TlsConfig {
    pub(super) fn new(scope: Scope<'_>, has_sasl: bool, usage: Usage) -> anyhow::Result<Self> {
        // KIP-684: the general setting never applied to SASL_SSL, and files rely on that.
        let client_auth = if has_sasl {
            scope.own("ssl.client.auth")
        } else {
            Some(scope.get("ssl.client.auth"))
        };
        let client_auth = match client_auth.map(|value| value.0) {
            Some("required") => ClientAuth::Required,
            Some("requested") => ClientAuth::Requested,
            _ => ClientAuth::None,
        };
        let (keys, trust) = (keys(scope)?, trust(scope)?);
        ensure!(
            keys.is_some() || !usage.serves,
            "TLS needs ssl.keystore.location, or ssl.keystore.key and ssl.keystore.certificate.chain"
        );
        // Any public authority would sign a certificate with the name of a super user.
        ensure!(
            client_auth == ClientAuth::None
                || !usage.serves
                || !matches!(trust, TrustSource::System),
            "ssl.client.auth needs ssl.truststore.location or ssl.truststore.certificates"
        );
        let list = |name| scope.get(name).list().map(str::to_owned).collect();
        Ok(Self {
            keys,
            key_password: scope.secret("ssl.key.password"),
            trust,
            client_auth,
            mapping_rules: scope.get("ssl.principal.mapping.rules").0.to_owned(),
            versions: list("ssl.enabled.protocols"),
            cipher_suites: list("ssl.cipher.suites"),
            verifies_hosts: scope.get("ssl.endpoint.identification.algorithm").text().is_some(),
        })
    }
}

/// Of a file and inline text, the one under the listener's prefix wins.
fn either<'a>(
    scope: Scope<'a>,
    file: &'static str,
    inline: &'static str,
) -> anyhow::Result<(Option<&'a str>, Option<&'a str>)> {
    match (scope.get(file).text(), scope.get(inline).text()) {
        (Some(path), Some(text)) => match (scope.own(file), scope.own(inline)) {
            (Some(_), None) => Ok((Some(path), None)),
            (None, Some(_)) => Ok((None, Some(text))),
            _ => bail!("set {file} or {inline}, not both"),
        },
        given => Ok(given),
    }
}

fn keys(scope: Scope<'_>) -> anyhow::Result<Option<KeySource>> {
    let (path, key) = either(scope, "ssl.keystore.location", "ssl.keystore.key")?;
    Ok(match (path, key, scope.get("ssl.keystore.certificate.chain").text()) {
        (Some(path), ..) => {
            let password = scope.secret("ssl.keystore.password");
            Some(KeySource::File(StoreFile::new(path, scope.get("ssl.keystore.type").0, password)))
        }
        (None, Some(key), Some(chain)) => {
            Some(KeySource::Pem(Secret::new(format!("{key}\n{chain}"))))
        }
        (None, None, None) => None,
        _ => bail!("ssl.keystore.key and ssl.keystore.certificate.chain go together"),
    })
}

fn trust(scope: Scope<'_>) -> anyhow::Result<TrustSource> {
    Ok(match either(scope, "ssl.truststore.location", "ssl.truststore.certificates")? {
        (Some(path), _) => {
            let password = scope.secret("ssl.truststore.password");
            TrustSource::File(StoreFile::new(path, scope.get("ssl.truststore.type").0, password))
        }
        (None, Some(text)) => TrustSource::Pem(Secret::new(text)),
        (None, None) => TrustSource::System,
    })
}
