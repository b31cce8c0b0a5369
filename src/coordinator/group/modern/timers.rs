//! The session timeout and the rebalance timeout of each member. A member that misses either is
//! removed. Neither is stored: both start again when a group is loaded.

use std::collections::BTreeMap;

use tokio::time::Instant;

/// The deadlines of a group's members, by member id.
#[derive(Default)]
pub(crate) struct MemberTimers(BTreeMap<String, Deadlines>);

struct Deadlines {
    session: Instant,
    /// Set while the coordinator waits for the member to take its next step in a rebalance.
    rebalance: Option<Instant>,
}

impl Deadlines {
    fn earliest(&self) -> Instant {
        self.rebalance.map_or(self.session, |rebalance| rebalance.min(self.session))
    }
}

impl MemberTimers {
    pub(crate) fn renew_session(&mut self, member_id: &str, deadline: Instant) {
        let new = Deadlines { session: deadline, rebalance: None };
        self.0.entry(member_id.to_owned()).or_insert(new).session = deadline;
    }

    /// A rebalance timer that is already running keeps its deadline.
    pub(crate) fn start_rebalance(&mut self, member_id: &str, deadline: Instant) {
        if let Some(deadlines) = self.0.get_mut(member_id) {
            deadlines.rebalance.get_or_insert(deadline);
        }
    }

    pub(crate) fn stop_rebalance(&mut self, member_id: &str) {
        if let Some(deadlines) = self.0.get_mut(member_id) {
            deadlines.rebalance = None;
        }
    }

    pub(crate) fn remove(&mut self, member_id: &str) {
        self.0.remove(member_id);
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.0.values().map(Deadlines::earliest).min()
    }

    /// The ids of the members that have missed a deadline.
    pub(crate) fn expired(&self, now: Instant) -> impl Iterator<Item = &String> {
        let expired = self.0.iter().filter(move |(_, deadlines)| deadlines.earliest() <= now);
        expired.map(|(member_id, _)| member_id)
    }
}
