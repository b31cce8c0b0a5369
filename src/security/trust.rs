//! A truststore: the certificates that this node trusts.
//!
//! Invariant: only an entry that is a certificate authority (CA) vouches for other certificates.
//! A peer that presents an entry itself is trusted, whoever signed that entry.

use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::{CertificateError, DistinguishedName, Error, RootCertStore};
use x509_parser::certificate::X509Certificate;
use x509_parser::x509::X509Version;

use super::validity::Validity;

#[derive(Debug)]
pub(super) struct Trust {
    pub(super) authorities: RootCertStore,
    pub(super) entries: Vec<CertificateDer<'static>>,
    /// The names by which a client chooses which of its certificates to present.
    pub(super) issuers: Vec<DistinguishedName>,
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Client,
    Server,
}

pub(super) fn parse<'a>(certificate: &'a [u8]) -> Result<X509Certificate<'a>, Error> {
    match x509_parser::parse_x509_certificate(certificate) {
        Ok((_, parsed)) => Ok(parsed),
        Err(_) => Err(CertificateError::BadEncoding.into()),
    }
}

pub(super) fn is_self_issued(certificate: &X509Certificate<'_>) -> bool {
    certificate.subject().as_raw() == certificate.issuer().as_raw()
}

fn is_authority(certificate: &X509Certificate<'_>) -> bool {
    // X.509 version 1 has no extension that identifies a CA. Like Java and OpenSSL, treat a
    // self-issued one as a root.
    if certificate.version() == X509Version::V1 {
        return is_self_issued(certificate);
    }
    let may_sign = match certificate.key_usage() {
        Ok(Some(usage)) => usage.value.key_cert_sign(),
        Ok(None) => true,
        Err(_) => false,
    };
    certificate.is_ca() && may_sign
}

impl Trust {
    pub(super) fn empty() -> Self {
        Self { authorities: RootCertStore::empty(), entries: Vec::new(), issuers: Vec::new() }
    }

    pub(super) fn add(&mut self, entry: CertificateDer<'static>) -> Result<(), Error> {
        let parsed = parse(&entry)?;
        let issuer = if is_authority(&parsed) {
            self.authorities.add(entry.clone())?;
            parsed.subject()
        } else {
            parsed.issuer()
        };
        if self.issuers.iter().all(|known| known.as_ref() != issuer.as_raw()) {
            self.issuers.push(issuer.as_raw().to_vec().into());
        }
        self.entries.push(entry);
        Ok(())
    }

    /// Whether `certificate` is itself an entry. It is an error if that entry is outside its
    /// validity period, or was issued only for the other role.
    pub(super) fn admits_directly(
        &self,
        certificate: &CertificateDer<'_>,
        role: Role,
        now: UnixTime,
    ) -> Result<bool, Error> {
        if !self.entries.iter().any(|entry| entry == certificate) {
            return Ok(false);
        }
        let parsed = parse(certificate)?;
        let validity = Validity::of(&parsed);
        let now = now.as_secs() as i64;
        if now < validity.not_before {
            return Err(CertificateError::NotValidYet.into());
        }
        if now > validity.not_after {
            return Err(CertificateError::Expired.into());
        }
        let purposes = parsed.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
        let fits_role = purposes.is_none_or(|purposes| match role {
            Role::Client => purposes.value.client_auth || purposes.value.any,
            Role::Server => purposes.value.server_auth || purposes.value.any,
        });
        if !fits_role {
            return Err(CertificateError::InvalidPurpose.into());
        }
        Ok(true)
    }
}
