//! The series of each group: its state, and its lag by topic and by partition.

use std::collections::BTreeMap;

use super::budget::{Detail, SeriesBudget};
use super::page::{Column, Labels, Page, gauge};
use crate::base::types::{Offset, PartitionId};
use crate::cluster::metadata::Image;
use crate::coordinator::group::{GroupStatistics, GroupSummary};
use crate::partition::Lag;
use crate::partition::lag_client::MeasuredLags;

/// The series of `GROUP`, and `klamm_group_state`.
pub(super) const SERIES_PER_GROUP: usize = GROUP.len() + 1;
/// A bound, over all groups, on the partitions whose lag is measured without a committed offset.
/// One committed offset brings in all partitions of its topic, so the stored offsets are no bound.
const MAX_UNCOMMITTED_PARTITIONS: usize = 1_000_000;

/// A partition of one of a group's topics, and the offset that the group has committed for it.
type Position = (PartitionId, Option<Offset>);

const GROUP: &[Column<GroupSummary>] = &[
    (gauge("klamm_group_members", "Members of the group."), |group| Some(group.members as f64)),
    (
        gauge(
            "klamm_group_epoch",
            "The group's generation or epoch, which rises with each rebalance.",
        ),
        |group| Some(group.epoch.into()),
    ),
];

const TOPIC: &[Column<Lag>] = &[
    (
        gauge("klamm_group_lag_records", "The sum of the group's lag over the topic's partitions."),
        |lag| Some(lag.records as f64),
    ),
    (
        gauge(
            "klamm_group_lag_seconds",
            "The group's greatest lag in one of the topic's partitions.",
        ),
        |lag| Some(seconds(lag)),
    ),
];

const PARTITION: &[Column<(Option<Offset>, Option<Lag>)>] = &[
    (
        gauge("klamm_group_partition_committed_offset", "The group's committed offset."),
        |(offset, _)| offset.map(|offset| offset.0 as f64),
    ),
    (
        gauge(
            "klamm_group_partition_lag_records",
            "The offsets that the group has yet to read, up to the high watermark.",
        ),
        |(_, lag)| lag.map(|lag| lag.records as f64),
    ),
    (
        gauge(
            "klamm_group_partition_lag_seconds",
            "The age of the first record that is not committed, or 0.",
        ),
        |(_, lag)| lag.as_ref().map(seconds),
    ),
];

/// The groups that fit into the budget of series.
pub(super) struct GroupRows(Vec<Row>);

struct Row {
    group: GroupSummary,
    /// The positions in one topic are adjacent.
    positions: Vec<Position>,
}

impl GroupRows {
    pub(super) fn choose(
        all: Vec<GroupStatistics>,
        image: &Image,
        budget: &mut SeriesBudget,
    ) -> Self {
        let mut groups = Vec::new();
        for GroupStatistics { shown, hidden, .. } in all {
            budget.omit(
                Detail::Group,
                hidden.groups * SERIES_PER_GROUP + hidden.topics * TOPIC.len(),
            );
            budget.omit(Detail::GroupPartition, hidden.offsets * PARTITION.len());
            groups.extend(shown);
        }
        // Groups without members go last. Abandoned ones pile up, and are the best to leave out.
        groups.sort_by(|a, b| (a.members == 0, &a.id).cmp(&(b.members == 0, &b.id)));
        let mut rows = Vec::new();
        let mut uncommitted_left = MAX_UNCOMMITTED_PARTITIONS;
        for group in groups {
            let topics = group.topics.iter().filter_map(|id| image.topics.get(id));
            let partitions: usize = topics.clone().map(|topic| topic.partitions.len()).sum();
            let uncommitted = partitions.saturating_sub(group.offsets.len());
            let series = SERIES_PER_GROUP + group.topics.len() * TOPIC.len();
            if uncommitted > uncommitted_left {
                budget.omit(Detail::Group, series);
            } else if budget.take(Detail::Group, series) {
                uncommitted_left -= uncommitted;
                let committed: BTreeMap<_, _> = group.offsets.iter().copied().collect();
                let ids = topics.flat_map(|topic| topic.partitions_by_id());
                let positions = ids.map(|(id, _)| (id, committed.get(&id).copied())).collect();
                rows.push(Row { group, positions });
                continue;
            }
            budget.omit(Detail::GroupPartition, partition_series(partitions, uncommitted));
        }
        Self(rows)
    }

    /// The offset from which each lag is measured. Without a committed offset, that is the start.
    pub(super) fn offsets(&self) -> impl Iterator<Item = (PartitionId, Offset)> {
        let positions = self.0.iter().flat_map(|row| &row.positions);
        positions.map(|&(id, committed)| (id, committed.unwrap_or(Offset(0))))
    }

    pub(super) fn write(
        self,
        page: &mut Page,
        image: &Image,
        measured: MeasuredLags,
        budget: &mut SeriesBudget,
    ) {
        let lags = measured.in_order(self.offsets().count());
        page.one(
            gauge(
                "klamm_scrape_unmeasured_offsets",
                "Partitions of groups whose lag no leader gave.",
            ),
            lags.iter().filter(|lag| lag.is_none()).count() as f64,
        );
        let mut groups = Vec::new();
        let mut topics = Vec::new();
        let mut partitions = Vec::new();
        let mut rest = &lags[..];
        for Row { group, positions } in self.0 {
            let labels = Labels::of("group", &group.id);
            for positions in positions.chunk_by(|one, next| one.0.topic == next.0.topic) {
                let lags = rest.split_off(..positions.len()).unwrap_or_default();
                let Some(topic) = image.topics.get(&positions[0].0.topic) else { continue };
                let labels = labels.and("topic", &topic.name);
                let uncommitted = positions.iter().filter(|(_, offset)| offset.is_none()).count();
                let series = partition_series(positions.len(), uncommitted);
                if budget.take(Detail::GroupPartition, series) {
                    partitions.extend(positions.iter().zip(lags).map(|(&(id, offset), &lag)| {
                        (labels.and("partition", &id.index.to_string()), (offset, lag))
                    }));
                }
                topics.extend(total(lags).map(|total| (labels, total)));
            }
            groups.push((labels, group));
        }
        page.family(
            gauge("klamm_group_state", "1, with the group's protocol and present state as labels."),
            groups.iter().map(|(labels, group)| {
                (labels.and("protocol", group.protocol).and("state", group.state), 1.0)
            }),
        );
        page.table(GROUP, &groups);
        page.table(TOPIC, &topics);
        page.table(PARTITION, &partitions);
    }
}

/// A partition without a commit has no series for the committed offset.
fn partition_series(partitions: usize, uncommitted: usize) -> usize {
    partitions * PARTITION.len() - uncommitted
}

/// A topic's lag. `None` unless every partition's is known, since a partial sum would look like an
/// improvement.
fn total(lags: &[Option<Lag>]) -> Option<Lag> {
    lags.iter().try_fold(Lag::default(), |total, lag| {
        let Lag { records, millis, .. } = (*lag)?;
        let records = total.records.saturating_add(records);
        Some(Lag { records, millis: total.millis.max(millis), ..total })
    })
}

fn seconds(lag: &Lag) -> f64 {
    lag.millis as f64 / 1000.0
}
