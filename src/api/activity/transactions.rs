//! Lists the open transactions that this broker coordinates, and those in the logs that it leads.

use std::time::Duration;

use super::MAX_ROWS;
use crate::api::Services;
use crate::base::internal_topics::TRANSACTIONS_TOPIC;
use crate::base::types::Timestamp;
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::txn;
use crate::partition::View;
use crate::protocol::activity::{CoordinatedTransaction, LoggedTransaction, Transactions};

/// The most partitions that the transactions of one coordinator may name together. If it has more,
/// it counts as not having answered.
const MAX_NAMED_PARTITIONS: usize = 20_000;

/// Leaves out the logs' transactions that are younger than `min_age`.
pub(super) async fn open(services: &Services, access: &Access, min_age: Duration) -> Transactions {
    let (view, now) = (services.partitions.view(), services.env.wall_clock());
    let coordinators =
        view.image.topic(TRANSACTIONS_TOPIC).map_or(0, |it| it.partitions.len() as u32);
    let logged = services.env.blocking(move || logged(&view, now, min_age)).await;
    let answers = services.transactions.look_at_all(coordinated).await;
    let answers = Vec::from_iter(answers.into_iter().flatten().flatten());
    let answered_coordinators = answers.len() as u32;
    let mut coordinated = answers.concat();
    for transaction in &mut coordinated {
        transaction.id.take_if(|id| !access.allows(Describe, Resource::transaction(id)));
    }
    Transactions { coordinated, answered_coordinators, coordinators, logged }
}

fn coordinated(
    transactions: &txn::Transactions,
    step: &txn::Step,
) -> Option<Vec<CoordinatedTransaction>> {
    let mut room = MAX_NAMED_PARTITIONS;
    let open = transactions.all().filter(|(_, transaction)| transaction.is_open());
    let described = open.map(|(id, transaction)| {
        let by_topic = transaction.partitions.iter();
        let names = by_topic
            .flat_map(|(topic, indexes)| indexes.iter().map(move |it| format!("{topic}-{it}")));
        let partitions = Vec::from_iter(names.take(room + 1));
        room = room.checked_sub(partitions.len())?;
        let age = transaction.started.map_or(0, |at| step.wall_clock.0.saturating_sub(at.0));
        Some(CoordinatedTransaction {
            id: Some(id.to_string()),
            producer_id: transaction.producer.id.0,
            state: transaction.state.name().to_owned(),
            age_ms: age.max(0) as u64,
            timeout_ms: transaction.timeout.as_millis() as u64,
            partitions,
        })
    });
    described.collect()
}

/// The oldest open transaction of each partition, which is the one that holds consumers up. This blocks.
fn logged(view: &View, now: Timestamp, min_age: Duration) -> Vec<LoggedTransaction> {
    // A mirror's transactions are its source's, and end there.
    let own = view.led_with_topics().filter(|(topic, ..)| !topic.is_read_only());
    let oldest = own.filter_map(|(topic, index, partition)| {
        let start = partition.last_stable_offset();
        if start >= partition.high_watermark().ok()? {
            return None;
        }
        let age_ms = partition.lag_of(start, now)?.millis;
        if age_ms < min_age.as_millis() as u64 {
            return None;
        }
        let producers = partition.producers().ok()?.into_iter();
        let open = producers.filter_map(|it| Some((it.open_since?, it)));
        let (since, writer) = open.min_by_key(|&(since, _)| since)?;
        Some(LoggedTransaction {
            topic: topic.name.to_string(),
            partition: index,
            producer_id: writer.producer.id.0,
            producer_epoch: writer.producer.epoch.into(),
            start_offset: since.0,
            age_ms,
            coordinator_epoch: writer.coordinator_epoch,
        })
    });
    let mut oldest = Vec::from_iter(oldest);
    oldest.sort_by_key(|it| std::cmp::Reverse(it.age_ms));
    oldest.truncate(MAX_ROWS);
    oldest
}
