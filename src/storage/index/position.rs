//! Places in the extent files, and the store's record of how far it has followed the journal.

use std::io;

use bytes::Buf;

use super::keys::state_key;
use super::spares::put_with_spare;
use crate::storage::store::{Family, Store, WriteBatch, damaged};

/// A byte in the extent files. In the journal, later writes have greater positions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(crate) extent: u32,
    pub(crate) offset: u32,
}

impl Position {
    /// The extents from this one on are rewrite extents, and no part of the journal.
    pub(crate) const FIRST_REWRITE: Self = Self::start_of(3_000_000_000);

    pub(crate) const fn start_of(extent: u32) -> Self {
        Self { extent, offset: 0 }
    }

    pub(crate) fn is_rewrite(self) -> bool {
        self >= Self::FIRST_REWRITE
    }

    pub(crate) fn to_number(self) -> u64 {
        u64::from(self.extent) << 32 | u64::from(self.offset)
    }

    pub(crate) fn from_number(number: u64) -> Self {
        Self { extent: (number >> 32) as u32, offset: number as u32 }
    }

    pub(crate) fn after(self, bytes: usize) -> Self {
        Self { offset: self.offset.saturating_add(bytes as u32), ..self }
    }

    pub(crate) fn next_extent(self) -> Self {
        Self::start_of(self.extent.saturating_add(1))
    }
}

/// Every write to a directory's store includes this.
#[derive(Clone, Copy, Debug)]
pub(crate) struct JournalPosition {
    /// The store holds the changes of exactly the frames before this position.
    pub(crate) applied: Position,
    /// The journal was durable up to here by then.
    pub(crate) synced: Position,
}

impl JournalPosition {
    fn encode(self) -> [[u8; 8]; 2] {
        [self.applied, self.synced].map(|position| position.to_number().to_be_bytes())
    }

    pub(crate) fn put(self, write: &mut WriteBatch) {
        write.put(Family::State, &state_key::journal_position(), &[self.encode().as_flattened()]);
    }

    /// The spare copy is only written before a flush. It may be behind, which makes a rebuild
    /// replay some frames a second time.
    pub(crate) fn put_with_spare(self, write: &mut WriteBatch) {
        put_with_spare(write, state_key::journal_position(), &[self.encode().as_flattened()]);
    }

    /// `None` in a store that no journal belongs to yet: one that is new, rebuilt, or of format 1.
    pub(crate) fn load(store: &dyn Store) -> io::Result<Option<Self>> {
        let Some(value) = store.get(Family::State, &state_key::journal_position())? else {
            return Ok(None);
        };
        let mut rest = &value[..];
        let mut next = || rest.try_get_u64().map(Position::from_number).map_err(damaged);
        Ok(Some(Self { applied: next()?, synced: next()? }))
    }
}
