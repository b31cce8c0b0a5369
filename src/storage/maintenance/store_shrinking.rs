//! Compacts RocksDB after a garbage collection, if that frees enough. RocksDB itself drops deleted
//! values only as new writes cause compactions, which a quiet store lacks.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::storage::log::LogDir;
use crate::storage::state::LogError;
use crate::storage::store::Family;

const LOOK_FOR_SPACE_EVERY: Duration = Duration::from_secs(1);

#[derive(PartialEq)]
enum Outcome {
    NothingLeftToDo,
    LacksSpace,
}

impl LogDir {
    pub(super) async fn shrink_store_in_background(self: &Arc<Self>) -> Result<(), LogError> {
        loop {
            let least_gain = self.garbage.shrink_due().await;
            // A full directory takes no records, so no later collection would bring another try.
            while self.blocking(move |dir| dir.shrink_store(least_gain)).await?
                == Outcome::LacksSpace
            {
                sleep(LOOK_FOR_SPACE_EVERY).await;
            }
        }
    }

    fn shrink_store(&self, least_gain: u64) -> io::Result<Outcome> {
        let dead = self.garbage.dead_store_bytes();
        let size = self.store.file_bytes(Family::Log)?;
        if dead < least_gain.max(size / 5) {
            return Ok(Outcome::NothingLeftToDo);
        }
        // A compaction replaces a few files at a time, so it needs little space even in a large
        // store. RocksDB's own compactions are stopped unless there is room for theirs too.
        let needed = self.store.compaction_bytes().min(size.saturating_sub(dead));
        if !self.free_space.can_write(needed + self.store.unflushed_bytes()) {
            return Ok(Outcome::LacksSpace);
        }
        self.garbage.subtract_dead_store_bytes(dead);
        self.store.shrink(Family::Log)?;
        self.free_space.measure_soon();
        Ok(Outcome::NothingLeftToDo)
    }
}
