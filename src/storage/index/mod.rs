//! The keys and values in a data directory's store. `docs/format.md` has the same as a table.
//!
//! The `log` column family is the offset index, `time` the time index, and `txn` the index of
//! aborted transactions. `state` holds the catalog of logs, their checkpoints and the extent usage
//! records.

mod aborted;
mod catalog_entry;
mod entry;
mod keys;
mod position;
mod spares;
mod usage;

use std::io;
use std::ops::{ControlFlow, Range};

use crate::base::types::Offset;
use crate::storage::store::{Family, Store, WriteBatch};
pub(crate) use aborted::AbortedTxn;
pub(crate) use catalog_entry::CatalogEntry;
pub(crate) use entry::{
    Body, Entry, extent_bytes, follows_unsynced_in_format_1, header_copy_bytes,
};
pub(crate) use keys::{
    Keys, key_prefix, key_suffix, load_number, parse_number, put_number, state_key,
};
pub(crate) use position::{JournalPosition, Position};
pub(crate) use spares::{delete_with_spare, make_spares, put_with_spare, restore_from_spares};
pub(crate) use usage::{ExtentUsage, OpenUsage};

pub(crate) const FAMILIES: &[Family] = &Family::ALL;

/// A log's number in its directory. It is never reused, so a recreated topic cannot see old data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LogId(pub(super) u64);

/// Stores one of the directory's own numbers, such as [`state_key::next_log_id`].
pub(crate) fn put_directory_number(write: &mut WriteBatch, key: keys::Key, number: u64) {
    put_with_spare(write, key, &[&number.to_be_bytes()]);
}

impl LogId {
    pub(super) fn put_checkpoint(self, write: &mut WriteBatch, checkpoint: &[u8]) {
        write.put(Family::State, &state_key::checkpoint(self), &[checkpoint]);
    }

    pub(super) fn put_high_watermark(self, write: &mut WriteBatch, mark: Offset) {
        put_number(write, Family::State, state_key::high_watermark(self), mark.0 as u64);
    }

    pub(super) fn put_unsynced_flag(self, write: &mut WriteBatch) {
        put_with_spare(write, state_key::unsynced_flag(self), &[]);
    }

    pub(super) fn load_high_watermark(self, store: &dyn Store) -> io::Result<Offset> {
        Ok(Offset(load_number(store, state_key::high_watermark(self))? as i64))
    }

    /// Deletes every entry, none of which lies before `first`, with the time and transaction
    /// indexes.
    pub(super) fn delete_entries(self, write: &mut WriteBatch, first: Offset) {
        write.delete_range(Family::Log, self.keys_from(first).range());
        write.delete_range(Family::Time, self.keys().range());
        write.delete_range(Family::Txn, self.keys().range());
    }

    /// Deletes all that the store holds of a log. `first_entry` is `None` if it never had an entry.
    pub(super) fn delete_log(self, write: &mut WriteBatch, first_entry: Option<Offset>) {
        for key in [state_key::catalog_entry, state_key::unsynced_flag, state_key::cleanup_state] {
            delete_with_spare(write, key(self));
        }
        for key in [state_key::checkpoint, state_key::high_watermark] {
            write.delete(Family::State, &key(self));
        }
        if let Some(first) = first_entry {
            self.delete_entries(write, first);
        }
    }

    /// Visits the entries of the batches whose last offset is in `offsets`, while `visit` returns
    /// true.
    pub(super) fn scan(
        self,
        store: &(dyn Store + 'static),
        offsets: Range<Offset>,
        mut visit: impl FnMut(Entry<&[u8]>) -> bool,
    ) -> io::Result<()> {
        let keys = self.keys_of(offsets);
        store.try_scan(Family::Log, keys.range(), |_, value| {
            let goes_on = visit(Entry::parse(value)?);
            Ok(if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })
    }
}
