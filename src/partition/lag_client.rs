//! Measures consumer lag, by asking the leader of each partition about the committed offsets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use kafka_protocol::messages::ListOffsetsRequest;
use prost::Message;
use tokio::time::{Instant, timeout_at};

use super::consumer_lag::{Lag, LagProbe, LagProbes, Lags, MAX_PROBES};
use super::view::View;
use crate::base::env::Env;
use crate::base::types::{BrokerId, Offset, PartitionId};
use crate::cluster::client::BrokerClient;
use crate::cluster::metadata::Image;
use crate::protocol::extensions::LAG_TAG;

const LIST_OFFSETS_VERSION: i16 = 9;
/// Short, because a scrape waits for it.
const TIMEOUT: Duration = Duration::from_secs(2);

/// The offsets that one request asks a leader about.
#[derive(Default)]
pub(crate) struct Batch {
    /// For each probe, the index of its offset in the input of [`plan`].
    indexes: Vec<usize>,
    probes: Vec<LagProbe>,
}

pub(crate) struct MeasuredLags(Vec<(Vec<usize>, Lags)>);

/// Groups `offsets` by leader, in batches. Offsets in a partition without a leader are skipped.
pub(crate) fn plan(
    image: &Image,
    offsets: impl Iterator<Item = (PartitionId, Offset)>,
) -> BTreeMap<BrokerId, Vec<Batch>> {
    let mut plan: BTreeMap<_, Vec<Batch>> = BTreeMap::new();
    for (index, (id, offset)) in offsets.enumerate() {
        let Some(leader) = image.partition(id).and_then(|state| state.leader) else { continue };
        let batches = plan.entry(leader).or_default();
        let mut batch = batches.pop_if(|last| last.indexes.len() < MAX_PROBES).unwrap_or_default();
        batch.indexes.push(index);
        batch.probes.push(LagProbe { partition: id.into(), offset: offset.0 });
        batches.push(batch);
    }
    plan
}

/// Asks all leaders concurrently, one batch at a time for each, until [`TIMEOUT`] has passed.
pub(crate) async fn measure(
    env: &Env,
    broker_client: &BrokerClient,
    view: &Arc<View>,
    own: BrokerId,
    plan: BTreeMap<BrokerId, Vec<Batch>>,
) -> MeasuredLags {
    let deadline = Instant::now() + TIMEOUT;
    let ask = |leader, probes: LagProbes| async move {
        if leader == own {
            let view = view.clone();
            let now = env.wall_clock();
            return Some(env.blocking(move || view.measure_lag(&probes, now)).await);
        }
        let request = ListOffsetsRequest::default()
            .with_replica_id(own.0.into())
            .with_unknown_tagged_field(LAG_TAG, probes.encode_to_vec().into());
        let reply =
            broker_client.call(&view.image, leader, (&request, LIST_OFFSETS_VERSION), TIMEOUT);
        Lags::decode(reply.await.ok()?.unknown_tagged_fields.remove(&LAG_TAG)?).ok()
    };
    let visit = |(leader, batches): (BrokerId, Vec<Batch>)| async move {
        let mut answers = Vec::new();
        for Batch { indexes, probes } in batches {
            match timeout_at(deadline, ask(leader, LagProbes { probes })).await {
                Ok(Some(lags)) => answers.push((indexes, lags)),
                _ => break,
            }
        }
        answers
    };
    MeasuredLags(join_all(plan.into_iter().map(visit)).await.into_iter().flatten().collect())
}

impl MeasuredLags {
    /// The lag of each of the `count` offsets that the plan was made for, if it was measured.
    pub(crate) fn in_order(self, count: usize) -> Vec<Option<Lag>> {
        let mut all = vec![None; count];
        for (indexes, Lags { lags }) in self.0 {
            for lag in lags {
                if let Some(&index) = indexes.get(lag.probe as usize) {
                    all[index] = Some(lag);
                }
            }
        }
        all
    }
}
