//! The verifiers through which rustls asks about a peer's certificate and handshake signature.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use super::chain::Chain;
use super::trust::{Role, Trust};
use super::version_one::readable;

/// The methods that rustls asks of both kinds of verifier.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls12_signature(message, &readable(certificate), signed, &self.algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, &readable(certificate), signed, &self.algorithms)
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
        let host = self.verifies_hosts.then_some(host);
        let chain = Chain { certificate, intermediates };
        chain.verify(&self.trust, Role::Server, host, self.algorithms.all, now)?;
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!();
}

/// For a client that calls this node.
#[derive(Debug)]
pub(super) struct ClientVerifier {
    trust: Arc<Trust>,
    algorithms: WebPkiSupportedAlgorithms,
    is_mandatory: bool,
}

impl ClientVerifier {
    pub(super) fn new(trust: Arc<Trust>, provider: &CryptoProvider, is_mandatory: bool) -> Self {
        Self { trust, algorithms: provider.signature_verification_algorithms, is_mandatory }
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
        let chain = Chain { certificate, intermediates };
        chain.verify(&self.trust, Role::Client, None, self.algorithms.all, now)?;
        Ok(ClientCertVerified::assertion())
    }

    signature_checks!();
}
