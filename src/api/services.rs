//! What handlers call down to, and the calls that several of them share.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::{ApiKey, CreateTopicsRequest, CreateTopicsResponse};
use kafka_protocol::protocol::Decodable;
use tokio::sync::{Mutex, Semaphore};

use super::convert::wire;
use super::metrics::ApiMeter;
use super::reply::Encoded;
use super::table::APIS;
use crate::base::env::{Env, Tasks};
use crate::base::metrics::Metrics;
use crate::base::types::{OFFSETS_TOPIC, ProducerId, TRANSACTIONS_TOPIC, is_internal_topic};
use crate::cluster::client::BrokerClient;
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::quorum::calls::Sender;
use crate::config::Config;
use crate::coordinator::group::Groups;
use crate::coordinator::runtime::Coordinator;
use crate::coordinator::txn::{self, MarkerSender, MarkerWriter, Transactions};
use crate::partition::{FetchSessions, PartitionManager};
use crate::protocol::wire::Budget;
use crate::storage::LogDir;

/// Clients retry these by themselves, and their other requests wait meanwhile.
const SIDE_CALL_WITHIN: Duration = Duration::from_secs(3);
const CREATE_TOPICS_VERSION: i16 = 4;
/// Each holds a whole batch and its decompressed records, outside the budget.
const SEARCHES_BY_TIME_AT_ONCE: usize = 2;

pub(crate) struct Services {
    pub(super) env: Env,
    pub(super) config: Arc<Config>,
    pub(super) budget: Budget,
    pub(super) searches_by_time: Semaphore,
    pub(super) dirs: Vec<Arc<LogDir>>,
    pub(super) partitions: PartitionManager,
    pub(super) fetch_sessions: FetchSessions,
    pub(crate) groups: Arc<Coordinator<Groups>>,
    pub(crate) transactions: Arc<Coordinator<Transactions>>,
    pub(super) markers: MarkerWriter,
    pub(super) broker_client: BrokerClient,
    /// One for each row of the API table.
    pub(super) api_meters: Vec<Arc<ApiMeter>>,
    pub(super) controller_client: Arc<ControllerClient>,
    /// What is left of this broker's block.
    producer_ids: Mutex<Range<i64>>,
}

impl Services {
    pub(crate) fn new(
        env: Env,
        config: Arc<Config>,
        controller_client: Arc<ControllerClient>,
        dirs: Vec<Arc<LogDir>>,
        partitions: PartitionManager,
        metrics: &Metrics,
        tasks: Tasks,
    ) -> Self {
        let group_config = config.groups.clone();
        let new_groups = move || Groups::new(group_config.clone());
        let groups = Coordinator::new(OFFSETS_TOPIC, new_groups, partitions.clone(), tasks.clone());
        let groups = Arc::new(groups);
        groups.sweep_every(config.groups.retention_check_interval);

        let (txn_config, meters) = (config.transactions.clone(), txn::Meters::new(metrics));
        let new_transactions =
            move || Transactions::new(txn_config.clone()).counted_by(meters.clone());
        let transactions = Arc::new(Coordinator::new(
            TRANSACTIONS_TOPIC,
            new_transactions,
            partitions.clone(),
            tasks.clone(),
        ));
        transactions.sweep_every(config.transactions.expiry_check_interval);
        let markers = MarkerWriter {
            env: env.clone(),
            partitions: partitions.clone(),
            groups: groups.clone(),
        };
        let broker_client = || BrokerClient::new(env.clone(), config.clone());
        let (node, writer) = (config.node_id, markers.clone());
        MarkerSender {
            node,
            transactions: transactions.clone(),
            writer,
            broker_client: broker_client(),
        }
        .start(&tasks);
        Self {
            transactions,
            markers,
            broker_client: broker_client(),
            budget: Budget::new(config.network_memory_bytes),
            searches_by_time: Semaphore::new(SEARCHES_BY_TIME_AT_ONCE),
            fetch_sessions: FetchSessions::new(env.clone(), config.max_fetch_sessions),
            groups,
            api_meters: APIS.iter().map(|api| Arc::new(ApiMeter::new(metrics, api))).collect(),
            producer_ids: Mutex::new(0..0),
            env,
            config,
            partitions,
            controller_client,
            dirs,
        }
    }

    /// Creates topics with this broker's defaults, because a client has asked for them. Returns
    /// the controller's reply, or an empty one. A `sender` answers for them and pays their quota.
    pub(super) async fn auto_create(
        &self,
        sender: Option<Sender>,
        names: Vec<&str>,
    ) -> CreateTopicsResponse {
        let names = names.into_iter().filter(|&name| {
            matches!(name, OFFSETS_TOPIC | TRANSACTIONS_TOPIC) || !is_internal_topic(name)
        });
        let request = CreateTopicsRequest::default()
            .with_topics(names.map(|name| self.default_topic(name)).collect());
        let created = async {
            let Encoded(body) = Encoded::new(&request, CREATE_TOPICS_VERSION)?;
            let mut reply = self
                .forward(
                    sender,
                    ApiKey::CreateTopics,
                    CREATE_TOPICS_VERSION,
                    body,
                    SIDE_CALL_WITHIN,
                )
                .await?;
            CreateTopicsResponse::decode(&mut reply, CREATE_TOPICS_VERSION)
        };
        created.await.unwrap_or_default()
    }

    /// A coordinator's topic is created at its first use. It may still be missing afterwards.
    pub(super) async fn create_if_missing(&self, internal_topic: &str) {
        if self.partitions.view().image.topic(internal_topic).is_none() {
            self.auto_create(None, vec![internal_topic]).await;
        }
    }

    fn default_topic(&self, name: &str) -> CreatableTopic {
        let topic = CreatableTopic::default().with_name(wire(name));
        let transactions = &self.config.transactions;
        let (partitions, codec, min_isr) = match name {
            OFFSETS_TOPIC => (self.config.offsets_partitions, "producer", None),
            TRANSACTIONS_TOPIC => {
                (transactions.log_partitions, "uncompressed", transactions.log_min_isr.as_deref())
            }
            _ => {
                let factor = self.config.cluster.given_replicas().unwrap_or(-1);
                return topic
                    .with_num_partitions(self.config.default_partitions)
                    .with_replication_factor(factor);
            }
        };
        let settings = [
            ("cleanup.policy", Some("compact")),
            ("compression.type", Some(codec)),
            ("segment.bytes", Some("104857600")),
            ("min.insync.replicas", min_isr),
            // A decision that an election took back could be half delivered.
            ("unclean.leader.election.enable", (name == TRANSACTIONS_TOPIC).then_some("false")),
        ];
        let settings = settings.into_iter().filter_map(|(name, value)| {
            Some(
                CreatableTopicConfig::default()
                    .with_name(wire(name))
                    .with_value(Some(wire(value?))),
            )
        });
        topic
            .with_num_partitions(partitions)
            .with_replication_factor(-1)
            .with_configs(settings.collect())
    }

    /// `None` while no controller can be reached.
    pub(super) async fn new_producer_id(&self) -> Option<ProducerId> {
        let next = async {
            let mut block = self.producer_ids.lock().await;
            if block.is_empty() {
                *block = self.controller_client.producer_ids().await?;
            }
            block.next().map(ProducerId)
        };
        tokio::time::timeout(SIDE_CALL_WITHIN, next).await.ok()?
    }
}
