//! A node's controller role: it commits metadata through Raft, and answers other nodes.
//!
//! Invariant: the controller decides against the committed image, and a decision applies only to
//! the image that it was made from. openraft's types stay inside this module and out of the stored
//! format.

mod active;
mod balancing;
pub(crate) mod calls;
mod clocks;
mod format;
mod handlers;
mod health;
mod joining;
mod log_store;
mod network;
mod raft_failover;
pub(crate) mod recovery;
mod runtime;
mod sessions;
mod state_machine;
mod status;
#[cfg(test)]
mod tests;
mod voters;

use std::sync::Arc;

use anyhow::Context;
use balancing::Roll;
use calls::Refusal;
use clocks::Clocks;
use log_store::RaftStore;
use openraft::{ReadPolicy, SnapshotPolicy};
use parking_lot::Mutex;
use raft_failover::FormerLeader;
use runtime::Runtime;
use sessions::Sessions;
use state_machine::{Applied, Machine};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::base::env::{self, Env, Tasks};
use crate::base::types::{Address, BrokerId};
use crate::cluster::controller::{DiskUsage, MetadataDelta};
use crate::cluster::metadata::{Changes, Image, Record};
use crate::config::Config;
use crate::storage::store::{Family, Store};
pub(crate) use health::Health;
pub(crate) use joining::check_cluster;
pub(crate) use log_store::topic_names;
pub(crate) use network::Misaddressed;
pub(crate) use status::VoterState;
pub(crate) use voters::VoterError;

pub(crate) const FAMILIES: &[Family] = &[Family::Log, Family::State];

const ENTRIES_PER_SNAPSHOT: u64 = 1000;

// The reply to a write says whether it was applied.
openraft::declare_raft_types!(Types: D = Changes, R = bool, Node = Voter, AsyncRuntime = Runtime);

/// A member of the quorum. Its Raft id is apart from its node id: Raft cannot allow a voter to
/// forget its vote, so a node with a new disk needs a Raft id that was never used.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Voter {
    node: BrokerId,
    announced: Address,
}

impl Voter {
    /// The settings win, so that a whole quorum can move to other addresses.
    fn address(&self, config: &Config) -> Address {
        config.cluster.address_of(self.node).unwrap_or(&self.announced).clone()
    }
}

pub(crate) struct Quorum {
    env: Env,
    config: Arc<Config>,
    raft: openraft::Raft<Types, Machine>,
    raft_id: u64,
    store: RaftStore,
    applied: watch::Receiver<Applied>,
    /// Whether this node leads, and its image holds all that was ever committed.
    is_active: watch::Sender<bool>,
    sessions: Mutex<Sessions>,
    roll: Mutex<Roll>,
    clocks: Mutex<Clocks>,
    disks: Mutex<DiskUsage>,
    former_leader: Mutex<Option<FormerLeader>>,
    deciding: Arc<tokio::sync::Mutex<()>>,
    changing_voters: tokio::sync::Mutex<()>,
}

impl Quorum {
    /// Starts Raft. A new node must then [`Self::join`] the cluster.
    pub(crate) async fn start(
        env: Env,
        config: Arc<Config>,
        store: Arc<dyn Store>,
        tasks: &Tasks,
    ) -> anyhow::Result<Arc<Self>> {
        let store = RaftStore::new(env.clone(), store);
        let raft_id = store.raft_id(config.node_id).await?;
        let machine = Machine::open(store.clone()).await?;
        let applied = machine.watch();
        let network = network::Network { env: env.clone(), config: config.clone() };
        let raft =
            openraft::Raft::new(raft_id, Arc::new(raft_config()?), network, store.clone(), machine)
                .await?;
        let is_alone = move |state: &openraft::RaftState<Types>| {
            state.membership_state.effective().voter_ids().eq([raft_id])
        };
        if raft.with_raft_state(is_alone).await? {
            raft.trigger().elect(false).await?;
        }

        let quorum = Arc::new(Self {
            sessions: Mutex::new(Sessions::new(config.cluster.session_timeout)),
            env,
            config,
            raft,
            raft_id,
            store,
            applied,
            is_active: watch::Sender::new(false),
            roll: Mutex::default(),
            clocks: Mutex::new(Clocks::new(Instant::now())),
            disks: Mutex::default(),
            former_leader: Mutex::default(),
            deciding: Arc::default(),
            changing_voters: Default::default(),
        });
        if let Err(error) = quorum.check_not_a_copy().await {
            quorum.stop().await?;
            return Err(error);
        }

        let watched = quorum.raft.clone();
        tasks.spawn("the metadata quorum", async move {
            let stopped = watched
                .wait(None)
                .metrics(|metrics| metrics.running_state.is_err(), "a fault")
                .await;
            Ok(stopped?.running_state?)
        });
        tasks.spawn("the controller", quorum.clone().control());
        tasks.spawn("the watch on the Raft leader", quorum.clone().watch_leader());
        Ok(quorum)
    }

    pub(crate) fn image(&self) -> Arc<Image> {
        self.applied.borrow().image.clone()
    }

    pub(crate) fn store(&self) -> Arc<dyn Store> {
        self.store.store.clone()
    }

    /// For trying a decision out.
    pub(crate) fn delta(&self) -> MetadataDelta {
        MetadataDelta::new(
            Image::clone(&self.image()),
            self.config.cluster.policy,
            self.disks.lock().clone(),
        )
    }

    /// Runs a decision of the controller and commits its records. The image then includes them.
    pub(crate) async fn propose<T>(
        &self,
        decide: impl FnOnce(&mut MetadataDelta) -> T,
    ) -> Result<T, Refusal> {
        let turn = self.deciding.clone().lock_owned().await;
        let mut delta = self.delta();
        let made_from = delta.image().version;
        let reply = decide(&mut delta);
        log_new_losses(&delta);
        let records = delta.into_records();
        if records.is_empty() {
            return Ok(reply);
        }
        // The caller may go away. The next decision must wait for this commit even so.
        let raft = self.raft.clone();
        let commit = tokio::spawn(env::owned(async move {
            let _turn = turn;
            raft.client_write(Changes::new(records, made_from))
                .await
                .is_ok_and(|written| written.data)
        }));
        commit.await.unwrap_or(false).then_some(reply).ok_or(Refusal::Unavailable)
    }

    /// Makes sure with a majority that this node leads and that its image lacks nothing.
    pub(crate) async fn confirm(&self) -> Result<(), Refusal> {
        self.raft
            .ensure_linearizable(ReadPolicy::ReadIndex)
            .await
            .map(drop)
            .map_err(|_| Refusal::Unavailable)
    }

    pub(crate) async fn stop(&self) -> anyhow::Result<()> {
        self.raft.shutdown().await.context("cannot stop the metadata quorum")?;
        self.store.flush().await.context("cannot close the metadata")
    }
}

/// This comes before the commit, since whoever waits for that may not live to see it.
fn log_new_losses(delta: &MetadataDelta) {
    let image = delta.image();
    for record in delta.records() {
        if let Record::Partition(id, state) = record
            && state.loss == Some(image.version)
            && let Some(topic) = image.topics.get(&id.topic)
        {
            tracing::error!(
                topic = &*topic.name,
                partition = id.index,
                "no replica is known to hold every committed record, so acknowledged records may be lost"
            );
        }
    }
}

fn raft_config() -> anyhow::Result<openraft::Config> {
    let config = openraft::Config {
        cluster_name: "klamm".to_owned(),
        heartbeat_interval: 250,
        // A follower first waits out the leader's lease, which is the maximum. So an election
        // begins after 1.7 to 2 seconds of silence.
        election_timeout_min: 700,
        election_timeout_max: 1000,
        // A node that was cut off cannot then depose a healthy leader.
        enable_pre_vote: Some(true),
        install_snapshot_timeout: network::SNAPSHOT_PATIENCE.as_millis() as u64,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(ENTRIES_PER_SNAPSHOT),
        max_in_snapshot_log_to_keep: ENTRIES_PER_SNAPSHOT,
        // One entry can hold every partition, and a call must fit into a frame.
        max_payload_entries: 16,
        // A restarted leader must win an election before it trusts its image.
        enable_leader_restore: Some(false),
        ..Default::default()
    };
    Ok(config.validate()?)
}
