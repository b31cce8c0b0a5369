//! Says in plain words why a TLS handshake has failed.

use std::io;
use std::sync::Arc;

use rustls::{AlertDescription as Alert, CertificateError, Error, OtherError, PeerIncompatible};

/// The reason for an error on a TLS connection. Any other error keeps its own text.
pub(crate) fn explain(error: &io::Error) -> String {
    let Some(cause) = error.get_ref().and_then(|cause| cause.downcast_ref::<Error>()) else {
        return error.to_string();
    };
    let reason = match cause {
        Error::InvalidCertificate(fault) => {
            return format!("invalid peer certificate: {}", of_certificate(fault));
        }
        Error::NoCertificatesPresented => {
            "the peer sent no certificate, and ssl.client.auth requires one; it may have none \
             from a CA in the truststore"
        }
        Error::InvalidMessage(_) => "the peer may not be speaking TLS; check its security.protocol",
        Error::AlertReceived(Alert::CertificateRequired) => {
            "the peer requires a certificate; set ssl.keystore.location"
        }
        Error::AlertReceived(Alert::CertificateExpired) => {
            "the peer says that our certificate has expired, or is not valid yet"
        }
        Error::AlertReceived(
            Alert::UnknownCA
            | Alert::CertificateUnknown
            | Alert::BadCertificate
            | Alert::DecryptError,
        ) => "the peer does not trust our certificate, or expects another host name in it",
        Error::AlertReceived(Alert::ProtocolVersion)
        | Error::PeerIncompatible(
            PeerIncompatible::Tls12NotOffered
            | PeerIncompatible::Tls12NotOfferedOrEnabled
            | PeerIncompatible::SupportedVersionsExtensionRequired
            | PeerIncompatible::SignatureAlgorithmsExtensionRequired
            | PeerIncompatible::ServerDoesNotSupportTls12Or13
            | PeerIncompatible::ServerTlsVersionIsDisabledByOurConfig,
        ) => {
            "the two sides have no TLS version in common; klamm speaks TLS 1.2 and 1.3, as far as \
             ssl.enabled.protocols allows"
        }
        Error::PeerIncompatible(PeerIncompatible::NoCipherSuitesInCommon) => {
            "the two sides have no cipher suite in common; check ssl.cipher.suites on both"
        }
        Error::AlertReceived(Alert::HandshakeFailure) => {
            "the peer gave up the handshake; it may need a certificate, or another cipher suite"
        }
        other => return other.to_string(),
    };
    reason.to_owned()
}

fn of_certificate(fault: &CertificateError) -> String {
    let reason = match fault {
        CertificateError::UnknownIssuer => "no CA in the truststore has signed it",
        CertificateError::BadSignature => {
            "its signature is wrong; the truststore may have another CA of the same name"
        }
        CertificateError::Expired => "it has expired, or a CA in its chain has",
        CertificateError::NotValidYet => "it is not valid yet, or a CA in its chain is not",
        CertificateError::InvalidPurpose => {
            "its extended key usage does not allow this side of a connection; a node's \
             certificate needs both serverAuth and clientAuth"
        }
        CertificateError::BadEncoding => "it is damaged",
        CertificateError::Other(reason) => return reason.to_string(),
        other => return other.to_string(),
    };
    reason.to_owned()
}

/// The variants of `CertificateError` decide which alert the peer gets.
pub(super) fn certificate_error(error: webpki::Error) -> Error {
    use webpki::Error::*;
    match error {
        UnknownIssuer => CertificateError::UnknownIssuer.into(),
        InvalidSignatureForPublicKey => CertificateError::BadSignature.into(),
        CertExpired { .. } | InvalidCertValidity => CertificateError::Expired.into(),
        CertNotValidYet { .. } => CertificateError::NotValidYet.into(),
        RequiredEkuNotFoundContext(_) => CertificateError::InvalidPurpose.into(),
        BadDer | BadDerTime | TrailingData(_) => CertificateError::BadEncoding.into(),
        CaUsedAsEndEntity => refused("it is a CA's (CA:TRUE), and is not in the truststore itself"),
        EndEntityUsedAsCa => refused("it was signed by a certificate that is not a CA's"),
        UnsupportedCertVersion => refused("its chain has an old X.509 version, and no trusted CA"),
        NameConstraintViolation => refused("its CA may not sign for that name"),
        UnsupportedSignatureAlgorithmContext(_)
        | UnsupportedSignatureAlgorithmForPublicKeyContext(_) => refused(
            "its signature has an algorithm that klamm does not accept, such as SHA-1 or DSA",
        ),
        other => refused(format!("its chain breaks a rule of X.509 ({other})")),
    }
}

pub(super) fn refused(reason: impl Into<String>) -> Error {
    let reason = io::Error::other(reason.into());
    CertificateError::Other(OtherError(Arc::new(reason))).into()
}
