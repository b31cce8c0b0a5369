//! Writes the series that are computed at each scrape, in Prometheus's text format.
//!
//! These series bypass the registry (`base/metrics.rs`), which would keep those of deleted topics
//! and groups. They do not use the exporter's functions for formatting either. Those escape every
//! label again for each series, which takes several times the CPU. They also write the labels `a\`
//! and `a\\` alike, which would merge two groups.

use std::fmt::Write;

/// A metric: all the series that have one name.
#[derive(Clone, Copy)]
pub(super) struct Family<'a> {
    name: &'a str,
    kind: &'static str,
    help: &'static str,
}

pub(super) const fn gauge<'a>(name: &'a str, help: &'static str) -> Family<'a> {
    Family { name, kind: "gauge", help }
}

pub(super) const fn counter<'a>(name: &'a str, help: &'static str) -> Family<'a> {
    Family { name, kind: "counter", help }
}

/// A family, and how to get its value from a row. `None` omits the series.
pub(super) type Column<R> = (Family<'static>, fn(&R) -> Option<f64>);

/// Formatted labels. They are escaped once, and reused for each of a row's series.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Labels(String);

impl Labels {
    pub(super) fn of(name: &str, value: &str) -> Self {
        Self::default().and(name, value)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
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
        for (labels, value) in all {
            self.sample(family, &labels, value);
        }
    }

    pub(super) fn table<R>(&mut self, columns: &[Column<R>], rows: &[(Labels, R)]) {
        for &(family, value_of) in columns {
            self.head(family);
            for (labels, row) in rows {
                if let Some(value) = value_of(row) {
                    self.sample(family, labels, value);
                }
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
        // Nearly all values are integers, which format several times faster than floats.
        let _infallible = match value as i64 {
            whole if whole as f64 == value => writeln!(self.0, " {whole}"),
            _ => writeln!(self.0, " {value}"),
        };
    }
}
