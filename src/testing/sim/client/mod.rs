//! Clients that speak the Kafka protocol over the simulated network, and write the history.

mod admin;
mod balancer;
mod connection;
mod consumer;
mod group;
mod producer;
mod queue;
mod stable;
mod topology;
mod transactor;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::history::{Event, History};
use super::world::World;
use crate::base::env::fake::{Dice, Host, Process};
use crate::base::types::{BrokerId, LeaderEpoch, Offset, PartitionId};
pub(super) use admin::{NewTopic, TABLE};
pub(super) use consumer::records_of;
pub(super) use producer::{Acks, Producer};
pub(super) use queue::{DEAD_LETTERS, QUEUE, Queue};
pub(super) use topology::{Placement, Topology};
pub(super) use transactor::Transactor;

/// No fault touches this host.
pub(super) const OPERATOR: Host = Host(100);
/// A healed cluster gets this long for anything that is asked of it.
pub(super) const PATIENCE: Duration = Duration::from_secs(90);

/// A machine that runs clients.
#[derive(Clone)]
pub(super) struct Client {
    pub(super) process: Arc<Process>,
    pub(super) load: Arc<Load>,
    brokers: Arc<[BrokerId]>,
    history: History,
    dice: Dice,
}

/// What the clients of a run share.
#[derive(Default)]
pub(super) struct Load {
    /// Clients mostly rest, which keeps a run short. This wakes them just before a fault.
    pub(super) rush: Notify,
    /// Clients begin nothing new after this.
    pub(super) done: CancellationToken,
    /// The topics that are created from now on are tiered.
    pub(super) is_tiered: AtomicBool,
    producers: AtomicU32,
    /// The highest offset before which each partition's records were asked to be deleted.
    trimmed: Mutex<BTreeMap<PartitionId, (Offset, LeaderEpoch)>>,
}

impl Load {
    /// Keeps this load's values apart from those of other loads in the same run.
    pub(super) fn number_producers_from(&self, first: u32) {
        self.producers.store(first, Ordering::Relaxed);
    }
}

impl Client {
    pub(super) fn new(world: &World, host: Host, brokers: &[BrokerId], load: Arc<Load>) -> Self {
        Self {
            process: Process::start(&world.network, host),
            load,
            brokers: brokers.into(),
            history: world.history.clone(),
            dice: world.dice.clone(),
        }
    }

    /// Rests for a while. Returns false once the load is to end.
    async fn rest(&self) -> bool {
        if timeout(self.dice.millis(1..3000), self.load.rush.notified()).await.is_ok() {
            sleep(self.dice.millis(0..10)).await;
        }
        !self.load.done.is_cancelled()
    }

    async fn back_off(&self) {
        let longest = if self.dice.one_in(2) { 30 } else { 600 };
        sleep(self.dice.millis(1..longest)).await;
    }

    /// Repeats `attempt` until it succeeds.
    pub(super) async fn retry<T, F: Future<Output = Option<T>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> T {
        loop {
            match attempt().await {
                Some(result) => return result,
                None => self.back_off().await,
            }
        }
    }

    /// Waits for something that nothing stands in the way of, and records a stall if it fails.
    pub(super) async fn expect<T>(&self, what: &str, task: impl Future<Output = T>) -> Option<T> {
        let result = timeout(PATIENCE, task).await.ok();
        if result.is_none() {
            self.history.record(Event::Stalled(format!("waited in vain for {what}")));
        }
        result
    }

    pub(super) fn trimmed_before(&self, partition: PartitionId) -> Offset {
        self.load.trimmed.lock().get(&partition).map_or(Offset(0), |&(offset, _)| offset)
    }

    /// Moves past deleted records, unless the reader knows only an earlier leader epoch: the log of
    /// a deposed leader need not reach that far.
    fn skip_trimmed(&self, partition: &Placement, position: &mut Offset) {
        let trimmed = self.load.trimmed.lock().get(&partition.id).copied();
        if let Some((offset, _)) = trimmed.filter(|&(_, epoch)| epoch <= partition.epoch) {
            *position = offset.max(*position);
        }
    }

    pub(in crate::testing::sim) fn any_broker(&self) -> BrokerId {
        self.dice.pick(&self.brokers)
    }

    /// A number that no producer, transaction or member of this run has had.
    fn next_producer(&self) -> u32 {
        self.load.producers.fetch_add(1, Ordering::Relaxed)
    }
}

fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}
