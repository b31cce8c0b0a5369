//! Asks the leaders how old the records are that groups will read next.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use kafka_protocol::messages::ListOffsetsRequest;
use prost::Message;

use super::lag::{Ages, GroupDescription, Topics};
use crate::admin::Admin;
use crate::partition::{LagProbe, LagProbes, Lags, MAX_PROBES};
use crate::protocol::extensions::CLIENT_LAG_TAG;

impl Admin {
    /// A leader that fails, or is not klamm, adds nothing.
    pub(super) async fn known_ages(&self, groups: &[GroupDescription], topics: &Topics) -> Ages {
        let mut by_leader: BTreeMap<i32, BTreeSet<_>> = BTreeMap::new();
        for (partition, position) in groups.iter().flat_map(|group| group.behind(topics)) {
            if let Some(leader) = partition.leader {
                by_leader.entry(leader).or_default().insert(position);
            }
        }
        let calls = by_leader.into_iter().map(|(leader, positions)| async move {
            let mut ages = Vec::new();
            for positions in Vec::from_iter(positions).chunks(MAX_PROBES) {
                let probes =
                    positions.iter().map(|&(id, offset)| LagProbe { partition: id.into(), offset });
                let probes = LagProbes { probes: probes.collect() }.encode_to_vec();
                let request = ListOffsetsRequest::default()
                    .with_replica_id((-1).into())
                    .with_unknown_tagged_field(CLIENT_LAG_TAG, probes.into());
                let field = self
                    .call(leader, &request)
                    .await
                    .ok()?
                    .unknown_tagged_fields
                    .remove(&CLIENT_LAG_TAG)?;
                let lags = Lags::decode(field).ok()?.lags.into_iter();
                ages.extend(
                    lags.filter_map(|lag| Some((*positions.get(lag.probe as usize)?, lag.millis))),
                );
            }
            Some(ages)
        });
        join_all(calls).await.into_iter().flatten().flatten().collect()
    }
}
