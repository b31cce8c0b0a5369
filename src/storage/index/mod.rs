//! The keys and values in a data directory's store. `docs/format.md` has the same as a table.
//!
//! The `log` column family is the offset index, `time` the time index, and `txn` the index of
//! aborted transactions. `state` holds the catalog of logs, their checkpoints and the extent usage
//! records.

mod aborted;
mod catalog_entry;
mod entry;
mod keys;
mod usage;

use std::io;
use std::ops::{ControlFlow, Range};

use crate::base::types::Offset;
use crate::storage::store::{Family, Store, WriteBatch};
pub(crate) use aborted::AbortedTxn;
pub(crate) use catalog_entry::CatalogEntry;
pub(crate) use entry::{Body, Entry};
pub(crate) use keys::{
    Keys, key_prefix, key_suffix, load_number, parse_number, put_number, state_key,
};
pub(crate) use usage::{ExtentUsage, OpenUsage};

pub(crate) const FAMILIES: &[Family] = &[Family::Log, Family::Time, Family::Txn, Family::State];

/// A log's number in its directory. It is never reused, so a recreated topic cannot see old data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LogId(pub(super) u64);

/// A byte in the extent files. Later writes have greater positions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(super) extent: u32,
    pub(super) offset: u32,
}

impl Position {
    pub(super) fn to_number(self) -> u64 {
        u64::from(self.extent) << 32 | u64::from(self.offset)
    }

    pub(super) fn from_number(number: u64) -> Self {
        Self { extent: (number >> 32) as u32, offset: number as u32 }
    }

    pub(super) fn after(self, bytes: usize) -> Self {
        Self { offset: self.offset.saturating_add(bytes as u32), ..self }
    }
}

impl LogId {
    pub(super) fn put_checkpoint(self, write: &mut WriteBatch, checkpoint: &[u8]) {
        write.put(Family::State, &state_key::checkpoint(self), &[checkpoint]);
    }

    pub(super) fn put_high_watermark(self, write: &mut WriteBatch, mark: Offset) {
        put_number(write, Family::State, state_key::high_watermark(self), mark.0 as u64);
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
        for key in [
            state_key::catalog_entry,
            state_key::checkpoint,
            state_key::high_watermark,
            state_key::unsynced_flag,
            state_key::cleanup_state,
        ] {
            write.delete(Family::State, &key(self));
        }
        write.delete(Family::Time, &self.spare_catalog_key());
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
        let keys = Keys(self.entry_key(offsets.start), self.entry_key(offsets.end));
        store.try_scan(Family::Log, keys.range(), |_, value| {
            let goes_on = visit(Entry::parse(value)?);
            Ok(if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })
    }
}
