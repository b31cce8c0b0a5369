//! Formats a certificate's distinguished name exactly as Java does (RFC 2253), because existing
//! ACLs and mapping rules match that text.

use std::fmt::Write;

use anyhow::anyhow;
use x509_parser::asn1_rs::{Tag, ToDer};
use x509_parser::x509::AttributeTypeAndValue;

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

pub(super) fn subject(certificate: &[u8]) -> anyhow::Result<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate)
        .map_err(|error| anyhow!("cannot read the certificate: {error}"))?;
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
