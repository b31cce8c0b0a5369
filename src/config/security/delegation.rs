//! The settings of delegation tokens.

use std::time::Duration;

use super::Secret;
use super::table::*;
use crate::config::values::Values;

#[derive(Debug)]
pub(crate) struct DelegationConfig {
    /// `None` if tokens are disabled.
    pub(crate) key: Option<Secret>,
    pub(crate) max_lifetime: Duration,
    /// `delegation.token.expiry.time.ms`
    pub(crate) renewal_period: Duration,
    pub(crate) expiry_check_interval: Duration,
}

impl DelegationConfig {
    pub(super) fn new(values: &Values) -> Self {
        Self {
            key: values.get(DELEGATION_TOKEN_SECRET_KEY),
            max_lifetime: values.get(DELEGATION_TOKEN_MAX_LIFETIME_MS),
            renewal_period: values.get(DELEGATION_TOKEN_EXPIRY_TIME_MS),
            expiry_check_interval: values.get(DELEGATION_TOKEN_EXPIRY_CHECK_INTERVAL_MS),
        }
    }
}
