//! Forming the cluster, registering brokers, and handing them producer ids.

use std::ops::Range;

use super::Draft;
use super::partitions::{Goal, change_partition};
use crate::metadata::{Broker, Record};
use crate::types::{ClusterId, ProducerId};

/// A restart wastes the rest of a block, and a new block costs one commit.
const PRODUCER_IDS_PER_BLOCK: i64 = 1000;

impl Draft {
    /// Returns the cluster's id, which is `proposed` if it had none.
    pub(crate) fn form_cluster(&mut self, proposed: ClusterId) -> ClusterId {
        self.image.cluster.unwrap_or_else(|| {
            self.push(Record::Cluster(proposed));
            proposed
        })
    }

    /// Registers a broker that has just started, under a new epoch.
    pub(crate) fn register_broker(&mut self, broker: Broker) {
        let id = broker.id;
        let epoch = self.image.brokers.get(&id).map_or(0, |earlier| earlier.epoch + 1);
        self.push(Record::Broker(Broker { epoch, ..broker }));
        for topic in self.image.topics.clone().values() {
            for (partition, state) in topic.partitions_by_id() {
                if let Some(changed) = change_partition(state, Goal::Restarted(id)) {
                    self.push(Record::Partition(partition, changed));
                }
            }
        }
    }

    pub(crate) fn allocate_producer_ids(&mut self) -> Range<i64> {
        let first = self.image.next_producer_id.0;
        self.push(Record::NextProducerId(ProducerId(first + PRODUCER_IDS_PER_BLOCK)));
        first..first + PRODUCER_IDS_PER_BLOCK
    }
}
