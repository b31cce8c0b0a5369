//! Reads Java's JKS format, the default for Kafka's keystores and truststores.

use anyhow::{Context, bail, ensure};
use pkcs8::der::asn1::OctetStringRef;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN, digest};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::fields::{Fields, sequence};

pub(super) const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const PRIVATE_KEY_ENTRY: u32 = 1;
const TRUSTED_CERTIFICATE_ENTRY: u32 = 2;
/// The format puts these words between the password and the content in a file's checksum.
const CHECKSUM_WORDS: &[u8] = b"Mighty Aphrodite";

pub(super) struct Entry<'a> {
    /// `None` for a trusted certificate.
    pub(super) key: Option<ProtectedKey<'a>>,
    pub(super) chain: Vec<CertificateDer<'static>>,
}

pub(super) struct ProtectedKey<'a>(&'a [u8]);

/// Like Java, this checks the file's integrity only if there is a `password`. `setting` names it.
pub(super) fn entries<'a>(
    file: &'a [u8],
    password: Option<&str>,
    setting: &str,
) -> anyhow::Result<Vec<Entry<'a>>> {
    let mut fields = Fields(file);
    fields.bytes(MAGIC.len())?;
    let version = fields.u32()?;
    ensure!(version == 2, "its JKS version is {version}, and keytool writes 2");
    let count = fields.u32()?;
    let entries = (0..count).map(|_| entry(&mut fields)).collect::<Result<_, _>>()?;

    let content = &file[..file.len() - fields.0.len()];
    let checksum = fields.bytes(SHA1_OUTPUT_LEN)?;
    if let Some(password) = password {
        ensure!(
            hash(password, &[CHECKSUM_WORDS, content].concat()) == checksum,
            "{setting} does not open it, or it is damaged"
        );
    }
    Ok(entries)
}

fn entry<'a>(fields: &mut Fields<'a>) -> anyhow::Result<Entry<'a>> {
    let kind = fields.u32()?;
    let _alias = fields.short_field()?;
    let _creation_time = fields.bytes(8)?;
    let (key, certificates) = match kind {
        PRIVATE_KEY_ENTRY => (Some(ProtectedKey(fields.long_field()?)), fields.u32()?),
        TRUSTED_CERTIFICATE_ENTRY => (None, 1),
        _ => bail!("it is damaged: an entry is neither a key nor a certificate"),
    };
    let chain = (0..certificates).map(|_| {
        let _type = fields.short_field()?;
        anyhow::Ok(fields.long_field()?.to_vec().into())
    });
    Ok(Entry { key, chain: chain.collect::<Result<_, _>>()? })
}

impl ProtectedKey<'_> {
    /// JKS stores a salt, the key masked with a chain of hashes that begins at that salt, and a
    /// hash of the key.
    pub(super) fn open(&self, password: &str) -> anyhow::Result<PrivateKeyDer<'static>> {
        let parts = || {
            let [_algorithm, data] = sequence(self.0)?;
            let data = data.decode_as::<&OctetStringRef>().ok()?.as_bytes();
            let (salt, rest) = data.split_first_chunk::<SHA1_OUTPUT_LEN>()?;
            Some((salt, rest.split_last_chunk::<SHA1_OUTPUT_LEN>()?))
        };
        let (salt, (masked, checksum)) = parts().context("its key is damaged")?;

        let masks = std::iter::successors(Some(salt.to_vec()), |last| Some(hash(password, last)));
        let mask = masks.skip(1).flatten();
        let key: Vec<u8> = masked.iter().zip(mask).map(|(byte, mask)| byte ^ mask).collect();
        ensure!(hash(password, &key) == checksum, "cannot decrypt its key; check ssl.key.password");
        Ok(PrivateKeyDer::Pkcs8(key.into()))
    }
}

fn hash(password: &str, data: &[u8]) -> Vec<u8> {
    let mut input = Vec::from_iter(password.encode_utf16().flat_map(u16::to_be_bytes));
    input.extend(data);
    digest(&SHA1_FOR_LEGACY_USE_ONLY, &input).as_ref().to_vec()
}
