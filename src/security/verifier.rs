//! Verifies a peer's certificate against a truststore, and a server's hostname unless that is
//! disabled.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use super::trust::{Role, Trust};

/// The methods that rustls asks of both kinds of verifier.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls12_signature(message, certificate, signed, &self.algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, certificate, signed, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

/// For a server that this process calls.
#[derive(Debug)]
pub(super) struct NodeVerifier {
    trust: Arc<Trust>,
    algorithms: WebPkiSupportedAlgorithms,
    verifies_hosts: bool,
    /// This node's own certificate, which is accepted without further checks.
    own: Option<CertificateDer<'static>>,
}

impl NodeVerifier {
    pub(super) fn new(trust: Arc<Trust>, provider: &CryptoProvider, verifies_hosts: bool) -> Self {
        let algorithms = provider.signature_verification_algorithms;
        Self { trust, algorithms, verifies_hosts, own: None }
    }

    /// Lets a node call itself, under any name and whoever signed its certificate.
    pub(super) fn or_own(self, own: Option<CertificateDer<'static>>) -> Self {
        Self { own, ..self }
    }
}

impl ServerCertVerifier for NodeVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.own.as_ref() == Some(certificate) {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(certificate)?;
        if !self.trust.admits_directly(certificate, Role::Server, now)? {
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.trust.authorities,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        if self.verifies_hosts {
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!();
}

/// For a client that calls this node.
#[derive(Debug)]
pub(super) struct ClientVerifier {
    trust: Arc<Trust>,
    /// `None` if the truststore has no CA.
    chains: Option<Arc<dyn ClientCertVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
    is_mandatory: bool,
}

impl ClientVerifier {
    pub(super) fn new(
        trust: Arc<Trust>,
        provider: Arc<CryptoProvider>,
        is_mandatory: bool,
    ) -> anyhow::Result<Self> {
        let algorithms = provider.signature_verification_algorithms;
        let mut chains = None;
        if !trust.authorities.is_empty() {
            let authorities = trust.authorities.clone();
            chains =
                Some(WebPkiClientVerifier::builder_with_provider(authorities, provider).build()?);
        }
        Ok(Self { trust, chains, algorithms, is_mandatory })
    }
}

impl ClientCertVerifier for ClientVerifier {
    fn client_auth_mandatory(&self) -> bool {
        self.is_mandatory
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.trust.issuers
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if self.trust.admits_directly(certificate, Role::Client, now)? {
            return Ok(ClientCertVerified::assertion());
        }
        let chains = self.chains.as_ref().ok_or(CertificateError::UnknownIssuer)?;
        chains.verify_client_cert(certificate, intermediates, now)
    }

    signature_checks!();
}
