//! Reads keys and certificates from PEM, PKCS12 and JKS. Everything here may block.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use base64::prelude::*;
use p12_keystore::{KeyStore, Pkcs12Archive, Pkcs12ImportPolicy};
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::jks;
use super::trust::Trust;
use crate::config::{KeySource, Secret, StoreFile, StoreType, TrustSource};

const MAX_FILE_BYTES: u64 = 4 << 20;
const JCEKS_MAGIC: [u8; 4] = [0xce; 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Pem,
    Pkcs12,
    Jks,
}

pub(super) struct KeyPair {
    /// The node's own certificate comes first.
    pub(super) chain: Vec<CertificateDer<'static>>,
    pub(super) key: PrivateKeyDer<'static>,
}

pub(super) fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    // A pipe or a device could block its reader for ever.
    ensure!(!path.exists() || path.is_file(), "it is not a regular file");
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .context("cannot read the file")?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "the file is larger than 4 MiB");
    Ok(bytes)
}

/// Names the setting, for an error about a key or a certificate that cannot be used.
pub(super) fn error_context(source: &KeySource) -> String {
    match source {
        KeySource::Pem(_) => {
            "bad setting ssl.keystore.key or ssl.keystore.certificate.chain".to_owned()
        }
        KeySource::File(file) => {
            format!("bad setting ssl.keystore.location={}", file.path.display())
        }
    }
}

pub(super) fn keys(source: &KeySource, key_password: Option<&Secret>) -> anyhow::Result<KeyPair> {
    let pair = match source {
        KeySource::Pem(text) => pem_keys(text.reveal(), key_password),
        KeySource::File(file) => {
            read_file(&file.path).and_then(|bytes| stored_keys(file, &bytes, key_password))
        }
    };
    pair.with_context(|| error_context(source))
}

pub(super) fn trust(source: &TrustSource) -> anyhow::Result<Trust> {
    let mut trust = Trust::empty();
    let (certificates, origin) = match source {
        TrustSource::System => {
            for certificate in rustls_native_certs::load_native_certs().certs {
                // Skip an unreadable certificate, and keep the rest of the system's.
                let _unreadable = trust.add(certificate);
            }
            return Ok(trust);
        }
        TrustSource::Pem(text) => {
            (pem_certificates(text.reveal()), "ssl.truststore.certificates".to_owned())
        }
        TrustSource::File(file) => {
            let certificates =
                read_file(&file.path).and_then(|bytes| stored_certificates(file, &bytes));
            (certificates, format!("ssl.truststore.location={}", file.path.display()))
        }
    };
    let added = certificates.and_then(|all| {
        let added = all.into_iter().try_for_each(|it| trust.add(it));
        added.map_err(|_| anyhow!("one of its certificates is damaged"))
    });
    added.with_context(|| format!("bad setting {origin}"))?;
    ensure!(!trust.entries.is_empty(), "bad setting {origin}: it holds no certificate");
    Ok(trust)
}

fn stored_keys(
    file: &StoreFile,
    bytes: &[u8],
    key_password: Option<&Secret>,
) -> anyhow::Result<KeyPair> {
    match format(file, bytes, "keystore")? {
        Format::Pem => pem_keys(&String::from_utf8_lossy(bytes), key_password),
        Format::Pkcs12 => pkcs12_keys(bytes, file.password.as_ref().or(key_password)),
        Format::Jks => jks_keys(bytes, file.password.as_ref(), key_password),
    }
}

fn stored_certificates(
    file: &StoreFile,
    bytes: &[u8],
) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    match format(file, bytes, "truststore")? {
        Format::Pem => pem_certificates(&String::from_utf8_lossy(bytes)),
        Format::Pkcs12 => pkcs12_certificates(bytes, file.password.as_ref()),
        Format::Jks => jks_certificates(bytes, file.password.as_ref()),
    }
}

/// The content decides. Java, too, reads JKS and PKCS12 under either type.
fn format(file: &StoreFile, bytes: &[u8], store: &str) -> anyhow::Result<Format> {
    let path = file.path.display();
    ensure!(!bytes.is_empty(), "the file is empty");
    ensure!(
        !bytes.starts_with(&JCEKS_MAGIC),
        "it is a JCEKS file, which klamm cannot read. Convert it with `keytool -importkeystore \
         -srckeystore {path} -destkeystore {path}.p12 -deststoretype PKCS12`, then name the new \
         file and set ssl.{store}.type=PKCS12"
    );
    let found = if bytes.starts_with(&jks::MAGIC) {
        Format::Jks
    } else if String::from_utf8_lossy(bytes).contains("-----BEGIN ") {
        Format::Pem
    } else {
        Format::Pkcs12
    };
    match (file.kind, found) {
        (Some(StoreType::Pem), Format::Jks | Format::Pkcs12) => {
            bail!("it is not PEM, as ssl.{store}.type says")
        }
        (Some(StoreType::Pkcs12), Format::Pem) => bail!("it is PEM; set ssl.{store}.type=PEM"),
        _ => Ok(found),
    }
}

/// The label and the decoded body of each PEM section. Line breaks are optional, unlike in other
/// PEM parsers, because a properties file joins the lines of a value.
fn pem_sections(text: &str) -> anyhow::Result<Vec<(&str, Vec<u8>)>> {
    let section = |rest| {
        let (label, rest) = str::split_once(rest, "-----").context("a BEGIN line is broken")?;
        let (body, _) = rest.split_once("-----END ").context("a section has no END line")?;
        ensure!(
            !body.contains("Proc-Type:"),
            "the key is encrypted in OpenSSL's old way; convert it with `openssl pkcs8 -topk8`"
        );
        let body = body.replace("\\n", "").replace(char::is_whitespace, "");
        Ok((label, BASE64_STANDARD.decode(body).map_err(|_| anyhow!("a section is not Base64"))?))
    };
    text.split("-----BEGIN ").skip(1).map(section).collect()
}

fn pem_certificates(text: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let sections = pem_sections(text)?.into_iter();
    Ok(sections.filter(|(label, _)| *label == "CERTIFICATE").map(|(_, der)| der.into()).collect())
}

fn pem_keys(text: &str, password: Option<&Secret>) -> anyhow::Result<KeyPair> {
    let chain = pem_certificates(text)?;
    ensure!(!chain.is_empty(), "it holds no certificate");
    let key = pem_sections(text)?.into_iter().find(|(label, _)| label.ends_with("PRIVATE KEY"));
    let key = match key.context("it holds no private key")? {
        ("RSA PRIVATE KEY", der) => PrivateKeyDer::Pkcs1(der.into()),
        ("EC PRIVATE KEY", der) => PrivateKeyDer::Sec1(der.into()),
        ("ENCRYPTED PRIVATE KEY", der) => {
            let password = password.context("its key is encrypted; set ssl.key.password")?;
            let encrypted = EncryptedPrivateKeyInfoRef::try_from(&der[..]).map_err(|_| {
                anyhow!(
                    "its key has an old cipher; convert it with `openssl pkcs8 -topk8 -v2 aes256`"
                )
            })?;
            let plain = encrypted
                .decrypt(password.reveal())
                .map_err(|_| anyhow!("cannot decrypt its key; check ssl.key.password"))?;
            PrivateKeyDer::Pkcs8(plain.as_bytes().to_vec().into())
        }
        (_, der) => PrivateKeyDer::Pkcs8(der.into()),
    };
    Ok(KeyPair { chain, key })
}

fn pkcs12_error(error: p12_keystore::error::Error, setting: &str) -> anyhow::Error {
    match error {
        p12_keystore::error::Error::MacError(_) => anyhow!("{setting} does not open it"),
        other => anyhow!("it is not PEM or JKS, and cannot be read as PKCS12: {other}"),
    }
}

fn pkcs12_keys(bytes: &[u8], password: Option<&Secret>) -> anyhow::Result<KeyPair> {
    let password = password.map_or("", Secret::reveal);
    let store = KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Strict)
        .map_err(|error| pkcs12_error(error, "ssl.keystore.password"))?;
    let (_, entry) = store.private_key_chain().context("it holds no key with a certificate")?;
    Ok(KeyPair {
        chain: entry.certs().iter().map(|it| it.as_der().to_vec().into()).collect(),
        key: PrivateKeyDer::Pkcs8(entry.key().as_der().to_vec().into()),
    })
}

fn pkcs12_certificates(
    bytes: &[u8],
    password: Option<&Secret>,
) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let archive = Pkcs12Archive::from_pkcs12(bytes, password.map_or("", Secret::reveal))
        .map_err(|error| pkcs12_error(error, "ssl.truststore.password"))?;
    // Java gives trusted certificates an attribute. OpenSSL does not, so in its files all count.
    // Java also trusts the certificate of a key, so that one file can be both stores.
    let has_trust_attributes = archive.certs.iter().any(|bag| bag.trusted);
    let trusted = (archive.certs.iter())
        .filter(|bag| bag.trusted || bag.local_key_id.is_some() || !has_trust_attributes);
    Ok(trusted.map(|bag| bag.cert.as_der().to_vec().into()).collect())
}

fn jks_keys(
    bytes: &[u8],
    store_password: Option<&Secret>,
    key_password: Option<&Secret>,
) -> anyhow::Result<KeyPair> {
    let entries = jks::entries(bytes, store_password.map(Secret::reveal), "ssl.keystore.password")?;
    let (key, chain) = (entries.into_iter())
        .find_map(|entry| Some((entry.key?, entry.chain)))
        .context("it holds no private key; it may be a truststore")?;
    let password = key_password.or(store_password).context("it needs ssl.keystore.password")?;
    Ok(KeyPair { chain, key: key.open(password.reveal())? })
}

/// As in Java, these are the trusted certificates, and the first of each key's chain.
fn jks_certificates(
    bytes: &[u8],
    password: Option<&Secret>,
) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let entries = jks::entries(bytes, password.map(Secret::reveal), "ssl.truststore.password")?;
    Ok(entries.into_iter().filter_map(|entry| entry.chain.into_iter().next()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pem_is_read_with_or_without_its_line_breaks() {
        for gap in ["\n", "\r\n", " ", "", "\\n"] {
            let text = ["-----BEGIN X-----", "AQID", "BA==", "-----END X-----", ""].join(gap);
            assert_eq!(pem_sections(&text.repeat(2)).unwrap(), vec![("X", vec![1, 2, 3, 4]); 2]);
        }
    }
}
