//! The TLS configuration of one listener, as a server and as a client of other nodes.
//!
//! Invariant: a change of the files or of the settings takes effect only if all of them load and the
//! key matches its certificate. A changed file never replaces a valid certificate by one that is
//! expired or not yet valid. Open connections keep the configuration that they began with.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use metrics::Gauge;
use parking_lot::RwLock;
use ring::digest::{self, SHA256};
use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, ServerConfig};

use super::mapping::Mapping;
use super::subject::{check_same_names, subject};
use super::suites::Suites;
use super::validity::{ExpiryReminder, Validity};
use super::verifier::{ClientVerifier, NodeVerifier};
use super::{Principal, keystore, own_key, seconds_now};
use crate::base::env::Env;
use crate::base::metrics::Metrics;
use crate::config::{ClientAuth, TlsConfig, Usage};

const FILE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Tls {
    usage: Usage,
    mapping: Mapping,
    loaded: RwLock<Loaded>,
    files: tokio::sync::Mutex<Files>,
}

/// What is known about the keystore and the truststore on disk.
struct Files {
    /// The settings, with those that were set at run time.
    config: Arc<TlsConfig>,
    /// Their fingerprint at the last check.
    seen: Vec<u8>,
    /// Files that loaded, but whose certificate is outside its validity period. They are tried
    /// again at each check, since the certificate may become valid.
    pending: Option<Loaded>,
}

/// New settings that have loaded, and are not yet in use.
pub(super) struct Prepared {
    config: Arc<TlsConfig>,
    loaded: Loaded,
}

#[derive(Default)]
struct Loaded {
    server: Option<Arc<ServerConfig>>,
    /// The same, except that it also admits a client without a certificate.
    http_server: Option<Arc<ServerConfig>>,
    client: Option<Arc<ClientConfig>>,
    /// A client that presents no certificate. See [`Tls::user_client`].
    user_client: Option<Arc<ClientConfig>>,
    own_certificate: Option<CertificateDer<'static>>,
    asks_for_certificates: bool,
    /// The validity period of this node's certificate chain.
    validity: Option<Validity>,
    /// A hash of the files' content, taken just before they were loaded.
    fingerprint: Vec<u8>,
}

impl Tls {
    /// Reads the keystore and the truststore, so it blocks.
    pub(crate) fn load(config: TlsConfig, usage: Usage) -> anyhow::Result<Self> {
        let mapping = Mapping::parse(&config.mapping_rules)
            .context("bad setting ssl.principal.mapping.rules")?;
        let loaded = Loaded::new(&config, usage)?;
        let seen = loaded.fingerprint.clone();
        let files = Files { config: Arc::new(config), seen, pending: None };
        Ok(Self { usage, mapping, loaded: loaded.into(), files: files.into() })
    }

    pub(crate) fn server(&self) -> Option<Arc<ServerConfig>> {
        self.loaded.read().server.clone()
    }

    /// Health checks and users with passwords have no certificate, so HTTP only asks for one.
    pub(crate) fn http_server(&self) -> Option<Arc<ServerConfig>> {
        self.loaded.read().http_server.clone()
    }

    pub(crate) fn client(&self) -> Option<Arc<ClientConfig>> {
        self.loaded.read().client.clone()
    }

    /// The client for calls on behalf of a user, such as the console's. It never presents a node's
    /// certificate, which would give the user that node's permissions.
    pub(crate) fn user_client(&self) -> Option<Arc<ClientConfig>> {
        if self.usage.serves { self.loaded.read().user_client.clone() } else { self.client() }
    }

    /// The principal of a certificate, which the handshake must already have verified.
    pub(crate) fn principal_of(&self, certificate: &[u8]) -> anyhow::Result<Principal> {
        let subject = subject(certificate)?;
        let name = self.mapping.apply(&subject).with_context(|| {
            format!("no rule in ssl.principal.mapping.rules matches {subject:.200}")
        })?;
        Ok(Principal::user(&name))
    }

    pub(super) fn own_principal(&self) -> Option<Principal> {
        let loaded = self.loaded.read();
        if !loaded.asks_for_certificates {
            return Some(Principal::anonymous());
        }
        self.principal_of(loaded.own_certificate.as_ref()?).ok()
    }

    /// Reloads the files whenever they change, and reports when the certificates in use expire.
    pub(crate) async fn watch(
        self: Arc<Self>,
        env: Env,
        listener: String,
        metrics: Metrics,
    ) -> anyhow::Result<()> {
        let mut reminder = ExpiryReminder::default();
        loop {
            let validity = self.loaded.read().validity;
            if let Some(validity) = validity {
                expiry_gauge(&metrics, &listener).set(validity.not_after as f64);
                reminder.remind(&listener, validity, seconds_now(&env));
            }
            tokio::time::sleep(FILE_CHECK_INTERVAL).await;
            self.reload(&env, &listener, &mut *self.files.lock().await).await;
        }
    }

    /// Loads `config`. `None` if it is in use already. [`Self::watch`] follows its files then.
    pub(super) async fn prepare(
        &self,
        env: &Env,
        config: TlsConfig,
    ) -> anyhow::Result<Option<Prepared>> {
        if *self.files.lock().await.config == config {
            return Ok(None);
        }
        let (config, usage) = (Arc::new(config), self.usage);
        let prepare = move || Ok(Some(Prepared { loaded: Loaded::new(&config, usage)?, config }));
        env.side_job(prepare).await
    }

    /// Refuses a certificate that peers which accept the present one might not.
    pub(super) fn check_successor(&self, env: &Env, new: &Prepared) -> anyhow::Result<()> {
        self.check_dates(&new.loaded, seconds_now(env))?;
        match (&self.loaded.read().own_certificate, &new.loaded.own_certificate) {
            (Some(old), Some(certificate)) => check_same_names(old, certificate, &new.config),
            _ => Ok(()),
        }
    }

    pub(super) async fn switch_to(&self, Prepared { config, loaded }: Prepared) {
        let mut files = self.files.lock().await;
        *files = Files { config, seen: loaded.fingerprint.clone(), pending: None };
        *self.loaded.write() = loaded;
    }

    async fn reload(&self, env: &Env, listener: &str, files: &mut Files) {
        let config = files.config.clone();
        let on_disk = env.side_job(move || fingerprint(&config)).await;
        let has_changed = on_disk != files.seen;
        if has_changed {
            files.seen = on_disk;
            let (config, usage) = (files.config.clone(), self.usage);
            let loaded = env.side_job(move || Loaded::new(&config, usage)).await;
            files.pending = loaded.inspect_err(|error| warn_of_refusal(listener, error)).ok();
        }
        let Some(loaded) = files.pending.take() else { return };
        files.seen.clone_from(&loaded.fingerprint);
        match self.check_dates(&loaded, seconds_now(env)) {
            Ok(()) => {
                *self.loaded.write() = loaded;
                tracing::info!(listener, "new certificates are in use");
            }
            Err(error) => {
                if has_changed {
                    warn_of_refusal(listener, &error);
                }
                files.pending = Some(loaded);
            }
        }
    }

    /// Refuses to replace a valid certificate with one that is not. If the certificate in use is
    /// not valid either, the new files cannot make things worse, and may bring a new truststore.
    fn check_dates(&self, new: &Loaded, now: i64) -> anyhow::Result<()> {
        match (self.loaded.read().validity, new.validity) {
            (Some(old), Some(new)) if old.check(now).is_ok() => new.check(now),
            _ => Ok(()),
        }
    }
}

fn warn_of_refusal(listener: &str, error: &anyhow::Error) {
    let reason = format!("{error:#}");
    tracing::warn!(listener, reason, "the old certificates stay in use");
}

fn expiry_gauge(metrics: &Metrics, listener: &str) -> Gauge {
    metrics.gauge(
        "klamm_certificate_expiry_timestamp_seconds",
        "When the first certificate of this node's chain expires.",
        &[("listener", listener)],
    )
}

impl Loaded {
    fn new(config: &TlsConfig, usage: Usage) -> anyhow::Result<Self> {
        let fingerprint = fingerprint(config);
        let Suites { provider, versions } = Suites::new(config)?;
        let own_key = config.keys.as_ref().map(|source| {
            let keys = keystore::keys(source, config.key_password.as_ref())?;
            own_key::certified(keys, &provider).with_context(|| keystore::error_context(source))
        });
        let own_key = own_key.transpose()?.map(Arc::new);
        let resolver = own_key.clone().map(|key| Arc::new(SingleCertAndKey::from(key)));
        let trust = Arc::new(keystore::trust(&config.trust)?);

        let asks_for_certificates = config.client_auth != ClientAuth::None;
        let mut loaded = Self { fingerprint, asks_for_certificates, ..Self::default() };
        if usage.serves
            && let Some(resolver) = resolver.clone()
        {
            let server = |is_mandatory| {
                let verifier = if asks_for_certificates {
                    Arc::new(ClientVerifier::new(trust.clone(), &provider, is_mandatory))
                } else {
                    WebPkiClientVerifier::no_client_auth()
                };
                let server = ServerConfig::builder_with_provider(provider.clone())
                    .with_protocol_versions(&versions)?
                    .with_client_cert_verifier(verifier)
                    .with_cert_resolver(resolver.clone());
                anyhow::Ok(Some(Arc::new(server)))
            };
            loaded.server = server(config.client_auth == ClientAuth::Required)?;
            loaded.http_server = server(false)?;
        }
        if let Some(key) = &own_key {
            loaded.own_certificate = key.cert.first().cloned();
            let validity = Validity::of_chain(&key.cert, &trust);
            loaded.validity = Some(validity.context("cannot read this node's certificates")?);
        }
        let builder = |own| {
            let verifier = NodeVerifier::new(trust.clone(), &provider, config.verifies_hosts);
            let builder = ClientConfig::builder_with_provider(provider.clone())
                .with_protocol_versions(&versions)?;
            anyhow::Ok(
                builder
                    .dangerous()
                    .with_custom_certificate_verifier(Arc::new(verifier.or_own(own))),
            )
        };
        if usage.serves {
            loaded.user_client =
                Some(Arc::new(builder(loaded.own_certificate.clone())?.with_no_client_auth()));
        }
        if usage.calls {
            let builder = builder(None)?;
            loaded.client = Some(Arc::new(match resolver {
                Some(resolver) => builder.with_client_cert_resolver(resolver),
                None => builder.with_no_client_auth(),
            }));
        }
        Ok(loaded)
    }
}

/// A hash of the paths and contents of the keystore and truststore files. A file that cannot be read
/// counts as an empty one.
fn fingerprint(config: &TlsConfig) -> Vec<u8> {
    let mut hash = digest::Context::new(&SHA256);
    for file in [config.keystore_file(), config.truststore_file()].into_iter().flatten() {
        hash.update(file.path.as_os_str().as_encoded_bytes());
        hash.update(&keystore::read_file(&file.path).unwrap_or_default());
    }
    hash.finish().as_ref().to_vec()
}
