//! The metrics that clients have pushed (KIP-714), as Prometheus series.
//!
//! Invariant: whatever a client sends, the page stays valid. Prometheus drops a whole scrape for one
//! bad name or one repeated label.

use std::collections::BTreeMap;
use std::sync::Arc;

use prost::Message;

use super::budget::{Detail, SeriesBudget};
use super::page::{Labels, Page, counter, gauge};
use crate::api::Report;
use crate::protocol::otlp::{MetricsData, Point};

const PREFIX: &str = "klamm_telemetry_";
/// Nearly every name begins with this, which would only make queries longer.
const KAFKA_PREFIX: &str = "org.apache.kafka.";
const HELP: &str = "Pushed by clients.";
/// Names and label values are cut off after this.
const MAX_CHARS: usize = 200;
const MAX_ATTRIBUTES: usize = 16;
/// The labels that say who pushed. An attribute cannot replace them.
const OWN_LABELS: [&str; 3] = ["client_id", "client_instance_id", "principal"];
/// Once the series take this much of the page, further clients are left out. Clients choose the
/// length of their series, so the number of series alone is no bound on memory.
const MAX_TEXT_BYTES: usize = 32 << 20;

/// The series of each metric, by their labels.
#[derive(Default)]
struct Families {
    by_name: BTreeMap<String, Series>,
    text_bytes: usize,
}

#[derive(Default)]
struct Series {
    /// Clients can disagree on the kind of a metric. It is a counter only if all say so.
    has_gauge: bool,
    values: BTreeMap<Labels, f64>,
}

pub(super) fn write(page: &mut Page, reports: &[Arc<Report>], budget: &mut SeriesBudget) {
    let mut families = Families::default();
    for report in reports {
        if report.payload.is_empty() || families.is_full() {
            budget.omit(Detail::Client, report.point_count);
        } else if budget.take(Detail::Client, report.point_count) {
            let instance_id = report.instance_id.to_string();
            let sender = [&report.client_id, &instance_id, &report.principal];
            let added = families.add(sender.map(String::as_str), &report.payload);
            budget.omit(Detail::Client, report.point_count - added);
        }
    }
    families.write(page);
}

impl Families {
    fn is_full(&self) -> bool {
        self.text_bytes >= MAX_TEXT_BYTES
    }

    /// `sender` has the values of [`OWN_LABELS`]. Returns how many points there was room for.
    fn add(&mut self, sender: [&str; 3], payload: &[u8]) -> usize {
        let own = OWN_LABELS.into_iter().zip(sender);
        let own = own.fold(Labels::default(), |labels, (name, value)| labels.and(name, value));
        // The handler has refused any payload that does not decode.
        let metrics = MetricsData::decode(payload).unwrap_or_default();
        let mut added = 0;
        for point in metrics.points() {
            if self.is_full() {
                break;
            }
            let name = point.name.strip_prefix(KAFKA_PREFIX).unwrap_or(point.name);
            let name = format!("{PREFIX}{}", identifier(name));
            let labels = with_attributes(own.clone(), &point);
            self.text_bytes += name.len() + labels.len();
            let series = self.by_name.entry(name).or_default();
            series.has_gauge |= !point.is_counter;
            series.values.insert(labels, point.value);
            added += 1;
        }
        added
    }

    fn write(self, page: &mut Page) {
        for (name, series) in self.by_name {
            let kind = if series.has_gauge { gauge } else { counter };
            page.family(kind(&name, HELP), series.values);
        }
    }
}

fn with_attributes(labels: Labels, point: &Point<'_>) -> Labels {
    let mut attributes = BTreeMap::new();
    for (name, value) in point.attributes(MAX_CHARS).take(MAX_ATTRIBUTES) {
        let name = identifier(name);
        // To Prometheus, an empty value is the same as no label.
        if name.starts_with(|first: char| first.is_ascii_alphabetic())
            && !value.is_empty()
            && !OWN_LABELS.contains(&name.as_str())
        {
            attributes.entry(name).or_insert(value);
        }
    }
    attributes.iter().fold(labels, |labels, (name, value)| labels.and(name, value))
}

fn identifier(text: &str) -> String {
    let allowed = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
    text.chars().take(MAX_CHARS).map(allowed).collect()
}

/// The page for one push, for the fuzz target.
#[cfg(test)]
pub(crate) fn page_of(payload: &[u8]) -> String {
    let mut families = Families::default();
    families.add(["client", "instance", "User:alice"], payload);
    let mut page = Page(String::new());
    families.write(&mut page);
    page.0
}
