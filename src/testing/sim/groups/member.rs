//! A consumer that subscribes by a pattern, and sends every field in every heartbeat.

use std::sync::Arc;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, GroupId,
};
use kafka_protocol::protocol::StrBytes;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::ledger::Ledger;
use crate::base::env::fake::Dice;
use crate::base::types::{PartitionId, TopicId};
use crate::coordinator::group::{Partitions, by_topic};
use crate::testing::sim::client::Client;

const JOIN: i32 = 0;
const LEAVE: i32 = -1;

pub(super) struct Member {
    number: usize,
    client: Client,
    dice: Dice,
    ledger: Arc<Ledger>,
    epoch: i32,
    owned: Partitions,
}

impl Member {
    pub(super) fn new(number: usize, client: &Client, dice: &Dice, ledger: &Arc<Ledger>) -> Self {
        let (client, dice, ledger) = (client.clone(), dice.clone(), ledger.clone());
        Self { number, client, dice, ledger, epoch: JOIN, owned: Partitions::new() }
    }

    pub(super) async fn run(mut self, stop: CancellationToken) {
        while !stop.is_cancelled() {
            let reply = self.heartbeat().await;
            match Code::try_from_code(reply.error_code) {
                None => self.follow(reply).await,
                // Two lost replies in a row can cause this.
                Some(Code::FencedMemberEpoch) => {
                    self.epoch = JOIN;
                    self.own(Partitions::new());
                }
                Some(error) => return self.ledger.complain(self.number, format!("got {error:?}")),
            }
        }
        self.epoch = LEAVE;
        self.ledger.forget(self.number);
        self.heartbeat().await;
    }

    async fn follow(&mut self, reply: ConsumerGroupHeartbeatResponse) {
        if reply.member_epoch < self.epoch {
            let what = format!("went from epoch {} to {}", self.epoch, reply.member_epoch);
            self.ledger.complain(self.number, what);
        }
        self.epoch = reply.member_epoch;
        let topics = reply.assignment.expect("a full heartbeat gets one").topic_partitions;
        let assigned = Partitions::from_iter(topics.iter().flat_map(|each| {
            let topic = TopicId(each.topic_id);
            each.partitions.iter().map(move |&index| PartitionId { topic, index })
        }));
        // It takes partitions at once, and gives them up only just before its next heartbeat.
        self.own(&self.owned | &assigned);
        sleep(self.dice.millis(1..=reply.heartbeat_interval_ms as u64)).await;
        self.own(assigned);
    }

    fn own(&mut self, partitions: Partitions) {
        self.ledger.own(self.number, &partitions);
        self.owned = partitions;
    }

    /// Tries until a coordinator answers.
    async fn heartbeat(&self) -> ConsumerGroupHeartbeatResponse {
        let owned = by_topic(&self.owned).into_iter().map(|(topic, indexes)| {
            TopicPartitions::default().with_topic_id(topic.0).with_partitions(indexes)
        });
        // The offsets topic has one partition, so all groups have the same coordinator.
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(GroupId("consumers".into()))
            .with_member_id(StrBytes::from_string(self.number.to_string()))
            .with_member_epoch(self.epoch)
            .with_rebalance_timeout_ms(300_000)
            .with_subscribed_topic_regex(Some("[a-z]".into()))
            .with_topic_partitions(Some(owned.collect()));
        let elsewhere = [Code::NotCoordinator.code(), Code::CoordinatorNotAvailable.code()];
        loop {
            let reply = self.client.ask(self.client.find_coordinator().await, &request).await;
            match reply.filter(|reply| !elsewhere.contains(&reply.error_code)) {
                Some(reply) => return reply,
                None => sleep(self.dice.millis(1..300)).await,
            }
        }
    }
}
