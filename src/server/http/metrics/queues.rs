//! The series of each share group, by topic.
//!
//! Each partition is reported by its share coordinator, so its figures are known without any
//! consumer. The series of one group and topic may come from several brokers, and a query sums them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::budget::{Detail, SeriesBudget};
use super::page::{Column, Labels, Page, counter, gauge};
use crate::base::types::{Offset, PartitionId, TopicId};
use crate::cluster::metadata::Image;
use crate::coordinator::group::MAX_SHOWN_ID_BYTES;
use crate::coordinator::share::{ShareKey, Summary};
use crate::partition::lag_client::MeasuredLags;
use crate::protocol::queues::QueueCounts;

/// The unfinished records, and the age of the first in milliseconds. `None` unless every partition's
/// are known, since a partial sum would look like an improvement.
type Depth = Option<(u64, u64)>;

const DEPTH: &[Column<Depth>] = &[
    (gauge("klamm_queue_depth_records", "Records that the share group has yet to finish."), |it| {
        it.map(|(records, _)| records as f64)
    }),
    (
        gauge("klamm_queue_oldest_age_seconds", "The age of the first unfinished record, or 0."),
        |it| it.map(|(_, millis)| millis as f64 / 1000.0),
    ),
];

const DELIVERY: &[Column<QueueCounts>] = &[
    (gauge("klamm_queue_in_flight_records", "Records that are locked for a consumer."), |it| {
        Some(it.in_flight as f64)
    }),
    (gauge("klamm_queue_waiting_records", "Records in backoff, and scheduled ones."), |it| {
        Some(it.waiting as f64)
    }),
    (
        gauge(
            "klamm_queue_pending_dead_letters",
            "Records whose dead letters are yet to be written.",
        ),
        |it| Some(it.pending_dead_letters as f64),
    ),
    (
        counter("klamm_queue_redeliveries_total", "Records that came back for another delivery."),
        |it| Some(it.redeliveries as f64),
    ),
    (counter("klamm_queue_dead_letters_total", "Dead letters written."), |it| {
        Some(it.dead_letters as f64)
    }),
];

type ByTopic<T> = BTreeMap<(Arc<str>, TopicId), T>;

/// The share partitions that this broker coordinates, and that have a start offset.
pub(super) struct Queues(Vec<(ShareKey, Summary, Offset)>);

impl Queues {
    pub(super) fn new(all: Vec<(ShareKey, Summary)>) -> Self {
        Self(all.into_iter().filter_map(|(key, it)| Some((key, it, it.start_offset?))).collect())
    }

    pub(super) fn offsets(&self) -> impl Iterator<Item = (PartitionId, Offset)> {
        self.0.iter().map(|(key, _, start)| (key.partition, *start))
    }

    pub(super) fn write(
        self,
        page: &mut Page,
        image: &Image,
        lags: MeasuredLags,
        budget: &mut SeriesBudget,
    ) {
        let lags = lags.in_order(self.0.len());
        let mut depths = ByTopic::<Depth>::new();
        let mut deliveries = ByTopic::<QueueCounts>::new();
        for ((key, summary, _), lag) in self.0.into_iter().zip(lags) {
            let row = (key.group, key.partition.topic);
            *deliveries.entry(row.clone()).or_default() += summary.counts_in(image, key.partition);
            let total = depths.entry(row).or_insert(Some((0, 0)));
            *total = total.zip(lag).and_then(|((records, millis), lag)| {
                Some((records.saturating_add(summary.lag(lag.records)?), millis.max(lag.millis)))
            });
        }
        write_table(page, image, DEPTH, depths, budget);
        write_table(page, image, DELIVERY, deliveries, budget);
    }
}

fn write_table<R>(
    page: &mut Page,
    image: &Image,
    columns: &[Column<R>],
    rows: ByTopic<R>,
    budget: &mut SeriesBudget,
) {
    let mut shown = Vec::new();
    for ((group, topic), row) in rows {
        let Some(topic) = image.topics.get(&topic) else { continue };
        if group.len() > MAX_SHOWN_ID_BYTES {
            budget.omit(Detail::Group, columns.len());
        } else if budget.take(Detail::Group, columns.len()) {
            shown.push((Labels::of("group", &group).and("topic", &topic.name), row));
        }
    }
    page.table(columns, &shown);
}
