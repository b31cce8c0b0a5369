//! Runs a pure state machine for each partition of an internal topic.
//!
//! Invariant: no reply leaves before every record made up to then is committed, since the reply
//! may show them. If a write fails or the leader changes, the replies and the state are dropped,
//! and the next request loads the state from the log.

mod driver;
pub(crate) mod fields;
mod step;
mod transactional;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use crate::base::env::Tasks;
use crate::base::types::{LeaderEpoch, PartitionId, ProducerId};
use crate::partition::{PartitionError, PartitionManager};
use crate::protocol::batch::TransactionResult;
pub(crate) use step::{KeyValue, Responder, Step};
use transactional::TransactionalEvent;

/// Senders wait when this many commands are queued for one partition.
const MAX_QUEUED_EVENTS: usize = 1024;

/// State that lives in a log. It has no clock, lock or I/O of its own.
pub(crate) trait Machine: Send + Sized + 'static {
    type Record: Send;

    fn encode(&self, record: &Self::Record) -> KeyValue;

    fn decode(key: &[u8], value: Option<&[u8]>) -> io::Result<Self::Record>;

    /// The only way in which durable state changes, for new records and loaded ones alike. The
    /// log is compacted, so the result must depend only on the last record of each key.
    fn apply(&mut self, record: Self::Record);

    /// Holds a record back until the transaction of `producer` ends. If that commits, the result
    /// must be as if the record had been applied now, since compaction makes it a plain one.
    fn apply_transactional(&mut self, _producer: ProducerId, _record: Self::Record) {}

    /// Applies or drops what `producer` has staged, as the marker of its transaction says.
    fn complete_transaction(&mut self, _producer: ProducerId, _result: TransactionResult) {}

    /// Starts the timers of the state that was just loaded.
    fn on_loaded(&mut self, step: &mut Step<Self::Record>);

    /// Drops what belongs to topics that the step's image no longer has.
    fn forget_deleted_topics(&mut self, _step: &mut Step<Self::Record>) {}

    /// Starts to drop what has outlived its retention.
    fn sweep(&mut self, step: &mut Step<Self::Record>);

    fn next_deadline(&self) -> Option<Instant>;

    /// Acts on the deadlines that have passed.
    fn expire(&mut self, step: &mut Step<Self::Record>);
}

type Command<M> = Box<dyn FnOnce(&mut M, &mut Step<<M as Machine>::Record>) + Send>;
/// A driver serves one partition for one leader epoch.
type LeaderTerm = (PartitionId, LeaderEpoch);
type Inbox<M> = mpsc::Sender<Event<M>>;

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

/// Takes each command to the driver of its partition of `topic`.
pub(crate) struct Coordinator<M: Machine> {
    topic: &'static str,
    new_machine: Box<dyn Fn() -> M + Send + Sync>,
    partitions: PartitionManager,
    tasks: Tasks,
    /// A partition gets its driver with its first request.
    drivers: Mutex<BTreeMap<i32, (LeaderTerm, Inbox<M>)>>,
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
            partitions,
            tasks,
            drivers: Mutex::default(),
        }
    }

    /// Has the machine of every partition that this broker leads sweep at this interval. That
    /// also loads those which no client has asked for.
    pub(crate) fn sweep_every(self: &Arc<Self>, interval: Duration) {
        let coordinator = Arc::downgrade(self);
        self.tasks.spawn("a coordinator's sweeper", async move {
            loop {
                sleep(interval).await;
                let Some(coordinator) = coordinator.upgrade() else { return Ok(()) };
                for index in coordinator.own_partitions() {
                    // A partition that is stuck must not hold up the others. It misses a round.
                    if let Ok(driver) = coordinator.driver(index) {
                        let _ = driver.try_send(Event::Command(Box::new(M::sweep)));
                    }
                }
            }
        });
    }

    /// 0 until the topic exists.
    fn partition_count(&self) -> i32 {
        self.partitions
            .view()
            .image
            .topic(self.topic)
            .map_or(0, |topic| topic.partitions.len() as i32)
    }

    /// The partitions that this broker leads.
    pub(crate) fn own_partitions(&self) -> Vec<i32> {
        let view = self.partitions.view();
        let Some(topic) = view.image.topic(self.topic) else { return Vec::new() };
        let is_own =
            |&index: &i32| !matches!(view.partition(topic, index), Err(PartitionError::NotLeader));
        (0..topic.partitions.len() as i32).filter(is_own).collect()
    }

    /// The partition that owns `key`. Kafka's rule, so that tools find a group's records.
    /// `None` until the topic exists, since the rule depends on its number of partitions.
    pub(crate) fn partition_of(&self, key: &str) -> Option<i32> {
        let java_hash = key
            .encode_utf16()
            .fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        java_hash.checked_abs().unwrap_or(0).checked_rem(self.partition_count())
    }

    /// Queues a command that answers through its responder, now or in a later step. Returns the
    /// wait for that answer. Without an `index`, no broker is the coordinator yet.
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
        // A driver that has stopped drops the responder, which is an answer too.
        let _ = driver.send(event(responder)).await;
        Answer(Ok(answer))
    }

    /// Queues a command that answers with its return value.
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

    fn driver(&self, index: i32) -> Result<Inbox<M>, CoordinatorError> {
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

        let mut drivers = self.drivers.lock();
        if let Some((_, running)) =
            drivers.get(&index).filter(|(of, running)| *of == term && !running.is_closed())
        {
            return Ok(running.clone());
        }
        let (sender, queue) = mpsc::channel(MAX_QUEUED_EVENTS);
        let (topic, machine) = (self.topic, (self.new_machine)());
        let run = driver::run(machine, id, partition.clone(), self.partitions.clone(), queue);
        self.tasks.spawn("a coordinator", async move {
            // A partition's error is routine: clients look for their coordinator again.
            if let Err(error) = run.await
                && !error.is::<PartitionError>()
            {
                tracing::warn!(topic, partition = index, "a coordinator stopped: {error:#}");
            }
            Ok(())
        });
        drivers.insert(index, (term, sender.clone()));
        Ok(sender)
    }
}

/// The reply to a command that is already queued.
pub(crate) struct Answer<T>(Result<oneshot::Receiver<T>, CoordinatorError>);

impl<T, E: From<CoordinatorError>> Answer<Result<T, E>> {
    pub(crate) async fn result(self) -> Result<T, E> {
        self.0?.await.map_err(|_| CoordinatorError::NotCoordinator)?
    }
}
