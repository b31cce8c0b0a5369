//! One node's Prometheus registry. Code registers a series once, and keeps its handle.
//!
//! A series stays registered for the life of the node. Series for things that come and go, such as
//! topics and groups, are computed at each scrape instead: see `server/http/metrics`.

use std::sync::Arc;

use metrics::{Counter, Gauge, Histogram, Key, Label, Level, Metadata, Recorder};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

const SECONDS_BUCKETS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];
const ORIGIN: Metadata<'static> = Metadata::new("klamm", Level::INFO, None);

type Labels<'a> = &'a [(&'static str, &'a str)];

#[derive(Clone)]
pub(crate) struct Metrics {
    recorder: Arc<PrometheusRecorder>,
}

impl Default for Metrics {
    fn default() -> Self {
        let builder = PrometheusBuilder::new().set_buckets(&SECONDS_BUCKETS);
        Self { recorder: Arc::new(builder.expect("the buckets are not empty").build_recorder()) }
    }
}

impl Metrics {
    pub(crate) fn counter(
        &self,
        name: &'static str,
        help: &'static str,
        labels: Labels,
    ) -> Counter {
        self.recorder.describe_counter(name.into(), None, help.into());
        self.recorder.register_counter(&key(name, labels), &ORIGIN)
    }

    pub(crate) fn gauge(&self, name: &'static str, help: &'static str, labels: Labels) -> Gauge {
        self.recorder.describe_gauge(name.into(), None, help.into());
        self.recorder.register_gauge(&key(name, labels), &ORIGIN)
    }

    /// A histogram of durations in seconds.
    pub(crate) fn timer(
        &self,
        name: &'static str,
        help: &'static str,
        labels: Labels,
    ) -> Histogram {
        self.recorder.describe_histogram(name.into(), None, help.into());
        self.recorder.register_histogram(&key(name, labels), &ORIGIN)
    }

    pub(crate) fn render(&self) -> String {
        self.recorder.handle().render()
    }

    /// Folds histogram samples into their buckets. Unless this runs often, they pile up.
    pub(crate) fn upkeep(&self) {
        self.recorder.handle().run_upkeep();
    }
}

fn key(name: &'static str, labels: Labels) -> Key {
    debug_assert!(name.starts_with("klamm_"));
    let labels = labels.iter().map(|&(label, value)| Label::new(label, value.to_owned()));
    Key::from_parts(name, labels.collect::<Vec<_>>())
}
