//! The problems that only the active controller knows of, in the form in which `klamm status` gets
//! them. Add fields; never reuse a tag.

use std::collections::BTreeMap;

use prost::Message;
use tokio::time::Instant;

use super::Quorum;

const MAX_LISTED: usize = 10_000;

#[derive(Clone, Message)]
pub(crate) struct Health {
    /// The version of the image that this report describes.
    #[prost(uint64, tag = "1")]
    pub(crate) version: u64,
    /// The partitions that may have lost records, as `TOPIC-INDEX`. The list is cut short if there
    /// are very many, but `loss_count` counts them all.
    #[prost(string, repeated, tag = "2")]
    pub(crate) losses: Vec<String>,
    #[prost(uint32, tag = "3")]
    pub(crate) loss_count: u32,
    /// The nodes that do not trust their clock, each with that clock's time in Unix milliseconds.
    #[prost(btree_map = "int32, int64", tag = "4")]
    pub(crate) doubted_clocks: BTreeMap<i32, i64>,
    /// The draining brokers that cannot give up all replicas, and how many each keeps.
    #[prost(btree_map = "int32, uint32", tag = "5")]
    pub(crate) stuck_drains: BTreeMap<i32, u32>,
    #[prost(int32, repeated, tag = "6")]
    pub(crate) decommissioned: Vec<i32>,
    /// The draining brokers that have no replica left.
    #[prost(int32, repeated, tag = "7")]
    pub(crate) drained: Vec<i32>,
}

impl Quorum {
    pub(crate) async fn health(&self) -> Health {
        let stuck_drains = self.stuck_drains().await;
        let image = self.image();
        let losses = || image.partitions().filter(|(_, state)| state.loss.is_some());
        let is_drained = |broker| {
            image.is_draining(broker)
                && image.partitions().all(|(_, state)| !state.replicas.contains(&broker))
        };
        Health {
            version: image.version,
            losses: (losses().take(MAX_LISTED)).map(|(id, _)| image.partition_name(id)).collect(),
            loss_count: losses().count() as u32,
            doubted_clocks: self.clocks.lock().doubted(Instant::now()),
            stuck_drains,
            decommissioned: image.decommissioned.keys().map(|id| id.0).collect(),
            drained: image.brokers.keys().filter(|&&id| is_drained(id)).map(|id| id.0).collect(),
        }
    }
}
