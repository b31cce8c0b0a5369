//! The series of each group: its state, and its lag by topic and by partition.

use super::lag::Readings;
use super::page::{Column, Detail, Labels, Page, Room, gauge};
use crate::group::{Census, GroupSummary};
use crate::metadata::Image;
use crate::partition::Lag;
use crate::types::{Offset, PartitionId};

/// Those of `GROUP`, and the state.
pub(super) const SERIES_PER_GROUP: usize = GROUP.len() + 1;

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

const PARTITION: &[Column<(Offset, Option<Lag>)>] = &[
    (
        gauge("klamm_group_partition_committed_offset", "The group's committed offset."),
        |(offset, _)| Some(offset.0 as f64),
    ),
    (
        gauge(
            "klamm_group_partition_lag_records",
            "From the committed offset to the high watermark.",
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

/// The groups that there is room for.
pub(super) struct GroupRows(Vec<GroupSummary>);

impl GroupRows {
    pub(super) fn choose(all: Vec<Census>, room: &mut Room) -> Self {
        let mut groups = Vec::new();
        for Census { shown, hidden, .. } in all {
            room.omit(
                Detail::Group,
                hidden.groups * SERIES_PER_GROUP + hidden.topics * TOPIC.len(),
            );
            room.omit(Detail::GroupPartition, hidden.offsets * PARTITION.len());
            groups.extend(shown);
        }
        // Abandoned groups pile up, and are the ones to leave out.
        groups.sort_by(|a, b| (a.members == 0, &a.id).cmp(&(b.members == 0, &b.id)));
        groups.retain(|group| {
            let fits =
                room.take(Detail::Group, SERIES_PER_GROUP + by_topic(group).count() * TOPIC.len());
            if !fits {
                room.omit(Detail::GroupPartition, group.offsets.len() * PARTITION.len());
            }
            fits
        });
        Self(groups)
    }

    pub(super) fn offsets(&self) -> impl Iterator<Item = (PartitionId, Offset)> {
        self.0.iter().flat_map(|group| group.offsets.iter().copied())
    }

    pub(super) fn write(self, page: &mut Page, image: &Image, readings: Readings, room: &mut Room) {
        let lags = readings.in_order(self.offsets().count());
        page.one(
            gauge("klamm_scrape_unmeasured_offsets", "Committed offsets whose lag no leader gave."),
            lags.iter().filter(|lag| lag.is_none()).count() as f64,
        );
        let groups: Vec<_> =
            self.0.into_iter().map(|group| (Labels::of("group", &group.id), group)).collect();
        let (mut topics, mut partitions, mut rest) = (Vec::new(), Vec::new(), &lags[..]);
        for (labels, group) in &groups {
            for offsets in by_topic(group) {
                let lags = rest.split_off(..offsets.len()).unwrap_or_default();
                let Some(topic) = image.topics.get(&offsets[0].0.topic) else { continue };
                let labels = labels.and("topic", &topic.name);
                if room.take(Detail::GroupPartition, offsets.len() * PARTITION.len()) {
                    partitions.extend(offsets.iter().zip(lags).map(|(&(id, offset), &lag)| {
                        (labels.and("partition", &id.index.to_string()), (offset, lag))
                    }));
                }
                topics.extend(total(lags).map(|total| (labels, total)));
            }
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

fn by_topic(group: &GroupSummary) -> impl Iterator<Item = &[(PartitionId, Offset)]> {
    group.offsets.chunk_by(|one, next| one.0.topic == next.0.topic)
}

/// `None` unless all are known, since a part of the lag would look like an improvement.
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
