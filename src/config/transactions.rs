//! The settings of transactions.

use std::time::Duration;

use super::table::*;
use super::values::Values;

#[derive(Clone, Debug)]
pub(crate) struct TransactionConfig {
    pub(crate) max_timeout: Duration,
    pub(crate) id_expiry: Duration,
    pub(crate) expiry_check_interval: Duration,
    /// Whether a partition asks the coordinator before a producer on transaction version 1 opens a
    /// transaction there (KIP-890).
    pub(crate) verifies_partitions: bool,
    /// These three are the settings with which `__transaction_state` is created.
    pub(crate) log_partitions: i32,
    pub(crate) log_replicas: usize,
    pub(crate) log_min_isr: Option<String>,
}

impl TransactionConfig {
    pub(super) fn new(values: &Values) -> Self {
        Self {
            max_timeout: values.get(TRANSACTION_MAX_TIMEOUT_MS),
            id_expiry: values.get(TRANSACTIONAL_ID_EXPIRATION_MS),
            expiry_check_interval: values
                .get(TRANSACTION_REMOVE_EXPIRED_TRANSACTION_CLEANUP_INTERVAL_MS),
            verifies_partitions: values.get(TRANSACTION_PARTITION_VERIFICATION_ENABLE),
            log_partitions: values.get(TRANSACTION_STATE_LOG_NUM_PARTITIONS),
            log_replicas: values.get(TRANSACTION_STATE_LOG_REPLICATION_FACTOR),
            log_min_isr: values.get(TRANSACTION_STATE_LOG_MIN_ISR).map(|count| count.to_string()),
        }
    }
}
