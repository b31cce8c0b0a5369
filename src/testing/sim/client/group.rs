//! Commits a group's offset and fetches it back.
//!
//! Neither reply names the coordinator's epoch. Asking the same broker for Metadata before and
//! after a call tells it, unless it changed in between.

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{
    FindCoordinatorRequest, GroupId, OffsetCommitRequest, OffsetFetchRequest,
};

use super::connection::Connection;
use super::{Client, Placement, text, topic_name};
use crate::base::internal_topics::OFFSETS_TOPIC;
use crate::base::types::{BrokerId, LeaderEpoch, Offset};
use crate::testing::sim::history::{Event, LAST_EPOCH};

const GROUP: &str = "group";

impl Client {
    /// The first call creates the offsets topic.
    pub(in crate::testing::sim) async fn find_coordinator(&self) -> BrokerId {
        self.find_coordinator_of_kind(0).await
    }

    /// Each internal topic has one partition, so any key will do.
    pub(super) async fn find_coordinator_of_kind(&self, kind: i8) -> BrokerId {
        let request = FindCoordinatorRequest::default().with_key(text(GROUP)).with_key_type(kind);
        self.retry(|| async {
            let response = self.ask(self.any_broker(), &request).await?;
            (response.error_code == 0).then_some(BrokerId(response.node_id.0))
        })
        .await
    }

    /// Commits ever higher offsets for the first partition of `topic`.
    pub(in crate::testing::sim) async fn commit_offsets(self, topic: &str) {
        let mut last = Offset(0);
        while self.commit_at_one_coordinator(topic, &mut last).await.is_none() {
            self.back_off().await;
        }
    }

    async fn commit_at_one_coordinator(&self, topic: &str, last: &mut Offset) -> Option<()> {
        let connection = &mut self.connect(self.find_coordinator().await).await?;
        let epoch = coordinator_epoch(connection).await?;
        loop {
            let asked = self.history.len();
            let offset = fetch_committed(connection, GROUP, topic).await?;
            coordinator_epoch(connection).await.filter(|&now| now == epoch)?;
            self.history.record(Event::CommitFetched { offset, epoch, asked });
            if !self.rest().await {
                return Some(());
            }
            *last = last.next();
            commit(connection, topic, *last).await?;
            let known = coordinator_epoch(connection).await.filter(|&now| now == epoch);
            let epoch = known.unwrap_or(LAST_EPOCH);
            self.history.record(Event::Committed { offset: *last, epoch });
            known?;
        }
    }

    /// Keeps committing the partition's latest offset, as a consumer that keeps up would.
    pub(in crate::testing::sim) async fn commit_positions(self, partition: Placement) {
        while self.rest().await {
            let end = self.end_of(partition.clone()).await;
            if let Some(mut connection) = self.connect(self.find_coordinator().await).await {
                commit(&mut connection, &partition.topic, end).await;
            }
        }
    }

    pub(in crate::testing::sim) async fn committed(&self, topic: &str) -> Option<Offset> {
        self.retry(|| async {
            let connection = &mut self.connect(self.find_coordinator().await).await?;
            fetch_committed(connection, GROUP, topic).await
        })
        .await
    }

    /// For a healed cluster, in which no coordinator is out of date.
    pub(in crate::testing::sim) async fn fetch_final_commit(&self, topic: &str) {
        let asked = self.history.len();
        let offset = self.committed(topic).await;
        self.history.record(Event::CommitFetched { offset, epoch: LAST_EPOCH, asked });
    }
}

/// `None` unless the broker takes itself for the coordinator. The offsets topic has one partition.
async fn coordinator_epoch(connection: &mut Connection) -> Option<LeaderEpoch> {
    let partition = connection.topology().await?.of(OFFSETS_TOPIC).next()?;
    (partition.leader == Some(connection.broker)).then_some(partition.epoch)
}

async fn commit(connection: &mut Connection, topic: &str, offset: Offset) -> Option<()> {
    let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset.0);
    let topic = OffsetCommitRequestTopic::default()
        .with_name(topic_name(topic))
        .with_partitions(vec![partition]);
    let request =
        OffsetCommitRequest::default().with_group_id(GroupId(text(GROUP))).with_topics(vec![topic]);
    (connection.call(&request).await?.topics[0].partitions[0].error_code == 0).then_some(())
}

/// Fails while a transaction may change the offset.
pub(super) async fn fetch_committed(
    connection: &mut Connection,
    group: &str,
    topic: &str,
) -> Option<Option<Offset>> {
    let topic = OffsetFetchRequestTopic::default()
        .with_name(topic_name(topic))
        .with_partition_indexes(vec![0]);
    let request = OffsetFetchRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_require_stable(true)
        .with_topics(Some(vec![topic]));
    let response = connection.call(&request).await.filter(|response| response.error_code == 0)?;
    let answer = &response.topics[0].partitions[0];
    let offset = (answer.committed_offset >= 0).then_some(Offset(answer.committed_offset));
    (answer.error_code == 0).then_some(offset)
}
