//! Has each partition's leader measure the lag of the groups that read it.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use kafka_protocol::messages::ListOffsetsRequest;
use prost::Message;
use tokio::time::{Instant, timeout_at};

use super::PATIENCE;
use crate::base::env::Env;
use crate::base::types::{BrokerId, Offset, PartitionId};
use crate::cluster::client::BrokerClient;
use crate::cluster::metadata::Image;
use crate::partition::{Lag, LagProbe, LagProbes, Lags, MAX_PROBES, View};
use crate::protocol::extensions::LAG_TAG;

const LIST_OFFSETS_VERSION: i16 = 9;

/// One request's worth of offsets.
#[derive(Default)]
pub(super) struct Errand {
    /// Where each probe's offset stands among all.
    places: Vec<usize>,
    probes: Vec<LagProbe>,
}

pub(super) struct Readings(Vec<(Vec<usize>, Lags)>);

pub(super) fn plan(
    image: &Image,
    offsets: impl Iterator<Item = (PartitionId, Offset)>,
) -> BTreeMap<BrokerId, Vec<Errand>> {
    let mut plan: BTreeMap<_, Vec<Errand>> = BTreeMap::new();
    for (place, (id, offset)) in offsets.enumerate() {
        let Some(leader) = image.partition(id).and_then(|state| state.leader) else { continue };
        let errands = plan.entry(leader).or_default();
        let mut errand = errands.pop_if(|last| last.places.len() < MAX_PROBES).unwrap_or_default();
        errand.places.push(place);
        errand.probes.push(LagProbe { partition: id.into(), offset: offset.0 });
        errands.push(errand);
    }
    plan
}

/// Leaders work side by side, each on one errand at a time, until the patience is spent.
pub(super) async fn measure(
    env: &Env,
    broker_client: &BrokerClient,
    view: &Arc<View>,
    own: BrokerId,
    plan: BTreeMap<BrokerId, Vec<Errand>>,
) -> Readings {
    let deadline = Instant::now() + PATIENCE;
    let ask = |leader, probes: LagProbes| async move {
        if leader == own {
            let (view, now) = (view.clone(), env.wall_clock());
            return Some(env.blocking(move || view.measure_lag(&probes, now)).await);
        }
        let request = ListOffsetsRequest::default()
            .with_replica_id(own.0.into())
            .with_unknown_tagged_field(LAG_TAG, probes.encode_to_vec().into());
        let reply =
            broker_client.call(&view.image, leader, (&request, LIST_OFFSETS_VERSION), PATIENCE);
        Lags::decode(reply.await.ok()?.unknown_tagged_fields.remove(&LAG_TAG)?).ok()
    };
    let visit = |(leader, errands): (BrokerId, Vec<Errand>)| async move {
        let mut readings = Vec::new();
        for Errand { places, probes } in errands {
            match timeout_at(deadline, ask(leader, LagProbes { probes })).await {
                Ok(Some(lags)) => readings.push((places, lags)),
                _ => break,
            }
        }
        readings
    };
    Readings(join_all(plan.into_iter().map(visit)).await.into_iter().flatten().collect())
}

impl Readings {
    /// The lag of each of the `count` offsets that the plan was made for, if it was measured.
    pub(super) fn in_order(self, count: usize) -> Vec<Option<Lag>> {
        let mut all = vec![None; count];
        for (places, Lags { lags }) in self.0 {
            for lag in lags {
                if let Some(&place) = places.get(lag.probe as usize) {
                    all[place] = Some(lag);
                }
            }
        }
        all
    }
}
