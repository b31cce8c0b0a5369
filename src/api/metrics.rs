//! The request metrics of each API: durations, and errors by name.

use kafka_protocol::ResponseError;
use metrics::Histogram;
use tokio::time::Instant;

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
        // Most pairs of API and error never occur, so a series is registered only at its first
        // error.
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

/// Kafka's name for an error, such as `NOT_LEADER_OR_FOLLOWER`. kafka-protocol has only the name of
/// its variant, `NotLeaderOrFollower`.
fn error_name(code: i16) -> String {
    let Some(error) = ResponseError::try_from_code(code) else { return String::new() };
    let mut name = String::new();
    for letter in format!("{error:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_have_kafkas_names() {
        assert_eq!(error_name(-1), "UNKNOWN_SERVER_ERROR");
        assert_eq!(error_name(6), "NOT_LEADER_OR_FOLLOWER");
        assert_eq!(error_name(56), "KAFKA_STORAGE_ERROR");
        assert_eq!(error_name(100), "UNKNOWN_TOPIC_ID");
        assert_eq!(error_name(136), "CONTROLLER_ID_NOT_REGISTERED");
    }
}
