//! Forms a new quorum from one surviving voter, after a majority was lost for good, and keeps the
//! other voters of the old quorum out. `klamm storage recover-quorum` runs this.
//!
//! Each recovery starts a new *generation*: the Raft index, and with it the metadata version, jumps
//! to the next multiple of 2⁴⁰. Every reply of a controller carries that version.
//!
//! Invariant: a voter that has heard of a later generation of its cluster never runs again with its
//! old Raft store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use openraft::type_config::alias::{LeaderIdOf, LogIdOf, SnapshotMetaOf, SnapshotOf};
use openraft::{Membership, StoredMembership};
use tokio::time::sleep;

use super::joining::{other_bootstrap_controllers, send_probe};
use super::{Quorum, Types, Voter, log_store, state_machine};
use crate::base::types::{BrokerId, LeaderEpoch, ProducerId};
use crate::cluster::metadata::{Broker, BrokerState, Changes, Image, PartitionState, Record};
use crate::storage::store::Store;

const GENERATION_SHIFT: u32 = 40;
/// The lost voters may have committed changes that the survivor never received. Epochs and producer
/// ids jump past any that those can have given out.
const EPOCH_JUMP: i32 = 1_000_000;
const PRODUCER_ID_JUMP: i64 = 1_000_000_000;
const GENERATION_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// How many recoveries of the quorum precede this version of the metadata.
pub(crate) fn generation(version: u64) -> u64 {
    version >> GENERATION_SHIFT
}

/// What a stopped voter knows. This includes the entries that it does not know to be committed,
/// since the lost voters may have committed them.
pub(crate) struct Survivor {
    pub(crate) image: Image,
    /// Of several survivors, the one whose last entry has the greatest term and index knows most.
    pub(crate) last_term: u64,
    pub(crate) last_index: u64,
    pub(crate) other_voters: BTreeSet<BrokerId>,
    own: Voter,
}

impl Survivor {
    pub(crate) fn read(store: &(dyn Store + 'static), node: BrokerId) -> anyhow::Result<Self> {
        let (image, meta) = state_machine::replay(store)?;
        ensure!(image.cluster.is_some(), "this node has never received any metadata");
        let last = meta.last_log_id.context("its Raft log is empty")?;
        let mut own = Voter { node, ..Voter::default() };
        let mut other_voters = BTreeSet::new();
        for (_, voter) in meta.last_membership.membership().nodes() {
            if voter.node == node {
                own = voter.clone();
            } else {
                other_voters.insert(voter.node);
            }
        }
        Ok(Self {
            image,
            last_term: last.leader_id.term,
            last_index: last.index,
            other_voters,
            own,
        })
    }

    /// Makes this node the only voter, under a new Raft id, in one synced write.
    pub(crate) fn form_quorum(
        self,
        store: &(dyn Store + 'static),
        raft_id: u64,
        lost_brokers: &BTreeSet<BrokerId>,
    ) -> anyhow::Result<()> {
        let version = (generation(self.last_index) + 1) << GENERATION_SHIFT;
        let records = recovery_records(&self.image, version, lost_brokers);
        let image = Changes::new(records, self.image.version).apply_to(self.image, version)?;

        let leader = LeaderIdOf::<Types> { term: self.last_term + 1, node_id: raft_id };
        let last = Some(LogIdOf::<Types>::new(leader, version));
        let voters = BTreeSet::from([raft_id]);
        let nodes = BTreeMap::from([(raft_id, self.own)]);
        let last_membership = StoredMembership::new(last, Membership::new(vec![voters], nodes)?);
        let snapshot = SnapshotOf::<Types, Changes> {
            meta: SnapshotMetaOf::<Types> { last_log_id: last, last_membership },
            snapshot: Changes::snapshot_of(&image),
        };
        Ok(log_store::start_over(store, &snapshot)?)
    }
}

fn recovery_records(image: &Image, version: u64, lost: &BTreeSet<BrokerId>) -> Vec<Record> {
    let next_producer_id = ProducerId(image.next_producer_id.0 + PRODUCER_ID_JUMP);
    let mut records = vec![Record::NextProducerId(next_producer_id)];
    for broker in image.brokers.values() {
        records.push(if lost.contains(&broker.id) {
            Record::RemoveBroker(broker.id)
        } else {
            // The new epoch stops a broker that still runs on the old quorum's metadata. It is also
            // later than the epoch stored in the broker's directories, so the broker takes them for
            // old copies, and registers all its replicas as incomplete.
            Record::Broker(Broker { epoch: version, status: BrokerState::Fenced, ..broker.clone() })
        });
    }
    // The ISRs may be out of date. Emptying them makes the controller hold an unclean recovery,
    // which elects the longest log that is left.
    for (id, state) in image.partitions() {
        let state = PartitionState {
            leader: None,
            isr: Vec::new(),
            eligible: Vec::new(),
            last_known: state.replicas.iter().copied().filter(|id| !lost.contains(id)).collect(),
            leader_epoch: LeaderEpoch(state.leader_epoch.0 + EPOCH_JUMP),
            partition_epoch: state.partition_epoch + EPOCH_JUMP,
            ..state.clone()
        };
        records.push(Record::Partition(id, state));
    }
    records
}

impl Quorum {
    /// Fails if a recovery has formed a new quorum without this voter.
    pub(crate) async fn check_not_replaced(&self) -> anyhow::Result<()> {
        if self.hears_of_later_generation().await {
            self.store.note_replaced().await?;
        }
        ensure!(
            !self.store.is_replaced().await?,
            "`klamm storage recover-quorum` has formed a new quorum without this voter. \
             Its records may be newer than the cluster's; save any that you need with `klamm storage dump`. \
             Then give it empty data directories, or move raft/ away to let it follow the new leaders"
        );
        Ok(())
    }

    /// Repeats that check, since the old voters may start at a time when they cannot reach the new
    /// quorum.
    pub(crate) async fn watch_for_replacement(self: Arc<Self>) -> anyhow::Result<()> {
        loop {
            sleep(GENERATION_CHECK_INTERVAL).await;
            self.check_not_replaced().await?;
        }
    }

    async fn hears_of_later_generation(&self) -> bool {
        // A node that joins the new quorum has no cluster id until it has that quorum's snapshot.
        let image = self.image();
        let Some(cluster) = image.cluster.map(|id| id.to_string()) else { return false };
        let mut probes = Vec::new();
        for controller in other_bootstrap_controllers(&self.config) {
            probes.push(send_probe(&self.env, &controller.address));
        }
        join_all(probes).await.into_iter().flatten().any(|reply| {
            reply.cluster.as_ref() == Some(&cluster)
                && generation(reply.version) > generation(image.version)
        })
    }
}
