//! What this node knows of Raft, whether it leads or not.

use openraft::rt::WatchReceiver;

use super::Quorum;

pub(crate) struct RaftStatus {
    pub(crate) is_active: bool,
    pub(crate) term: u64,
    pub(crate) voters: usize,
    pub(crate) last_index: u64,
    pub(crate) applied_index: u64,
}

impl Quorum {
    pub(crate) fn status(&self) -> RaftStatus {
        let metrics = self.raft.metrics().borrow_watched().clone();
        RaftStatus {
            is_active: *self.is_active.borrow(),
            term: metrics.current_term,
            voters: metrics.membership_config.membership().voter_ids().count(),
            last_index: metrics.last_log_index.unwrap_or(0),
            applied_index: metrics.last_applied.map_or(0, |id| id.index),
        }
    }
}
