//! Producers: an idempotent one that retries until it is acknowledged, and one that never retries.

use std::collections::VecDeque;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest};
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::queue::DELIVER_AT;
use super::{Client, Placement};
use crate::base::env::Environment;
use crate::base::env::fake::{Dice, START};
use crate::base::types::{BrokerId, Offset, PartitionId, Timestamp};
use crate::protocol::batch::{Batch, BatchBuilder, Record};
use crate::testing::sim::history::{Event, Value};

const MOST_IN_FLIGHT: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::testing::sim) enum Acks {
    All,
    /// Only the leader answers for the write, so it is `binding` only in a run without faults.
    Leader {
        binding: bool,
    },
}

/// Writes to one partition.
pub(in crate::testing::sim) struct Producer {
    client: Client,
    partition: PartitionId,
    acks: Acks,
    /// The producer id, if it is idempotent.
    id: Option<i64>,
    /// Whether some of its records get a time of delivery.
    schedules: bool,
    next: Value,
    unanswered: VecDeque<(Vec<Value>, ProduceRequest)>,
    has_been_acknowledged: bool,
    has_had_time_refused: bool,
}

/// A tombstone has no value, so the number travels as the record's time and the producer in its
/// key.
impl Value {
    fn push_to(self, batch: &mut BatchBuilder, padding: usize, due: Option<Timestamp>) {
        let (producer, key) = self.key();
        let key = [producer.to_be_bytes(), key.to_be_bytes()].concat();
        let value = (!self.is_tombstone()).then(|| vec![7; padding]);
        let due = due.map(|time| time.0.to_string());
        let headers = Vec::from_iter(due.iter().map(|time| (DELIVER_AT, Some(time.as_bytes()))));
        let time = Timestamp(START.0 + i64::from(self.number));
        batch.push_with_headers(time, Some(&key), value.as_deref(), &headers);
    }

    /// Makes a batch of this value and the following ones, and moves past them.
    pub(super) fn take_batch(&mut self, count: u32, dice: &Dice) -> (Vec<Self>, Batch) {
        self.take_scheduled_batch(count, dice, || None)
    }

    fn take_scheduled_batch(
        &mut self,
        count: u32,
        dice: &Dice,
        due: impl Fn() -> Option<Timestamp>,
    ) -> (Vec<Self>, Batch) {
        let numbers = self.number..self.number + count;
        self.number = numbers.end;
        let values: Vec<_> = numbers.map(|number| Self { number, ..*self }).collect();
        let mut builder = BatchBuilder::default();
        values.iter().for_each(|value| value.push_to(&mut builder, dice.roll(0..200), due()));
        (values, builder.finish().unwrap())
    }

    pub(super) fn of(record: &Record<'_>) -> Self {
        let producer = u32::from_be_bytes(*record.key.unwrap().first_chunk().unwrap());
        Self { producer, number: (record.timestamp.0 - START.0) as u32 }
    }
}

/// The caller names the topic.
pub(super) fn topic_data(partition: PartitionId, batch: &Batch) -> TopicProduceData {
    let data = PartitionProduceData::default()
        .with_index(partition.index)
        .with_records(Some([&batch.header.0[..], &batch.body].concat().into()));
    TopicProduceData::default().with_partition_data(vec![data])
}

impl Producer {
    pub(in crate::testing::sim) fn plain(
        client: &Client,
        partition: PartitionId,
        acks: Acks,
    ) -> Self {
        let next = Value { producer: client.next_producer(), number: 0 };
        Self {
            client: client.clone(),
            partition,
            acks,
            id: None,
            schedules: false,
            next,
            unanswered: VecDeque::new(),
            has_been_acknowledged: false,
            has_had_time_refused: false,
        }
    }

    pub(in crate::testing::sim) async fn idempotent(
        client: &Client,
        partition: PartitionId,
    ) -> Self {
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        let id = client.retry(|| async {
            let response = client.ask(client.any_broker(), &request).await?;
            (response.error_code == 0).then_some(response.producer_id.0)
        });
        Self { id: Some(id.await), ..Self::plain(client, partition, Acks::All) }
    }

    pub(in crate::testing::sim) fn with_schedules(self, schedules: bool) -> Self {
        Self { schedules, ..self }
    }

    /// Makes a batch of `count` new values, to go with the next flush.
    pub(in crate::testing::sim) fn queue(&mut self, count: u32) -> &mut Self {
        let first = self.next;
        let (dice, now) = (&self.client.dice, self.client.process.wall_clock());
        let due =
            || (self.schedules && dice.one_in(2)).then(|| Timestamp(now.0 + dice.roll(0..4000)));
        let (values, mut batch) = self.next.take_scheduled_batch(count, dice, due);
        if let Some(id) = self.id {
            batch = batch.sent_by(id, 0, first.number as i32);
        }
        let topic = topic_data(self.partition, &batch).with_topic_id(self.partition.topic.0);
        let request = ProduceRequest::default()
            .with_acks(if self.acks == Acks::All { -1 } else { 1 })
            .with_timeout_ms(30_000)
            .with_topic_data(vec![topic]);
        let (partition, idempotent) = (self.partition, self.id.is_some());
        self.client.history.record(Event::Sent { partition, values: values.clone(), idempotent });
        self.unanswered.push_back((values, request));
        self
    }

    /// Sends all that is queued at once, and reads the answers up to the first failure. Only an
    /// idempotent producer keeps the rest for another try.
    pub(in crate::testing::sim) async fn flush(
        &mut self,
        connection: &mut Connection,
    ) -> Option<()> {
        let outcome = self.exchange(connection).await;
        if self.id.is_none() {
            self.unanswered.clear();
        }
        outcome
    }

    /// Like `flush`, on a connection of its own.
    pub(in crate::testing::sim) async fn flush_to(&mut self, broker: BrokerId) -> Option<()> {
        self.flush(&mut self.client.connect(broker).await?).await
    }

    async fn exchange(&mut self, connection: &mut Connection) -> Option<()> {
        for (_, request) in &self.unanswered {
            connection.send(request).await?;
        }
        while let Some((values, _)) = self.unanswered.front() {
            let response = connection.receive::<ProduceRequest>().await?;
            let answer = &response.responses[0].partition_responses[0];
            let history = &self.client.history;
            if let Some(error) = Code::try_from_code(answer.error_code) {
                tracing::debug!("{values:?} at broker {}: {error}", connection.broker);
                assert_eq!(answer.base_offset, -1, "a failed Produce names an offset");
                if error == Code::NotEnoughReplicas && self.id.is_none() {
                    history.record(Event::Refused { values: values.clone() });
                }
                // Real clients give a batch up if its time is refused, while this one waits for the
                // broker's clock. A new producer's next batch may then get in first, as in Kafka.
                self.has_had_time_refused |= error == Code::InvalidTimestamp;
                let may_be_overtaken = self.has_had_time_refused && !self.has_been_acknowledged;
                if error == Code::OutOfOrderSequenceNumber && may_be_overtaken {
                    self.unanswered.pop_front();
                }
                return None;
            }
            self.has_been_acknowledged = true;
            if self.acks != (Acks::Leader { binding: false }) {
                let records = (answer.base_offset..).map(Offset).zip(values.clone()).collect();
                history.record(Event::Acked { partition: self.partition, records });
            }
            self.unanswered.pop_front();
        }
        Some(())
    }

    /// Writes until the load ends and all is answered, or until the topic is `gone`.
    pub(in crate::testing::sim) async fn run(
        mut self,
        mut partition: Placement,
        gone: CancellationToken,
    ) {
        while gone.run_until_cancelled(self.session(&partition)).await == Some(None) {
            self.client.start_over(&mut partition).await;
        }
    }

    async fn session(&mut self, partition: &Placement) -> Option<()> {
        let mut connection = self.client.connect_to_leader(partition).await?;
        self.flush(&mut connection).await?;
        while self.client.rest().await {
            for _ in 0..self.client.dice.roll(1..=2) {
                for _ in 0..self.client.dice.roll(1..=MOST_IN_FLIGHT) {
                    self.queue(self.client.dice.roll(1..=3));
                }
                self.flush(&mut connection).await?;
            }
        }
        Some(())
    }
}
