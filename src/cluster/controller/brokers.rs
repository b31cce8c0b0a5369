//! Decisions about brokers: registration, fencing, failed directories and blocks of producer ids.
//! The cluster id, the metadata level and the former voters are here too.

use std::collections::BTreeSet;
use std::ops::Range;

use super::MetadataDelta;
use super::partitions::PartitionChange;
use crate::base::env::when_testing_without;
use crate::base::types::{BrokerId, ClusterId, PartitionId, ProducerId};
use crate::cluster::metadata::{Broker, BrokerState, Record};
use crate::config::{DRAIN, Overrides};

/// A broker's restart wastes the rest of its block, and each new block costs a commit.
const PRODUCER_IDS_PER_BLOCK: i64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum BrokerError {
    #[error("Broker {0} is not registered.")]
    NotRegistered(BrokerId),
    #[error("Broker {0} is running; stop it first.")]
    Running(BrokerId),
    #[error("Broker {0} has registered again since.")]
    StaleEpoch(BrokerId),
}

impl MetadataDelta {
    /// Gives the cluster an id, unless it has one.
    pub(crate) fn form_cluster(&mut self, proposed: ClusterId) {
        if self.image.cluster.is_none() {
            self.push(Record::Cluster(proposed));
        }
    }

    /// Raises the metadata level to the highest that every voter and every registered broker knows,
    /// whether or not that broker is running.
    pub(crate) fn raise_level(&mut self, known_to_voters: u32) {
        let level = self.image.brokers.values().map(|it| it.level).fold(known_to_voters, u32::min);
        if level > self.image.level {
            self.push(Record::Level(level));
        }
    }

    /// Registers a broker that has just started.
    ///
    /// Its replicas of the `incomplete` partitions may have lost records, so they leave the ISR and
    /// the ELR. Its other replicas stay where they are. Kafka makes this choice for the whole
    /// broker at once.
    pub(crate) fn register_broker(
        &mut self,
        broker: Broker,
        incomplete: &BTreeSet<PartitionId>,
    ) -> Result<(), BrokerError> {
        let id = broker.id;
        let known = self.image.brokers.get(&id);
        let is_new = known.is_none();
        if let Some(known) = known {
            let is_retry = known.epoch == broker.epoch && known.incarnation == broker.incarnation;
            if is_retry {
                return Ok(());
            }
            if known.epoch >= broker.epoch {
                return Err(BrokerError::StaleEpoch(id));
            }
        }
        // A decommissioned broker that is started again by mistake stays drained. A broker with new
        // directories that takes over its id does not.
        let decommissioned = self.image.decommissioned.get(&id);
        let stays_drained = decommissioned.is_some_and(|dirs| broker.has_any_directory_of(dirs));
        self.push(Record::Broker(Broker { status: BrokerState::Active, ..broker }));
        if stays_drained {
            let drain = Overrides::from([(DRAIN.to_owned(), "true".to_owned())]);
            self.push(Record::BrokerSettings(Some(id), drain));
        }
        self.change_each_partition(|partition, _| {
            let mut is_incomplete = incomplete.contains(&partition);
            when_testing_without!(DistrustIncompleteReplicas, { is_incomplete = false });
            Some(if is_incomplete {
                PartitionChange::Incomplete(id)
            } else {
                PartitionChange::Restarted(id)
            })
        });
        if is_new && !stays_drained {
            self.grow_internal_topics(id);
        }
        Ok(())
    }

    /// Fences or unfences brokers, or marks them as stopping, and elects new leaders where that is
    /// needed. Each broker comes with its broker epoch, and is skipped if it has registered again
    /// since.
    ///
    /// Brokers that fail together change in one step, so that none of them is elected in between.
    pub(crate) fn set_broker_state(&mut self, brokers: &[(BrokerId, u64)], status: BrokerState) {
        let records_before = self.records.len();
        for &(id, epoch) in brokers {
            if let Some(broker) = self.image.brokers.get(&id)
                && broker.epoch == epoch
                && broker.status != status
            {
                self.push(Record::Broker(Broker { status, ..broker.clone() }));
            }
        }
        if self.records.len() > records_before {
            self.reevaluate_partitions();
        }
    }

    /// Marks a broker's replicas in a failed directory as offline. They count as fenced until the
    /// broker restarts.
    pub(crate) fn take_offline(&mut self, id: BrokerId, epoch: u64, partitions: &[PartitionId]) {
        let Some(known) = self.image.brokers.get(&id).filter(|known| known.epoch == epoch) else {
            return;
        };
        let mut broker = known.clone();
        broker.offline.extend(partitions.iter().copied());
        if broker.offline.len() > known.offline.len() {
            let is_assigned = |each: &PartitionId| {
                self.image.partition(*each).is_some_and(|state| state.replicas.contains(&id))
            };
            broker.offline = broker.offline.into_iter().filter(is_assigned).collect();
            self.push(Record::Broker(broker));
            self.reevaluate_partitions();
        }
    }

    pub(crate) fn unregister_broker(&mut self, id: BrokerId) -> Result<(), BrokerError> {
        let broker = self.image.brokers.get(&id).ok_or(BrokerError::NotRegistered(id))?;
        if broker.status != BrokerState::Fenced {
            return Err(BrokerError::Running(id));
        }
        if self.image.is_draining(id) && self.image.level >= 2 {
            self.push(Record::Decommissioned(id, broker.directories.clone()));
        }
        self.push(Record::RemoveBroker(id));
        if self.image.broker_settings.contains_key(&Some(id)) {
            self.push(Record::BrokerSettings(Some(id), Overrides::new()));
        }
        // The image has forgotten its directories, so it could not tell if the next broker with
        // this id had the same records.
        self.change_each_partition(|_, _| Some(PartitionChange::Incomplete(id)));
        Ok(())
    }

    pub(crate) fn add_former_voter(&mut self, id: BrokerId) {
        if self.image.level >= 2 && !self.image.former_voters.contains(&id) {
            self.push(Record::FormerVoter(id));
        }
    }

    /// Returns whether `id` was a former voter.
    pub(crate) fn remove_former_voter(&mut self, id: BrokerId) -> bool {
        let is_known = self.image.former_voters.contains(&id);
        if is_known {
            self.push(Record::RemoveFormerVoter(id));
        }
        is_known
    }

    pub(crate) fn allocate_producer_ids(&mut self) -> Range<i64> {
        let first = self.image.next_producer_id.0;
        self.push(Record::NextProducerId(ProducerId(first + PRODUCER_IDS_PER_BLOCK)));
        first..first + PRODUCER_IDS_PER_BLOCK
    }
}
