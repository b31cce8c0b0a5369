//! A node's controller role: it commits metadata through Raft, and answers the calls of other
//! nodes.
//!
//! Every change goes through [`Quorum::propose`], which runs one decision of the `controller`
//! module and commits its records before it runs the next. Kafka's controller decides ahead of the
//! commit, and so needs to roll back. This one never does.
//!
//! Invariant: the controller decides against the committed image, and a decision applies only to
//! the image that it was made from. openraft's types stay inside this module, and out of the stored
//! format.
//!
//! | Subject | Files |
//! |---|---|
//! | Raft's storage and transport | `log_store`, `state_machine`, `format`, `network`, `runtime` |
//! | Who is in the quorum | `joining`, `voters`, `raft_failover`, `recovery` |
//! | Calls from other nodes | `calls` (the messages), `handlers` |
//! | The active controller's own work | `active`, `sessions`, `balancing`, `clocks` |
//! | Reports | `status`, `health` |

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

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use balancing::BrokerHistory;
use calls::Refusal;
use clocks::NodeClocks;
use log_store::RaftStore;
use openraft::{ReadPolicy, SnapshotPolicy};
use parking_lot::Mutex;
use raft_failover::FormerLeader;
use runtime::Runtime;
use sessions::BrokerSessions;
use state_machine::{AppliedState, StateMachine};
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
pub(crate) use log_store::{stored_image, topic_names};
pub(crate) use network::Misaddressed;
pub(crate) use status::VoterState;
pub(crate) use voters::VoterError;

pub(crate) const FAMILIES: &[Family] = &[Family::Log, Family::State];

const ENTRIES_PER_SNAPSHOT: u64 = 1000;

// An entry is one decision of the controller. The response to a write says whether the decision
// applied, which it does not if another has changed the image first.
openraft::declare_raft_types!(Types: D = Changes, R = bool, Node = Voter, AsyncRuntime = Runtime);

/// A member of the quorum. Raft knows it by a random *Raft id*, which lives and dies with its disk,
/// and not by its node id.
///
/// Raft is safe only if no voter forgets its vote or its log. So a node with a new disk must come
/// back as a new member.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Voter {
    node: BrokerId,
    /// The address that the node gave when it joined.
    announced: Address,
}

impl Voter {
    /// An address in the settings beats the announced one, so that a whole quorum can move to other
    /// addresses.
    fn address(&self, config: &Config) -> Address {
        config.cluster.address_of(self.node).unwrap_or(&self.announced).clone()
    }
}

pub(crate) struct Quorum {
    env: Env,
    config: Arc<Config>,
    raft: openraft::Raft<Types, StateMachine>,
    raft_id: u64,
    store: RaftStore,
    applied: watch::Receiver<AppliedState>,
    /// Whether this node is the active controller: it is the Raft leader, and its image includes
    /// every committed entry.
    is_active: watch::Sender<bool>,

    // What the active controller knows beyond the image. Each new one starts these four afresh.
    sessions: Mutex<BrokerSessions>,
    broker_history: Mutex<BrokerHistory>,
    clocks: Mutex<NodeClocks>,
    disks: Mutex<DiskUsage>,

    /// The Raft leader that this node last followed.
    former_leader: Mutex<Option<FormerLeader>>,
    /// Held from the start of a decision until its commit. It is taken before any of the locks
    /// above.
    decision_lock: Arc<tokio::sync::Mutex<()>>,
    /// Held for the whole of a change of voters, which takes several commits.
    voter_change_lock: tokio::sync::Mutex<()>,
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
        let machine = StateMachine::open(store.clone()).await?;
        let applied = machine.watch();
        let network = network::Network { env: env.clone(), config: config.clone() };
        let raft =
            openraft::Raft::new(raft_id, Arc::new(raft_config()?), network, store.clone(), machine)
                .await?;
        let is_only_voter = move |state: &openraft::RaftState<Types>| {
            state.membership_state.effective().voter_ids().eq([raft_id])
        };
        // A lone voter need not wait for an election timeout.
        if raft.with_raft_state(is_only_voter).await? {
            raft.trigger().elect(false).await?;
        }

        let quorum = Arc::new(Self {
            sessions: Mutex::new(BrokerSessions::new(config.cluster.session_timeout)),
            env,
            config,
            raft,
            raft_id,
            store,
            applied,
            is_active: watch::Sender::new(false),
            broker_history: Mutex::default(),
            clocks: Mutex::new(NodeClocks::new(Instant::now())),
            disks: Mutex::default(),
            former_leader: Mutex::default(),
            decision_lock: Arc::default(),
            voter_change_lock: Default::default(),
        });
        if let Err(error) = quorum.check_not_a_copy().await {
            quorum.stop().await?;
            return Err(error);
        }

        let raft = quorum.raft.clone();
        tasks.spawn("the metadata quorum", async move {
            let stopped =
                raft.wait(None).metrics(|metrics| metrics.running_state.is_err(), "a fault").await;
            Ok(stopped?.running_state?)
        });
        tasks.spawn("the controller", quorum.clone().run_controller());
        tasks.spawn("the watch on the Raft leader", quorum.clone().watch_raft_leader());
        Ok(quorum)
    }

    pub(crate) fn image(&self) -> Arc<Image> {
        self.applied.borrow().image.clone()
    }

    pub(crate) fn store(&self) -> Arc<dyn Store> {
        self.store.store.clone()
    }

    /// Starts a decision on the current image. Unless [`Self::propose`] made the call, nothing is
    /// committed, which is what `validate_only` needs.
    pub(crate) fn delta(&self) -> MetadataDelta {
        MetadataDelta::new(
            Image::clone(&self.image()),
            self.config.cluster.policy,
            self.disks.lock().clone(),
        )
    }

    /// Runs a decision of the controller and commits its records. On success the image includes
    /// them.
    ///
    /// After an error the records may or may not be committed.
    pub(crate) async fn propose<T>(
        &self,
        decide: impl FnOnce(&mut MetadataDelta) -> T,
    ) -> Result<T, Refusal> {
        let guard = self.decision_lock.clone().lock_owned().await;
        let mut delta = self.delta();
        let base_version = delta.image().version;
        let reply = decide(&mut delta);
        log_new_losses(&delta);
        let records = delta.into_records();
        if records.is_empty() {
            return Ok(reply);
        }
        // The commit runs in a task of its own, which holds the lock. Even if the caller is
        // dropped, the next decision must wait for it.
        let raft = self.raft.clone();
        let commit = tokio::spawn(env::owned(async move {
            let _guard = guard;
            raft.client_write(Changes::new(records, base_version))
                .await
                .is_ok_and(|written| written.data)
        }));
        let is_applied = commit.await.unwrap_or(false);
        if is_applied { Ok(reply) } else { Err(Refusal::Unavailable) }
    }

    /// Checks with a majority that this node still leads, and waits until its image includes every
    /// committed entry (Raft's ReadIndex).
    pub(crate) async fn confirm_leadership(&self) -> Result<(), Refusal> {
        let confirmed = self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await;
        confirmed.map_err(|_| Refusal::Unavailable)?;
        Ok(())
    }

    /// Runs `work` unless this node is not the active controller, and drops it if that ends.
    pub(crate) async fn while_active<T>(
        &self,
        work: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let mut is_active = self.is_active.subscribe();
        tokio::select! {
            biased;
            _ = is_active.wait_for(|&is_active| !is_active) => Err(Refusal::Unavailable),
            outcome = work => outcome,
        }
    }

    pub(crate) async fn stop(&self) -> anyhow::Result<()> {
        self.raft.shutdown().await.context("cannot stop the metadata quorum")?;
        self.store.flush().await.context("cannot close the metadata")
    }
}

/// Logs each partition that `delta` flags as having lost records. This runs before the commit,
/// since the task that waits for the commit may be dropped.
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

/// A Raft leader has been silent for at least this long when another is elected. A follower first
/// waits out the leader's lease, which lasts for the maximum election timeout.
const SILENCE_BEFORE_ELECTION: Duration =
    Duration::from_millis(ELECTION_TIMEOUT_MS.end + ELECTION_TIMEOUT_MS.start);
const ELECTION_TIMEOUT_MS: Range<u64> = 600..800;

fn raft_config() -> anyhow::Result<openraft::Config> {
    let config = openraft::Config {
        cluster_name: "klamm".to_owned(),
        heartbeat_interval: 250,
        election_timeout_min: ELECTION_TIMEOUT_MS.start,
        election_timeout_max: ELECTION_TIMEOUT_MS.end,
        // With pre-vote, a node that was cut off cannot depose a healthy leader when it returns.
        enable_pre_vote: Some(true),
        install_snapshot_timeout: network::SNAPSHOT_STALL_TIMEOUT.as_millis() as u64,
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
