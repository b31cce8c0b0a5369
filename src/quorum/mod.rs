//! Commits metadata through Raft, and publishes the image that results.
//!
//! Invariant: the controller decides against the committed image, and each decision commits before
//! the next begins. openraft's types stay inside this module and out of the stored format.

mod format;
mod log_store;
mod machine;
mod network;
mod runtime;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use log_store::RaftStore;
use machine::Machine;
use openraft::{ReadPolicy, ServerState, SnapshotPolicy};
use runtime::Runtime;
use tokio::sync::{Mutex, watch};

use crate::controller::Draft;
use crate::env::{Env, Tasks};
use crate::metadata::Image;
use crate::metadata::stored::StoredRecord;
use crate::store::{Family, Store};
use crate::types::BrokerId;

pub(crate) const FAMILIES: &[Family] = &[Family::Log, Family::State];

const ENTRIES_PER_SNAPSHOT: u64 = 1000;
const ELECTION_DEADLINE: Duration = Duration::from_secs(60);

openraft::declare_raft_types!(Types: D = Changes, R = (), Node = Voter, AsyncRuntime = Runtime);

/// The records of one decision.
#[derive(Clone, PartialEq, prost::Message)]
struct Changes {
    #[prost(message, repeated, tag = "1")]
    records: Vec<StoredRecord>,
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} records", self.records.len())
    }
}

/// A member of the quorum. Its Raft id is apart from its node id: Raft cannot allow a voter to
/// forget its vote, so a node with a new disk needs a Raft id that was never used.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Voter {
    node: BrokerId,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the metadata cannot be changed: {0}")]
pub(crate) struct QuorumError(String);

#[derive(Clone)]
pub(crate) struct Quorum {
    raft: openraft::Raft<Types, Machine>,
    image: watch::Receiver<Arc<Image>>,
    turn: Arc<Mutex<()>>,
    store: RaftStore,
}

impl Quorum {
    /// Starts a quorum of one, and waits until its image holds all that was ever committed.
    pub(crate) async fn start(
        env: Env,
        store: Arc<dyn Store>,
        node: BrokerId,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let store = RaftStore::new(env, store);
        let raft_id = store.raft_id().await?;
        let machine = Machine::open(store.clone()).await?;
        let image = machine.watch_image();
        let raft = openraft::Raft::new(
            raft_id,
            Arc::new(raft_config()?),
            network::NoPeers,
            store.clone(),
            machine,
        )
        .await?;
        if raft.is_initialized().await? {
            // A lone voter need not wait out an election timeout.
            raft.trigger().elect(false).await?;
        } else {
            raft.initialize(BTreeMap::from([(raft_id, Voter { node })])).await?;
        }
        raft.wait(Some(ELECTION_DEADLINE)).state(ServerState::Leader, "election").await?;
        raft.ensure_linearizable(ReadPolicy::ReadIndex).await?;

        let watched = raft.clone();
        tasks.spawn("the metadata quorum", async move {
            let stopped = watched
                .wait(None)
                .metrics(|metrics| metrics.running_state.is_err(), "a fault")
                .await;
            Ok(stopped?.running_state?)
        });
        Ok(Self { raft, image, turn: Arc::default(), store })
    }

    pub(crate) fn watch_image(&self) -> watch::Receiver<Arc<Image>> {
        self.image.clone()
    }

    pub(crate) fn image(&self) -> Arc<Image> {
        self.image.borrow().clone()
    }

    /// Runs a decision of the controller and commits its records. The image then includes them.
    pub(crate) async fn propose<T>(
        &self,
        decide: impl FnOnce(&mut Draft) -> T,
    ) -> Result<T, QuorumError> {
        let turn = self.turn.clone().lock_owned().await;
        let mut draft = Draft::new(Image::clone(&self.image()));
        let reply = decide(&mut draft);
        let records: Vec<_> = draft.into_records().into_iter().map(StoredRecord::from).collect();
        if records.is_empty() {
            return Ok(reply);
        }
        // The caller may go away. The next decision must wait for this commit even so.
        let raft = self.raft.clone();
        let commit = tokio::spawn(async move {
            let _turn = turn;
            raft.client_write(Changes { records }).await.map_err(|error| error.to_string())
        });
        commit.await.unwrap_or_else(|error| Err(error.to_string())).map_err(QuorumError)?;
        Ok(reply)
    }

    pub(crate) async fn stop(&self) -> anyhow::Result<()> {
        self.raft.shutdown().await.context("cannot stop the metadata quorum")?;
        self.store.flush().await.context("cannot close the metadata")
    }
}

fn raft_config() -> anyhow::Result<openraft::Config> {
    let config = openraft::Config {
        cluster_name: "klamm".to_owned(),
        // openraft's defaults are shorter than one sync on a busy disk.
        heartbeat_interval: 250,
        election_timeout_min: 1500,
        election_timeout_max: 3000,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(ENTRIES_PER_SNAPSHOT),
        // A restarted leader must win an election before it trusts its image.
        enable_leader_restore: Some(false),
        ..Default::default()
    };
    Ok(config.validate()?)
}
