//! Writes records as an idempotent producer with `acks=all`, so that a retry adds no duplicate.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest};
use parking_lot::Mutex;
use serde::Serialize;

use super::outbox::{Outbox, SequencedBatch};
use super::topics::{Topic, leader_of};
use super::{Admin, Error, NewRecord, Result, check_code, wire};
use crate::base::types::{Producer, ProducerId};

/// A producer for one topic. After an error it must not be used again, since its sequence numbers
/// may then have a gap.
pub(crate) struct Writer<'a> {
    admin: &'a Admin,
    topic: Mutex<Topic>,
    pub(crate) outbox: Arc<Outbox>,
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
        Ok(Self { admin, topic: Mutex::new(topic), outbox: Arc::new(outbox), written: 0 })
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

    /// Sends what the outbox holds. Each partition has one batch in flight at a time, so that none is
    /// stored after one that was refused.
    pub(crate) async fn flush(&mut self) -> Result<Vec<Receipt>> {
        let mut queues = self.outbox.take();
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
