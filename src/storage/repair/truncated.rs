//! Saves the committed batches that a follower must drop because its new leader lacks them. This
//! replica may hold their last copy.

use std::io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
use std::io::IoSlice;
use std::path::PathBuf;

use crate::base::types::{LeaderEpoch, Offset};
use crate::storage::log::Log;
use crate::storage::maintenance::EDIT_BYTES;
use crate::storage::state::{LogError, ReadLimit};

impl Log {
    /// Writes the batches from `from` on to a file, durably, and returns its path. The file has the
    /// name and the format of a Kafka segment. `epoch` is that of the new leader.
    pub(crate) async fn save_before_truncation(
        &self,
        epoch: LeaderEpoch,
        from: Offset,
    ) -> Result<PathBuf, LogError> {
        let id = self.partition();
        let from = from.max(self.log_start_offset());
        let name = format!("{}-{}-epoch-{}", id.topic, id.index, epoch.0);
        let folder = self.dir.path().join("truncated").join(name);
        let path = folder.join(format!("{:020}.log", from.0));
        let needed_bytes = self.on_disk(move |log| Ok(log.bytes_from(from))).await?;
        if needed_bytes >= self.dir.room_bytes() {
            if self.dir.free_space.is_refusal_report_due() {
                let dir = self.dir.path().display();
                tracing::error!(%dir, partition = self.name(), needed_bytes, "the new leader lacks committed records, and there is no room to save them; this replica stays out of sync until there is");
            }
            return Err(LogError::Full);
        }
        let log = self.clone();
        let saved = path.clone();
        let outcome = self.dir.blocking(move |dir| {
            let disk = &dir.locked_directory().disk;
            disk.create_dir(&folder)?;
            // An earlier try may have been cut short.
            disk.remove_if_present(&saved)?;
            let file = disk.create(&saved)?;
            let mut next = from;
            let end = log.offsets().log_end_offset;
            while next < end {
                if !dir.has_room() {
                    return disk.remove(&saved).map(|()| Err(LogError::Full));
                }
                let chunk = match log.read_stored(next, ReadLimit::new(end, EDIT_BYTES)) {
                    Ok(chunk) => chunk,
                    // Damaged or missing batches cannot be saved, and must not hold the truncation
                    // up.
                    Err(error)
                        if matches!(error.kind(), InvalidData | NotFound | UnexpectedEof) =>
                    {
                        next = next.next();
                        continue;
                    }
                    Err(error) => {
                        dir.health.report_unreadable(Some(log.name()), &error);
                        return Ok(Err(LogError::Unreadable));
                    }
                };
                for batch in &chunk.batches {
                    file.append(&mut [IoSlice::new(&batch.header.0), IoSlice::new(&batch.body)])?;
                }
                next = chunk.batches.last().map_or(end, |last| last.header.last_offset().next());
            }
            file.sync()?;
            disk.sync_dir(&folder).map(Ok)
        });
        outcome.await?.map(|()| path)
    }

    /// The size of the batches from `from` on, as far as their entries can be read.
    fn bytes_from(&self, from: Offset) -> u64 {
        let mut bytes = 0;
        let _damage_is_skipped_later = self.scan(from..self.offsets().log_end_offset, |entry| {
            bytes += entry.header.size() as u64;
            true
        });
        bytes
    }
}
