//! The settings of groups and their offsets.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::ensure;

use super::setting::Values;

#[derive(Clone, Debug)]
pub(crate) struct GroupConfig {
    pub(crate) initial_rebalance_delay: Duration,
    pub(crate) session_timeouts: RangeInclusive<Duration>,
    pub(crate) max_members: usize,
    pub(crate) max_offset_metadata_bytes: usize,
}

impl GroupConfig {
    pub(super) fn new(values: &Values) -> anyhow::Result<Self> {
        let get = |name| values.get(name);
        let session_timeouts = get("group.min.session.timeout.ms").millis()
            ..=get("group.max.session.timeout.ms").millis();
        ensure!(
            !session_timeouts.is_empty(),
            "bad setting group.min.session.timeout.ms: it exceeds group.max.session.timeout.ms"
        );
        Ok(Self {
            initial_rebalance_delay: get("group.initial.rebalance.delay.ms").millis(),
            session_timeouts,
            max_members: get("group.max.size").number(),
            max_offset_metadata_bytes: get("offset.metadata.max.bytes").number(),
        })
    }
}
