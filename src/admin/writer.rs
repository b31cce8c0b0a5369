//! Writes records as an idempotent producer with `acks=all`, so that a retry adds no duplicate.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest, ProduceResponse};
use parking_lot::Mutex;
use serde::Serialize;

use super::outbox::{Outbox, Queues};
use super::topics::{Topic, leader_of};
use super::{Admin, Error, NewRecord, Result, check_code, wire};
use crate::base::types::{Producer, ProducerId};

/// A leader recognises a retry of this many of a producer's latest batches in a partition.
const MAX_IN_FLIGHT: usize = 5;
/// A request ends at this size, so that the broker can store one while it receives the next.
const REQUEST_BYTES: usize = 512 << 10;

/// A producer for one topic. After an error it must not be used again, since its sequence numbers
/// may then have a gap.
pub(crate) struct Writer<'a> {
    admin: &'a Admin,
    topic: Mutex<Topic>,
    pub(crate) outbox: Arc<Outbox>,
    /// The partitions that have acknowledged a batch, and so refuse one that is out of sequence. Any other
    /// would take a batch although the one before it was refused.
    known_to: BTreeSet<i32>,
    is_throttled: bool,
    /// How many records have been acknowledged.
    pub(crate) written: u64,
}

/// Where a batch's first record is.
#[derive(Serialize)]
pub(crate) struct Receipt {
    pub(crate) partition: i32,
    pub(crate) offset: i64,
}

impl<'a> Writer<'a> {
    pub(crate) async fn open(admin: &'a Admin, topic: &str) -> Result<Self> {
        let topic = admin.topic(topic).await?;
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        let producer = admin.retry_any(&request, |reply| {
            check_code(reply.error_code, None)?;
            Ok(Producer { id: ProducerId(reply.producer_id.0), epoch: reply.producer_epoch })
        });
        let outbox = Outbox::new(admin.pool.env.clone(), producer.await?, topic.partitions.len());
        Ok(Self {
            admin,
            topic: Mutex::new(topic),
            outbox: Arc::new(outbox),
            known_to: BTreeSet::new(),
            is_throttled: false,
            written: 0,
        })
    }

    /// Makes batches as large as the topic's `max.message.bytes` allows, if the user may read that setting.
    pub(crate) async fn fit_batches_to_topic(&mut self) -> Result<()> {
        let name = self.topic.get_mut().name.clone();
        let names = [name.as_str()];
        let limits = self
            .admin
            .retry(|| self.admin.ask_for_topic_numbers(&names, "max.message.bytes"))
            .await?;
        if let Some(&limit) = limits.get(&name) {
            self.outbox.fit_batches_to(limit as usize);
        }
        Ok(())
    }

    /// Returns once all records are acknowledged.
    pub(crate) async fn write(&mut self, records: Vec<NewRecord>) -> Result<Vec<Receipt>> {
        for record in &records {
            self.topic.get_mut().require(record.partition.as_slice())?;
            self.outbox.push(record);
        }
        self.flush().await
    }

    /// Sends what the outbox holds.
    pub(crate) async fn flush(&mut self) -> Result<Vec<Receipt>> {
        let flight = Mutex::new(Flight { queues: self.outbox.take(), ..Flight::default() });
        let mut receipts = Vec::new();
        while !flight.lock().queues.is_empty() {
            let is_smooth = !self.is_throttled
                && flight.lock().queues.keys().all(|index| self.known_to.contains(index));
            let mut is_first_attempt = true;
            let outcome = self
                .admin
                .retry(|| self.send(&flight, std::mem::take(&mut is_first_attempt) && is_smooth))
                .await;
            let mut flight = flight.lock();
            self.is_throttled |= flight.is_throttled;
            for (receipt, count) in flight.done.drain(..) {
                self.written += count;
                self.known_to.insert(receipt.partition);
                receipts.push(receipt);
            }
            outcome?;
        }
        Ok(receipts)
    }

    /// Sends each partition's first batch once or, if `is_pipelined`, its first few.
    async fn send(&self, flight: &Mutex<Flight>, is_pipelined: bool) -> Result<()> {
        let topic = self.topic.lock().clone();
        let mut outcome = Ok(());
        let mut by_leader: BTreeMap<i32, Vec<i32>> = BTreeMap::new();
        for it in
            topic.partitions.iter().filter(|it| flight.lock().queues.contains_key(&it.partition))
        {
            match leader_of(it) {
                Ok(leader) => by_leader.entry(leader).or_default().push(it.partition),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        let name = topic.name.as_str();
        let calls = by_leader.into_iter().map(|(leader, partitions)| async move {
            let parts = flight.lock().parts(&partitions, is_pipelined);
            let requests = Vec::from_iter(parts.into_iter().map(|partitions| {
                let data = TopicProduceData::default()
                    .with_name(wire(name))
                    .with_partition_data(partitions);
                ProduceRequest::default()
                    .with_acks(-1)
                    .with_timeout_ms(self.admin.timeout_ms())
                    .with_topic_data(vec![data])
            }));
            let replies = self.admin.call_each(leader, &requests).await?;
            flight.lock().settle(replies)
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

/// The batches of one [`Writer::flush`].
#[derive(Default)]
struct Flight {
    /// Those that are not acknowledged yet. No queue is empty.
    queues: Queues,
    /// The others, each with its number of records.
    done: Vec<(Receipt, u64)>,
    is_throttled: bool,
}

impl Flight {
    /// What goes into each request to the leader of `partitions`.
    fn parts(&self, partitions: &[i32], is_pipelined: bool) -> Vec<Vec<PartitionProduceData>> {
        let mut requests = Vec::new();
        for place in 0..if is_pipelined { MAX_IN_FLIGHT } else { 1 } {
            let (mut request, mut bytes) = (Vec::new(), 0);
            for &index in partitions {
                let Some(batch) = self.queues.get(&index).and_then(|queue| queue.get(place)) else {
                    continue;
                };
                request.push(
                    PartitionProduceData::default()
                        .with_index(index)
                        .with_records(Some(batch.bytes.clone())),
                );
                bytes += batch.bytes.len();
                if is_pipelined && bytes >= REQUEST_BYTES {
                    requests.push(std::mem::take(&mut request));
                    bytes = 0;
                }
            }
            requests.extend((!request.is_empty()).then_some(request));
        }
        requests
    }

    /// Once a batch has failed, the answers to its partition's later ones do not count.
    fn settle(&mut self, replies: Vec<ProduceResponse>) -> Result<()> {
        self.is_throttled |= replies.iter().any(|reply| reply.throttle_time_ms > 0);
        let (mut outcome, mut failed) = (Ok(()), BTreeSet::new());
        for it in replies
            .into_iter()
            .flat_map(|reply| reply.responses)
            .flat_map(|topic| topic.partition_responses)
        {
            let Some(queue) =
                self.queues.get_mut(&it.index).filter(|_| !failed.contains(&it.index))
            else {
                continue;
            };
            let reason =
                it.record_errors.first().and_then(|it| it.batch_index_error_message.as_ref());
            if let Err(error) = check_code(it.error_code, reason.or(it.error_message.as_ref())) {
                failed.insert(it.index);
                outcome = outcome.and(Err(error));
            } else if let Some(batch) = queue.pop_front() {
                self.done
                    .push((Receipt { partition: it.index, offset: it.base_offset }, batch.records));
            }
        }
        self.queues.retain(|_, queue| !queue.is_empty());
        outcome
    }
}
