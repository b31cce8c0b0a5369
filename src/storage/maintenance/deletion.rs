//! Deletes whole logs.

use std::sync::Arc;
use std::time::Duration;

use crate::storage::log::{Log, LogDir};
use crate::storage::state::LogError;
use crate::storage::store::WriteBatch;

/// Long enough for the deletions of a script to share one garbage collection.
const COLLECT_WITHIN: Duration = Duration::from_secs(1);

impl LogDir {
    /// Deletes those of `logs` that are in this directory, durably. Their space comes back soon
    /// after.
    pub(crate) async fn remove(self: &Arc<Self>, logs: &[Log]) -> Result<(), LogError> {
        let mut closed = Vec::new();
        for log in logs.iter().filter(|log| log.is_in(self)) {
            log.inner.close().await?;
            closed.push(log.inner.clone());
        }
        if closed.is_empty() {
            return Ok(());
        }
        // Garbage collection takes the bodies of a log that is not in the catalog for dead. It must
        // not run until the deletion is durable, so this is one edit.
        self.edit(move |dir| {
            let mut write = WriteBatch::default();
            let mut dead_bytes = 0;
            for log in closed {
                let offsets = log.offsets();
                dir.catalog.remove(log.id);
                dir.writer.forget_checkpoint(log.id);
                let first_entry = (offsets.bytes > 0).then(|| log.cleanup_state().deleted_before);
                log.id.delete_log(&mut write, first_entry);
                log.tail.clear();
                dead_bytes += offsets.size();
            }
            dir.writer.write_synced(write)?;
            dir.note_garbage(dead_bytes, dead_bytes, COLLECT_WITHIN);
            Ok(())
        })
        .await
    }
}
