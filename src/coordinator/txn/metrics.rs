//! The transaction coordinator's counters.

use metrics::Counter;

use crate::base::metrics::Metrics;

#[derive(Clone)]
pub(crate) struct TransactionMetrics {
    pub(super) committed: Counter,
    pub(super) aborted: Counter,
    pub(super) timeouts: Counter,
}

impl TransactionMetrics {
    pub(crate) fn new(metrics: &Metrics) -> Self {
        let ended = |outcome| {
            let help = "Transactions that this coordinator has decided.";
            metrics.counter("klamm_transactions_ended_total", help, &[("outcome", outcome)])
        };
        Self {
            committed: ended("commit"),
            aborted: ended("abort"),
            timeouts: metrics.counter(
                "klamm_transaction_timeouts_total",
                "Transactions aborted for outlasting their timeout.",
                &[],
            ),
        }
    }
}

/// Counters that record nothing.
impl Default for TransactionMetrics {
    fn default() -> Self {
        Self { committed: Counter::noop(), aborted: Counter::noop(), timeouts: Counter::noop() }
    }
}
