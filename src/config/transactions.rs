//! The settings of transactions.

use std::time::Duration;

use super::setting::Values;

#[derive(Clone, Debug)]
pub(crate) struct TransactionConfig {
    pub(crate) max_timeout: Duration,
    pub(crate) id_expiry: Duration,
    pub(crate) expiry_check_interval: Duration,
    /// Whether a batch under the first protocol is checked with its coordinator.
    pub(crate) verifies_partitions: bool,
    pub(crate) log_partitions: i32,
    pub(crate) log_replicas: usize,
    pub(crate) log_min_isr: Option<String>,
}

impl TransactionConfig {
    pub(super) fn new(values: &Values) -> Self {
        let get = |name| values.get(name);
        Self {
            max_timeout: get("transaction.max.timeout.ms").millis(),
            id_expiry: get("transactional.id.expiration.ms").millis(),
            expiry_check_interval: get(
                "transaction.remove.expired.transaction.cleanup.interval.ms",
            )
            .millis(),
            verifies_partitions: get("transaction.partition.verification.enable").flag(),
            log_partitions: get("transaction.state.log.num.partitions").number(),
            log_replicas: get("transaction.state.log.replication.factor").number(),
            log_min_isr: get("transaction.state.log.min.isr").text().map(str::to_owned),
        }
    }
}
