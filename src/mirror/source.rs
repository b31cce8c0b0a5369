//! The client of a mirror's source: its topics, their leaders and their offsets.
//!
//! Invariant: no error from here holds a secret of the source's settings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ListOffsetsRequest, MetadataRequest, MetadataResponse,
};
use parking_lot::Mutex;
use prost::Message;
use tokio::time::timeout;

use super::Context;
use crate::admin::{Admin, wire};
use crate::base::env::Env;
use crate::base::internal_topics::is_internal_topic;
use crate::base::types::{Address, LeaderEpoch, Offset, TopicId};
use crate::cluster::client::{ClientConfig, MIRROR_CLIENT_ID};
use crate::cluster::metadata::{Origin, Topic};
use crate::config::{ClientProperties, names_a_file};
use crate::partition::FetchConnection;
use crate::protocol::extensions::LINEAGE_TAG;
use crate::protocol::mirror::{Lineage, SourceSettings};

/// The first version of Fetch that names topics by id, which Kafka has since 3.1. A topic that is
/// created again can then never pass for the old one.
const FETCH_VERSION: i16 = 13;
const TOO_OLD: &str = "it cannot fetch by topic id, which needs Kafka 3.1 or later";
/// The admin client gives one broker half of this.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const FETCH_STALL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_SETTINGS_BYTES: usize = 512 << 10;
/// Kafka keeps its tiered storage's metadata here, and does not flag the topic as internal.
const REMOTE_METADATA_TOPIC: &str = "__remote_log_metadata";

pub(super) struct Source {
    env: Env,
    pub(super) admin: Admin,
    client_config: ClientConfig,
    /// The cluster id that every reply must have, once it is known.
    cluster: Option<String>,
    /// The brokers that are yet to have their turn at answering Metadata.
    next_brokers: Mutex<Vec<i32>>,
}

/// The source as one reply to Metadata shows it.
#[derive(Default, PartialEq)]
pub(super) struct Layout {
    pub(super) cluster: String,
    pub(super) brokers: BTreeMap<i32, Address>,
    pub(super) topics: BTreeMap<Arc<str>, TopicLayout>,
}

#[derive(PartialEq)]
pub(super) struct TopicLayout {
    pub(super) id: TopicId,
    pub(super) is_internal: bool,
    pub(super) lineage: Option<Lineage>,
    /// By partition.
    pub(super) leaders: Vec<Leader>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Leader {
    pub(super) broker: Option<i32>,
    pub(super) epoch: LeaderEpoch,
}

/// A topic's name, a partition's index, and the epoch of its leader.
pub(super) type LedPartition = (Arc<str>, i32, LeaderEpoch);

/// An end of a log, as ListOffsets names it.
#[derive(Clone, Copy)]
pub(super) enum End {
    Earliest = -2,
    Latest = -1,
}

impl Context {
    pub(super) async fn source(&self) -> anyhow::Result<Arc<Source>> {
        let settings = &self.settings.source;
        if let Some((known, source)) = &*self.activity.source.lock()
            && known == settings
        {
            return Ok(source.clone());
        }
        let cluster = Some(self.source_cluster.clone());
        let source = Arc::new(Source::new(&self.broker.env, settings, cluster).await?);
        *self.activity.source.lock() = Some((settings.clone(), source.clone()));
        Ok(source)
    }
}

impl Source {
    /// This makes no call yet.
    pub(super) async fn new(
        env: &Env,
        settings: &SourceSettings,
        cluster: Option<String>,
    ) -> anyhow::Result<Self> {
        ensure!(settings.encoded_len() <= MAX_SETTINGS_BYTES, "its settings exceed 512 KiB");
        // Otherwise a request could have a broker send its own keys, or any file, to another host.
        if let Some(name) = settings.properties.keys().find(|name| names_a_file(name)) {
            bail!("a broker opens no file for a source, so {name} cannot be used");
        }
        let bootstrap = Address::parse_list(&settings.bootstrap)?;
        let properties = settings.properties.clone();
        let load = move || ClientConfig::load(MIRROR_CLIENT_ID, ClientProperties::new(properties)?);
        let client_config = env.side_job(load).await?;
        let admin = Admin::new(env.clone(), client_config.clone(), bootstrap, CALL_TIMEOUT);
        Ok(Self { env: env.clone(), admin, client_config, cluster, next_brokers: Mutex::default() })
    }

    /// Describes these topics, or with `None` all that the mirror's user may see. The brokers answer in
    /// turn, since one that is cut off from its controller would name the same old leaders for ever.
    pub(super) async fn layout(&self, topics: Option<Vec<&str>>) -> anyhow::Result<Layout> {
        let request = metadata_request(topics);
        let next = self.next_brokers.lock().pop();
        if let Some(broker) = next
            && let Ok(reply) = self.admin.call(broker, &request).await
        {
            return self.read_layout(reply);
        }
        let layout = self.read_layout(self.admin.metadata(request).await?)?;
        if next.is_none() {
            *self.next_brokers.lock() = layout.brokers.keys().copied().collect();
        }
        Ok(layout)
    }

    /// All topics, as one broker has them.
    pub(super) async fn layout_at(&self, broker: i32) -> anyhow::Result<Layout> {
        self.read_layout(self.admin.call(broker, &metadata_request(None)).await?)
    }

    fn read_layout(&self, reply: MetadataResponse) -> anyhow::Result<Layout> {
        let cluster = reply.cluster_id.context("it has no cluster id")?.to_string();
        if let Some(known) = self.cluster.as_ref().filter(|&known| *known != cluster) {
            bail!("its address now leads to cluster {cluster}, and no longer to {known}");
        }
        let mut layout = Layout { cluster, ..Layout::default() };
        for broker in reply.brokers {
            let address = Address { host: broker.host.to_string(), port: broker.port as u16 };
            layout.brokers.insert(broker.node_id.0, address);
        }
        for mut topic in reply.topics {
            let Some(name) = topic.name.filter(|_| topic.error_code == 0) else { continue };
            ensure!(!topic.topic_id.is_nil(), TOO_OLD);
            topic.partitions.sort_by_key(|partition| partition.partition_index);
            let leaders = topic.partitions.iter().map(|partition| Leader {
                broker: Some(partition.leader_id.0).filter(|id| layout.brokers.contains_key(id)),
                epoch: LeaderEpoch(partition.leader_epoch),
            });
            let lineage = topic.unknown_tagged_fields.remove(&LINEAGE_TAG);
            let described = TopicLayout {
                id: TopicId(topic.topic_id),
                is_internal: topic.is_internal
                    || is_internal_topic(&name)
                    || name.as_str() == REMOTE_METADATA_TOPIC,
                lineage: lineage.and_then(|bytes| Lineage::decode(bytes).ok()),
                leaders: leaders.collect(),
            };
            layout.topics.insert(name.as_str().into(), described);
        }
        Ok(layout)
    }

    /// Asks one broker for an end of partitions that it leads. Those with an error are left out.
    pub(super) async fn offsets(
        &self,
        broker: i32,
        partitions: &[LedPartition],
        end: End,
    ) -> anyhow::Result<BTreeMap<(Arc<str>, i32), Offset>> {
        let topics = partitions.chunk_by(|one, next| one.0 == next.0).map(|of_topic| {
            let partitions = of_topic.iter().map(|(_, index, epoch)| {
                ListOffsetsPartition::default()
                    .with_partition_index(*index)
                    .with_current_leader_epoch(epoch.0)
                    .with_timestamp(end as i64)
            });
            let topic = ListOffsetsTopic::default().with_name(wire(&of_topic[0].0));
            topic.with_partitions(partitions.collect())
        });
        let request = ListOffsetsRequest::default().with_replica_id((-1).into());
        let reply = self.admin.call(broker, &request.with_topics(topics.collect())).await?;
        let mut offsets = BTreeMap::new();
        for topic in reply.topics {
            let name = Arc::<str>::from(topic.name.as_str());
            let found = topic.partitions.iter().filter(|it| it.error_code == 0 && it.offset >= 0);
            offsets.extend(found.map(|it| ((name.clone(), it.partition_index), Offset(it.offset))));
        }
        Ok(offsets)
    }

    /// Opens a connection for a fetcher alone.
    pub(super) async fn connect(&self, address: &Address) -> anyhow::Result<FetchConnection> {
        let connection = timeout(CALL_TIMEOUT, self.client_config.connect(&self.env, address));
        let mut connection = connection.await.context("it does not answer")??;
        let offer = connection.call(&ApiVersionsRequest::default(), 0, CALL_TIMEOUT).await?;
        let fetch = offer.api_keys.iter().find(|api| api.api_key == ApiKey::Fetch as i16);
        ensure!(fetch.is_some_and(|it| it.max_version >= FETCH_VERSION), TOO_OLD);
        Ok(FetchConnection::new(connection, FETCH_VERSION, FETCH_STALL_TIMEOUT))
    }
}

fn metadata_request(topics: Option<Vec<&str>>) -> MetadataRequest {
    let named = |name| MetadataRequestTopic::default().with_name(Some(wire(name)));
    MetadataRequest::default()
        .with_topics(topics.map(|names| names.into_iter().map(named).collect()))
        .with_allow_auto_topic_creation(false)
        .with_unknown_tagged_field(LINEAGE_TAG, Default::default())
}

impl Layout {
    /// Whether each partition of an internal topic has a leader, and so a coordinator. That is taken
    /// for granted if the mirror's user may not see the topic.
    pub(super) fn has_coordinators_in(&self, internal_topic: &str) -> bool {
        let topic = self.topics.get(internal_topic);
        topic.is_none_or(|topic| topic.leaders.iter().all(|leader| leader.broker.is_some()))
    }

    /// The source's topic of which `topic` is the copy, or why there is none.
    pub(super) fn original_of(
        &self,
        topic: &Topic,
        origin: &Origin,
    ) -> Result<&TopicLayout, &'static str> {
        match self.topics.get(&topic.name) {
            Some(found) if found.id == origin.lineage.source_topic.id() => Ok(found),
            Some(_) => Err("the source has created the topic again; delete it here to copy the \
                            new one, or keep the old records with promote --force --topics"),
            None => {
                Err("the source has deleted the topic, or no ACL lets the mirror describe it; \
                         delete it here, or keep it with promote --force --topics")
            }
        }
    }
}

impl TopicLayout {
    /// The id and the epoch of a partition's leader.
    pub(super) fn leader_of(&self, index: i32) -> Result<(i32, LeaderEpoch), &'static str> {
        let leader = usize::try_from(index).ok().and_then(|index| self.leaders.get(index));
        let leader = leader.and_then(|leader| Some((leader.broker?, leader.epoch)));
        leader.ok_or("the partition has no leader at the source")
    }
}
