//! The series of this broker's replicas: in total, by topic, and for each partition that it leads.

use std::sync::Arc;

use super::budget::{Detail, SeriesBudget};
use super::page::{Column, Labels, Page, counter, gauge};
use crate::base::types::Offset;
use crate::cluster::metadata::Topic;
use crate::partition::{Partition, Traffic, View};

struct TopicRow {
    traffic: Arc<Traffic>,
    size: u64,
}

const TOPIC: &[Column<TopicRow>] = &[
    (
        counter(
            "klamm_topic_produced_records_total",
            "Records appended as the leader. A retry counts once.",
        ),
        |row| Some(row.traffic.produced_records.get() as f64),
    ),
    (
        counter(
            "klamm_topic_produced_bytes_total",
            "Batch bytes appended as the leader, as they are stored.",
        ),
        |row| Some(row.traffic.produced_bytes.get() as f64),
    ),
    (
        counter("klamm_topic_fetched_records_total", "Records in the batches sent to consumers."),
        |row| Some(row.traffic.fetched_records.get() as f64),
    ),
    (counter("klamm_topic_fetched_bytes_total", "Batch bytes sent to consumers."), |row| {
        Some(row.traffic.fetched_bytes.get() as f64)
    }),
    (counter("klamm_topic_replicated_bytes_total", "Batch bytes sent to followers."), |row| {
        Some(row.traffic.replicated_bytes.get() as f64)
    }),
    (
        gauge("klamm_topic_size_bytes", "Batch bytes in this broker's replicas of the topic."),
        |row| Some(row.size as f64),
    ),
];

struct PartitionRow {
    log_start_offset: Offset,
    last_stable_offset: Offset,
    high_watermark: Offset,
    size: u64,
    replicas: usize,
    in_sync: usize,
}

const PARTITION: &[Column<PartitionRow>] = &[
    (gauge("klamm_partition_start_offset", "The first offset that can be read."), |row| {
        Some(row.log_start_offset.0 as f64)
    }),
    (gauge("klamm_partition_end_offset", "The high watermark."), |row| {
        Some(row.high_watermark.0 as f64)
    }),
    (
        gauge("klamm_partition_last_stable_offset", "Where `read_committed` consumers stop."),
        |row| Some(row.last_stable_offset.0 as f64),
    ),
    (gauge("klamm_partition_size_bytes", "Batch bytes in the leader's replica."), |row| {
        Some(row.size as f64)
    }),
    (gauge("klamm_partition_replicas", "Replicas, without those that a move is adding."), |row| {
        Some(row.replicas as f64)
    }),
    (gauge("klamm_partition_in_sync_replicas", "The size of the ISR."), |row| {
        Some(row.in_sync as f64)
    }),
];

fn replicas<'a>(view: &'a View, topic: &'a Topic) -> impl Iterator<Item = &'a Partition> {
    (0..topic.partitions.len() as i32).filter_map(|index| view.replica(topic, index).ok())
}

pub(super) fn write_broker(page: &mut Page, view: &View) {
    let all = || view.image.topics.values().flat_map(|topic| replicas(view, topic));
    let isr_counters = view.isr_counters;
    let series = [
        (gauge("klamm_broker_replicas", "Replicas that this broker serves."), all().count()),
        (
            gauge("klamm_broker_leaders", "Partitions that this broker leads."),
            all().filter(|replica| replica.as_leader().is_ok()).count(),
        ),
        (
            counter("klamm_leader_changes_total", "Times that this broker took over a partition."),
            isr_counters.leader_changes,
        ),
        (
            counter(
                "klamm_isr_shrinks_total",
                "Replicas that left the ISR of a partition that this broker leads.",
            ),
            isr_counters.isr_shrinks,
        ),
        (
            counter(
                "klamm_isr_expansions_total",
                "Replicas that joined the ISR of a partition that this broker leads.",
            ),
            isr_counters.isr_expansions,
        ),
    ];
    for (family, value) in series {
        page.one(family, value as f64);
    }
}

/// The topics that this broker has, or has had, a replica of.
pub(super) fn write_topics(page: &mut Page, view: &View, budget: &mut SeriesBudget) {
    let rows = view.traffic.iter().filter_map(|(id, traffic)| {
        let topic = view.image.topics.get(id)?;
        if !budget.take(Detail::Topic, TOPIC.len()) {
            return None;
        }
        let size = replicas(view, topic).map(Partition::size).sum();
        Some((Labels::of("topic", &topic.name), TopicRow { traffic: traffic.clone(), size }))
    });
    page.table(TOPIC, &rows.collect::<Vec<_>>());
}

/// A topic's partitions are shown all or not at all, so that no sum over them misleads.
pub(super) fn write_partitions(page: &mut Page, view: &View, budget: &mut SeriesBudget) {
    let mut rows = Vec::new();
    for topic in view.image.topics.values() {
        let led = topic.partitions_by_id().filter_map(|(id, state)| {
            Some((id.index, state, view.partition(topic, id.index).ok()?))
        });
        let led: Vec<_> = led.collect();
        if !budget.take(Detail::Partition, led.len() * PARTITION.len()) {
            continue;
        }
        let labels = Labels::of("topic", &topic.name);
        rows.extend(led.into_iter().filter_map(|(index, state, partition)| {
            let row = PartitionRow {
                log_start_offset: partition.log_start_offset(),
                last_stable_offset: partition.last_stable_offset(),
                high_watermark: partition.high_watermark().ok()?,
                size: partition.size(),
                replicas: state.replication_factor(),
                in_sync: state.isr.len(),
            };
            Some((labels.and("partition", &index.to_string()), row))
        }));
    }
    page.table(PARTITION, &rows);
}
