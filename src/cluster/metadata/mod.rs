//! The cluster's metadata: an immutable *image*, as in KRaft, and the records that turn one image
//! into the next.
//!
//! Invariant: an image changes only by [`Image::apply`], so every node that applies the same
//! records has the same image. Cloning one is cheap, since the copies share their maps.

mod acls;
mod changes;
mod mirrors;
mod quotas;
mod record;
mod security;
pub(crate) mod stored;
mod tiers;

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use crate::base::types::{
    Address, BrokerId, ClusterId, DirectoryId, LeaderEpoch, PartitionId, ProducerId, TopicId,
};
use crate::config::{DRAIN, DynamicConfig, Overrides};
pub(crate) use acls::*;
pub(crate) use changes::Changes;
pub(crate) use mirrors::{Mirror, Origin, Truncation};
pub(crate) use quotas::*;
pub(crate) use record::Record;
pub(crate) use security::{Security, SecurityRecord};
pub(crate) use tiers::{FolderState, KEPT_SNAPSHOTS, RemoteLogChange, SnapshotId, Tiers};

/// The highest *metadata level* that this release knows. The level plays the part of Kafka's
/// `metadata.version`, but rises by itself once every node has been upgraded.
///
/// Whatever a later release adds that this one would misread, in the metadata or between nodes,
/// gets the next level, and is not used until the image has reached it.
///
/// Level 2 adds decommissioned brokers, full directories, the comparison of clocks, the key for
/// the SCRAM salts of unknown users, former voters, delegation tokens, client metrics
/// subscriptions, mirrors, and tiered storage.
pub(crate) const METADATA_LEVEL: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Image {
    /// The index of the last Raft entry that changed the image.
    pub(crate) version: u64,
    /// `None` until the first controller has formed the cluster.
    pub(crate) cluster: Option<ClusterId>,
    /// The metadata level in force, which every node knows. It never falls. See [`METADATA_LEVEL`].
    pub(crate) level: u32,
    pub(crate) brokers: OrdMap<BrokerId, Broker>,
    /// Brokers that were drained and then unregistered, with the directories that they had.
    pub(crate) decommissioned: OrdMap<BrokerId, Vec<DirectoryId>>,
    /// Controllers that an operator has removed from the quorum, and not unregistered since. One
    /// may have become a voter again.
    pub(crate) former_voters: OrdSet<BrokerId>,
    /// Dynamic settings: those of one broker, or under `None` the defaults for all.
    pub(crate) broker_settings: OrdMap<Option<BrokerId>, Overrides>,
    /// By group id. The group need not exist.
    pub(crate) group_settings: OrdMap<String, Overrides>,
    /// The settings of each client metrics subscription, by its name.
    pub(crate) subscriptions: OrdMap<String, Overrides>,
    pub(crate) mirrors: OrdMap<String, Arc<Mirror>>,
    pub(crate) topics: OrdMap<TopicId, Arc<Topic>>,
    pub(crate) next_producer_id: ProducerId,
    pub(crate) partition_count: usize,
    /// A hash of every topic's id and partition count. It is a sum over the topics, so that a
    /// record can update it without visiting the others. It may differ between releases, and so
    /// must not be stored or sent.
    pub(crate) topic_layout_hash: u64,
    pub(crate) security: Security,
    pub(crate) tiers: Tiers,
    ids_by_name: OrdMap<Arc<str>, TopicId>,
    /// The name of every topic, after [`normalize_name`]. An insertion copies the neighbouring
    /// entries, which is why these are shared strings.
    normalized_names: OrdSet<Arc<str>>,
}

/// A broker's registration, and what the controller has recorded about it since.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Broker {
    pub(crate) id: BrokerId,
    /// Rises with every start of the broker (KIP-903).
    pub(crate) epoch: u64,
    /// Kafka's incarnation id. It is random, and so tells apart two processes that ask for the same
    /// epoch.
    pub(crate) incarnation: u64,
    /// The [`METADATA_LEVEL`] of its release.
    pub(crate) level: u32,
    pub(crate) status: BrokerState,
    pub(crate) rack: Option<String>,
    /// The advertised address of each listener, by its name. The host is empty if the listener
    /// binds to every interface and advertises none.
    pub(crate) endpoints: Vec<(String, Address)>,
    /// The host name that replaces an empty host in `endpoints`.
    pub(crate) host: String,
    pub(crate) directories: Vec<DirectoryId>,
    /// The broker's static `min.insync.replicas`. It registers this and the next three settings
    /// because the controller needs them, and may not have them in its own.
    pub(crate) min_isr: Option<usize>,
    /// `offsets.topic.replication.factor`.
    pub(crate) offsets_replicas: usize,
    /// `transaction.state.log.replication.factor`.
    pub(crate) transactions_replicas: usize,
    /// `share.coordinator.state.topic.replication.factor`. `None` if the broker registered with a
    /// controller of an earlier release, which drops it.
    pub(crate) share_replicas: Option<usize>,
    /// It has `remote.log.storage.url`.
    pub(crate) has_remote_storage: bool,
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

/// The controller's view of a broker. The order is that of a controlled shutdown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum BrokerState {
    Active = 0,
    /// The broker is in a controlled shutdown. It keeps only the partitions that no active broker
    /// can take.
    Stopping = 1,
    /// The broker is silent or gone. It leads nothing, is in no ISR, and is hidden from clients.
    Fenced = 2,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Topic {
    pub(crate) id: TopicId,
    pub(crate) name: Arc<str>,
    pub(crate) overrides: Overrides,
    pub(crate) partitions: Vec<PartitionState>,
    pub(crate) origin: Option<Box<Origin>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PartitionState {
    pub(crate) replicas: Vec<BrokerId>,
    pub(crate) isr: Vec<BrokerId>,
    /// The eligible leader replicas (ELR, KIP-966): those outside the ISR that still hold every
    /// committed record.
    pub(crate) eligible: Vec<BrokerId>,
    /// The last known ELR: replicas that were eligible until they lost, or may have lost, records.
    pub(crate) last_known: Vec<BrokerId>,
    /// The effective `min.insync.replicas`. With a smaller ISR the high watermark stands still. It
    /// is stored with the ISR so that the leader and the controller cannot disagree on it.
    pub(crate) min_isr: usize,
    /// The replicas that a reassignment under way adds, and those that it removes. `replicas`
    /// includes both.
    pub(crate) adding: Vec<BrokerId>,
    pub(crate) removing: Vec<BrokerId>,
    /// The balancer started the reassignment that is under way.
    pub(crate) is_balancing: bool,
    /// An operator chose the replicas, so the balancer does not move them to even out the load.
    pub(crate) is_pinned: bool,
    pub(crate) leader: Option<BrokerId>,
    pub(crate) leader_epoch: LeaderEpoch,
    /// Rises with every change of this state.
    pub(crate) partition_epoch: i32,
    /// Set if committed records were lost, or may have been, and no operator has acknowledged that
    /// yet. The value is the version of the image against which the latest such loss was decided.
    pub(crate) loss: Option<u64>,
}

impl Broker {
    pub(crate) fn endpoint(&self, listener: &str) -> Option<&Address> {
        self.endpoints.iter().find(|(name, _)| name == listener).map(|(_, address)| address)
    }

    pub(crate) fn has_any_directory_of(&self, directories: &[DirectoryId]) -> bool {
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

    /// Whether a reassignment is under way that is not the balancer's, on replicas that an operator
    /// chose.
    pub(crate) fn is_reassigning_manually(&self) -> bool {
        self.is_reassigning() && self.is_pinned && !self.is_balancing
    }

    /// The number of replicas, leaving out any that a reassignment is still adding.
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

    /// Whether the partition waits for an unclean recovery. No replica is known to hold every
    /// committed record, so the controller must compare their logs.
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

/// Kafka refuses two topics whose names differ only in `.` and `_`, since its metric names cannot
/// tell those apart.
fn normalize_name(name: &str) -> String {
    name.replace('.', "_")
}

impl Image {
    /// Before metadata level 2, some node may be unable to read the records of share groups and
    /// Streams groups.
    pub(crate) fn has_all_group_kinds(&self) -> bool {
        self.level >= 2
    }

    pub(crate) fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(self.ids_by_name.get(name)?)
    }

    /// A topic's name for a log line, or its id if the topic has been deleted.
    pub(crate) fn topic_name(&self, id: TopicId) -> String {
        match self.topics.get(&id) {
            Some(topic) => topic.name.to_string(),
            None => id.to_string(),
        }
    }

    /// A partition as an operator knows it, such as `orders-0`.
    pub(crate) fn partition_name(&self, id: PartitionId) -> String {
        format!("{}-{}", self.topic_name(id.topic), id.index)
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

    /// The state of the replica's broker, or `Fenced` if the replica's directory has failed.
    pub(crate) fn replica_status(&self, broker: BrokerId, partition: PartitionId) -> BrokerState {
        match self.brokers.get(&broker) {
            Some(broker) if !broker.offline.contains(&partition) => broker.status,
            _ => BrokerState::Fenced,
        }
    }

    /// Whether this replica is in a directory that is too full to take records.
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

    /// The brokers that are not fenced.
    pub(crate) fn live_brokers(&self) -> impl Iterator<Item = &Broker> {
        self.brokers.values().filter(|broker| broker.status != BrokerState::Fenced)
    }

    /// The dynamic value of a broker's setting: its own, or else the default for all brokers.
    pub(crate) fn broker_setting(&self, broker: BrokerId, name: &str) -> Option<&str> {
        let of = |owner| self.broker_settings.get(&owner)?.get(name);
        of(Some(broker)).or_else(|| of(None)).map(String::as_str)
    }

    /// Whether an operator has asked for all replicas to be moved off this broker.
    pub(crate) fn is_draining(&self, broker: BrokerId) -> bool {
        self.broker_setting(broker, DRAIN) == Some("true")
    }

    /// Whether a topic has this name, or one that differs from it only in `.` and `_`.
    pub(crate) fn has_topic_named_like(&self, name: &str) -> bool {
        self.normalized_names.contains(normalize_name(name).as_str())
    }
}
