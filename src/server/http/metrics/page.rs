//! Writes Prometheus's text format, and keeps count of the series that are left.
//!
//! The registry's exporter cannot do this job: it drops no series, and it writes the labels `a\`
//! and `a\\` alike, which would make two groups one.

use std::fmt::Write;

#[derive(Clone, Copy)]
pub(super) struct Family {
    name: &'static str,
    kind: &'static str,
    help: &'static str,
}

pub(super) const fn gauge(name: &'static str, help: &'static str) -> Family {
    Family { name, kind: "gauge", help }
}

pub(super) const fn counter(name: &'static str, help: &'static str) -> Family {
    Family { name, kind: "counter", help }
}

/// A family, and its value for a row. `None` is for a value that is not known.
pub(super) type Column<R> = (Family, fn(&R) -> Option<f64>);

/// Written once, and used for each of a row's series.
#[derive(Clone, Default)]
pub(super) struct Labels(String);

impl Labels {
    pub(super) fn of(name: &str, value: &str) -> Self {
        Self::default().and(name, value)
    }

    pub(super) fn and(&self, name: &str, value: &str) -> Self {
        let mut text = String::with_capacity(self.0.len() + name.len() + value.len() + 4);
        text.extend([self.0.as_str(), if self.0.is_empty() { "" } else { "," }, name, "=\""]);
        for letter in value.chars() {
            match letter {
                '\\' | '"' => text.extend(['\\', letter]),
                '\n' => text.push_str("\\n"),
                _ => text.push(letter),
            }
        }
        text.push('"');
        Self(text)
    }
}

pub(super) struct Page(pub(super) String);

impl Page {
    pub(super) fn one(&mut self, family: Family, value: f64) {
        self.family(family, [(Labels::default(), value)]);
    }

    pub(super) fn family(&mut self, family: Family, all: impl IntoIterator<Item = (Labels, f64)>) {
        self.head(family);
        all.into_iter().for_each(|(labels, value)| self.sample(family, &labels, value));
    }

    pub(super) fn table<R>(&mut self, columns: &[Column<R>], rows: &[(Labels, R)]) {
        for &(family, value_of) in columns {
            self.head(family);
            for (labels, row) in rows {
                value_of(row).into_iter().for_each(|value| self.sample(family, labels, value));
            }
        }
    }

    fn head(&mut self, Family { name, kind, help }: Family) {
        self.0.extend(["# HELP ", name, " ", help, "\n# TYPE ", name, " ", kind, "\n"]);
    }

    fn sample(&mut self, family: Family, Labels(labels): &Labels, value: f64) {
        self.0.push_str(family.name);
        if !labels.is_empty() {
            self.0.extend(["{", labels, "}"]);
        }
        // Nearly all values are whole, and those are written several times faster.
        let _infallible = match value as i64 {
            whole if whole as f64 == value => writeln!(self.0, " {whole}"),
            _ => writeln!(self.0, " {value}"),
        };
    }
}

/// What a series is about, in the order in which the room is given out.
#[derive(Clone, Copy)]
pub(super) enum Detail {
    Topic,
    Group,
    Partition,
    GroupPartition,
}

/// The share of `metrics.max.series` that is still free.
pub(super) struct Room {
    left: usize,
    omitted: [usize; 4],
}

impl Room {
    pub(super) fn new(series: usize) -> Self {
        Self { left: series, omitted: [0; 4] }
    }

    /// Takes room for all of `series`, or counts them as left out.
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
        let details = ["topic", "group", "partition", "group_partition"].into_iter();
        page.family(
            gauge("klamm_scrape_omitted_series", "Series that this scrape had no room for."),
            details
                .zip(self.omitted)
                .map(|(name, count)| (Labels::of("detail", name), count as f64)),
        );
    }
}
