//! Forming the cluster, the lives of brokers, and their producer ids.

use std::collections::BTreeSet;
use std::ops::Range;

use super::MetadataDelta;
use super::partitions::Goal;
use crate::base::env::Rule;
use crate::base::types::{BrokerId, ClusterId, PartitionId, ProducerId};
use crate::cluster::metadata::{Broker, BrokerState, Record};
use crate::config::{DRAIN, Overrides};

/// A restart wastes the rest of a block, and a new block costs one commit.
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

    /// Raises the level to the lowest that any voter or registered broker knows, running or not.
    pub(crate) fn raise_level(&mut self, known_to_voters: u32) {
        let level = self.image.brokers.values().map(|it| it.level).fold(known_to_voters, u32::min);
        if level > self.image.level {
            self.push(Record::Level(level));
        }
    }

    /// Registers a broker that has just started, and that may have lost records of `lossy`. Its
    /// other replicas lost nothing and keep their standing.
    pub(crate) fn register_broker(
        &mut self,
        broker: Broker,
        incomplete: &BTreeSet<PartitionId>,
    ) -> Result<(), BrokerError> {
        let id = broker.id;
        let is_new = match self.image.brokers.get(&id) {
            Some(known)
                if (known.epoch, known.incarnation) == (broker.epoch, broker.incarnation) =>
            {
                return Ok(());
            }
            Some(known) if known.epoch >= broker.epoch => return Err(BrokerError::StaleEpoch(id)),
            known => known.is_none(),
        };
        // A decommissioned broker that somebody starts again stays drained. A new one may take its id.
        let decommissioned = self.image.decommissioned.get(&id);
        let stays_drained = decommissioned.is_some_and(|dirs| broker.has_any_of(dirs));
        self.push(Record::Broker(Broker { status: BrokerState::Active, ..broker }));
        if stays_drained {
            let drain = Overrides::from([(DRAIN.to_owned(), "true".to_owned())]);
            self.push(Record::BrokerSettings(Some(id), drain));
        }
        self.change_all(|partition, _| {
            let is_incomplete =
                incomplete.contains(&partition) && Rule::DistrustIncompleteReplicas.holds();
            Some(if is_incomplete { Goal::Incomplete(id) } else { Goal::Restarted(id) })
        });
        if is_new && !stays_drained {
            self.grow_internal_topics(id);
        }
        Ok(())
    }

    /// Brokers that fail together change in one step, so that none is elected in between.
    pub(crate) fn set_status(&mut self, brokers: &[(BrokerId, u64)], status: BrokerState) {
        let earlier = self.records.len();
        for &(id, epoch) in brokers {
            let known = self.image.brokers.get(&id);
            if let Some(broker) =
                known.filter(|broker| broker.epoch == epoch && broker.status != status)
            {
                self.push(Record::Broker(Broker { status, ..broker.clone() }));
            }
        }
        if self.records.len() > earlier {
            self.settle();
        }
    }

    /// These replicas of a broker are in a directory that has failed. They count as fenced until
    /// the broker starts again.
    pub(crate) fn take_offline(&mut self, id: BrokerId, epoch: u64, partitions: &[PartitionId]) {
        let Some(known) = self.image.brokers.get(&id).filter(|known| known.epoch == epoch) else {
            return;
        };
        let mut broker = known.clone();
        broker.offline.extend(partitions.iter().copied());
        if broker.offline.len() > known.offline.len() {
            let is_stored = |each: &PartitionId| {
                self.image.partition(*each).is_some_and(|state| state.replicas.contains(&id))
            };
            broker.offline = broker.offline.into_iter().filter(is_stored).collect();
            self.push(Record::Broker(broker));
            self.settle();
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
        // Its directories are forgotten, so nothing vouches for a broker that takes its id.
        self.change_all(|_, _| Some(Goal::Incomplete(id)));
        Ok(())
    }

    pub(crate) fn allocate_producer_ids(&mut self) -> Range<i64> {
        let first = self.image.next_producer_id.0;
        self.push(Record::NextProducerId(ProducerId(first + PRODUCER_IDS_PER_BLOCK)));
        first..first + PRODUCER_IDS_PER_BLOCK
    }
}
