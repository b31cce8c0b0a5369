//! The cluster's metadata: an immutable image, and the records that turn one image into the next.
//!
//! Invariant: an image changes only by [`Image::apply`], so every node that applies the same
//! records has the same image. Cloning one is cheap, since its maps share structure.

mod acls;
mod changes;
mod quotas;
mod record;
mod security;
pub(crate) mod stored;

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use crate::base::types::{
    Address, BrokerId, ClusterId, DirectoryId, LeaderEpoch, PartitionId, ProducerId, TopicId,
};
use crate::config::{DRAIN, DynamicConfig, Overrides};
pub(crate) use acls::*;
pub(crate) use changes::Changes;
pub(crate) use quotas::*;
pub(crate) use record::Record;
pub(crate) use security::{Security, SecurityRecord};

/// The highest level that this release knows. Whatever a later one adds that this one would misread,
/// in the metadata or between nodes, gets the next level and waits for the image to reach it.
///
/// Level 2 adds decommissioned brokers, full directories, the comparison of clocks, and the key for
/// made-up SCRAM salts.
pub(crate) const LEVEL: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Image {
    /// The index of the last Raft entry that changed the image.
    pub(crate) version: u64,
    /// `None` until the first controller has formed the cluster.
    pub(crate) cluster: Option<ClusterId>,
    /// Every node knows at least this level. It never falls.
    pub(crate) level: u32,
    pub(crate) brokers: OrdMap<BrokerId, Broker>,
    /// Brokers that were drained and then unregistered, with the directories that they had.
    pub(crate) decommissioned: OrdMap<BrokerId, Vec<DirectoryId>>,
    /// Settings made at run time: for one broker, or under `None` for all.
    pub(crate) broker_settings: OrdMap<Option<BrokerId>, Overrides>,
    /// By group id. The group need not exist.
    pub(crate) group_settings: OrdMap<String, Overrides>,
    pub(crate) topics: OrdMap<TopicId, Arc<Topic>>,
    pub(crate) next_producer_id: ProducerId,
    pub(crate) partition_count: usize,
    pub(crate) security: Security,
    ids_by_name: OrdMap<Arc<str>, TopicId>,
    folded_names: OrdSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Broker {
    pub(crate) id: BrokerId,
    /// Rises with every start of the broker (KIP-903).
    pub(crate) epoch: u64,
    /// Random, and so tells apart two processes that ask for the same epoch.
    pub(crate) incarnation: u64,
    /// The [`LEVEL`] of its release.
    pub(crate) level: u32,
    pub(crate) status: BrokerState,
    pub(crate) rack: Option<String>,
    /// By listener name. The host is empty where a listener on every interface advertises none.
    pub(crate) endpoints: Vec<(String, Address)>,
    /// What stands in for an empty host.
    pub(crate) host: String,
    pub(crate) directories: Vec<DirectoryId>,
    /// Its `min.insync.replicas` and the replication factors of its two internal topics, which the
    /// controller needs and may not have been given.
    pub(crate) min_isr: Option<usize>,
    pub(crate) offsets_replicas: usize,
    pub(crate) transactions_replicas: usize,
    /// Its replicas whose directory has failed since it started.
    pub(crate) offline: OrdSet<PartitionId>,
    pub(crate) full: FullReplicas,
}

/// Which of a broker's replicas are in a directory that takes no records for lack of space.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FullReplicas {
    /// No directory has room, so this holds for new replicas too.
    pub(crate) everywhere: bool,
    /// Empty if `everywhere` is set.
    pub(crate) replicas: OrdSet<PartitionId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum BrokerState {
    Active = 0,
    /// It keeps only the partitions that no active broker can take.
    Stopping = 1,
    /// It is silent or gone. It leads nothing, is in no ISR, and is hidden from clients.
    Fenced = 2,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Topic {
    pub(crate) id: TopicId,
    pub(crate) name: Arc<str>,
    pub(crate) overrides: Overrides,
    pub(crate) partitions: Vec<PartitionState>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PartitionState {
    pub(crate) replicas: Vec<BrokerId>,
    pub(crate) isr: Vec<BrokerId>,
    /// Replicas outside the ISR that still hold every committed record (KIP-966).
    pub(crate) eligible: Vec<BrokerId>,
    /// Replicas that were eligible until they lost, or may have lost, records.
    pub(crate) last_known: Vec<BrokerId>,
    /// With a smaller ISR the high watermark stands still. It travels with the ISR, so that leader
    /// and controller cannot disagree on it.
    pub(crate) min_isr: usize,
    /// The two sides of a reassignment that is under way.
    pub(crate) adding: Vec<BrokerId>,
    pub(crate) removing: Vec<BrokerId>,
    /// That reassignment is the balancer's.
    pub(crate) is_balancing: bool,
    /// An operator has chosen the replicas.
    pub(crate) is_pinned: bool,
    pub(crate) leader: Option<BrokerId>,
    pub(crate) leader_epoch: LeaderEpoch,
    /// Rises with every change of this state.
    pub(crate) partition_epoch: i32,
    /// Committed records were lost or may have been, and no operator has acknowledged that yet.
    /// The value is the version of the image from which the latest such decision was made.
    pub(crate) loss: Option<u64>,
}

impl Broker {
    pub(crate) fn endpoint(&self, listener: &str) -> Option<&Address> {
        self.endpoints.iter().find(|(name, _)| name == listener).map(|(_, address)| address)
    }

    pub(crate) fn has_any_of(&self, directories: &[DirectoryId]) -> bool {
        self.directories.iter().any(|id| directories.contains(id))
    }

    /// Where other hosts reach this broker on `listener`.
    pub(crate) fn address(&self, listener: &str) -> Option<Address> {
        let Address { host, port } = self.endpoint(listener)?;
        Some(Address { host: if host.is_empty() { &self.host } else { host }.clone(), port: *port })
    }
}

impl PartitionState {
    pub(crate) fn is_reassigning(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// Whether an operator has a say in the reassignment that is under way.
    pub(crate) fn is_reassigning_manually(&self) -> bool {
        self.is_reassigning() && self.is_pinned && !self.is_balancing
    }

    /// How many replicas it had before any reassignment that is under way.
    pub(crate) fn replication_factor(&self) -> usize {
        self.replicas.len() - self.adding.len()
    }

    /// The replicas as they were before the reassignment began.
    pub(crate) fn original(&self) -> Vec<BrokerId> {
        self.replicas.iter().copied().filter(|broker| !self.adding.contains(broker)).collect()
    }

    /// The replicas as they will be once the reassignment is done.
    pub(crate) fn target(&self) -> Vec<BrokerId> {
        self.replicas.iter().copied().filter(|broker| !self.removing.contains(broker)).collect()
    }

    /// No replica is known to hold every committed record, so the controller must compare logs.
    pub(crate) fn needs_recovery(&self) -> bool {
        self.isr.is_empty() && self.eligible.is_empty()
    }
}

impl Topic {
    pub(crate) fn partition(&self, index: i32) -> Option<&PartitionState> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub(crate) fn partitions_by_id(&self) -> impl Iterator<Item = (PartitionId, &PartitionState)> {
        self.partitions
            .iter()
            .zip(0..)
            .map(|(state, index)| (PartitionId { topic: self.id, index }, state))
    }
}

/// Metric names cannot tell `.` from `_`, so Kafka refuses topics that differ in nothing else.
fn fold(name: &str) -> String {
    name.replace('.', "_")
}

impl Image {
    pub(crate) fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(self.ids_by_name.get(name)?)
    }

    pub(crate) fn partition(&self, id: PartitionId) -> Option<&PartitionState> {
        self.topics.get(&id.topic)?.partition(id.index)
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = (PartitionId, &PartitionState)> {
        self.topics.values().flat_map(|topic| topic.partitions_by_id())
    }

    /// A broker that is not registered counts as fenced.
    pub(crate) fn status(&self, broker: BrokerId) -> BrokerState {
        self.brokers.get(&broker).map_or(BrokerState::Fenced, |broker| broker.status)
    }

    /// A replica whose directory has failed counts as fenced too.
    pub(crate) fn replica_status(&self, broker: BrokerId, partition: PartitionId) -> BrokerState {
        let online =
            self.brokers.get(&broker).filter(|broker| !broker.offline.contains(&partition));
        online.map_or(BrokerState::Fenced, |broker| broker.status)
    }

    pub(crate) fn is_full(&self, broker: BrokerId, partition: PartitionId) -> bool {
        let Some(Broker { full, .. }) = self.brokers.get(&broker) else { return false };
        full.everywhere || full.replicas.contains(&partition)
    }

    /// Whether a replica that has caught up may enter the ISR. One in a full directory would hold
    /// up the next write, so it enters only while the ISR is below its minimum anyway.
    pub(crate) fn may_join_isr(&self, broker: BrokerId, partition: PartitionId) -> bool {
        let is_needed = self.partition(partition).is_some_and(|it| it.isr.len() < it.min_isr);
        self.replica_status(broker, partition) == BrokerState::Active
            && (!self.is_full(broker, partition) || is_needed)
    }

    /// The registered brokers that are not draining, whether or not they run.
    pub(crate) fn staying_brokers(&self) -> impl Iterator<Item = &Broker> {
        self.brokers.values().filter(|broker| !self.is_draining(broker.id))
    }

    pub(crate) fn dynamic_settings(&self, broker: BrokerId) -> DynamicConfig {
        let of = |owner| self.broker_settings.get(&owner).cloned().unwrap_or_default();
        DynamicConfig { own: of(Some(broker)), shared: of(None) }
    }

    pub(crate) fn live_brokers(&self) -> impl Iterator<Item = &Broker> {
        self.brokers.values().filter(|broker| broker.status != BrokerState::Fenced)
    }

    /// The run-time value of a broker's setting: its own, or else the one for all brokers.
    pub(crate) fn broker_setting(&self, broker: BrokerId, name: &str) -> Option<&str> {
        let of = |owner| self.broker_settings.get(&owner)?.get(name);
        of(Some(broker)).or_else(|| of(None)).map(String::as_str)
    }

    pub(crate) fn is_draining(&self, broker: BrokerId) -> bool {
        self.broker_setting(broker, DRAIN) == Some("true")
    }

    pub(crate) fn has_topic_named_like(&self, name: &str) -> bool {
        self.folded_names.contains(&fold(name))
    }
}
