//! Enforces `metrics.max.series`, and counts the series that a scrape leaves out.

use super::page::{Labels, Page, gauge};

/// What a series is about. The budget goes to these kinds in this order.
#[derive(Clone, Copy)]
pub(super) enum Detail {
    Topic,
    Group,
    Partition,
    GroupPartition,
    Client,
}

/// The part of `metrics.max.series` that one scrape has not used yet.
pub(super) struct SeriesBudget {
    left: usize,
    omitted: [usize; 5],
}

impl SeriesBudget {
    pub(super) fn new(series: usize) -> Self {
        Self { left: series, omitted: [0; 5] }
    }

    /// Reserves all of `series` and returns true, or counts all of them as omitted.
    pub(super) fn take(&mut self, detail: Detail, series: usize) -> bool {
        let fits = series <= self.left;
        if fits {
            self.left -= series;
        } else {
            self.omit(detail, series);
        }
        fits
    }

    pub(super) fn omit(&mut self, detail: Detail, series: usize) {
        self.omitted[detail as usize] += series;
    }

    pub(super) fn write(&self, page: &mut Page) {
        let details = ["topic", "group", "partition", "group_partition", "client"].into_iter();
        page.family(
            gauge("klamm_scrape_omitted_series", "Series that this scrape had no room for."),
            details
                .zip(self.omitted)
                .map(|(name, count)| (Labels::of("detail", name), count as f64)),
        );
    }
}
