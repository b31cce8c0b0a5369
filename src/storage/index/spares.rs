//! Spare copies of the state that nothing else could bring back, such as the catalog and the log
//! start offsets. They lie in the `time` family, and so in other files than the originals.

use std::io;
use std::ops::ControlFlow;

use super::keys::{Key, Keys, key, key_prefix, key_suffix, state_key};
use crate::storage::store::{Family, Store, WriteBatch};

/// The first half of the spares' keys. The catalog's is the greatest number, as it was in format 1.
fn spare_kind(kind: u64) -> u64 {
    u64::MAX - (kind ^ 1)
}

fn spare_key(original: Key) -> Key {
    let original = u128::from_be_bytes(original);
    key(spare_kind((original >> 64) as u64), original as u64)
}

fn all_under(high: u64) -> Keys {
    Keys(key(high, 0), key(high, u64::MAX))
}

/// Puts a value of the `state` family.
pub(crate) fn put_with_spare(write: &mut WriteBatch, key: Key, value: &[&[u8]]) {
    debug_assert!(key_prefix(&key).is_ok_and(|kind| state_key::KINDS_WITH_SPARES.contains(&kind)));
    write.put(Family::State, &key, value);
    write.put(Family::Time, &spare_key(key), value);
}

pub(crate) fn delete_with_spare(write: &mut WriteBatch, key: Key) {
    write.delete(Family::State, &key);
    write.delete(Family::Time, &spare_key(key));
}

/// Adds to `write` what makes the spares match the originals.
pub(crate) fn make_spares(store: &(dyn Store + 'static), write: &mut WriteBatch) -> io::Result<()> {
    for kind in state_key::KINDS_WITH_SPARES {
        write.delete_range(Family::Time, all_under(spare_kind(kind)).range());
        store.try_scan(Family::State, all_under(kind).range(), |original, value| {
            write.put(Family::Time, &key(spare_kind(kind), key_suffix(original)?), &[value]);
            Ok(ControlFlow::Continue(()))
        })?;
    }
    Ok(())
}

/// The changes that bring the originals back. If `are_spares_whole`, the spares replace them all.
/// Otherwise they only stand in for missing ones.
pub(crate) fn restore_from_spares(
    store: &(dyn Store + 'static),
    are_spares_whole: bool,
) -> io::Result<WriteBatch> {
    let mut write = WriteBatch::default();
    for kind in state_key::KINDS_WITH_SPARES {
        if are_spares_whole {
            write.delete_range(Family::State, all_under(kind).range());
        }
        store.try_scan(Family::Time, all_under(spare_kind(kind)).range(), |spare, value| {
            let original = key(kind, key_suffix(spare)?);
            if are_spares_whole || store.get(Family::State, &original)?.is_none() {
                write.put(Family::State, &original, &[value]);
            }
            Ok(ControlFlow::Continue(()))
        })?;
    }
    Ok(write)
}
