//! A work queue: one partition, a share group of a few workers, and a dead-letter topic.

mod worker;

use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{
    DescribeShareGroupOffsetsRequest, GroupId, IncrementalAlterConfigsRequest,
    ShareGroupHeartbeatRequest,
};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::consumer::position_after;
use super::{Client, NewTopic, Placement, text, topic_name};
use crate::base::types::Offset;
use crate::partition::Isolation;
use crate::protocol::batch::Record;
use crate::testing::sim::history::{Event, QueueRules};

pub(in crate::testing::sim) const QUEUE: &str = "queue";
pub(in crate::testing::sim) const DEAD_LETTERS: &str = "dlq.queue";
pub(super) const DELIVER_AT: &[u8] = b"klamm.deliver.at";
const GROUP: &str = "workers";
const GROUP_RESOURCE: i8 = 32;
const JOIN: i32 = 0;

#[derive(Clone)]
pub(in crate::testing::sim) struct Queue {
    pub(in crate::testing::sim) partition: Placement,
    dead_letters: Placement,
    lock_duration: Duration,
    /// The group has had an assignment, so the share coordinator has its state.
    pub(in crate::testing::sim) assigned: CancellationToken,
    drained: CancellationToken,
}

fn group_id() -> GroupId {
    GroupId(text(GROUP))
}

fn number_in_header(record: &Record<'_>, name: &[u8]) -> Option<i64> {
    let (_, value) = record.headers().find(|header| header.0 == name)?;
    Some(str::from_utf8(value?).unwrap().parse().unwrap())
}

impl Client {
    /// `topics` are [`QUEUE`] and [`DEAD_LETTERS`].
    pub(in crate::testing::sim) async fn create_queue(
        &self,
        topics: &[NewTopic; 2],
        are_leaders_fixed: bool,
    ) -> Queue {
        let rules = QueueRules {
            delivery_limit: self.dice.pick(&[2, 3, 5]),
            lock_duration: Duration::from_secs(self.dice.pick(&[1, 2])),
            backoff: Duration::from_millis(self.dice.pick(&[0, 20, 200])),
            are_leaders_fixed,
        };
        // The settings come first, so that a broker that knows the topic has them too.
        self.configure_group(rules).await;
        let partition = self.create(&topics[0], &[]).await;
        let dead_letters = self.create(&topics[1], &[]).await;
        self.history.record(Event::Queue { partition: partition.id, rules });
        let (assigned, drained) = Default::default();
        Queue { partition, dead_letters, lock_duration: rules.lock_duration, assigned, drained }
    }

    async fn configure_group(&self, rules: QueueRules) {
        let settings = [
            ("share.auto.offset.reset", "earliest".to_owned()),
            ("share.delivery.count.limit", rules.delivery_limit.to_string()),
            ("share.record.lock.duration.ms", rules.lock_duration.as_millis().to_string()),
            ("share.partition.max.record.locks", "100".to_owned()),
            ("share.retry.backoff.ms", rules.backoff.as_millis().to_string()),
            ("share.scheduled.delivery.enable", "true".to_owned()),
            ("errors.deadletterqueue.topic.name", DEAD_LETTERS.to_owned()),
            ("errors.deadletterqueue.copy.record.enable", self.dice.one_in(2).to_string()),
        ];
        let settings = settings.map(|(name, value)| {
            AlterableConfig::default().with_name(text(name)).with_value(Some(text(&value)))
        });
        let resource = AlterConfigsResource::default()
            .with_resource_type(GROUP_RESOURCE)
            .with_resource_name(text(GROUP))
            .with_configs(settings.into());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        self.retry(|| async {
            let response = self.ask(self.any_broker(), &request).await?;
            (response.responses[0].error_code == 0).then_some(())
        })
        .await;
    }

    /// Sends the heartbeats of one member, until the queue is drained.
    pub(in crate::testing::sim) async fn stay_in_group(self, queue: Queue) {
        let mut request = ShareGroupHeartbeatRequest::default()
            .with_group_id(group_id())
            .with_member_id(text(&self.next_producer().to_string()))
            .with_subscribed_topic_names(Some(vec![topic_name(QUEUE)]));
        while !queue.drained.is_cancelled() {
            let reply = self.ask(self.find_coordinator().await, &request).await;
            match reply.as_ref().map(|reply| (reply, Code::try_from_code(reply.error_code))) {
                Some((reply, None)) => {
                    request.member_epoch = reply.member_epoch;
                    if reply.assignment.as_ref().is_some_and(|it| !it.topic_partitions.is_empty()) {
                        queue.assigned.cancel();
                    }
                    sleep(Duration::from_millis(reply.heartbeat_interval_ms as u64)).await;
                }
                Some((_, Some(Code::UnknownMemberId | Code::FencedMemberEpoch))) => {
                    request.member_epoch = JOIN;
                }
                _ => self.back_off().await,
            }
        }
    }

    /// Waits until the group calls every record finished, and then reads the dead letters. Nobody
    /// may write to the queue any more.
    pub(in crate::testing::sim) async fn drain(&self, queue: &Queue) {
        let end = self.end_of(queue.partition.clone()).await;
        self.retry(|| async { self.start_offset().await.filter(|&start| start >= end) }).await;
        queue.drained.cancel();
        let mut partition = queue.dead_letters.clone();
        loop {
            if let Some(offsets) = self.read_dead_letters(&partition).await {
                return self.history.record(Event::Drained { dead_letters: offsets });
            }
            self.start_over(&mut partition).await;
        }
    }

    async fn start_offset(&self) -> Option<Offset> {
        let group = DescribeShareGroupOffsetsRequestGroup::default()
            .with_group_id(group_id())
            .with_topics(None);
        let request = DescribeShareGroupOffsetsRequest::default().with_groups(vec![group]);
        let response = self.ask(self.find_coordinator().await, &request).await?;
        let answer = response.groups.first()?.topics.first()?.partitions.first()?;
        (answer.error_code == 0).then_some(Offset(answer.start_offset))
    }

    /// The offsets in the queue that the dead letters name.
    async fn read_dead_letters(&self, partition: &Placement) -> Option<Vec<Offset>> {
        // A deposed leader would answer with too few, and only a later epoch shows it up.
        let mut partition = partition.clone();
        for &broker in self.brokers.iter() {
            let told = self.topology(broker).await?.of(DEAD_LETTERS).next()?;
            if told.epoch >= partition.epoch {
                partition = told;
            }
        }
        let connection = &mut self.connect_to_leader(&partition).await?;
        let end = self.latest(connection, &partition).await?;
        let (mut offsets, mut position) = (Vec::new(), Offset(0));
        while position < end {
            let fetch =
                self.fetch_batches(connection, &partition, position, Isolation::ReadUncommitted);
            let (_, batches) = fetch.await?;
            position = Some(position_after(&batches, position)).filter(|&next| next > position)?;
            for batch in batches {
                let visited = batch.for_each_record(|record| {
                    offsets.extend(number_in_header(&record, b"__dlq.errors.offset").map(Offset));
                    Ok(())
                });
                visited.unwrap();
            }
        }
        Some(offsets)
    }
}
