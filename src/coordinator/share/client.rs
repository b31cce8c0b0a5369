//! Takes calls to the share coordinators of their partitions. Kafka calls this the persister.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::wire::{Each, OnWire};
use super::{Call, ShareKey, ShareStates, StateError};
use crate::base::internal_topics::SHARE_STATE_TOPIC;
use crate::base::types::{BrokerId, PartitionId};
use crate::cluster::client::BrokerClient;
use crate::cluster::metadata::Image;
use crate::coordinator::runtime::{Answer, Coordinator, CoordinatorError};
use crate::partition::PartitionManager;

/// Kafka's default of `share.coordinator.write.timeout.ms`.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const UNAVAILABLE: StateError = StateError::Coordinator(CoordinatorError::Unavailable);

pub(crate) struct StateClient {
    pub(crate) node: BrokerId,
    pub(crate) coordinator: Arc<Coordinator<ShareStates>>,
    pub(crate) partitions: PartitionManager,
    pub(crate) broker_client: BrokerClient,
}

impl Coordinator<ShareStates> {
    /// Queues a call for a coordinator on this broker.
    pub(crate) async fn run<C: Call>(
        &self,
        key: ShareKey,
        call: C,
    ) -> Answer<Result<C::Output, StateError>> {
        let index = self.partition_of(&key.to_string());
        self.ask(index, |states, step| call.run(states, step, key)).await
    }
}

impl StateClient {
    /// A call that fails may still take effect, at any later time.
    pub(crate) async fn call<C: OnWire>(
        &self,
        key: &ShareKey,
        call: C,
    ) -> Result<C::Output, StateError> {
        let mut results = self.call_all(&key.group, vec![(key.partition, call)]).await;
        results.remove(&key.partition).unwrap_or(Err(UNAVAILABLE))
    }

    /// Returns a result for each of the partitions.
    pub(crate) async fn call_all<C: OnWire>(
        &self,
        group: &Arc<str>,
        calls: Each<C>,
    ) -> BTreeMap<PartitionId, Result<C::Output, StateError>> {
        let image = self.partitions.view().image.clone();
        // The topic is created before any state is initialized.
        let has_topic = image.topic(SHARE_STATE_TOPIC).is_some();
        let unanswered = if has_topic { UNAVAILABLE } else { StateError::Uninitialized };
        let mut results = BTreeMap::new();
        let mut by_broker: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (partition, call) in calls {
            results.insert(partition, Err(unanswered));
            let key = ShareKey { group: group.clone(), partition };
            if let Some(broker) = self.broker_of(&image, &key) {
                by_broker.entry(broker).or_default().push((partition, call));
            }
        }
        let mut sent = Vec::new();
        for (broker, calls) in by_broker {
            sent.push(timeout(CALL_TIMEOUT, self.call_broker(&image, broker, group, calls)));
        }
        results.extend(join_all(sent).await.into_iter().flatten().flatten());
        results
    }

    fn broker_of(&self, image: &Image, key: &ShareKey) -> Option<BrokerId> {
        let index = self.coordinator.partition_of(&key.to_string())?;
        image.topic(SHARE_STATE_TOPIC)?.partition(index)?.leader
    }

    async fn call_broker<C: OnWire>(
        &self,
        image: &Image,
        broker: BrokerId,
        group: &Arc<str>,
        calls: Each<C>,
    ) -> Each<Result<C::Output, StateError>> {
        if broker != self.node {
            let request = C::request(group, calls);
            let response =
                self.broker_client.call(image, broker, (&request, C::VERSION), CALL_TIMEOUT);
            return response.await.map(C::results).unwrap_or_default();
        }
        let mut answers = Vec::new();
        for (partition, call) in calls {
            let key = ShareKey { group: group.clone(), partition };
            answers.push((partition, self.coordinator.run(key, call).await));
        }
        let mut results = Vec::new();
        for (partition, answer) in answers {
            results.push((partition, answer.result().await));
        }
        results
    }
}
