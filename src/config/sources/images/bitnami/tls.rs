//! Bitnami's variables for TLS, and the files in its `certs` directory.

use std::path::PathBuf;

use anyhow::{Context, bail};

use super::image_default;
use crate::config::sources::images::as_java_reads;
use crate::config::sources::{Origin, Sources};

const CLIENT_AUTH: &str = "KAFKA_TLS_CLIENT_AUTH";
const PASSWORD: &str = "KAFKA_CERTIFICATE_PASSWORD";
const STORE_TYPE: &str = "KAFKA_TLS_TYPE";
const TRUSTSTORE: &str = "KAFKA_TLS_TRUSTSTORE_FILE";

/// The listener in `KAFKA_TLS_LISTENER_CLIENT_AUTH`.
pub(super) fn listener_with_client_auth(variable: &str) -> Option<&str> {
    variable.strip_prefix("KAFKA_TLS_")?.strip_suffix("_CLIENT_AUTH")
}

impl Sources {
    pub(super) fn imply_bitnamis_tls(&mut self) -> anyhow::Result<()> {
        for variable in Vec::from_iter(self.environment.keys().cloned()) {
            if let Some(listener) = listener_with_client_auth(&variable) {
                let name = format!("listener.name.{}.ssl.client.auth", listener.to_lowercase());
                self.imply_from_variable(&name, &variable);
            }
        }
        let listeners = self.listeners();
        if !listeners.iter().any(|it| it.protocol.has_tls) {
            let variables = [CLIENT_AUTH, PASSWORD, STORE_TYPE, TRUSTSTORE];
            self.warn_if_set(&variables, "no listener of this node uses TLS");
            return Ok(());
        }
        self.imply_from_variable("ssl.client.auth", CLIENT_AUTH);
        // The setting does not apply to SASL_SSL, where it would only cause a warning.
        if listeners.iter().any(|it| it.protocol.has_tls && !it.protocol.has_sasl) {
            self.imply("ssl.client.auth", "required", image_default());
        }

        let is_pem = match self.variable(STORE_TYPE).unwrap_or("JKS") {
            "JKS" => false,
            "PEM" => true,
            other => bail!("${STORE_TYPE} must be JKS or PEM, not {other:?}"),
        };
        self.imply_bitnamis_keystore(is_pem)?;
        let truststore =
            if is_pem { "certs/kafka.truststore.pem" } else { "certs/kafka.truststore.jks" };
        if self.value("ssl.truststore.certificates").is_none() {
            self.imply_from_variable("ssl.truststore.location", TRUSTSTORE);
            if let Some(path) = self.bitnamis_file(truststore) {
                self.imply("ssl.truststore.location", &path.to_string_lossy(), image_default());
            }
        }

        let Some(password) = self.variable(PASSWORD) else { return Ok(()) };
        let password = as_java_reads(password).with_context(|| format!("bad ${PASSWORD}"))?;
        let names = ["ssl.key.password", "ssl.keystore.password", "ssl.truststore.password"];
        for name in if is_pem { &names[..1] } else { &names } {
            self.imply(name, &password, Origin::Variable(PASSWORD.to_owned()));
        }
        Ok(())
    }

    fn imply_bitnamis_keystore(&mut self, is_pem: bool) -> anyhow::Result<()> {
        let own = ["ssl.keystore.location", "ssl.keystore.key"];
        if own.iter().any(|name| self.value(name).is_some()) {
            return Ok(());
        }
        let first = if is_pem { "kafka.keystore.key" } else { "kafka.keystore.jks" };
        let listener_has_own =
            self.given.keys().any(|name| own.iter().any(|it| name.ends_with(it)));
        let path = match self.bitnamis_certificate(first) {
            Err(_) if listener_has_own => return Ok(()),
            found => found?,
        };
        if !is_pem {
            self.imply("ssl.keystore.location", &path.to_string_lossy(), image_default());
            return Ok(());
        }
        let chain = self.bitnamis_certificate("kafka.keystore.pem")?;
        for (name, path) in [("ssl.keystore.key", path), ("ssl.keystore.certificate.chain", chain)]
        {
            let text = self.files.read_text(&path)?;
            self.imply(name, &text, Origin::Other(path.display().to_string()));
        }
        Ok(())
    }

    fn bitnamis_certificate(&self, name: &str) -> anyhow::Result<PathBuf> {
        self.bitnamis_file(&format!("certs/{name}")).with_context(|| {
            format!(
                "a listener uses TLS, but {name} is missing; mount it in {}, or set \
                 KAFKA_CFG_SSL_KEYSTORE_LOCATION",
                self.bitnamis_mounted_dir().join("certs").display()
            )
        })
    }
}
