//! The metrics of each API.

use metrics::Histogram;
use tokio::time::Instant;

use super::reply::error_name;
use super::table::Api;
use crate::base::metrics::Metrics;

pub(super) struct ApiMetrics {
    api: &'static str,
    durations: Histogram,
    metrics: Metrics,
}

impl ApiMetrics {
    pub(super) fn new(metrics: &Metrics, api: &Api) -> Self {
        let durations = metrics.timer(
            "klamm_request_duration_seconds",
            "From a request's arrival until its reply is ready, long polls included.",
            &[("api", api.name)],
        );
        Self { api: api.name, durations, metrics: metrics.clone() }
    }

    pub(super) fn record(&self, arrived: Instant, error: Option<i16>) {
        self.durations.record(arrived.elapsed());
        // Few of the pairs of API and error ever occur, so a series begins with its first error.
        if let Some(code) = error {
            let errors = self.metrics.counter(
                "klamm_request_errors_total",
                "Replies that carry an error, by the first that they carry.",
                &[("api", self.api), ("error", &error_name(code))],
            );
            errors.increment(1);
        }
    }
}
