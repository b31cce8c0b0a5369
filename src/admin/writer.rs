//! Writes records as an idempotent producer with `acks=all`, so that a retry adds no duplicate.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use futures_util::future::join_all;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest};
use parking_lot::Mutex;
use serde::Serialize;

use super::topics::{Topic, leader_of};
use super::{Admin, Data, Error, NewRecord, Result, check_code, wire};
use crate::base::types::{Producer, ProducerId, Timestamp};
use crate::protocol::batch::{BatchBuilder, Codec, HEADER_BYTES};

/// Well below the usual `max.message.bytes`. A larger record gets a batch of its own.
const BATCH_BYTES: usize = 256 << 10;
/// The most that the framing of a record or a header takes.
const FRAMING_BYTES: usize = 24;

/// A producer for one topic. After an error it must not be used again, since its sequence numbers
/// may then have a gap.
pub(crate) struct Writer<'a> {
    admin: &'a Admin,
    topic: Mutex<Topic>,
    producer: Producer,
    /// The next sequence number of each partition.
    sequences: BTreeMap<i32, i32>,
    /// Chooses the partition for records without a key. It moves on with each call of `write`.
    sticky_partition: usize,
    /// The most that the records of one batch take.
    batch_bytes: usize,
    pub(crate) codec: Codec,
    /// How many records have been acknowledged.
    pub(crate) written: u64,
}

/// Where a batch's first record is.
#[derive(Serialize)]
pub(crate) struct Receipt {
    pub(crate) partition: i32,
    pub(crate) offset: i64,
}

/// A batch that has its sequence number, so that it can be sent any number of times.
#[derive(Clone)]
struct SequencedBatch {
    bytes: Bytes,
    records: u64,
}

impl<'a> Writer<'a> {
    pub(crate) async fn open(admin: &'a Admin, topic: &str) -> Result<Self> {
        let topic = Mutex::new(admin.topic(topic).await?);
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        let producer = admin.retry_any(&request, |reply| {
            check_code(reply.error_code, None)?;
            Ok(Producer { id: ProducerId(reply.producer_id.0), epoch: reply.producer_epoch })
        });
        let producer = producer.await?;
        let sticky_partition = usize::from(admin.pool.env.random() as u16);
        Ok(Self {
            admin,
            topic,
            producer,
            sequences: BTreeMap::new(),
            sticky_partition,
            batch_bytes: BATCH_BYTES,
            codec: Codec::None,
            written: 0,
        })
    }

    /// Keeps batches within the topic's `max.message.bytes`, if the user may read that setting.
    pub(crate) async fn fit_batches_to_topic(&mut self) -> Result<()> {
        let name = self.topic.get_mut().name.clone();
        let names = [name.as_str()];
        let limits = self
            .admin
            .retry(|| self.admin.ask_for_topic_numbers(&names, "max.message.bytes"))
            .await?;
        if let Some(&limit) = limits.get(&name) {
            self.batch_bytes = (limit as usize).saturating_sub(HEADER_BYTES).min(BATCH_BYTES);
        }
        Ok(())
    }

    /// Returns once all records are acknowledged. Each partition has one batch in flight at a time.
    pub(crate) async fn write(&mut self, records: Vec<NewRecord>) -> Result<Vec<Receipt>> {
        let mut queues = self.batches(records)?;
        let mut receipts = Vec::new();
        while !queues.is_empty() {
            let round =
                queues.iter_mut().filter_map(|(&index, queue)| Some((index, queue.pop_front()?)));
            let pending = Mutex::new(round.collect());
            let done = Mutex::default();
            queues.retain(|_, queue| !queue.is_empty());
            let outcome = self.admin.retry(|| self.send(&pending, &done)).await;
            for (receipt, count) in done.into_inner() {
                self.written += count;
                receipts.push(receipt);
            }
            outcome?;
        }
        Ok(receipts)
    }

    /// Each partition's batches, in the order in which they must be sent.
    fn batches(
        &mut self,
        records: Vec<NewRecord>,
    ) -> Result<BTreeMap<i32, VecDeque<SequencedBatch>>> {
        let partition_count = self.topic.get_mut().partitions.len().max(1);
        let now = self.admin.pool.env.wall_clock();
        self.sticky_partition += 1;
        let mut builders: BTreeMap<i32, Vec<BatchBuilder>> = BTreeMap::new();
        for record in records {
            let key = bytes(&record.key);
            let value = bytes(&record.value);
            let chosen = key.map_or(self.sticky_partition, hash) % partition_count;
            let index = record.partition.unwrap_or(chosen as i32);
            let headers: Vec<_> =
                record.headers.iter().map(|it| (&it.name.0[..], bytes(&it.value))).collect();
            let parts =
                headers.iter().flat_map(|&(name, value)| [Some(name), value]).chain([key, value]);
            let size: usize = parts.map(|part| part.map_or(0, <[u8]>::len) + FRAMING_BYTES).sum();
            // The record goes into its partition's last batch if it fits, and otherwise into a new
            // one.
            let batches = builders.entry(index).or_default();
            let mut batch =
                batches.pop_if(|it| it.body_bytes() + size <= self.batch_bytes).unwrap_or_default();
            let time = record.timestamp.map_or(now, Timestamp);
            batch.push_with_headers(time, key, value, &headers);
            batches.push(batch);
        }
        self.topic.get_mut().require(&Vec::from_iter(builders.keys().copied()))?;
        let mut queues: BTreeMap<_, VecDeque<_>> = BTreeMap::new();
        for (index, builders) in builders {
            let sequence = self.sequences.entry(index).or_default();
            for batch in builders.into_iter().filter_map(BatchBuilder::finish) {
                let count = batch.header.record_count();
                let batch =
                    if self.codec == Codec::None { batch } else { batch.compressed(self.codec) };
                let bytes = batch.into_wire(self.producer, *sequence);
                queues
                    .entry(index)
                    .or_default()
                    .push_back(SequencedBatch { bytes, records: count as u64 });
                *sequence = sequence.wrapping_add(count) & i32::MAX;
            }
        }
        Ok(queues)
    }

    /// Sends each pending batch once, and moves those that are acknowledged from `pending` to
    /// `done`.
    async fn send(
        &self,
        pending: &Mutex<BTreeMap<i32, SequencedBatch>>,
        done: &Mutex<Vec<(Receipt, u64)>>,
    ) -> Result<()> {
        let topic = self.topic.lock().clone();
        let mut outcome = Ok(());
        let mut by_leader: BTreeMap<i32, Vec<_>> = BTreeMap::new();
        for it in &topic.partitions {
            let Some(SequencedBatch { bytes, .. }) = pending.lock().get(&it.partition).cloned()
            else {
                continue;
            };
            let data =
                PartitionProduceData::default().with_index(it.partition).with_records(Some(bytes));
            match leader_of(it) {
                Ok(leader) => by_leader.entry(leader).or_default().push(data),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        let name = topic.name.as_str();
        let calls = by_leader.into_iter().map(|(leader, partitions)| async move {
            let data =
                TopicProduceData::default().with_name(wire(name)).with_partition_data(partitions);
            let request = ProduceRequest::default()
                .with_acks(-1)
                .with_timeout_ms(self.admin.timeout_ms())
                .with_topic_data(vec![data]);
            let mut outcome = Ok::<_, Error>(());
            let reply = self.admin.call(leader, &request).await?;
            for it in reply.responses.into_iter().flat_map(|topic| topic.partition_responses) {
                let reason =
                    it.record_errors.first().and_then(|it| it.batch_index_error_message.as_ref());
                outcome =
                    outcome.and(check_code(it.error_code, reason.or(it.error_message.as_ref())));
                if it.error_code == 0
                    && let Some(SequencedBatch { records, .. }) = pending.lock().remove(&it.index)
                {
                    let receipt = Receipt { partition: it.index, offset: it.base_offset };
                    done.lock().push((receipt, records));
                }
            }
            outcome
        });
        let outcome = join_all(calls).await.into_iter().fold(outcome, Result::and);
        // Leaders may have changed, so the retry needs fresh metadata.
        if outcome.as_ref().is_err_and(Error::is_retriable) {
            let fresh = self.admin.ask_for_topic(name).await?;
            if fresh.id != topic.id {
                return Err(Error::NotFound(format!("topic {name} has been deleted")));
            }
            *self.topic.lock() = fresh;
        }
        outcome
    }
}

fn bytes(data: &Option<Data>) -> Option<&[u8]> {
    data.as_ref().map(|data| &data.0[..])
}

/// The key hash of Kafka's Java client, so that both send a key to the same partition.
fn hash(key: &[u8]) -> usize {
    (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) as usize
}
