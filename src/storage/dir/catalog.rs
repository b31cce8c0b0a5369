//! The logs that a directory holds.
//!
//! Invariant: a log appears here only after its catalog entry is durable, and no id is ever used
//! twice. A recreated topic therefore cannot see the data of the deleted one.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use crate::base::sync::Mutex;
use crate::storage::index::{CatalogEntry, LogId, put_directory_number, state_key};
use crate::storage::state::LogInner;
use crate::storage::store::WriteBatch;

pub(crate) struct Catalog {
    /// Held for the whole of an addition, so that the stored next id only rises.
    next_id: Mutex<u64>,
    logs: Mutex<BTreeMap<LogId, Arc<LogInner>>>,
}

impl Catalog {
    pub(crate) fn new(logs: BTreeMap<LogId, Arc<LogInner>>, next_id: u64) -> Self {
        Self { next_id: Mutex::new(next_id), logs: Mutex::new(logs) }
    }

    pub(crate) fn all(&self) -> Vec<Arc<LogInner>> {
        self.logs.lock().values().cloned().collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.logs.lock().len()
    }

    pub(crate) fn get(&self, id: LogId) -> Option<Arc<LogInner>> {
        self.logs.lock().get(&id).cloned()
    }

    /// Runs `action`, during which no log is added or removed.
    pub(crate) fn while_unchanged<T>(
        &self,
        action: impl FnOnce(&BTreeMap<LogId, Arc<LogInner>>) -> T,
    ) -> T {
        action(&self.logs.lock())
    }

    /// Adds an empty log for each entry. `write_synced` must make its argument durable.
    pub(crate) fn add(
        &self,
        entries: Vec<CatalogEntry>,
        write_synced: impl FnOnce(WriteBatch) -> io::Result<()>,
    ) -> io::Result<Vec<Arc<LogInner>>> {
        let mut next_id = self.next_id.lock();
        let mut write = WriteBatch::default();
        let mut added = Vec::new();
        for entry in entries {
            let id = LogId(*next_id);
            *next_id += 1;
            entry.put(&mut write, id);
            added.push(Arc::new(LogInner::empty(id, entry)));
        }
        put_directory_number(&mut write, state_key::next_log_id(), *next_id);
        write_synced(write)?;

        let mut logs = self.logs.lock();
        for log in &added {
            let replaced = logs.insert(log.id, log.clone());
            debug_assert!(replaced.is_none(), "a log's id was used twice");
        }
        Ok(added)
    }

    /// Removes a log from memory. The caller deletes what the store holds of it.
    pub(crate) fn remove(&self, id: LogId) {
        self.logs.lock().remove(&id);
    }
}
