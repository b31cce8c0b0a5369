//! Which of the TLS versions and cipher suites in the settings are spoken.
//!
//! Kafka's files often list old ones beside current ones. The old ones are left out.

use std::sync::Arc;

use anyhow::ensure;
use rustls::crypto::CryptoProvider;
use rustls::{SupportedCipherSuite, SupportedProtocolVersion, version};

use crate::config::TlsConfig;

const VERSIONS: [(&str, &SupportedProtocolVersion); 2] =
    [("TLSv1.2", &version::TLS12), ("TLSv1.3", &version::TLS13)];

pub(super) struct Suites {
    pub(super) provider: Arc<CryptoProvider>,
    pub(super) versions: Vec<&'static SupportedProtocolVersion>,
}

#[allow(deprecated, reason = "rustls prefers providers with a post-quantum key exchange")]
pub(super) fn algorithms() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn standard_name(suite: &SupportedCipherSuite) -> String {
    format!("{:?}", suite.suite()).replace("TLS13_", "TLS_")
}

fn known_suites() -> Vec<String> {
    algorithms().cipher_suites.iter().map(standard_name).collect()
}

impl Suites {
    pub(super) fn new(config: &TlsConfig) -> anyhow::Result<Self> {
        let allows =
            |list: &[String], name: &str| list.is_empty() || list.iter().any(|it| it == name);
        let mut provider = algorithms();
        provider.cipher_suites.retain(|it| allows(&config.cipher_suites, &standard_name(it)));
        ensure!(
            !provider.cipher_suites.is_empty(),
            "bad setting ssl.cipher.suites: klamm speaks none of them; add one of {}",
            known_suites().join(", ")
        );

        let enabled = VERSIONS.iter().filter(|(name, _)| allows(&config.versions, name));
        let mut versions: Vec<_> = enabled.map(|&(_, version)| version).collect();
        ensure!(
            !versions.is_empty(),
            "bad setting ssl.enabled.protocols: klamm speaks nothing older than TLS 1.2; add \
             TLSv1.2 or TLSv1.3"
        );
        // Like Java, do not offer a version that has no suite. A peer would choose it, and fail.
        versions.retain(|&it| provider.cipher_suites.iter().any(|suite| suite.version() == it));
        ensure!(
            !versions.is_empty(),
            "ssl.enabled.protocols and ssl.cipher.suites have nothing in common"
        );
        Ok(Self { provider: Arc::new(provider), versions })
    }
}

/// The versions and suites that the settings name and klamm does not have.
pub(super) fn never_spoken(config: &TlsConfig) -> Vec<&str> {
    let known = known_suites();
    let versions = config.versions.iter().filter(|it| VERSIONS.iter().all(|(name, _)| name != it));
    let suites = config.cipher_suites.iter().filter(|it| !known.contains(it));
    versions.chain(suites).map(String::as_str).collect()
}
