//! Moves replicas between this broker's data directories, for AlterReplicaLogDirs (KIP-113).
//!
//! A task of its own fills the copy, which Kafka calls the future replica. When that has caught up,
//! the manager's task swaps it in. A restart of the broker abandons the moves that are under way.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::base::env::Tasks;
use crate::base::types::PartitionId;
use crate::cluster::metadata::Image;
use crate::partition::replica::PartitionError;
use crate::storage::{Log, LogDir, LogDirMove, LogError};

/// Further moves wait, since each one copies as fast as its two disks allow.
const MAX_CONCURRENT_MOVES: usize = 2;
pub(super) const MAX_QUEUED_COMMANDS: usize = 64;

/// What the manager's task is asked to do about a move.
pub(super) enum MoveCommand {
    Begin {
        partition: PartitionId,
        to: Arc<LogDir>,
        reply: oneshot::Sender<Result<(), PartitionError>>,
    },
    /// The copy has caught up, or has failed to.
    Finish { log_move: Arc<LogDirMove>, outcome: Result<(), LogError> },
}

pub(super) struct Moves {
    tasks: Tasks,
    commands: mpsc::Sender<MoveCommand>,
    copy_permits: Arc<Semaphore>,
    running: BTreeMap<PartitionId, Arc<LogDirMove>>,
}

impl Moves {
    pub(super) fn new(tasks: Tasks, commands: mpsc::Sender<MoveCommand>) -> Self {
        let copy_permits = Arc::new(Semaphore::new(MAX_CONCURRENT_MOVES));
        Self { tasks, commands, copy_permits, running: BTreeMap::new() }
    }

    /// Begins to move `log`, and cancels a move of it to any other directory.
    pub(super) async fn begin(&mut self, log: &Log, to: &Arc<LogDir>) -> Result<(), LogError> {
        let id = log.partition();
        if let Some(fault) = log.offsets().fault {
            return Err(fault);
        }
        to.check_online()?;
        if self.running.get(&id).is_some_and(|running| running.copy().is_in(to)) {
            return Ok(());
        }
        self.cancel(id).await;
        if log.is_in(to) {
            return Ok(());
        }
        let log_move = Arc::new(LogDirMove::begin(log.clone(), to).await?);
        self.running.insert(id, log_move.clone());
        let commands = self.commands.clone();
        let copy_permits = self.copy_permits.clone();
        self.tasks.spawn("the move of a replica", async move {
            let _permit = copy_permits.acquire().await?;
            let outcome = log_move.catch_up().await;
            let _stopping = commands.send(MoveCommand::Finish { log_move, outcome }).await;
            Ok(())
        });
        Ok(())
    }

    /// Cancels the partition's move, if it has one. Removing the copy ends the task that fills it.
    pub(super) async fn cancel(&mut self, id: PartitionId) {
        if let Some(log_move) = self.running.remove(&id) {
            let copy = log_move.copy();
            let _offline = copy.dir().remove(std::slice::from_ref(copy)).await;
        }
    }

    /// Ends a move whose copying had this `outcome`. If the move succeeds, this returns the log
    /// that takes the original's place.
    pub(super) async fn finish(
        &mut self,
        log_move: Arc<LogDirMove>,
        mut outcome: Result<(), LogError>,
        image: &Image,
    ) -> Option<Log> {
        let id = log_move.copy().partition();
        let was_cancelled =
            self.running.get(&id).is_none_or(|running| !Arc::ptr_eq(running, &log_move));
        if was_cancelled {
            return None;
        }
        let topic = image.topic_name(id.topic);
        let partition = id.index;
        let dir = log_move.copy().dir().path().display();
        // The original may have been truncated below batches that the copy already holds.
        if outcome.is_ok() && !log_move.is_sound() {
            outcome = Err(LogError::BadCopy);
        }
        if let Err(error) = outcome {
            tracing::warn!(topic, partition, %dir, %error, "a replica stays where it is; ask for its move again");
            self.cancel(id).await;
            return None;
        }
        self.running.remove(&id);
        match log_move.finish().await {
            Ok(log) => {
                tracing::info!(topic, partition, %dir, "a replica has moved");
                Some(log)
            }
            Err(error) => {
                tracing::error!(topic, partition, %dir, %error, "a move failed, and the replica is offline; restart the broker");
                None
            }
        }
    }
}
