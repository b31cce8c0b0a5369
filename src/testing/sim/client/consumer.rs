//! Readers of one partition: a consumer, and a poller of its latest offset.

use std::sync::atomic::Ordering;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{FetchRequest, ListOffsetsRequest};

use super::connection::Connection;
use super::{Client, Placement, topic_name};
use crate::base::types::Offset;
use crate::partition::Isolation;
use crate::protocol::batch::Batch;
use crate::testing::sim::history::{Event, Records, Value};

const LATEST: i64 = -1;

impl Client {
    /// Follows a partition at its leader or at a follower, and now and then seeks back.
    pub(in crate::testing::sim) async fn consume(self, mut partition: Placement) {
        let mut position = Offset(0);
        while self.consume_from_one(&partition, &mut position).await.is_none() {
            self.start_over(&mut partition).await;
        }
    }

    async fn consume_from_one(&self, partition: &Placement, position: &mut Offset) -> Option<()> {
        let mut connection = self.connect_to_replica(partition).await?;
        while self.rest().await {
            // Not always, so that a fetch also meets a start that has moved past it.
            if self.dice.one_in(2) {
                self.skip_trimmed(partition, position);
            }
            if self.dice.one_in(20) {
                let earlier = Offset(self.dice.roll(0..=position.0));
                self.fetch(&mut connection, partition, earlier).await?;
            }
            for _ in 0..3 {
                *position = self.fetch(&mut connection, partition, *position).await?.1;
            }
        }
        Some(())
    }

    /// `from` must not lie beyond what was read in the partition's epoch or an earlier one.
    pub(in crate::testing::sim) async fn fetch_batches(
        &self,
        connection: &mut Connection,
        partition: &Placement,
        from: Offset,
        isolation: Isolation,
    ) -> Option<(PartitionData, Vec<Batch>)> {
        let Placement { id, epoch, leader, .. } = *partition;
        let wanted = FetchPartition::default()
            .with_partition(id.index)
            .with_current_leader_epoch(epoch.0)
            .with_fetch_offset(from.0)
            .with_partition_max_bytes(if self.dice.one_in(8) { 500 } else { 1 << 20 });
        let topic = FetchTopic::default().with_topic_id(id.topic.0).with_partitions(vec![wanted]);
        let request = FetchRequest::default()
            .with_isolation_level((isolation == Isolation::ReadCommitted).into())
            .with_max_wait_ms(100)
            .with_min_bytes(1)
            .with_topics(vec![topic]);
        let mut answer = connection.call(&request).await?.responses.pop()?.partitions.pop()?;
        if answer.error_code == Code::OffsetOutOfRange.code() && leader == Some(connection.broker) {
            self.history.record(Event::OutOfRange { partition: id, offset: from });
        }
        let batches = Batch::from_fetch(answer.records.take().unwrap_or_default()).unwrap();
        (answer.error_code == 0).then_some((answer, batches))
    }

    /// Returns the records, and where to fetch next.
    pub(in crate::testing::sim) async fn fetch(
        &self,
        connection: &mut Connection,
        partition: &Placement,
        from: Offset,
    ) -> Option<(Records, Offset)> {
        let Placement { id, epoch, .. } = *partition;
        let (_, batches) =
            self.fetch_batches(connection, partition, from, Isolation::ReadUncommitted).await?;
        let records = records_of(&batches, from);
        if !records.is_empty() {
            self.history.record(Event::Read {
                partition: id,
                epoch,
                from,
                records: records.clone(),
            });
        }
        Some((records, position_after(&batches, from)))
    }

    pub(in crate::testing::sim) async fn poll_latest(self, mut partition: Placement) {
        while self.poll_one_leader(&partition).await.is_none() {
            self.start_over(&mut partition).await;
        }
    }

    async fn poll_one_leader(&self, partition: &Placement) -> Option<()> {
        let mut connection = self.connect_to_leader(partition).await?;
        loop {
            self.latest(&mut connection, partition).await?;
            if !self.rest().await {
                return Some(());
            }
        }
    }

    pub(in crate::testing::sim) async fn latest(
        &self,
        connection: &mut Connection,
        partition: &Placement,
    ) -> Option<Offset> {
        let (&Placement { id, epoch, .. }, asked) = (partition, self.history.len());
        let wanted = ListOffsetsPartition::default()
            .with_partition_index(id.index)
            .with_current_leader_epoch(epoch.0)
            .with_timestamp(LATEST);
        let topic = ListOffsetsTopic::default()
            .with_name(topic_name(&partition.topic))
            .with_partitions(vec![wanted]);
        let request =
            ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
        let response = connection.call(&request).await?;
        let answer = &response.topics[0].partitions[0];
        let offset = (answer.error_code == 0).then_some(Offset(answer.offset))?;
        self.history.record(Event::Latest { partition: id, epoch, offset, asked });
        Some(offset)
    }

    pub(in crate::testing::sim) async fn end_of(&self, mut partition: Placement) -> Offset {
        loop {
            if let Some(mut connection) = self.connect_to_leader(&partition).await
                && let Some(end) = self.latest(&mut connection, &partition).await
            {
                return end;
            }
            self.start_over(&mut partition).await;
        }
    }

    /// Reads a partition that nobody writes to any more. Returns its end.
    pub(in crate::testing::sim) async fn read_whole(&self, mut partition: Placement) -> Offset {
        loop {
            if let Some((records, end)) = self.try_to_read_whole(&partition).await {
                self.history.record(Event::FinalLog { partition: partition.id, records });
                return end;
            }
            self.start_over(&mut partition).await;
        }
    }

    async fn try_to_read_whole(&self, partition: &Placement) -> Option<(Records, Offset)> {
        let mut connection = self.connect_to_leader(partition).await?;
        let end = self.latest(&mut connection, partition).await?;
        let (mut records, mut position) = (Vec::new(), self.trimmed_before(partition.id));
        while position < end {
            let (more, next) = self.fetch(&mut connection, partition, position).await?;
            // A download may outlast a fetch.
            let may_wait = self.load.is_tiered.load(Ordering::Relaxed);
            position = Some(next).filter(|&next| next > position || may_wait)?;
            records.extend(more);
        }
        Some((records, position))
    }
}

pub(super) fn position_after(batches: &[Batch], from: Offset) -> Offset {
    batches.last().map_or(from, |last| last.header.last_offset().next())
}

/// Only the first batch may begin before `from`, and those records of it are dropped.
pub(in crate::testing::sim) fn records_of(batches: &[Batch], from: Offset) -> Records {
    let mut records = Vec::new();
    for (batch, place) in batches.iter().zip(0..).filter(|(batch, _)| !batch.header.is_control()) {
        assert!(batch.is_intact(), "a fetched batch is damaged");
        let visited = batch.for_each_record(|record| {
            let offset = batch.offset_of(&record);
            records.extend((offset >= from || place > 0).then(|| (offset, Value::of(&record))));
            Ok(())
        });
        visited.unwrap();
    }
    records
}
