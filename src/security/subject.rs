//! Formats a certificate's distinguished name exactly as Java does (RFC 2253), because existing
//! ACLs and mapping rules match that text.

use std::fmt::Write;

use anyhow::{anyhow, ensure};
use x509_parser::asn1_rs::{Tag, ToDer};
use x509_parser::certificate::X509Certificate;
use x509_parser::x509::AttributeTypeAndValue;

use crate::config::TlsConfig;

const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

fn parse(certificate: &[u8]) -> anyhow::Result<X509Certificate<'_>> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate)
        .map_err(|error| anyhow!("cannot read the certificate: {error}"))?;
    Ok(parsed)
}

/// A renewed certificate must keep the subject, which is the node's principal, and every host name.
pub(super) fn check_same_names(old: &[u8], new: &[u8], config: &TlsConfig) -> anyhow::Result<()> {
    let (old_subject, new_subject) = (subject(old)?, subject(new)?);
    ensure!(
        config.allows_subject_changes || old_subject == new_subject,
        "the certificate is for {new_subject}, and the one in use for {old_subject}; to allow \
         that, start the broker with ssl.allow.dn.changes=true"
    );
    let hosts = |certificate| {
        let certificate = parse(certificate)?;
        let extension = certificate.subject_alternative_name()?;
        let names = extension.iter().flat_map(|it| &it.value.general_names);
        anyhow::Ok(Vec::from_iter(names.map(ToString::to_string)))
    };
    let (old_hosts, new_hosts) = (hosts(old)?, hosts(new)?);
    ensure!(
        config.allows_host_name_changes || old_hosts.iter().all(|it| new_hosts.contains(it)),
        "the certificate lacks a subject alternative name of the one in use; to allow that, start \
         the broker with ssl.allow.san.changes=true"
    );
    Ok(())
}

pub(super) fn subject(certificate: &[u8]) -> anyhow::Result<String> {
    let certificate = parse(certificate)?;
    let parts = certificate.subject().iter();
    let mut parts: Vec<_> =
        parts.map(|part| Vec::from_iter(part.iter().map(attribute)).join("+")).collect();
    parts.reverse();
    Ok(parts.join(","))
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> String {
    let oid = attribute.attr_type().to_id_string();
    let value = attribute.attr_value();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == oid).map(|(_, keyword)| *keyword);
    let text = match value.tag() {
        Tag::BmpString => {
            let units = value.data.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair));
            String::from_utf16(&Vec::from_iter(units)).ok()
        }
        Tag::T61String => Some(value.data.iter().map(|&byte| char::from(byte)).collect()),
        _ => attribute.as_str().ok().map(str::to_owned),
    };
    if let Some((keyword, text)) = keyword.zip(text) {
        return format!("{keyword}={}", escape(&text));
    }
    let mut written = format!("{}=#", keyword.unwrap_or(&oid));
    for byte in value.to_der_vec().unwrap_or_default() {
        let _ = write!(written, "{byte:02x}");
    }
    written
}

/// Without escaping, a value with a comma could be mistaken for a subject with more attributes.
fn escape(text: &str) -> String {
    let is_blank = |c| c == ' ' || c == '\r';
    let inside =
        text.len() - text.trim_start_matches(is_blank).len()..text.trim_end_matches(is_blank).len();
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        match c {
            '\0' => escaped.push_str("\\00"),
            _ if ",=+<>#;\"\\".contains(c) || !inside.contains(&at) => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_pass_for_several() {
        assert_eq!(super::escape(" a b,O=c\0 "), r"\ a b\,O\=c\00\ ");
    }
}
