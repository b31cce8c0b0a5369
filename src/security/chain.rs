//! Decides whether a truststore vouches for a peer's certificate, and for a server's host name.

use rustls::Error;
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use webpki::{EndEntityCert, KeyUsage, VerifiedPath};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;

use super::refusal::{certificate_error, refused};
use super::trust::{Role, Trust, parse};
use super::version_one::{OverOriginal, Upgraded};

/// What a peer has sent in its handshake.
pub(super) struct Chain<'a> {
    pub(super) certificate: &'a CertificateDer<'a>,
    pub(super) intermediates: &'a [CertificateDer<'a>],
}

impl Chain<'_> {
    /// With a `host`, the certificate must also name it.
    pub(super) fn verify(
        &self,
        trust: &Trust,
        role: Role,
        host: Option<&ServerName<'_>>,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
        now: UnixTime,
    ) -> Result<(), Error> {
        let is_entry = trust.admits_directly(self.certificate, role, now)?;
        if is_entry && host.is_none() {
            return Ok(());
        }
        let upgraded = Upgraded::new(self.certificate);
        let upgraded = upgraded.as_ref();
        let readable = upgraded.map_or(self.certificate, |it| &it.certificate);
        let peer = EndEntityCert::try_from(readable).map_err(certificate_error)?;

        let mut has_name_constraints = false;
        if !is_entry {
            let algorithms: Vec<_> =
                algorithms.iter().map(|&algorithm| OverOriginal { algorithm, upgraded }).collect();
            let algorithms: Vec<_> = algorithms.iter().map(|it| it as _).collect();
            let usage = match role {
                Role::Client => KeyUsage::client_auth(),
                Role::Server => KeyUsage::server_auth(),
            };
            let roots = &trust.authorities.roots;
            let path = peer.verify_for_usage(
                &algorithms,
                roots,
                self.intermediates,
                now,
                usage,
                None,
                None,
            );
            has_name_constraints = constrains_names(&path.map_err(certificate_error)?);
        }

        let Some(host) = host else { return Ok(()) };
        // webpki applies a CA's name constraints only to alternative names, so a common name could
        // get around them.
        if peer.verify_is_valid_for_subject_name(host).is_ok()
            || (!has_name_constraints && common_name_matches(&parse(self.certificate)?, host))
        {
            return Ok(());
        }
        let reason = format!(
            "it does not name {}; add that as a subject alternative name (SAN), or set \
             ssl.endpoint.identification.algorithm to an empty value",
            host.to_str()
        );
        Err(refused(reason))
    }
}

fn constrains_names(path: &VerifiedPath<'_>) -> bool {
    let has_none =
        |der: &[u8]| parse(der).is_ok_and(|it| matches!(it.name_constraints(), Ok(None)));
    path.anchor().name_constraints.is_some()
        || !path.intermediate_certificates().all(|authority| has_none(&authority.der()))
}

/// As in Java, the most specific common name (CN) stands for the host if the certificate has no DNS
/// name. It never stands for an IP address.
fn common_name_matches(certificate: &X509Certificate<'_>, host: &ServerName<'_>) -> bool {
    let (ServerName::DnsName(host), Ok(alternatives)) =
        (host, certificate.subject_alternative_name())
    else {
        return false;
    };
    let mut alternatives = alternatives.iter().flat_map(|names| &names.value.general_names);
    if alternatives.any(|name| matches!(name, GeneralName::DNSName(_))) {
        return false;
    }
    let name = certificate.subject().iter_common_name().last();
    name.and_then(|name| name.as_str().ok()).is_some_and(|name| covers(name, host.as_ref()))
}

/// A wildcard stands for the whole first label, and needs two more labels after it.
fn covers(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, hosts_domain))) => {
            domain.contains('.') && domain.eq_ignore_ascii_case(hosts_domain)
        }
        _ => name.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn a_wildcard_covers_one_label() {
        assert!(covers("Kafka-1.example.com", "kafka-1.example.com"));
        assert!(covers("*.example.com", "kafka-1.example.com"));
        assert!(!covers("*.example.com", "a.kafka-1.example.com"));
        assert!(!covers("*.example.com", "example.com"));
        assert!(!covers("*.com", "example.com"));
        assert!(!covers("*", "localhost"));
    }
}
