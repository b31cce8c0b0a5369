//! Reads a keytab: the long-term keys of some principals, in MIT's format.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::key::{ENCRYPTION_TYPE_NAMES, Key};
use super::name::Name;
use crate::security::fields::Fields;
use crate::security::keystore::read_file;

const MAGIC: [u8; 2] = [5, 2];
const MAX_PRINCIPALS_IN_ERROR: usize = 5;

pub(super) struct VersionedKey {
    /// The key version number (kvno), which rises with each change of the principal's keys.
    pub(super) version: u32,
    pub(super) key: Key,
}

/// The keys of `principal`: at least one, the newest and strongest first. It blocks.
pub(super) fn read(path: &Path, principal: &Name) -> anyhow::Result<Vec<VersionedKey>> {
    let keys = read_file(path).and_then(|bytes| keys_of(&bytes, principal));
    keys.with_context(|| format!("cannot use the keytab {}", path.display()))
}

pub(super) fn keys_of(file: &[u8], principal: &Name) -> anyhow::Result<Vec<VersionedKey>> {
    let mut fields = Fields(file.strip_prefix(&MAGIC).context("it is not a keytab")?);
    let (mut keys, mut principals) = (Vec::new(), BTreeSet::new());
    while !fields.0.is_empty() {
        let size = fields.u32()?.cast_signed();
        let record = fields.bytes(size.unsigned_abs() as usize)?;
        // A negative size marks the place of a deleted entry.
        if size > 0 {
            let (name, key) = entry(Fields(record))?;
            keys.extend(key.filter(|_| name == *principal));
            principals.insert(name);
        }
    }
    if !principals.contains(principal) {
        let others = principals.iter().take(MAX_PRINCIPALS_IN_ERROR).map(Name::to_string);
        bail!("it has no key for {principal}, only for [{}]", Vec::from_iter(others).join(", "));
    }
    ensure!(!keys.is_empty(), "{principal} needs a key of {ENCRYPTION_TYPE_NAMES} there");
    keys.sort_by_key(|it| Reverse((it.version, it.key.encryption_type())));
    Ok(keys)
}

/// The key is `None` if klamm does not have its type.
fn entry(mut fields: Fields<'_>) -> anyhow::Result<(Name, Option<VersionedKey>)> {
    let count = fields.u16()?;
    let mut text = || anyhow::Ok(String::from_utf8_lossy(fields.short_field()?).into_owned());
    let realm = text()?;
    let components = (0..count).map(|_| text()).collect::<Result<_, _>>()?;
    let _name_type_and_time = fields.bytes(8)?;
    let short_version = fields.bytes(1)?[0];
    let key = Key::new(fields.u16()?.into(), fields.short_field()?).ok();
    // Newer tools add the whole version, which may not fit into a byte.
    let version = fields.u32().ok().filter(|&it| it != 0).unwrap_or(short_version.into());
    Ok((Name { components, realm }, key.map(|key| VersionedKey { version, key })))
}
