//! Readers of what transactions have committed: records, and a group's offset.

use std::collections::BTreeSet;

use kafka_protocol::messages::fetch_response::AbortedTransaction;
use tokio::time::timeout;

use super::connection::Connection;
use super::consumer::position_after;
use super::group::fetch_committed;
use super::{Client, PATIENCE, Placement, TABLE, records_of};
use crate::base::types::{BrokerId, Offset};
use crate::partition::Isolation;
use crate::protocol::batch::{Batch, TransactionResult};
use crate::testing::sim::history::{Event, Records, Txn};

/// Drops aborted batches in the way that Kafka's consumers do.
fn without_aborted(batches: &[Batch], mut aborted: Vec<AbortedTransaction>) -> Vec<Batch> {
    let (mut kept, mut aborting) = (Vec::new(), BTreeSet::new());
    for batch in batches {
        let begun = aborted.extract_if(.., |it| it.first_offset <= batch.header.last_offset().0);
        aborting.extend(begun.map(|it| it.producer_id.0));
        let sender = if batch.header.is_transactional() { batch.header.producer() } else { None };
        match batch.marker() {
            Some(marker) if marker.result == TransactionResult::Abort => {
                aborting.remove(&marker.producer.id.0);
            }
            _ if sender.is_some_and(|sender| aborting.contains(&sender.id.0)) => {}
            _ => kept.push(batch.clone()),
        }
    }
    kept
}

impl Client {
    /// Returns the committed records, where to fetch next, and the high watermark.
    pub(in crate::testing::sim) async fn fetch_stable(
        &self,
        connection: &mut Connection,
        partition: &Placement,
        from: Offset,
    ) -> Option<(Records, Offset, Offset)> {
        let (answer, batches) =
            self.fetch_batches(connection, partition, from, Isolation::ReadCommitted).await?;
        let kept = without_aborted(&batches, answer.aborted_transactions.unwrap_or_default());
        let records = records_of(&kept, from);
        if !records.is_empty() {
            self.history.record(Event::ReadCommitted { records: records.clone() });
        }
        Some((records, position_after(&batches, from), Offset(answer.high_watermark)))
    }

    /// Follows a partition, and now and then seeks back, which may be into a transaction.
    pub(in crate::testing::sim) async fn consume_stable(self, mut partition: Placement) {
        let mut position = Offset(0);
        while self.consume_stable_from_one(&partition, &mut position).await.is_none() {
            self.start_over(&mut partition).await;
        }
    }

    async fn consume_stable_from_one(
        &self,
        partition: &Placement,
        position: &mut Offset,
    ) -> Option<()> {
        let mut connection = self.connect_to_replica(partition).await?;
        while self.rest().await {
            if self.dice.one_in(10) {
                *position = Offset(self.dice.roll(0..=position.0));
            }
            self.skip_trimmed(partition, position);
            for _ in 0..3 {
                *position = self.fetch_stable(&mut connection, partition, *position).await?.1;
            }
        }
        Some(())
    }

    /// Reads one replica up to its high watermark, which must reach `end`. It ends early if a late
    /// reassignment takes the replica away.
    pub(in crate::testing::sim) async fn read_whole_stable(
        &self,
        mut it: Placement,
        broker: BrokerId,
        end: Offset,
    ) {
        let (mut records, mut position) = (Vec::new(), self.trimmed_before(it.id));
        let mut read = async |it: &Placement| {
            let mut connection = self.connect(broker).await?;
            loop {
                let (more, next, committed) =
                    self.fetch_stable(&mut connection, it, position).await?;
                records.extend(more);
                position = next;
                if position >= committed.max(end) {
                    return Some(());
                }
            }
        };
        let read_all = timeout(PATIENCE, async {
            while read(&it).await.is_none() {
                self.start_over(&mut it).await;
                it.replicas.contains(&broker).then_some(())?;
            }
            Some(())
        });
        match read_all.await {
            Ok(Some(())) => {
                let is_compacted = it.topic == TABLE;
                self.history.record(Event::FinalView { partition: it.id, records, is_compacted });
            }
            Ok(None) => {}
            Err(_) => {
                self.history.record(Event::Stuck(format!("{} on {broker} at {position}", it.topic)))
            }
        }
    }

    /// Tries once.
    pub(super) async fn fetch_stable_offset(
        &self,
        group: &str,
        topic: &str,
        is_final: bool,
    ) -> Option<()> {
        let connection = &mut self.connect(self.find_coordinator().await).await?;
        let transaction =
            fetch_committed(connection, group, topic).await?.map(|it| Txn(it.0 as u32));
        self.history.record(Event::StableOffset { group: group.to_owned(), transaction, is_final });
        Some(())
    }

    /// For a healed cluster in which nobody writes any more.
    pub(in crate::testing::sim) async fn fetch_final_stable_offset(
        &self,
        group: &str,
        topic: &str,
    ) {
        let fetched = self.retry(|| self.fetch_stable_offset(group, topic, true));
        if timeout(PATIENCE, fetched).await.is_err() {
            self.history.record(Event::Stuck(format!("the offset of group {group}")));
        }
    }
}
