//! Saves the committed batches that a follower must drop because its new leader lacks them. This
//! replica may hold their last copy.

use std::io::{self, IoSlice};
use std::path::PathBuf;

use crate::log::chores::STEP_BYTES;
use crate::log::{Log, LogError, ReadLimit};
use crate::types::{LeaderEpoch, Offset};

impl Log {
    /// Writes the batches from `from` on to a file, durably, and returns its path. The file has the
    /// name and the format of a Kafka segment. `epoch` is that of the new leader.
    pub(crate) async fn save_before_truncation(
        &self,
        epoch: LeaderEpoch,
        from: Offset,
    ) -> Result<PathBuf, LogError> {
        let (id, from) = (self.partition(), from.max(self.start()));
        let name = format!("{}-{}-epoch-{}", id.topic, id.index, epoch.0);
        let folder = self.dir.path().join("truncated").join(name);
        let path = folder.join(format!("{:020}.log", from.0));
        let (log, saved) = (self.clone(), path.clone());
        let is_complete = self.dir.blocking(move |dir| {
            let disk = &dir.claim.disk;
            disk.create_dir(&folder)?;
            // An earlier try may have been cut short.
            match disk.remove(&saved) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
            let file = disk.create(&saved)?;
            let (mut next, end) = (from, log.stored().end);
            while next < end {
                if !dir.has_room() {
                    return disk.remove(&saved).map(|()| false);
                }
                // Damaged batches cannot be saved, and must not hold the truncation up.
                let Ok(chunk) = log.read_stored(next, ReadLimit::new(end, STEP_BYTES)) else {
                    next = next.next();
                    continue;
                };
                for batch in &chunk.batches {
                    file.append(&mut [IoSlice::new(&batch.header.0), IoSlice::new(&batch.body)])?;
                }
                next = chunk.batches.last().map_or(end, |last| last.header.last_offset().next());
            }
            file.sync()?;
            disk.sync_dir(&folder).map(|()| true)
        });
        if is_complete.await? { Ok(path) } else { Err(LogError::Full) }
    }
}
