//! The topics of a random run, and the clients that use them.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::client::{
    Acks, Client, DEAD_LETTERS, Load, NewTopic, Placement, Producer, QUEUE, Queue, TABLE,
    Transactor,
};
use super::cluster::Cluster;
use super::random::Plan;
use crate::base::env::fake::{Dice, Host};
use crate::base::internal_topics::{OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC};
use crate::base::types::{BrokerId, TopicId};
use crate::coordinator::txn::TransactionVersion;

/// Two, so that a split can put clients on both of its sides.
const HOSTS: [Host; 2] = [Host(101), Host(102)];
/// This topic is deleted and created again.
const FLEETING: &str = "fleeting";
const WORKERS: usize = 3;

pub(super) struct Workload {
    pub(super) clients: Vec<Client>,
    dice: Dice,
    lasting: Vec<&'static str>,
    transactional_ids: &'static [&'static str],
    producers: Mutex<Vec<JoinHandle<()>>>,
    fleeting: tokio::sync::Mutex<Fleeting>,
    queue: OnceLock<Queue>,
}

#[derive(Default)]
struct Fleeting {
    /// The last of these is the current one.
    ids: Vec<TopicId>,
    gone: CancellationToken,
}

impl Workload {
    pub(super) fn new(cluster: &Cluster, plan: &Plan, load: &Arc<Load>) -> Self {
        let client = |host| Client::new(&cluster.world, host, &plan.layout.brokers, load.clone());
        Self {
            clients: HOSTS.map(client).into(),
            dice: cluster.world.dice.clone(),
            lasting: plan.topics.iter().map(|topic| topic.name).collect(),
            transactional_ids: plan.transactional_ids,
            producers: Mutex::default(),
            fleeting: Default::default(),
            queue: OnceLock::new(),
        }
    }

    pub(super) async fn start(&self, plan: &Plan, operator: &Client) {
        operator.find_coordinator().await;
        if let Some(topics) = &plan.queue {
            self.start_queue(operator.create_queue(topics, !plan.balances).await).await;
        }
        let mut partitions = Vec::new();
        for topic in &plan.topics {
            let partition = operator.create(topic, &[]).await;
            let forever = CancellationToken::new();
            let leader_only = Acks::Leader { binding: plan.faults.is_empty() && !plan.balances };
            self.produce(&partition, None, &forever);
            // What a table must show follows only from writes that were all answered.
            let acks = self.dice.pick(&[None, Some(Acks::All), Some(leader_only)]);
            let acks = if topic.name == TABLE { None } else { acks };
            self.produce(&partition, acks, &forever);
            self.spawn(|client| client.consume(partition.clone()));
            self.spawn(|client| client.poll_latest(partition.clone()));
            partitions.push(partition);
        }
        if !self.transactional_ids.is_empty() {
            self.transact(partitions);
        }
        self.spawn(|client| client.commit_offsets(self.lasting[0]));
    }

    pub(super) fn hosts(&self) -> [Host; 2] {
        HOSTS
    }

    pub(super) fn topics(&self) -> Vec<&'static str> {
        let transactions = self.transactional_ids.first().map(|_| TRANSACTIONS_TOPIC);
        let queue: &[_] = match self.queue.get() {
            Some(_) => &[QUEUE, DEAD_LETTERS, SHARE_STATE_TOPIC],
            None => &[],
        };
        [&self.lasting[..], &[OFFSETS_TOPIC], transactions.as_slice(), queue].concat()
    }

    /// The first call only creates it.
    pub(super) async fn recreate_topic(&self, replicas: Vec<BrokerId>, operator: &Client) {
        let Fleeting { ids, gone } = &mut *self.fleeting.lock().await;
        let recreated = operator.expect("a topic to be recreated", async {
            if let Some(&current) = ids.last() {
                operator.delete(current).await;
            }
            std::mem::take(gone).cancel();
            operator.create(&NewTopic { name: FLEETING, replicas, synced: true }, ids).await
        });
        let Some(partition) = recreated.await else { return };
        ids.push(partition.id.topic);
        self.produce(&partition, None, gone);
        self.spawn(|client| gone.clone().run_until_cancelled_owned(client.consume(partition)));
    }

    /// Waits until every idempotent write is acknowledged.
    pub(super) async fn finish(&self, operator: &Client) {
        operator.load.done.cancel();
        operator.load.rush.notify_waiters();
        let producers = std::mem::take(&mut *self.producers.lock());
        operator.expect("the producers to finish", join_all(producers)).await;
        operator.expect("the group's offset", operator.fetch_final_commit(self.lasting[0])).await;
        for group in self.transactional_ids {
            operator.fetch_final_stable_offset(group, self.lasting[0]).await;
        }
        if let Some(queue) = self.queue.get() {
            operator.expect("the queue to drain", operator.drain(queue)).await;
        }
    }

    async fn start_queue(&self, queue: Queue) {
        for _ in 0..WORKERS {
            self.spawn(|client| client.stay_in_group(queue.clone()));
            self.spawn(|client| client.work(queue.clone()));
        }
        queue.assigned.cancelled().await;
        self.produce(&queue.partition, None, &CancellationToken::new());
        self.queue.get_or_init(|| queue);
    }

    fn transact(&self, partitions: Vec<Placement>) {
        for id in self.transactional_ids {
            let protocol = self.dice.pick(&[TransactionVersion::V1, TransactionVersion::V2]);
            let timeout = Duration::from_secs(self.dice.pick(&[1, 10]));
            let running = self.spawn(|client| {
                Transactor::new(&client, id, protocol, timeout).run(partitions.clone())
            });
            self.producers.lock().push(running);
        }
        for partition in partitions {
            self.spawn(|client| client.consume_stable(partition));
        }
    }

    /// With no `acks`, the producer is idempotent.
    fn produce(&self, partition: &Placement, acks: Option<Acks>, gone: &CancellationToken) {
        let (partition, gone) = (partition.clone(), gone.clone());
        let running = self.spawn(|client| async move {
            let producer = match acks {
                Some(acks) => Producer::plain(&client, partition.id, acks),
                None => Producer::idempotent(&client, partition.id).await,
            };
            producer.with_schedules(partition.topic == QUEUE).run(partition, gone).await;
        });
        self.producers.lock().push(running);
    }

    fn spawn<F>(&self, task: impl FnOnce(Client) -> F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let client = self.dice.pick(&self.clients);
        client.process.clone().spawn(task(client))
    }
}
