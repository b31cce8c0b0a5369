//! A store with changes on top that exist only in memory. With it, a tool can replay the journal of
//! a directory that it must leave as it is.

use std::collections::BTreeMap;
use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use parking_lot::RwLock;

use super::{Change, Family, KeyRange, Store, Visitor, WriteBatch};

pub(crate) struct Overlay {
    base: Arc<dyn Store>,
    families: RwLock<[Changes; Family::ALL.len()]>,
}

#[derive(Default)]
struct Changes {
    /// `None` hides the base's value.
    values: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// The base's values in these ranges are hidden.
    deleted: Vec<Range<Vec<u8>>>,
}

impl Overlay {
    pub(crate) fn new(base: Arc<dyn Store>) -> Self {
        Self { base, families: RwLock::default() }
    }
}

fn contains(range: &Range<Vec<u8>>, key: &[u8]) -> bool {
    (&range.start[..]..&range.end[..]).contains(&key)
}

impl Store for Overlay {
    fn get(&self, family: Family, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let changes = &self.families.read_recursive()[family as usize];
        match changes.values.get(key) {
            Some(value) => Ok(value.clone()),
            None if changes.deleted.iter().any(|range| contains(range, key)) => Ok(None),
            None => self.base.get(family, key),
        }
    }

    /// `visit` may read this store, but must not write to it.
    fn scan(&self, family: Family, keys: KeyRange, visit: Visitor) -> io::Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let changes = &self.families.read_recursive()[family as usize];
        let overlaps =
            |range: &&Range<Vec<u8>>| *range.start < *keys.end && *keys.start < *range.end;
        let deleted: Vec<_> = changes.deleted.iter().filter(overlaps).collect();
        let mut newer = changes.values.range(keys.start.to_vec()..keys.end.to_vec()).peekable();
        let mut visit_up_to = |base_key: Option<&[u8]>, visit: Visitor| {
            while let Some((key, value)) =
                newer.next_if(|(key, _)| base_key.is_none_or(|last| key[..] <= *last))
            {
                if let Some(value) = value {
                    visit(key, value)?;
                }
            }
            ControlFlow::Continue(())
        };

        let mut flow = ControlFlow::Continue(());
        self.base.scan(family, keys, &mut |key, value| {
            flow = visit_up_to(Some(key), visit);
            let is_hidden =
                changes.values.contains_key(key) || deleted.iter().any(|it| contains(it, key));
            if flow.is_continue() && !is_hidden {
                flow = visit(key, value);
            }
            flow
        })?;
        if flow.is_continue() {
            let _ends_either_way = visit_up_to(None, visit);
        }
        Ok(())
    }

    fn last(&self, _: Family, _: KeyRange) -> io::Result<Option<Vec<u8>>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn write(&self, batch: &WriteBatch) -> io::Result<()> {
        let mut families = self.families.write();
        for (family, change) in batch.changes() {
            let changes = &mut families[family as usize];
            match change {
                Change::Put { key, value } => {
                    changes.values.insert(key.to_vec(), Some(value.to_vec()));
                }
                Change::Delete { key } => {
                    changes.values.insert(key.to_vec(), None);
                }
                Change::DeleteRange { start, end } => {
                    let range = start.to_vec()..end.to_vec();
                    changes.values.extract_if(range.clone(), |_, _| true).for_each(drop);
                    changes.deleted.push(range);
                }
            }
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }
}
