//! Expires offsets that nobody reads any more, and groups that have nothing left (KIP-211, KIP-496).

use std::ops::Bound;
use std::time::Duration;

use tokio::time::Instant;

use super::classic::ClassicState;
use super::record::Record;
use super::{Committed, Group, GroupKind, Groups, Step};
use crate::base::types::Timestamp;

/// A sweep goes in slices, so that its batches stay small and requests are served in between.
const GROUPS_PER_STEP: usize = 1000;
const KEY_BYTES_PER_STEP: usize = 256 << 10;
const SWEEP_PAUSE: Duration = Duration::from_millis(10);

/// A sweep that is under way.
pub(super) struct Sweep {
    pub(super) due: Instant,
    /// The id of the next group.
    from: String,
}

impl Sweep {
    pub(super) fn from_the_start(now: Instant) -> Self {
        Self { due: now, from: String::new() }
    }
}

impl Groups {
    pub(super) fn continue_sweep(&mut self, step: &mut Step) {
        let Some(Sweep { from, .. }) = self.sweep.take_if(|sweep| sweep.due <= step.now) else {
            return;
        };
        let Some(now) = step.trusted_clock else { return };
        let mut key_bytes = 0;
        let rest = self.groups.range((Bound::Included(from), Bound::Unbounded));
        for (count, (id, group)) in rest.enumerate() {
            if count == GROUPS_PER_STEP || key_bytes >= KEY_BYTES_PER_STEP {
                self.sweep = Some(Sweep { due: step.now + SWEEP_PAUSE, from: id.clone() });
                return;
            }
            let expired = group.expired(now, self.config.offsets_retention);
            key_bytes += expired.len() * (id.len() + 64);
            step.records.extend(expired);
        }
    }
}

impl Group {
    fn expired(&self, now: Timestamp, retention: Duration) -> Vec<Record> {
        let emptied_at = match &self.kind {
            GroupKind::Consumer(group) => group.modern.emptied_at(),
            GroupKind::Classic(group) => match group.state {
                // Nothing expires while a member is joining, or during a rebalance.
                _ if !group.pending_members.is_empty() => return Vec::new(),
                ClassicState::PreparingRebalance { .. } | ClassicState::CompletingRebalance => {
                    return Vec::new();
                }
                ClassicState::Empty => group.stored_at,
                ClassicState::Stable => None,
            },
        };
        let is_old = |committed: &Committed| {
            let since = committed.time.max(emptied_at.unwrap_or(committed.time));
            let usual_end = Timestamp(since.0.saturating_add(retention.as_millis() as i64));
            committed.expires.unwrap_or(usual_end) <= now
        };
        // A tombstone would also void the offset that an open transaction is about to commit.
        let has_expired =
            |&(key, committed): &(_, _)| is_old(committed) && !self.pending_offsets.has(key);
        let old: Vec<_> = self.offsets.iter().filter(has_expired).collect();
        if old.len() == self.offsets.len() && !self.has_members() && self.pending_offsets.is_empty()
        {
            return self.tombstones();
        }
        let subscribed = if old.is_empty() { None } else { self.subscribed_topics() };
        let is_unread = |topic| subscribed.as_ref().is_some_and(|topics| !topics.contains(topic));
        let unread = old.into_iter().filter(|((topic, _), _)| is_unread(topic));
        unread.map(|(key, _)| self.offset_tombstone(key)).collect()
    }
}
