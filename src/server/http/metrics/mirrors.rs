//! The series of each mirror. A broker counts the partitions that it leads, and a query sums them.

use super::page::{Column, Labels, Page, counter, gauge};
use crate::mirror::Figures;

const COLUMNS: &[Column<Figures>] = &[
    (gauge("klamm_mirror_partitions", "Read-only partitions that this broker leads."), |it| {
        Some(it.partitions as f64)
    }),
    (
        gauge(
            "klamm_mirror_stopped_partitions",
            "Partitions that this broker leads and cannot copy.",
        ),
        |it| Some(it.stopped_partitions as f64),
    ),
    (
        gauge("klamm_mirror_lag_records", "Offsets that the source has beyond these partitions."),
        |it| it.lag.map(|lag| lag as f64),
    ),
    (counter("klamm_mirror_fetched_bytes_total", "Batches fetched from the source."), |it| {
        Some(it.copied_bytes as f64)
    }),
    (gauge("klamm_mirror_paused", "1 while the mirror is paused."), |it| {
        Some(u8::from(it.is_paused).into())
    }),
    (
        gauge(
            "klamm_mirror_sync_problems",
            "Reasons why topics, settings or groups do not follow.",
        ),
        |it| it.sync_problems.map(|count| count as f64),
    ),
];

/// A cluster has few mirrors, so these take nothing from the budget of series.
pub(super) fn write(page: &mut Page, mirrors: Vec<Figures>) {
    let rows = mirrors.into_iter().map(|figures| (Labels::of("mirror", &figures.mirror), figures));
    page.table(COLUMNS, &Vec::from_iter(rows));
}
