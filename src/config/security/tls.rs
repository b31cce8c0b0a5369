//! One listener's TLS settings.

use std::path::PathBuf;

use super::table::*;
use super::{Scope, Secret, Usage};
use crate::config::error::{SettingError, setting_error};
use crate::config::key::Key;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TlsConfig {
    /// May be `None` only for a listener that this node calls and does not serve.
    pub(crate) keys: Option<KeySource>,
    pub(crate) key_password: Option<Secret>,
    pub(crate) trust: TrustSource,
    pub(crate) client_auth: ClientAuth,
    pub(crate) mapping_rules: String,
    pub(crate) versions: Vec<String>,
    /// If this is empty, all supported suites are enabled.
    pub(crate) cipher_suites: Vec<String>,
    pub(crate) verifies_hosts: bool,
    pub(crate) allows_subject_changes: bool,
    pub(crate) allows_host_name_changes: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum KeySource {
    /// The private key and its certificate chain.
    Pem(Secret),
    File(StoreFile),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TrustSource {
    System,
    Pem(Secret),
    File(StoreFile),
}

/// A keystore or a truststore.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoreFile {
    pub(crate) path: PathBuf,
    /// `None` detects the format from the content. That includes the type JKS, under which Java
    /// also reads PKCS12 files.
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
    pub(super) fn new(
        scope: Scope<'_>,
        has_sasl: bool,
        usage: Usage,
    ) -> Result<Self, SettingError> {
        // In Kafka, `ssl.client.auth` applies to a SASL_SSL listener only with that listener's
        // prefix (KIP-684). Existing files rely on that.
        let client_auth =
            if has_sasl { scope.own(SSL_CLIENT_AUTH) } else { Some(scope.get(SSL_CLIENT_AUTH)) };
        let client_auth = match client_auth.as_deref() {
            Some("required") => ClientAuth::Required,
            Some("requested") => ClientAuth::Requested,
            _ => ClientAuth::None,
        };
        let keys = keys(scope)?;
        let trust = trust(scope)?;
        if usage.serves && keys.is_none() {
            return Err(setting_error!(
                "TLS needs ",
                SSL_KEYSTORE_LOCATION,
                ", or ",
                SSL_KEYSTORE_KEY,
                " and ",
                SSL_KEYSTORE_CERTIFICATE_CHAIN,
            ));
        }
        // The system's CAs must not verify clients: a public CA could sign a certificate that has
        // the name of a super user.
        if usage.serves && client_auth != ClientAuth::None && matches!(trust, TrustSource::System) {
            return Err(setting_error!(
                SSL_CLIENT_AUTH,
                " needs ",
                SSL_TRUSTSTORE_LOCATION,
                " or ",
                SSL_TRUSTSTORE_CERTIFICATES
            ));
        }
        Ok(Self {
            keys,
            key_password: scope.get(SSL_KEY_PASSWORD),
            trust,
            client_auth,
            mapping_rules: scope.get(SSL_PRINCIPAL_MAPPING_RULES),
            versions: scope.get(SSL_ENABLED_PROTOCOLS),
            cipher_suites: scope.get(SSL_CIPHER_SUITES),
            verifies_hosts: scope.get(SSL_ENDPOINT_IDENTIFICATION_ALGORITHM).is_some(),
            allows_subject_changes: scope.get(SSL_ALLOW_DN_CHANGES),
            allows_host_name_changes: scope.get(SSL_ALLOW_SAN_CHANGES),
        })
    }

    pub(crate) fn keystore_file(&self) -> Option<&StoreFile> {
        match &self.keys {
            Some(KeySource::File(file)) => Some(file),
            _ => None,
        }
    }

    pub(crate) fn truststore_file(&self) -> Option<&StoreFile> {
        match &self.trust {
            TrustSource::File(file) => Some(file),
            _ => None,
        }
    }
}

/// Where the content of a keystore or a truststore is given.
enum Store {
    File { path: String },
    Inline { pem: String },
}

/// If a store is given both as a file and inline, the one with the listener's prefix wins.
fn store(
    scope: Scope<'_>,
    file: Key<Option<String>>,
    inline: Key<Option<String>>,
) -> Result<Option<Store>, SettingError> {
    let as_file = scope.get(file).map(|path| Store::File { path });
    let as_inline = scope.get(inline).map(|pem| Store::Inline { pem });
    if as_file.is_none() || as_inline.is_none() {
        return Ok(as_file.or(as_inline));
    }
    match (scope.own(file), scope.own(inline)) {
        (Some(_), None) => Ok(as_file),
        (None, Some(_)) => Ok(as_inline),
        _ => Err(setting_error!("set ", file, " or ", inline, ", not both")),
    }
}

fn keys(scope: Scope<'_>) -> Result<Option<KeySource>, SettingError> {
    let keystore = store(scope, SSL_KEYSTORE_LOCATION, SSL_KEYSTORE_KEY)?;
    match (keystore, scope.get(SSL_KEYSTORE_CERTIFICATE_CHAIN)) {
        (Some(Store::File { path }), _) => {
            let password = scope.get(SSL_KEYSTORE_PASSWORD);
            let file = StoreFile::new(&path, &scope.get(SSL_KEYSTORE_TYPE), password);
            Ok(Some(KeySource::File(file)))
        }
        (Some(Store::Inline { pem }), Some(chain)) => {
            Ok(Some(KeySource::Pem(Secret::new(format!("{pem}\n{chain}")))))
        }
        (None, None) => Ok(None),
        _ => Err(setting_error!(
            SSL_KEYSTORE_KEY,
            " and ",
            SSL_KEYSTORE_CERTIFICATE_CHAIN,
            " go together"
        )),
    }
}

fn trust(scope: Scope<'_>) -> Result<TrustSource, SettingError> {
    Ok(match store(scope, SSL_TRUSTSTORE_LOCATION, SSL_TRUSTSTORE_CERTIFICATES)? {
        Some(Store::File { path }) => {
            let password = scope.get(SSL_TRUSTSTORE_PASSWORD);
            TrustSource::File(StoreFile::new(&path, &scope.get(SSL_TRUSTSTORE_TYPE), password))
        }
        Some(Store::Inline { pem }) => TrustSource::Pem(Secret::new(pem)),
        None => TrustSource::System,
    })
}
