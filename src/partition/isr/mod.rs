//! Tracks how far each follower has copied a partition that this broker leads.
//!
//! Invariant: the high watermark never passes a replica that the controller may count as in sync,
//! now or through a proposal that is still pending (KIP-497). This module proposes ISR changes;
//! only the controller makes them. It has no clock or I/O of its own.

#[cfg(test)]
mod tests;

use std::time::Duration;

use tokio::time::Instant;

use crate::base::env::Rule;
use crate::base::types::{BrokerId, Offset, PartitionId};
use crate::cluster::controller::IsrProposal;
use crate::cluster::metadata::PartitionState;
use crate::storage::CleanupOffsets;

pub(super) struct Isr {
    partition: PartitionId,
    /// As the controller has committed it.
    state: PartitionState,
    /// Where the log ended when this leader epoch began.
    epoch_start: Offset,
    /// Clients were told that the records before this are gone, so no new member may hold them.
    required_start: Offset,
    followers: Vec<Follower>,
    /// It stays, through any timeout, until the image shows a later partition epoch.
    pending: Option<IsrProposal>,
}

struct Follower {
    id: BrokerId,
    broker_epoch: u64,
    /// What it has stored. `None` until its first fetch in this leader epoch.
    end: Option<Offset>,
    marks: CleanupOffsets,
    /// Where our log ended at its last fetch.
    offered: Offset,
    /// It is outside the ISR but so close that the high watermark waits for it. Otherwise it could
    /// never catch up with a busy leader.
    is_joining: bool,
    /// Where our log ended at some time, which it must reach within the allowed lag.
    owed: (Offset, Instant),
}

/// A follower's fetch that has passed the check for divergence.
pub(super) struct Position {
    pub(super) broker: BrokerId,
    pub(super) broker_epoch: u64,
    pub(super) offset: Offset,
    pub(super) marks: CleanupOffsets,
    /// Whether the controller would let this replica into the ISR.
    pub(super) is_admissible: bool,
}

impl Isr {
    pub(super) fn new(
        partition: PartitionId,
        state: &PartitionState,
        epoch_start: Offset,
        now: Instant,
    ) -> Self {
        let mut isr = Self {
            partition,
            state: state.clone(),
            epoch_start,
            required_start: Offset(0),
            followers: Vec::new(),
            pending: None,
        };
        isr.update(state, now);
        isr
    }

    pub(super) fn update(&mut self, state: &PartitionState, now: Instant) {
        self.pending.take_if(|pending| pending.partition_epoch != state.partition_epoch);
        self.state.clone_from(state);
        for &id in state.replicas.iter().filter(|&&id| Some(id) != state.leader) {
            if self.follower(id).is_none() {
                let (offered, owed) = (Offset::MAX, (self.epoch_start, now));
                self.followers.push(Follower {
                    id,
                    broker_epoch: 0,
                    end: None,
                    marks: CleanupOffsets::default(),
                    offered,
                    is_joining: false,
                    owed,
                });
            }
        }
    }

    pub(super) fn pending(&self) -> Option<&IsrProposal> {
        self.pending.as_ref()
    }

    pub(super) fn is_below_minimum(&self) -> bool {
        self.state.isr.len() < self.state.min_isr
    }

    /// How far the high watermark may go. `None` holds it still, which keeps the replicas that
    /// have just left the ISR complete (KIP-966).
    pub(super) fn ceiling(&self) -> Option<Offset> {
        if self.is_below_minimum() && Rule::FreezeBelowMinIsr.holds() {
            return None;
        }
        Some(
            self.counted()
                .map(|follower| follower.end.unwrap_or_default())
                .min()
                .unwrap_or(Offset::MAX),
        )
    }

    /// The followers that are in the ISR, or may be soon.
    fn counted(&self) -> impl Iterator<Item = &Follower> {
        let is_proposed = |id: BrokerId| {
            self.pending.as_ref().is_some_and(|pending| pending.added.contains_key(&id.0))
        };
        self.followers.iter().filter(move |follower| {
            self.state.isr.contains(&follower.id)
                || follower.is_joining
                || (is_proposed(follower.id) && Rule::WaitForPendingIsr.holds())
        })
    }

    /// The lowest start among those.
    pub(super) fn followers_start(&self) -> Offset {
        self.counted().map(|follower| follower.marks.log_start_offset).min().unwrap_or(Offset::MAX)
    }

    pub(super) fn required_start(&self) -> Offset {
        self.required_start
    }

    pub(super) fn require_start(&mut self, start: Offset) {
        self.required_start = self.required_start.max(start);
    }

    /// How far every follower has compacted. One that is away holds this back: it has records that
    /// only the tombstones after that point can delete.
    pub(super) fn cleaned_everywhere(&self) -> Offset {
        let awaited = self.followers.iter().filter(|_| Rule::PurgeAfterEveryReplica.holds());
        awaited.map(|follower| follower.marks.first_dirty_offset).min().unwrap_or(Offset::MAX)
    }

    pub(super) fn is_replica(&self, broker: BrokerId) -> bool {
        self.follower(broker).is_some()
    }

    pub(super) fn is_in_sync(&self, broker: BrokerId) -> bool {
        self.state.isr.contains(&broker)
    }

    /// The followers in the ISR that have stored everything before `offset`.
    pub(super) fn holders(&self, offset: Offset) -> impl Iterator<Item = BrokerId> {
        let holders = self.followers.iter().filter(move |follower| follower.end >= Some(offset));
        holders.map(|follower| follower.id).filter(|&id| self.is_in_sync(id))
    }

    pub(super) fn note_fetch(&mut self, position: &Position, committed: Offset, end: Offset) {
        let is_outside = !self.is_in_sync(position.broker);
        let Some(follower) =
            self.followers.iter_mut().find(|follower| follower.id == position.broker)
        else {
            return;
        };
        // Until its broker restarts, a follower's log only grows. Anything less is a late request.
        if (position.broker_epoch, Some(position.offset)) < (follower.broker_epoch, follower.end) {
            return;
        }
        follower.broker_epoch = position.broker_epoch;
        (follower.end, follower.marks) = (Some(position.offset), position.marks);
        follower.is_joining = is_outside
            && position.is_admissible
            && position.marks.log_start_offset >= self.required_start
            && position.offset >= committed.min(follower.offered);
        follower.offered = end;
    }

    /// Proposes the followers that have caught up, and says whether there were any. `committed`
    /// must have been read after [`Self::ceiling`] took effect.
    pub(super) fn expand(&mut self, committed: Offset, now: Instant) -> bool {
        if self.pending.is_some() {
            return false;
        }
        // Our high watermark may lag the last leader's, but not by more than to this epoch's start.
        let needed = if Rule::JoinAtEpochStart.holds() {
            committed.max(self.epoch_start)
        } else {
            committed
        };
        let mut proposal = self.blank_proposal();
        for follower in &mut self.followers {
            if follower.is_joining
                && follower.end >= Some(needed)
                && !self.state.isr.contains(&follower.id)
            {
                proposal.added.insert(follower.id.0, follower.broker_epoch);
                (follower.is_joining, follower.owed) = (false, (needed, now));
            }
        }
        self.pending = Some(proposal).filter(|proposal| !proposal.added.is_empty());
        self.pending.is_some()
    }

    /// Proposes to drop the followers that have lacked a record for longer than `max_lag`. Call it
    /// several times within that span.
    pub(super) fn shrink(&mut self, end: Offset, max_lag: Duration, now: Instant) {
        let mut proposal = self.blank_proposal();
        for follower in &mut self.followers {
            // One that still fetches takes this up again at once.
            follower.is_joining = false;
            if follower.end >= Some(follower.owed.0) {
                follower.owed = (end, now);
            } else if now - follower.owed.1 > max_lag && self.state.isr.contains(&follower.id) {
                proposal.removed.push(follower.id.0);
            }
        }
        if self.pending.is_none() && !proposal.removed.is_empty() {
            self.pending = Some(proposal);
        }
    }

    fn blank_proposal(&self) -> IsrProposal {
        IsrProposal {
            partition: self.partition.into(),
            partition_epoch: self.state.partition_epoch,
            ..Default::default()
        }
    }

    fn follower(&self, id: BrokerId) -> Option<&Follower> {
        self.followers.iter().find(|follower| follower.id == id)
    }
}
