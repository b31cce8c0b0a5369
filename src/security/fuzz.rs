//! The fuzz target for JKS files, and for the keys and certificates in them.

pub(crate) use super::kerberos::fuzz::run as kerberos;
use super::keystore::KeyPair;
use super::version_one::Upgraded;
use super::{jks, own_key, suites};

/// The password of the keys in the corpus.
const PASSWORD: &str = "secret";

/// Returns whether the file has a key that can sign.
pub(crate) fn keystore(file: &[u8]) -> bool {
    let _checked = jks::entries(file, Some(PASSWORD), "");
    // Without a password the checksum is skipped, so that damaged entries are reached too.
    let entries = jks::entries(file, None, "").unwrap_or_default();
    for certificate in entries.iter().flat_map(|entry| &entry.chain) {
        if let Some(upgraded) = Upgraded::new(certificate) {
            assert!(Upgraded::new(&upgraded.certificate).is_none(), "the copy is of version 1");
        }
    }
    let usable = entries.into_iter().filter_map(|entry| {
        let keys = KeyPair { key: entry.key?.open(PASSWORD).ok()?, chain: entry.chain };
        own_key::certified(keys, &suites::algorithms()).ok()
    });
    usable.count() > 0
}
