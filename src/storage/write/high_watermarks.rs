//! Stores each log's high watermark shortly after it moves, as Kafka's
//! `replication-offset-checkpoint` file does.
//!
//! These writes are not synced. A high watermark that a crash sets back only hides records until
//! the replicas have fetched again.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::Writer;
use crate::base::sync::Mutex;
use crate::storage::dir::Catalog;
use crate::storage::state::LogInner;
use crate::storage::store::WriteBatch;

const SAVE_AFTER: Duration = Duration::from_secs(1);

/// The logs whose stored high watermark is behind, each at most once.
#[derive(Default)]
pub(super) struct UnsavedHighWatermarks {
    logs: Mutex<Vec<Arc<LogInner>>>,
    has_logs: Notify,
}

impl Writer {
    pub(crate) fn save_high_watermark_soon(&self, log: &Arc<LogInner>) {
        if log.mark_high_watermark_unsaved() {
            self.unsaved_high_watermarks.logs.lock().push(log.clone());
            self.unsaved_high_watermarks.has_logs.notify_one();
        }
    }

    /// Waits until it is time for [`Self::save_high_watermarks`].
    pub(crate) async fn high_watermarks_due(&self) {
        self.unsaved_high_watermarks.has_logs.notified().await;
        tokio::time::sleep(SAVE_AFTER).await;
    }

    /// This must run as an edit, so that no truncation or deletion comes between reading a value
    /// and writing it.
    pub(crate) fn save_high_watermarks(&self, catalog: &Catalog) -> io::Result<()> {
        let unsaved = std::mem::take(&mut *self.unsaved_high_watermarks.logs.lock());
        let mut write = WriteBatch::default();
        for log in unsaved.iter().filter(|log| catalog.get(log.id).is_some()) {
            log.id.put_high_watermark(&mut write, log.take_unsaved_high_watermark());
        }
        self.write(write)
    }
}
