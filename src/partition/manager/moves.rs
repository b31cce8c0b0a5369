//! Moves of replicas between this broker's directories (KIP-113). They end with the process.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::{Semaphore, mpsc, oneshot};

use super::{PartitionError, PartitionManager};
use crate::base::env::Tasks;
use crate::base::types::PartitionId;
use crate::storage::{Log, LogDir, LogDirMove, LogError};

/// Further moves wait, since each takes what it can of two disks.
const AT_ONCE: usize = 2;
const QUEUED_ORDERS: usize = 64;

/// What the partition manager is asked to do.
pub(super) enum Order {
    Begin(PartitionId, Arc<LogDir>, oneshot::Sender<Result<(), PartitionError>>),
    /// A copy has caught up, or cannot.
    End(Arc<LogDirMove>, Result<(), LogError>),
}

pub(super) struct Moves {
    tasks: Tasks,
    orders: mpsc::Sender<Order>,
    turns: Arc<Semaphore>,
    running: BTreeMap<PartitionId, Arc<LogDirMove>>,
}

impl PartitionManager {
    /// Begins to move this broker's replica to `dir`, in place of any move that is under way.
    pub(crate) async fn move_replica(
        &self,
        id: PartitionId,
        dir: Arc<LogDir>,
    ) -> Result<(), PartitionError> {
        let (reply, outcome) = oneshot::channel();
        let _dropped_if_stopping = self.orders.send(Order::Begin(id, dir, reply)).await;
        outcome.await.unwrap_or(Err(PartitionError::NotLeader))
    }
}

impl Moves {
    pub(super) fn new(tasks: Tasks) -> (Self, mpsc::Sender<Order>, mpsc::Receiver<Order>) {
        let (orders, inbox) = mpsc::channel(QUEUED_ORDERS);
        let turns = Arc::new(Semaphore::new(AT_ONCE));
        (Self { tasks, orders: orders.clone(), turns, running: BTreeMap::new() }, orders, inbox)
    }

    pub(super) async fn begin(&mut self, log: &Log, to: &Arc<LogDir>) -> Result<(), LogError> {
        let id = log.partition();
        log.offsets().fault.map_or(to.check_online(), Err)?;
        if self.running.get(&id).is_some_and(|running| running.copy().is_in(to)) {
            return Ok(());
        }
        self.cancel(id).await;
        if log.is_in(to) {
            return Ok(());
        }
        let relocation = Arc::new(LogDirMove::begin(log.clone(), to).await?);
        self.running.insert(id, relocation.clone());
        let (orders, turns) = (self.orders.clone(), self.turns.clone());
        self.tasks.spawn("the move of a replica", async move {
            let _turn = turns.acquire().await?;
            let outcome = relocation.catch_up().await;
            let _stopping = orders.send(Order::End(relocation, outcome)).await;
            Ok(())
        });
        Ok(())
    }

    /// Removing the copy also ends the task that fills it.
    pub(super) async fn cancel(&mut self, id: PartitionId) {
        if let Some(relocation) = self.running.remove(&id) {
            let copy = relocation.copy();
            let _offline = copy.dir().remove(std::slice::from_ref(copy)).await;
        }
    }

    /// Returns the log that takes the original's place, if the move succeeds.
    pub(super) async fn end(
        &mut self,
        relocation: Arc<LogDirMove>,
        outcome: Result<(), LogError>,
    ) -> Option<Log> {
        let (partition, dir) =
            (relocation.copy().partition(), relocation.copy().dir().path().display());
        self.running.get(&partition).filter(|running| Arc::ptr_eq(running, &relocation))?;
        if let Err(error) =
            outcome.and(relocation.is_sound().then_some(()).ok_or(LogError::BadCopy))
        {
            tracing::warn!(%partition, %dir, %error, "a replica stays where it is; ask for its move again");
            self.cancel(partition).await;
            return None;
        }
        self.running.remove(&partition);
        let moved = relocation.finish().await;
        match moved {
            Ok(_) => tracing::info!(%partition, %dir, "a replica has moved"),
            Err(error) => {
                tracing::error!(%partition, %dir, %error, "a move failed, and the replica is offline; restart the broker")
            }
        }
        moved.ok()
    }
}
