//! A share consumer that accepts, releases, rejects, renews, falls silent and crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::share_acknowledge_request::{AcknowledgePartition, AcknowledgeTopic};
use kafka_protocol::messages::share_fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::share_fetch_response::PartitionData;
use kafka_protocol::messages::{
    ShareAcknowledgeRequest, ShareFetchRequest, share_acknowledge_request, share_fetch_request,
};
use tokio::time::sleep;

use super::{DELIVER_AT, Queue, group_id, number_in_header};
use crate::base::env::fake::START;
use crate::base::types::{BrokerId, Offset};
use crate::protocol::batch::Batch;
use crate::testing::sim::client::connection::Connection;
use crate::testing::sim::client::{Client, text};
use crate::testing::sim::history::{Delivery, Event, Value, Verdict};

/// The `share_acquire_mode` in which `max_records` is a hard limit.
const RECORD_LIMIT: i8 = 1;

/// One share session, on one connection. Each has a member id of its own, so that a late request
/// from an earlier connection cannot take or end a lock in its name.
pub(in crate::testing::sim) struct Session<'a> {
    client: &'a Client,
    queue: &'a Queue,
    connection: Connection,
    member: u32,
    epoch: i32,
    held: BTreeSet<Offset>,
}

impl Client {
    /// Works until the queue is drained.
    pub(in crate::testing::sim) async fn work(self, mut queue: Queue) {
        queue.assigned.cancelled().await;
        while !queue.drained.is_cancelled() {
            if let Some(mut connection) = self.connect_to_leader(&queue.partition).await {
                // The longer one outlasts the broker's wait for the share coordinator.
                connection.request_timeout = Duration::from_secs(self.dice.pick(&[2, 7]));
                let mut session = Session::new(&self, &queue, connection);
                session.run().await;
                self.history.record(Event::Left { member: session.member });
            }
            self.start_over(&mut queue.partition).await;
        }
    }

    /// For a written scenario.
    pub(in crate::testing::sim) async fn open_session<'a>(
        &'a self,
        queue: &'a Queue,
        broker: BrokerId,
    ) -> Option<Session<'a>> {
        Some(Session::new(self, queue, self.connect(broker).await?))
    }
}

impl<'a> Session<'a> {
    fn new(client: &'a Client, queue: &'a Queue, connection: Connection) -> Self {
        let (member, held) = (client.next_producer(), BTreeSet::new());
        Self { client, queue, connection, member, epoch: 0, held }
    }

    pub(in crate::testing::sim) async fn fetch_one(&mut self) -> Option<()> {
        let limits = ShareFetchRequest::default().with_min_bytes(1).with_max_records(1);
        self.fetch(limits.with_share_acquire_mode(RECORD_LIMIT)).await
    }

    /// Fetches one record, and then acknowledges it.
    pub(in crate::testing::sim) async fn settle_one(&mut self, verdict: Verdict) -> Option<()> {
        self.fetch_one().await?;
        self.acknowledge(self.held.iter().map(|&offset| (offset, verdict)).collect(), false).await
    }

    async fn run(&mut self) -> Option<()> {
        let Client { dice, load, .. } = self.client;
        while !self.queue.drained.is_cancelled() {
            if !self.held.is_empty() && dice.one_in(3) {
                let may_renew = dice.one_in(2);
                self.acknowledge(self.decide(may_renew), may_renew).await?;
            } else {
                let limits = ShareFetchRequest::default()
                    .with_min_bytes(dice.pick(&[1, 1, 1, 1, 1, 1, 1, 600]))
                    .with_max_bytes(dice.pick(&[500, 1 << 20, 1 << 20]))
                    .with_max_records(dice.pick(&[2, 10, 500]))
                    .with_share_acquire_mode(dice.pick(&[0, RECORD_LIMIT]));
                self.fetch(limits).await?;
            }
            if load.done.is_cancelled() {
                continue;
            }
            match dice.roll(0..20) {
                0..15 if self.held.is_empty() => drop(self.client.rest().await),
                0 => return None,
                1 | 2 => sleep(self.queue.lock_duration * dice.roll(1..=6) / 3).await,
                _ => sleep(dice.millis(0..30)).await,
            }
        }
        Some(())
    }

    /// Decides on every record that is held.
    fn decide(&self, may_renew: bool) -> Vec<(Offset, Verdict)> {
        Vec::from_iter(self.held.iter().map(|&offset| match self.client.dice.roll(0..10) {
            0 => (offset, Verdict::Reject),
            1 | 2 => (offset, Verdict::Release),
            3..8 if may_renew => (offset, Verdict::Renew),
            _ => (offset, Verdict::Accept),
        }))
    }

    /// Returns the offsets and types for the request.
    fn announce(&mut self, verdicts: Vec<(Offset, Verdict)>) -> Vec<(i64, i8)> {
        let renewed = verdicts.iter().filter(|(_, verdict)| *verdict == Verdict::Renew);
        self.held = renewed.map(|&(offset, _)| offset).collect();
        let on_wire = verdicts.iter().map(|&(offset, verdict)| (offset.0, verdict as i8)).collect();
        if !verdicts.is_empty() {
            self.client.history.record(Event::Acknowledging { member: self.member, verdicts });
        }
        on_wire
    }

    /// Any other error leaves it open whether the acknowledgements count.
    fn note_answer(&mut self, code: i16) -> Option<()> {
        let is_confirmed = code == 0;
        if !is_confirmed && code != Code::InvalidRecordState.code() {
            return None;
        }
        self.client.history.record(Event::Answered { member: self.member, is_confirmed });
        self.held.retain(|_| is_confirmed);
        Some(())
    }

    async fn acknowledge(
        &mut self,
        verdicts: Vec<(Offset, Verdict)>,
        may_renew: bool,
    ) -> Option<()> {
        if verdicts.is_empty() {
            return Some(());
        }
        let id = self.queue.partition.id;
        let batches = self.announce(verdicts).into_iter().map(|(offset, kind)| {
            share_acknowledge_request::AcknowledgementBatch::default()
                .with_first_offset(offset)
                .with_last_offset(offset)
                .with_acknowledge_types(vec![kind])
        });
        let partition =
            AcknowledgePartition::default().with_acknowledgement_batches(batches.collect());
        let topic =
            AcknowledgeTopic::default().with_topic_id(id.topic.0).with_partitions(vec![partition]);
        let request = ShareAcknowledgeRequest::default()
            .with_group_id(Some(group_id()))
            .with_member_id(Some(text(&self.member.to_string())))
            .with_share_session_epoch(self.epoch)
            .with_is_renew_ack(may_renew)
            .with_topics(vec![topic]);
        self.epoch += 1;
        let response = self.connection.call(&request).await.filter(|it| it.error_code == 0)?;
        self.note_answer(response.responses[0].partitions[0].error_code)
    }

    async fn fetch(&mut self, limits: ShareFetchRequest) -> Option<()> {
        let (id, history) = (self.queue.partition.id, &self.client.history);
        let acknowledges = !self.held.is_empty();
        let batches = self.announce(self.decide(false)).into_iter().map(|(offset, kind)| {
            share_fetch_request::AcknowledgementBatch::default()
                .with_first_offset(offset)
                .with_last_offset(offset)
                .with_acknowledge_types(vec![kind])
        });
        let partition = FetchPartition::default().with_acknowledgement_batches(batches.collect());
        let topic =
            FetchTopic::default().with_topic_id(id.topic.0).with_partitions(vec![partition]);
        let request = limits
            .with_group_id(Some(group_id()))
            .with_member_id(Some(text(&self.member.to_string())))
            .with_share_session_epoch(self.epoch)
            .with_max_wait_ms(500)
            .with_topics(vec![topic]);
        self.epoch += 1;
        let asked = history.elapsed();
        let mut response = self.connection.call(&request).await.filter(|it| it.error_code == 0)?;
        let Some(answer) = response.responses.pop().and_then(|mut it| it.partitions.pop()) else {
            assert!(!acknowledges, "acknowledgements got no answer");
            return Some(());
        };
        let answered =
            if acknowledges { self.note_answer(answer.acknowledge_error_code) } else { Some(()) };
        self.take(&answer, asked);
        answered.filter(|()| answer.error_code == 0)
    }

    fn take(&mut self, answer: &PartitionData, asked: Duration) {
        let mut records = BTreeMap::new();
        for batch in Batch::from_fetch(answer.records.clone().unwrap_or_default()).unwrap() {
            assert!(batch.is_intact(), "a fetched batch is damaged");
            let visited = batch.for_each_record(|record| {
                let due = number_in_header(&record, DELIVER_AT).map_or(0, |time| time - START.0);
                let due = Duration::from_millis(due as u64);
                records.insert(batch.offset_of(&record), (Value::of(&record), due));
                Ok(())
            });
            visited.unwrap();
        }
        let (partition, member) = (self.queue.partition.id, self.member);
        for acquired in &answer.acquired_records {
            for offset in (acquired.first_offset..=acquired.last_offset).map(Offset) {
                let (value, due) = *records.get(&offset).expect("a locked record is in the reply");
                let delivery = Delivery { member, count: acquired.delivery_count, asked, due };
                self.client.history.record(Event::Delivered { partition, offset, value, delivery });
                self.held.insert(offset);
            }
        }
    }
}
