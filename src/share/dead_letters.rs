//! Writes a dead letter for each record that is rejected or reaches the delivery limit (KIP-1191).
//!
//! Invariant: such a record is finished only once its dead letter is committed. If the topic cannot
//! take it, the record waits, where Kafka logs an error and drops it. A retry or a failover can write
//! a dead letter twice.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{CreateTopicsRequest, ProduceRequest};
use kafka_protocol::protocol::StrBytes;
use tokio::time::{sleep, timeout};

use super::driver::{Driver, Ending};
use super::led_partition;
use crate::base::env::when_testing_without;
use crate::base::types::{Offset, PartitionId, Producer};
use crate::cluster::metadata::{Image, Topic};
use crate::config::{DeliverySettings, takes_dead_letters};
use crate::partition::{Isolation, PartitionError, View};
use crate::protocol::batch::{Batch, BatchBuilder, HEADER_BYTES};
use crate::protocol::queues::TOPIC_ID_HEADER;
use crate::storage::AppendOrigin;

const MAX_LETTERS_PER_BATCH: usize = 500;
/// Limits the memory for one batch of dead letters, unless a single one is larger.
const MAX_BATCH_BYTES: usize = 1 << 20;
/// More than a dead letter needs for its lengths, numbers and the names of its headers.
const LETTER_OVERHEAD_BYTES: usize = 384;
const TOPIC_SETTING: &str = "errors.deadletterqueue.group.enable";
const CREATE_TOPICS_VERSION: i16 = 4;
const PRODUCE_VERSION: i16 = 13;
const PRODUCE_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_BACKOFF: Duration = Duration::from_secs(1);
// Kafka's texts, which applications may compare with.
const REJECTED: &str = "Offset rejected by client.";
const EXHAUSTED: &str = "Offset delivery count exceeded the threshold.";

/// A record's offset and its delivery count.
type DeadRecord = (Offset, i16);
/// The key and the value of each record, by offset.
type Copies = BTreeMap<Offset, [Option<Vec<u8>>; 2]>;

impl Driver<'_> {
    pub(super) async fn write_dead_letters(&self) -> Ending {
        let shared = self.shared;
        loop {
            let (records, settings) = shared
                .inspect(|it| (it.dead_records(MAX_LETTERS_PER_BATCH), it.settings.clone()))?;
            if records.is_empty() {
                shared.has_dead_records.notified().await;
                continue;
            }
            let mut written = self.try_write(&records, &settings).await;
            when_testing_without!(LetterBeforeGivingUp, {
                written = written.or(Ok(records.len()))
            });
            match written {
                Ok(count) => {
                    shared.update(|deliveries, _| {
                        records[..count].iter().for_each(|&(offset, _)| deliveries.archive(offset));
                    })?;
                    shared.must_store.notify_one();
                }
                Err(error) => {
                    if self.warnings.is_due() {
                        let reason = format!("{error:#}");
                        let group = &*shared.key.group;
                        tracing::warn!(
                            group,
                            reason,
                            "cannot write dead letters, so their records wait"
                        );
                    }
                    sleep(RETRY_BACKOFF).await;
                }
            }
        }
    }

    /// Returns how many of `records`, from the first on, need no dead letter any more.
    async fn try_write(
        &self,
        records: &[DeadRecord],
        settings: &DeliverySettings,
    ) -> anyhow::Result<usize> {
        let Some(name) = &settings.dead_letter_topic else { return Ok(records.len()) };
        // Otherwise the next leader could deliver a record that already has its dead letter.
        self.shared.clone().receipt()?.stored().await?;
        let view = self.all.partitions.view();
        let topic = self.destination(&view.image, name).await?;
        let dynamic = view.image.dynamic_settings(self.all.config.node_id);
        let max_bytes = self.all.config.for_topic(&topic.overrides, &dynamic).batch_rules.max_bytes;
        let (batch, count) = self.compose(&view.image, records, settings, max_bytes).await?;
        let index = self.shared.key.partition.index.checked_rem(topic.partitions.len() as i32);
        let id = PartitionId { topic: topic.id, index: index.unwrap_or(0) };
        let produced = timeout(PRODUCE_TIMEOUT, self.produce(&view, id, batch)).await;
        produced.with_context(|| format!("{name} has not answered"))?.context(name.clone())?;
        Ok(count)
    }

    /// Whoever may change a group's settings must not thereby get to write to any topic. So the
    /// topic has to agree.
    async fn destination<'a>(&self, image: &'a Image, name: &str) -> anyhow::Result<&'a Topic> {
        let prefix = &self.all.config.groups.share.dead_letter_prefix;
        ensure!(name.starts_with(prefix), "the name {name} does not begin with {prefix}");
        if image.topic(name).is_none() && self.all.config.groups.share.creates_dead_letter_topics {
            self.create_topic(image, name).await?;
        }
        let topic =
            image.topic(name).with_context(|| format!("there is no topic {name}; create it"))?;
        ensure!(takes_dead_letters(&topic.overrides), "set {TOPIC_SETTING}=true on {name}");
        Ok(topic)
    }

    /// Only the next attempt finds the topic in its image, so this one fails either way.
    async fn create_topic(&self, image: &Image, name: &str) -> anyhow::Result<()> {
        let setting = CreatableTopicConfig::default()
            .with_name(TOPIC_SETTING.into())
            .with_value(Some("true".into()));
        let topic = CreatableTopic::default()
            .with_name(StrBytes::from_string(name.to_owned()).into())
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_configs(vec![setting]);
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);
        let client = &self.all.states.broker_client;
        let response = client
            .call(
                image,
                self.all.config.node_id,
                (&request, CREATE_TOPICS_VERSION),
                PRODUCE_TIMEOUT,
            )
            .await?;
        match response.topics.first().and_then(|it| ResponseError::try_from_code(it.error_code)) {
            Some(error) => bail!("cannot create {name}: {error}"),
            None => bail!("{name} has only just been created"),
        }
    }

    /// One batch with the dead letters of the first of `records`, and how many those are.
    async fn compose(
        &self,
        image: &Image,
        records: &[DeadRecord],
        settings: &DeliverySettings,
        max_bytes: usize,
    ) -> anyhow::Result<(Batch, usize)> {
        let key = &self.shared.key;
        let source = image.topics.get(&key.partition.topic).context("the topic is deleted")?;
        let (copies, end) = match settings.copies_dead_letters {
            true => self.read_copies(records).await?,
            false => (Copies::new(), Offset::MAX),
        };
        let now = self.all.env.wall_clock();
        let bare_bytes = HEADER_BYTES + LETTER_OVERHEAD_BYTES + key.group.len() + source.name.len();
        let mut builder = BatchBuilder::default();
        let mut count = 0;
        for &(offset, delivery_count) in records.iter().take_while(|(offset, _)| *offset < end) {
            let bytes =
                |copy: &[Option<Vec<u8>>; 2]| copy.iter().flatten().map(Vec::len).sum::<usize>();
            // A record that is too large for the topic gets a dead letter without its copy.
            let copy = copies.get(&offset).filter(|copy| bare_bytes + bytes(copy) <= max_bytes);
            let size = builder.body_bytes() + bare_bytes + copy.map_or(0, bytes);
            if count > 0 && size > max_bytes.min(MAX_BATCH_BYTES) {
                break;
            }
            let cause =
                if delivery_count >= settings.delivery_limit { EXHAUSTED } else { REJECTED };
            let headers = [
                ("__dlq.errors.topic", source.name.to_string()),
                ("__dlq.errors.partition", key.partition.index.to_string()),
                ("__dlq.errors.offset", offset.to_string()),
                ("__dlq.errors.group", key.group.to_string()),
                ("__dlq.errors.delivery.count", delivery_count.to_string()),
                ("__dlq.errors.message", cause.to_owned()),
                (TOPIC_ID_HEADER, source.id.to_string()),
            ];
            let headers =
                headers.each_ref().map(|(name, text)| (name.as_bytes(), Some(text.as_bytes())));
            let [key, value] =
                copy.map_or([None, None], |copy| copy.each_ref().map(Option::as_deref));
            builder.push_with_headers(now, key, value, &headers);
            count += 1;
        }
        Ok((builder.finish().context("the record cannot be read yet")?, count))
    }

    /// Copies the first of `records`. Before the returned offset, any without a copy is no longer in
    /// the log.
    async fn read_copies(&self, records: &[DeadRecord]) -> anyhow::Result<(Copies, Offset)> {
        let partition = &self.shared.partition;
        let offsets = records[0].0..records[records.len() - 1].0.next();
        let limits = (MAX_BATCH_BYTES, usize::MAX);
        let read = match partition.read_range(offsets, Isolation::ReadUncommitted, limits).await {
            Err(PartitionError::OffsetOutOfRange) => {
                return Ok((Copies::new(), partition.log_start_offset()));
            }
            read => read?,
        };
        let mut copies = Copies::new();
        let mut bytes = 0;
        for (batch, _) in &read.batches {
            // Compressed batches can hold far more than was read.
            if bytes >= MAX_BATCH_BYTES {
                return Ok((copies, batch.header.base_offset()));
            }
            batch.for_each_record(|record| {
                let offset = batch.offset_of(&record);
                if records.binary_search_by_key(&offset, |&(offset, _)| offset).is_ok() {
                    let copy = [record.key, record.value];
                    bytes += copy.iter().flatten().map(|part| part.len()).sum::<usize>();
                    copies.insert(offset, copy.map(|part| part.map(<[u8]>::to_vec)));
                }
                Ok(())
            })?;
        }
        Ok((copies, read.end))
    }

    /// Appends with `acks=all`.
    async fn produce(&self, view: &View, id: PartitionId, batch: Batch) -> anyhow::Result<()> {
        let leader = view.image.partition(id).and_then(|state| state.leader);
        let leader = leader.context("the partition has no leader")?;
        if leader == self.all.config.node_id {
            let partition = led_partition(view, id)?;
            let batch = partition.admit(batch, self.all.env.wall_clock())?;
            partition.check_enough_replicas()?;
            let end = partition.append(batch, AppendOrigin::default(), None)?.end;
            return Ok(partition.await_high_watermark(end).await?);
        }
        let records = Some(batch.into_wire(Producer::NONE, -1));
        let data = PartitionProduceData::default().with_index(id.index).with_records(records);
        let topic =
            TopicProduceData::default().with_topic_id(id.topic.0).with_partition_data(vec![data]);
        let request = ProduceRequest::default()
            .with_acks(-1)
            .with_timeout_ms(PRODUCE_TIMEOUT.as_millis() as i32)
            .with_topic_data(vec![topic]);
        let client = &self.all.states.broker_client;
        let response =
            client.call(&view.image, leader, (&request, PRODUCE_VERSION), PRODUCE_TIMEOUT).await?;
        let mut results = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        let code = results.next().context("the reply is empty")?.error_code;
        ResponseError::try_from_code(code).map_or(Ok(()), |error| Err(error.into()))
    }
}
