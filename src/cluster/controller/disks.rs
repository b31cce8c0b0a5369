//! What the controller knows of the brokers' disk space.
//!
//! Free space and the sizes of replicas change all the time, so they stay in the controller's
//! memory, as a [`DiskUsage`]. Only the fact that a directory is full enters the image, since
//! partition leaders act on that.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use imbl::OrdMap;
use prost::Message;

use super::MetadataDelta;
use crate::base::types::{BrokerId, PartitionId};
use crate::cluster::metadata::stored::PartitionKey;
use crate::cluster::metadata::{Broker, FullReplicas, Image, Record};
use crate::config::{CORDONED, is_listed_as_cordoned};

/// What a broker says of its data directories. Add fields; never reuse a tag.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct DiskReport {
    #[prost(int32, tag = "1")]
    pub(crate) broker: i32,
    #[prost(uint64, tag = "2")]
    pub(crate) broker_epoch: u64,
    /// How many more bytes the broker can take before one of its directories is full.
    #[prost(uint64, tag = "3")]
    pub(crate) room_bytes: u64,
    /// How many it can take before one is nearly full.
    #[prost(uint64, tag = "4")]
    pub(crate) spare_bytes: u64,
    #[prost(bool, tag = "5")]
    pub(crate) is_full_everywhere: bool,
    /// The replicas in full directories, if other directories have room.
    #[prost(message, repeated, tag = "6")]
    pub(crate) full_replicas: Vec<PartitionKey>,
    /// The sizes of the partitions that the broker leads, leaving out empty ones.
    #[prost(message, repeated, tag = "7")]
    pub(crate) sizes: Vec<ReplicaSize>,
    /// The broker's `log.dirs`.
    #[prost(string, repeated, tag = "8")]
    pub(crate) log_dirs: Vec<String>,
    /// The `cordoned.log.dirs` that the broker was started with.
    #[prost(string, tag = "9")]
    pub(crate) cordoned_at_start: String,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct ReplicaSize {
    #[prost(message, required, tag = "1")]
    pub(crate) partition: PartitionKey,
    #[prost(uint64, tag = "2")]
    pub(crate) bytes: u64,
    /// What clients produce to it and fetch from it.
    #[prost(uint64, tag = "3")]
    pub(crate) bytes_per_second: u64,
}

/// The latest report of each broker. Cloning is cheap.
#[derive(Clone, Default)]
pub(crate) struct DiskUsage(OrdMap<BrokerId, Arc<BrokerUsage>>);

struct BrokerUsage {
    broker_epoch: u64,
    room_bytes: u64,
    spare_bytes: u64,
    sizes: BTreeMap<PartitionId, u64>,
    /// The sum of `sizes`.
    led_bytes: u64,
    /// The partitions that are in use, with their bytes for each second.
    traffic: Vec<(PartitionId, u64)>,
    log_dirs: Vec<String>,
    cordoned_at_start: String,
}

impl DiskUsage {
    /// Takes in a report, and forgets the brokers that `image` no longer has.
    pub(crate) fn note(&mut self, report: &DiskReport, image: &Image) {
        let sizes: BTreeMap<PartitionId, u64> =
            report.sizes.iter().map(|size| (size.partition.into(), size.bytes)).collect();
        let in_use = report.sizes.iter().filter(|size| size.bytes_per_second > 0);
        let usage = BrokerUsage {
            traffic: in_use.map(|size| (size.partition.into(), size.bytes_per_second)).collect(),
            broker_epoch: report.broker_epoch,
            room_bytes: report.room_bytes,
            spare_bytes: report.spare_bytes,
            led_bytes: sizes.values().copied().fold(0, u64::saturating_add),
            sizes,
            log_dirs: report.log_dirs.clone(),
            cordoned_at_start: report.cordoned_at_start.clone(),
        };
        self.0.insert(BrokerId(report.broker), Arc::new(usage));
        self.0 =
            self.0.clone().into_iter().filter(|(id, _)| image.brokers.contains_key(id)).collect();
    }

    /// Whether every unfenced broker has reported since it started. Brokers of releases before
    /// metadata level 2 never report, and do not count.
    pub(crate) fn is_complete(&self, image: &Image) -> bool {
        let has_reported = |broker: &Broker| {
            self.0.get(&broker.id).is_some_and(|it| it.broker_epoch == broker.epoch)
        };
        image.live_brokers().all(|broker| broker.level < 2 || has_reported(broker))
    }

    /// Whether any broker has so little space that it could rule out a move by the balancer.
    pub(crate) fn is_tight(&self) -> bool {
        self.0.values().any(|usage| usage.spare_bytes / 2 <= self.total_bytes())
    }

    /// The bytes for each second of the partitions that are in use, as their leaders report them.
    pub(crate) fn traffic(&self, image: &Image) -> impl Iterator<Item = (PartitionId, u64)> {
        self.0.iter().flat_map(move |(&broker, usage)| {
            let leads = move |id| image.partition(id).is_some_and(|it| it.leader == Some(broker));
            usage.traffic.iter().copied().filter(move |&(id, _)| leads(id))
        })
    }

    /// The size of the cluster's data, counting one replica of each partition.
    pub(crate) fn total_bytes(&self) -> u64 {
        self.0.values().map(|usage| usage.led_bytes).fold(0, u64::saturating_add)
    }

    /// Unlimited for a broker that has not reported, as is [`Self::spare_bytes`].
    pub(super) fn room_bytes(&self, broker: BrokerId) -> u64 {
        self.0.get(&broker).map_or(u64::MAX, |usage| usage.room_bytes)
    }

    pub(super) fn spare_bytes(&self, broker: BrokerId) -> u64 {
        self.0.get(&broker).map_or(u64::MAX, |usage| usage.spare_bytes)
    }

    /// `None` for a broker that has not reported them.
    pub(super) fn log_dirs(&self, broker: BrokerId) -> Option<&[String]> {
        self.0.get(&broker).map(|usage| &usage.log_dirs[..]).filter(|dirs| !dirs.is_empty())
    }

    /// Whether every directory of a broker is cordoned, so that it takes no new replicas (KIP-1066).
    pub(super) fn is_cordoned(&self, image: &Image, broker: BrokerId) -> bool {
        let at_start = self.0.get(&broker).map(|usage| usage.cordoned_at_start.as_str());
        let list = image.broker_setting(broker, CORDONED).or(at_start).unwrap_or_default();
        let is_listed = |dir: &String| is_listed_as_cordoned(list, Path::new(dir));
        self.log_dirs(broker).map_or(list == "*", |dirs| dirs.iter().all(is_listed))
    }

    /// The size of a partition. Just after a change of leader only the old leader's report may have
    /// it, so the reports of all replicas count.
    pub(super) fn size_of(&self, id: PartitionId, replicas: &[BrokerId]) -> u64 {
        let sizes = replicas.iter().filter_map(|broker| self.0.get(broker)?.sizes.get(&id));
        sizes.copied().max().unwrap_or(0)
    }

    /// The best guess at how large a new partition will be.
    pub(super) fn average_size(&self, image: &Image) -> u64 {
        self.total_bytes() / image.partition_count.max(1) as u64
    }
}

impl MetadataDelta {
    /// Moves leadership and ISR membership out of the directories that a broker reports as full,
    /// and lets them return to those that have room again.
    pub(crate) fn note_full_directories(&mut self, report: &DiskReport) {
        let Some(known) = self.image.brokers.get(&BrokerId(report.broker)) else { return };
        let full = FullReplicas {
            everywhere: report.is_full_everywhere,
            replicas: report.full_replicas.iter().map(|&key| PartitionId::from(key)).collect(),
        };
        if known.epoch == report.broker_epoch && known.full != full && self.image.level >= 2 {
            self.push(Record::Broker(Broker { full, ..known.clone() }));
            self.cancel_moves_to_full_disks();
            self.reevaluate_partitions();
        }
    }
}
