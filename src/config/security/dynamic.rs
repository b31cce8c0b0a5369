//! The security settings that change at run time: where a listener's keystore and truststore are.
//!
//! Their passwords stay those from the start, so no secret is stored in the metadata.

use super::table::{SSL_KEYSTORE_LOCATION, SSL_TRUSTSTORE_LOCATION};
use super::{KeySource, StoreFile, TlsConfig, TrustSource};
use crate::config::key::Key;
use crate::config::{DynamicConfig, Overrides};

pub(in crate::config) fn is_store_location(name: &str) -> bool {
    name == SSL_KEYSTORE_LOCATION.name() || name == SSL_TRUSTSTORE_LOCATION.name()
}

/// As in Kafka, a store can be changed only for one listener at a time.
pub(in crate::config) fn check_store_locations(settings: &Overrides) -> Result<(), String> {
    match settings.keys().find(|name| is_store_location(name)) {
        Some(name) => Err(format!("At run time, write listener.name.LISTENER.{name}")),
        None => Ok(()),
    }
}

impl TlsConfig {
    /// These settings from the start, with the locations that `dynamic` gives for `listener`.
    pub(crate) fn relocated(&self, listener: &str, dynamic: &DynamicConfig) -> Self {
        let moved = |key: Key<Option<String>>, old: Option<&StoreFile>| {
            let name = format!("listener.name.{}.{key}", listener.to_ascii_lowercase());
            let path = key.read(dynamic.own.get(&name).or(dynamic.shared.get(&name))?)?;
            let password = old.and_then(|old| old.password.clone());
            Some(StoreFile { path: path.into(), kind: None, password })
        };
        let mut config = self.clone();
        if let Some(file) = moved(SSL_KEYSTORE_LOCATION, self.keystore_file()) {
            config.keys = Some(KeySource::File(file));
        }
        if let Some(file) = moved(SSL_TRUSTSTORE_LOCATION, self.truststore_file()) {
            config.trust = TrustSource::File(file);
        }
        config
    }
}
