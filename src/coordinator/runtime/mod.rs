//! Runs a state machine for each partition of an internal topic, like Kafka's `CoordinatorRuntime`.
//!
//! [`Coordinator`] routes a command to the driver of its partition. The driver runs it against the
//! [`Machine`], and a [`Step`] collects the records and replies that it makes.
//!
//! Invariant: a reply is sent only when every record made before it is committed, since the reply
//! may reveal those records. If a write fails or the leader changes, the driver drops the state and
//! the held replies, and the next request loads the state from the log again.

mod driver;
pub(crate) mod fields;
mod routes;
mod step;
mod transactional;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use crate::base::env::Tasks;
use crate::base::types::{LeaderEpoch, PartitionId, ProducerId};
use crate::partition::{Partition, PartitionError, PartitionManager};
use crate::protocol::batch::TransactionResult;
use routes::Routes;
pub(crate) use step::{KeyValue, Responder, Step};
use transactional::TransactionalEvent;

/// A scrape waits this long for the coordinators, and then for the partitions' leaders. Prometheus's
/// default timeout for all of it is ten seconds.
const LOOK_TIMEOUT: Duration = Duration::from_secs(2);

/// Handlers wait when this many events are queued for one partition.
const MAX_QUEUED_EVENTS: usize = 1024;

/// The state that one partition's log holds, like Kafka's `CoordinatorShard`. It has no clock, lock
/// or I/O of its own: the time and the cluster's metadata come in through a [`Step`].
pub(crate) trait Machine: Send + Sized + 'static {
    type Record: Send;

    fn encode(&self, record: &Self::Record) -> KeyValue;

    fn decode(key: &[u8], value: Option<&[u8]>) -> io::Result<Self::Record>;

    /// Replays a record. This is the only way in which durable state changes, for new records and
    /// loaded ones alike. The log is compacted, so the result must depend only on the last record
    /// of each key.
    fn apply(&mut self, record: Self::Record);

    /// Keeps a record pending until the transaction of `producer` ends. If the transaction commits,
    /// the result must be as if the record had been applied here, at its own place in the log,
    /// because compaction later turns it into a plain record.
    fn apply_transactional(&mut self, _producer: ProducerId, _record: Self::Record) {}

    /// Replays a transaction marker: applies or drops the pending records of `producer`.
    fn complete_transaction(&mut self, _producer: ProducerId, _result: TransactionResult) {}

    /// Runs once the whole log is replayed. Timers are not stored, so they start here.
    fn on_loaded(&mut self, step: &mut Step<Self::Record>);

    /// Drops the state of topics that are no longer in the step's image.
    fn forget_deleted_topics(&mut self, _step: &mut Step<Self::Record>) {}

    /// Starts a retention sweep: a pass over all state that deletes whatever has expired. The pass
    /// itself runs in [`Self::expire`], a part at a time.
    fn sweep(&mut self, step: &mut Step<Self::Record>);

    /// When the driver must next call [`Self::expire`].
    fn next_deadline(&self) -> Option<Instant>;

    /// Acts on the deadlines that have passed.
    fn expire(&mut self, step: &mut Step<Self::Record>);
}

/// The work of one request or timer. It runs on the driver's task.
type Command<M> = Box<dyn FnOnce(&mut M, &mut Step<<M as Machine>::Record>) + Send>;
/// A driver serves one partition for one leader epoch.
type LeaderTerm = (PartitionId, LeaderEpoch);
type Inbox<M> = mpsc::Sender<Event<M>>;

/// An entry in a driver's queue.
enum Event<M: Machine> {
    Command(Command<M>),
    Transactional(TransactionalEvent<M>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum CoordinatorError {
    #[error("this broker is not the coordinator")]
    NotCoordinator,
    #[error("the coordinator cannot use its log")]
    Unavailable,
}

/// Routes each command to the driver of one partition of `topic`.
pub(crate) struct Coordinator<M: Machine> {
    topic: &'static str,
    new_machine: Box<dyn Fn() -> M + Send + Sync>,
    partitions: PartitionManager,
    tasks: Tasks,
    routes: Routes<M>,
}

impl<M: Machine> Coordinator<M> {
    pub(crate) fn new(
        topic: &'static str,
        new_machine: impl Fn() -> M + Send + Sync + 'static,
        partitions: PartitionManager,
        tasks: Tasks,
    ) -> Self {
        Self {
            topic,
            new_machine: Box::new(new_machine),
            routes: Routes::new(topic, &partitions),
            partitions,
            tasks,
        }
    }

    /// Starts a retention sweep at this interval, in every partition that this broker leads. That
    /// also loads the partitions that no client has asked for.
    pub(crate) fn sweep_every(self: &Arc<Self>, interval: Duration) {
        let coordinator = Arc::downgrade(self);
        self.tasks.spawn("a coordinator's sweeper", async move {
            loop {
                sleep(interval).await;
                let Some(coordinator) = coordinator.upgrade() else { return Ok(()) };
                for index in coordinator.led_partitions() {
                    // A partition with a full queue skips this round, so as not to delay the
                    // others.
                    if let Ok(driver) = coordinator.driver(index) {
                        let _ = driver.try_send(Event::Command(Box::new(M::sweep)));
                    }
                }
            }
        });
    }

    /// The partitions of the internal topic that this broker leads.
    pub(crate) fn led_partitions(&self) -> Vec<i32> {
        let view = self.partitions.view();
        let Some(topic) = view.image.topic(self.topic) else { return Vec::new() };
        let is_own =
            |&index: &i32| !matches!(view.partition(topic, index), Err(PartitionError::NotLeader));
        (0..topic.partitions.len() as i32).filter(is_own).collect()
    }

    /// Runs `look` on each partition that this broker leads. The result is `None` for one that is still
    /// loading, or cannot commit within [`LOOK_TIMEOUT`].
    pub(crate) async fn look_at_all<T: Send + 'static>(
        &self,
        look: impl Fn(&M, &Step<M::Record>) -> T + Copy + Send + 'static,
    ) -> Vec<Option<T>> {
        let ask = |index| async move {
            let command = move |machine: &mut M, step: &mut Step<M::Record>| {
                Ok::<_, CoordinatorError>(look(machine, step))
            };
            let answer = async { self.ask(index, command).await.result().await };
            timeout(LOOK_TIMEOUT, answer).await.ok()?.ok()
        };
        join_all(self.led_partitions().into_iter().map(ask)).await
    }

    /// The partition that holds `key`, a group id or a transactional id. The hash is Kafka's, so
    /// that tools find a group's records. `None` until the topic exists, since the result depends
    /// on its number of partitions.
    pub(crate) fn partition_of(&self, key: &str) -> Option<i32> {
        let java_hash = key
            .encode_utf16()
            .fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        let partition_count = self.routes.lock(java_hash).partition_count;
        java_hash.checked_abs().unwrap_or(0).checked_rem(partition_count)
    }

    /// Queues a command that replies through its responder, in this step or a later one. Without an
    /// `index` the internal topic does not exist yet, and the answer is `NotCoordinator`.
    pub(crate) async fn submit<T, F>(&self, index: impl Into<Option<i32>>, command: F) -> Answer<T>
    where
        T: Send + 'static,
        F: FnOnce(&mut M, &mut Step<M::Record>, Responder<T>) + Send + 'static,
    {
        self.enqueue(index.into(), |responder| {
            Event::Command(Box::new(|machine, step| command(machine, step, responder)))
        })
        .await
    }

    async fn enqueue<T>(
        &self,
        index: Option<i32>,
        event: impl FnOnce(Responder<T>) -> Event<M>,
    ) -> Answer<T> {
        let Some(index) = index else { return Answer(Err(CoordinatorError::NotCoordinator)) };
        let driver = match self.driver(index) {
            Ok(driver) => driver,
            Err(error) => return Answer(Err(error)),
        };
        let (responder, answer) = Responder::new();
        // If the driver has stopped, the responder is dropped, which reads as `NotCoordinator`.
        let _ = driver.send(event(responder)).await;
        Answer(Ok(answer))
    }

    /// Queues a command whose return value is its reply.
    pub(crate) async fn ask<T, F>(&self, index: impl Into<Option<i32>>, command: F) -> Answer<T>
    where
        T: Send + 'static,
        F: FnOnce(&mut M, &mut Step<M::Record>) -> T + Send + 'static,
    {
        self.submit(index, |machine, step, responder| {
            let reply = command(machine, step);
            step.reply(responder, reply);
        })
        .await
    }

    /// The queue of a partition's driver. Starts a driver if none runs in the current leader epoch.
    fn driver(&self, index: i32) -> Result<Inbox<M>, CoordinatorError> {
        let mut shard = self.routes.lock(index);
        if let Some(inbox) = shard.confirmed(index) {
            return Ok(inbox);
        }
        let view = self.partitions.view();
        let topic = view.image.topic(self.topic).ok_or(CoordinatorError::NotCoordinator)?;
        let partition = view
            .partition(topic, index)
            .and_then(|partition| partition.high_watermark().map(|_| partition));
        let partition = partition.map_err(|error| match error {
            PartitionError::Log(_) => CoordinatorError::Unavailable,
            _ => CoordinatorError::NotCoordinator,
        })?;
        let id = PartitionId { topic: topic.id, index };
        let term = (id, partition.epoch());
        Ok(shard.confirm_or_start(term, partition, || self.start_driver(id, partition)))
    }

    fn start_driver(&self, id: PartitionId, partition: &Partition) -> Inbox<M> {
        let (sender, queue) = mpsc::channel(MAX_QUEUED_EVENTS);
        let topic = self.topic;
        let machine = (self.new_machine)();
        let run = driver::run(machine, id, partition.clone(), self.partitions.clone(), queue);
        self.tasks.spawn("a coordinator", async move {
            // Losing the leadership or the ISR is routine: clients find their coordinator again.
            if let Err(error) = run.await
                && !error.is::<PartitionError>()
            {
                tracing::warn!(topic, partition = id.index, "a coordinator stopped: {error:#}");
            }
            Ok(())
        });
        sender
    }
}

/// The future reply to a command that is already queued. Queueing and waiting are separate, so that
/// the requests of one connection keep their order without waiting for each other's commits.
pub(crate) struct Answer<T>(Result<oneshot::Receiver<T>, CoordinatorError>);

impl<T, E: From<CoordinatorError>> Answer<Result<T, E>> {
    pub(crate) async fn result(self) -> Result<T, E> {
        self.0?.await.map_err(|_| CoordinatorError::NotCoordinator)?
    }
}
