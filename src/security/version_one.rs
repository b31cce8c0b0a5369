//! Lets webpki verify a peer's certificate of X.509 version 1, which the usual scripts for Kafka
//! make. webpki reads only version 3.
//!
//! A version 1 certificate says the same as a version 3 certificate without extensions. So webpki
//! gets a copy with the version added, and applies all its rules to that. Only the issuer's
//! signature is checked against the original bytes.
//!
//! Invariant: only the peer's own certificate is copied, so a version 1 certificate in the rest of
//! its chain vouches for nothing.

use pkcs8::der::asn1::AnyRef;
use pkcs8::der::{Decode, Encode};
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm,
};

use super::fields::sequence;

/// The DER encoding of the field that says "version 3". Version 1 has no such field.
const VERSION_3: [u8; 5] = [0xa0, 3, 2, 1, 2];

#[derive(Debug)]
pub(super) struct Upgraded {
    pub(super) certificate: CertificateDer<'static>,
    /// The signed part of `certificate`.
    content: Vec<u8>,
    /// The signed part of the original.
    original_content: Vec<u8>,
}

impl Upgraded {
    /// `None` unless `certificate` is of version 1.
    pub(super) fn new(certificate: &[u8]) -> Option<Self> {
        let [original, algorithm, signature] = sequence(certificate)?;
        let original_content = original.to_der().ok()?;
        // Version 1 has exactly these: serial number, algorithm, issuer, validity, subject and key.
        let fields = sequence::<6>(&original_content)?;
        let version = AnyRef::from_der(&VERSION_3).ok()?;
        let content = [&[version][..], &fields].concat().to_der().ok()?;
        let whole = [AnyRef::from_der(&content).ok()?, algorithm, signature].to_der().ok()?;
        Some(Self { certificate: whole.into(), content, original_content })
    }
}

/// `certificate` in a form from which webpki can take the public key.
pub(super) fn readable<'a>(certificate: &'a [u8]) -> CertificateDer<'a> {
    Upgraded::new(certificate).map_or(certificate.into(), |upgraded| upgraded.certificate)
}

/// A signature algorithm that checks the original wherever webpki asks about an upgraded copy.
#[derive(Debug)]
pub(super) struct OverOriginal<'a> {
    pub(super) algorithm: &'a dyn SignatureVerificationAlgorithm,
    pub(super) upgraded: Option<&'a Upgraded>,
}

impl SignatureVerificationAlgorithm for OverOriginal<'_> {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let signed = match self.upgraded {
            Some(upgraded) if upgraded.content == message => &upgraded.original_content,
            _ => message,
        };
        self.algorithm.verify_signature(public_key, signed, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}
