//! Lists, describes, creates, grows and deletes topics.
//!
//! Metadata gives only the outline of a [`Topic`]. The `fill_in_*` methods add what takes further
//! requests, so that each caller pays only for what it shows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{
    BrokerId, CreatePartitionsRequest, CreateTopicsRequest, DeleteRecordsRequest,
    DeleteTopicsRequest, ListPartitionReassignmentsRequest, MetadataRequest,
};
use serde::{Deserialize, Serialize, Serializer};

use super::offsets::{EARLIEST, LATEST};
use super::{Admin, Error, Result, check_code, only_result, retry_for, wire};
use crate::base::internal_topics::{SCHEMAS_TOPIC, is_internal_topic};
use crate::base::types::TopicId;

/// How long to wait for the controller. Only it knows of reassignments, but topics must be shown
/// even when there is none.
const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Topic {
    pub(crate) name: String,
    #[serde(serialize_with = "as_text")]
    pub(crate) id: TopicId,
    pub(crate) internal: bool,
    pub(crate) partitions: Vec<Partition>,
    /// Brokers that count as in sync and do not answer. Without a controller the metadata never
    /// learns of their failure. `fill_in_state` sets this.
    pub(crate) unreachable: BTreeSet<i32>,
    /// `fill_in_cleanup_policies` sets this.
    #[serde(skip)]
    is_compacted: bool,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Partition {
    pub(crate) partition: i32,
    pub(crate) leader: Option<i32>,
    pub(crate) replicas: Vec<i32>,
    pub(crate) isr: Vec<i32>,
    /// The replicas that a reassignment is adding. It is empty until the controller is asked.
    pub(crate) adding: Vec<i32>,
    /// `fill_in_offsets` sets both offsets, if the leader answers.
    pub(crate) start_offset: Option<i64>,
    pub(crate) end_offset: Option<i64>,
    /// It sets these two as well, if the leader is klamm. The size is that on the leader's disk.
    pub(crate) last_stable_offset: Option<i64>,
    pub(crate) size_bytes: Option<u64>,
}

#[derive(Serialize)]
pub(crate) struct TopicSummary {
    pub(crate) name: String,
    pub(crate) internal: bool,
    pub(crate) partitions: usize,
    pub(crate) replication_factor: usize,
    pub(crate) under_replicated: usize,
    pub(crate) offline: usize,
    /// Partitions whose leader does not say where they end.
    pub(crate) leader_unreachable: usize,
    /// Partitions with an in-sync replica that does not answer.
    pub(crate) replica_unreachable: usize,
    /// How many offsets the partitions span together. Gaps from compaction and transaction markers
    /// count too, so the topic has at most this many records.
    pub(crate) offsets: Option<i64>,
    /// The same as `offsets`, but `None` for a compacted topic, where the offsets say little about
    /// the records.
    pub(crate) records: Option<i64>,
    /// The sum of the end offsets.
    pub(crate) written: Option<i64>,
    /// The size of one replica of each partition.
    pub(crate) size_bytes: Option<u64>,
}

/// A topic to create. Whatever is left out follows the broker's defaults.
#[derive(Deserialize)]
pub(crate) struct NewTopic {
    pub(crate) name: String,
    pub(crate) partitions: Option<i32>,
    pub(crate) replication_factor: Option<i16>,
    pub(crate) settings: BTreeMap<String, String>,
}

#[derive(Serialize)]
pub(crate) struct CreatedTopic {
    pub(crate) name: String,
    pub(crate) partitions: i32,
    pub(crate) replication_factor: i16,
}

fn as_text<S: Serializer>(id: &TopicId, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}

/// Whether a topic holds the brokers' own state, and is left out of lists and counts.
pub(super) fn is_internal(name: &str) -> bool {
    is_internal_topic(name) || name == SCHEMAS_TOPIC
}

fn name_of(topic: &MetadataResponseTopic) -> String {
    topic.name.as_ref().map(|name| name.to_string()).unwrap_or_default()
}

impl Topic {
    fn new(topic: MetadataResponseTopic) -> Result<Self> {
        let name = name_of(&topic);
        if topic.error_code == Code::UnknownTopicOrPartition.code() {
            return Err(Error::NotFound(format!("topic {name} does not exist")));
        }
        if topic.error_code == Code::InvalidTopicException.code() {
            return Err(Error::NotFound(format!("{name:?} is not a valid name for a topic")));
        }
        check_code(topic.error_code, None)?;
        let ids = |ids: &[BrokerId]| ids.iter().map(|id| id.0).collect();
        let partitions = topic.partitions.iter().map(|it| Partition {
            partition: it.partition_index,
            leader: Some(it.leader_id.0).filter(|&id| id >= 0),
            replicas: ids(&it.replica_nodes),
            isr: ids(&it.isr_nodes),
            adding: Vec::new(),
            start_offset: None,
            end_offset: None,
            last_stable_offset: None,
            size_bytes: None,
        });
        let mut partitions: Vec<_> = partitions.collect();
        partitions.sort_by_key(|it| it.partition);
        Ok(Self {
            internal: topic.is_internal || is_internal(&name),
            name,
            id: TopicId(topic.topic_id),
            partitions,
            unreachable: BTreeSet::new(),
            is_compacted: false,
        })
    }

    /// Fails unless the topic has the partitions with these indexes.
    pub(crate) fn require(&self, indexes: &[i32]) -> Result<()> {
        let count = self.partitions.len() as i32;
        if let Some(missing) = indexes.iter().find(|index| !(0..count).contains(index)) {
            return Err(Error::NotFound(format!("topic {} has no partition {missing}", self.name)));
        }
        Ok(())
    }

    /// Keeps only the partitions with these indexes. An empty list keeps all.
    pub(crate) fn select(mut self, indexes: &[i32]) -> Result<Self> {
        self.require(indexes)?;
        self.partitions.retain(|it| indexes.is_empty() || indexes.contains(&it.partition));
        Ok(self)
    }

    /// Whether any replica is outside the ISR, even one that a reassignment is still adding.
    pub(super) fn has_replica_outside_isr(&self) -> bool {
        self.partitions.iter().any(|it| it.isr.len() < it.replicas.len())
    }

    pub(crate) fn summary(&self) -> TopicSummary {
        let all = || self.partitions.iter();
        let led = || all().filter(|it| it.leader.is_some());
        let is_unreachable = |id: &i32| self.unreachable.contains(id);
        let offsets = all().map(Partition::offsets).sum();
        TopicSummary {
            name: self.name.clone(),
            internal: self.internal,
            partitions: self.partitions.len(),
            replication_factor: all().map(|it| it.expected().count()).min().unwrap_or_default(),
            under_replicated: all().filter(|it| it.missing().next().is_some()).count(),
            offline: all().filter(|it| it.leader.is_none()).count(),
            leader_unreachable: led().filter(|it| it.end_offset.is_none()).count(),
            replica_unreachable: led().filter(|it| it.isr.iter().any(is_unreachable)).count(),
            offsets,
            records: if self.is_compacted { None } else { offsets },
            written: all().map(|it| it.end_offset).sum(),
            size_bytes: all().map(|it| it.size_bytes).sum(),
        }
    }
}

impl Partition {
    fn offsets(&self) -> Option<i64> {
        Some((self.end_offset? - self.start_offset?).max(0))
    }

    /// The replicas that should be in sync. One that is still being added is not among them.
    pub(super) fn expected(&self) -> impl Iterator<Item = &i32> {
        self.replicas.iter().filter(|id| !self.adding.contains(id))
    }

    /// The replicas that should be in sync, and are not.
    pub(crate) fn missing(&self) -> impl Iterator<Item = &i32> {
        self.expected().filter(|id| !self.isr.contains(id))
    }
}

/// The replicas that reassignments are adding, by topic and partition.
pub(super) struct AddingReplicas(BTreeMap<(String, i32), Vec<i32>>);

impl AddingReplicas {
    pub(super) fn partitions(&self) -> usize {
        self.0.len()
    }

    /// Sets `adding` in every partition of `topics`.
    pub(super) fn mark(mut self, topics: &mut [Topic]) {
        for topic in topics {
            for it in &mut topic.partitions {
                it.adding = self.0.remove(&(topic.name.clone(), it.partition)).unwrap_or_default();
            }
        }
    }
}

impl Admin {
    /// All topics that the user may see, sorted by name.
    pub(crate) async fn topics(&self) -> Result<Vec<Topic>> {
        self.retry(|| self.ask_for_topics()).await
    }

    pub(crate) async fn topic(&self, name: &str) -> Result<Topic> {
        self.retry(|| self.ask_for_topic(name)).await
    }

    pub(super) async fn ask_for_topics(&self) -> Result<Vec<Topic>> {
        let reply = self.metadata(MetadataRequest::default().with_topics(None)).await?;
        let mut topics: Vec<_> = reply.topics.into_iter().flat_map(Topic::new).collect();
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    pub(super) async fn ask_for_topic(&self, name: &str) -> Result<Topic> {
        let (_, outcome) = only_result(self.ask_for_named(&[name]).await?)?;
        outcome
    }

    pub(super) async fn ask_for_named(
        &self,
        names: &[&str],
    ) -> Result<Vec<(String, Result<Topic>)>> {
        let topics =
            names.iter().map(|it| MetadataRequestTopic::default().with_name(Some(wire(it))));
        let request = MetadataRequest::default().with_topics(Some(topics.collect()));
        let described = self.metadata(request).await?.topics.into_iter();
        Ok(described.map(|it| (name_of(&it), Topic::new(it))).collect())
    }

    /// Fills in the start and end offsets of the partitions whose leaders answer.
    pub(crate) async fn fill_in_offsets(&self, topics: &mut [Topic]) {
        let ends = self.known_offsets(topics, LATEST).await;
        // klamm tells the start together with the end.
        let has_all_starts = ends.values().all(|found| found.details.is_some());
        let starts = self.known_offsets(if has_all_starts { &[] } else { topics }, EARLIEST).await;
        for topic in topics {
            for it in &mut topic.partitions {
                let key = (topic.id, it.partition);
                it.end_offset = ends.get(&key).map(|found| found.offset);
                let details = ends.get(&key).and_then(|found| found.details);
                it.start_offset = details
                    .map(|it| it.start_offset)
                    .or(starts.get(&key).map(|found| found.offset));
                it.last_stable_offset = details.map(|it| it.last_stable_offset);
                it.size_bytes = details.map(|it| it.size_bytes);
            }
        }
    }

    /// Notes which topics are compacted, where the user may read their settings.
    pub(crate) async fn fill_in_cleanup_policies(&self, topics: &mut [Topic]) -> Result<()> {
        let names: Vec<_> = topics.iter().map(|topic| topic.name.as_str()).collect();
        let policies = self.retry(|| self.ask_for_topic_values(&names, "cleanup.policy")).await?;
        for topic in topics {
            topic.is_compacted = policies.get(&topic.name).is_some_and(|it| it.contains("compact"));
        }
        Ok(())
    }

    /// Fills in what Metadata does not say: reassignments, offsets, and the brokers that do not
    /// answer.
    async fn fill_in_state(&self, topics: &mut [Topic]) {
        let in_sync = |topic: &Topic| -> BTreeSet<i32> {
            let led = topic.partitions.iter().filter(|it| it.leader.is_some());
            led.flat_map(|it| &it.isr).copied().collect()
        };
        let brokers = topics.iter().flat_map(in_sync).collect();
        let (unreachable, ()) = tokio::join!(self.unreachable_among(brokers), async {
            self.fill_in_adding_replicas(topics).await;
            self.fill_in_offsets(topics).await;
        });
        for topic in topics {
            topic.unreachable = &in_sync(topic) & &unreachable;
        }
    }

    async fn unreachable_among(&self, brokers: BTreeSet<i32>) -> BTreeSet<i32> {
        let request = &MetadataRequest::default().with_topics(Some(Vec::new()));
        let probes = brokers.into_iter().map(|id| async move {
            let answer = self.retry_briefly(|| self.call(id, request)).await;
            answer.is_none().then_some(id)
        });
        join_all(probes).await.into_iter().flatten().collect()
    }

    /// Whether a controller answers in time. Without one, a broker's metadata may be out of date.
    pub(crate) async fn has_controller(&self) -> Result<bool> {
        // A broker that does not answer at all is a failure, and says nothing about the controller.
        self.retry(|| self.ask_for_brokers()).await?;
        // The broker forwards this request to the controller. It names no topic, so it needs no
        // ACL.
        let request = CreatePartitionsRequest::default().with_validate_only(true);
        Ok(retry_for(CONTROLLER_TIMEOUT, || self.call_any(&request)).await.is_ok())
    }

    /// Asks the controller which replicas are being added, so that they are not taken for replicas
    /// that fell behind. Nothing is filled in if the controller does not answer this user.
    async fn fill_in_adding_replicas(&self, topics: &mut [Topic]) {
        if topics.iter().any(Topic::has_replica_outside_isr)
            && let Ok(adding) =
                retry_for(CONTROLLER_TIMEOUT, || self.ask_for_adding_replicas()).await
        {
            adding.mark(topics);
        }
    }

    pub(super) async fn ask_for_adding_replicas(&self) -> Result<AddingReplicas> {
        let request = ListPartitionReassignmentsRequest::default().with_topics(None);
        let reply = self.call_any(&request.with_timeout_ms(self.timeout_ms())).await?;
        check_code(reply.error_code, None)?;
        let mut adding = BTreeMap::new();
        for topic in reply.topics {
            for it in topic.partitions {
                let replicas = it.adding_replicas.iter().map(|id| id.0).collect();
                adding.insert((topic.name.to_string(), it.partition_index), replicas);
            }
        }
        Ok(AddingReplicas(adding))
    }

    pub(crate) async fn describe_topic(&self, name: &str) -> Result<Topic> {
        let mut topic = self.topic(name).await?;
        self.fill_in_state(std::slice::from_mut(&mut topic)).await;
        Ok(topic)
    }

    pub(crate) async fn list_topics(&self, include_internal: bool) -> Result<Vec<Topic>> {
        let mut topics = self.topics().await?;
        topics.retain(|topic| include_internal || !topic.internal);
        self.fill_in_state(&mut topics).await;
        Ok(topics)
    }

    pub(crate) async fn create_topic(&self, new: &NewTopic) -> Result<CreatedTopic> {
        let settings = new.settings.iter().map(|(name, value)| {
            CreatableTopicConfig::default().with_name(wire(name)).with_value(Some(wire(value)))
        });
        let topic = CreatableTopic::default()
            .with_name(wire(&new.name))
            .with_num_partitions(new.partitions.unwrap_or(-1))
            .with_replication_factor(new.replication_factor.unwrap_or(-1))
            .with_configs(settings.collect());
        let request = CreateTopicsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(self.timeout_ms());
        self.retry_any(&request, |reply| {
            let created = only_result(reply.topics)?;
            check_code(created.error_code, created.error_message.as_ref())?;
            Ok(CreatedTopic {
                name: new.name.clone(),
                partitions: created.num_partitions,
                replication_factor: created.replication_factor,
            })
        })
        .await
    }

    /// Deletes by id, so that a topic which was created again under the same name is safe.
    pub(crate) async fn delete_topic(&self, topic: &Topic) -> Result<()> {
        let state = DeleteTopicState::default().with_name(None).with_topic_id(topic.id.0);
        let request = DeleteTopicsRequest::default()
            .with_topics(vec![state])
            .with_timeout_ms(self.timeout_ms());
        self.retry_any(&request, |reply| {
            let deleted = only_result(reply.responses)?;
            match check_code(deleted.error_code, deleted.error_message.as_ref()) {
                // An earlier attempt may have deleted it, and lost its reply.
                Err(error) if error.code() == Some(Code::UnknownTopicId) => Ok(()),
                outcome => outcome,
            }
        })
        .await
    }

    /// Adds partitions until the topic has `partitions` of them.
    pub(crate) async fn grow_topic(&self, name: &str, partitions: i32) -> Result<()> {
        let topic = CreatePartitionsTopic::default().with_name(wire(name)).with_count(partitions);
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![topic.with_assignments(None)])
            .with_timeout_ms(self.timeout_ms());
        self.topic(name).await?;
        self.retry_any(&request, |reply| {
            let grown = only_result(reply.results)?;
            check_code(grown.error_code, grown.error_message.as_ref())
        })
        .await
    }

    /// Removes a partition's records before `offset`.
    pub(crate) async fn delete_records(&self, name: &str, index: i32, offset: i64) -> Result<()> {
        let partition =
            DeleteRecordsPartition::default().with_partition_index(index).with_offset(offset);
        let topic =
            DeleteRecordsTopic::default().with_name(wire(name)).with_partitions(vec![partition]);
        let request = DeleteRecordsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(self.timeout_ms());
        self.retry(|| async {
            let partition =
                only_result(self.ask_for_topic(name).await?.select(&[index])?.partitions)?;
            let reply = self.call(leader_of(&partition)?, &request).await?;
            check_code(only_result(only_result(reply.topics)?.partitions)?.error_code, None)
        })
        .await
    }
}

pub(super) fn leader_of(partition: &Partition) -> Result<i32> {
    partition.leader.ok_or_else(|| Error::Refused {
        code: Code::LeaderNotAvailable,
        message: format!("partition {} has no leader; see `klamm status`", partition.partition),
    })
}
