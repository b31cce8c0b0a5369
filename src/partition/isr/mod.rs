//! Tracks how far each follower has copied a partition that this broker leads.
//!
//! Invariant: the high watermark never passes a replica that the controller may count as in sync,
//! now or through a proposal that is still pending (KIP-497). This module proposes ISR changes;
//! only the controller makes them. It has no clock or I/O of its own.

#[cfg(test)]
mod tests;

use std::time::Duration;

use tokio::time::Instant;

use crate::base::env::when_testing_without;
use crate::base::types::{BrokerId, Offset, PartitionId};
use crate::cluster::controller::IsrProposal;
use crate::cluster::metadata::PartitionState;
use crate::storage::CleanupOffsets;

/// What the leader of one partition knows about its followers, within one leader epoch.
pub(super) struct Isr {
    partition: PartitionId,
    /// The partition's state as the controller has committed it.
    state: PartitionState,
    /// Where the leader's log ended when this leader epoch began.
    epoch_start_offset: Offset,
    /// Clients were told that the records before this offset are deleted. A follower that still
    /// has them stays out of the ISR, since it would bring them back if it became the leader.
    required_log_start: Offset,
    followers: Vec<Follower>,
    /// The ISR change that the controller has been asked for. A request that timed out may still
    /// take effect, so the proposal stays until the image shows a later partition epoch.
    pending_proposal: Option<IsrProposal>,
}

struct Follower {
    id: BrokerId,
    broker_epoch: u64,
    /// The end of what the follower has stored. `None` until its first fetch in this leader epoch.
    log_end_offset: Option<Offset>,
    cleanup: CleanupOffsets,
    /// Where the leader's log ended at this follower's last fetch.
    leader_end_at_last_fetch: Offset,
    /// The follower is outside the ISR, but so close that the high watermark waits for it.
    /// Otherwise it could never catch up with the high watermark of a busy leader.
    is_joining: bool,
    catch_up_target: CatchUpTarget,
}

/// Where the leader's log ended at some time. A follower that has not reached that offset
/// `replica.lag.time.max.ms` later is out of sync.
struct CatchUpTarget {
    offset: Offset,
    set_at: Instant,
}

/// A follower's fetch that has passed the check for divergence.
pub(super) struct FollowerFetch {
    pub(super) broker: BrokerId,
    pub(super) broker_epoch: u64,
    /// The follower has stored everything before this offset.
    pub(super) fetch_offset: Offset,
    pub(super) cleanup: CleanupOffsets,
    /// Whether the controller would let this replica into the ISR.
    pub(super) is_isr_eligible: bool,
}

impl Isr {
    pub(super) fn new(
        partition: PartitionId,
        state: &PartitionState,
        epoch_start_offset: Offset,
        now: Instant,
    ) -> Self {
        let mut isr = Self {
            partition,
            state: state.clone(),
            epoch_start_offset,
            required_log_start: Offset(0),
            followers: Vec::new(),
            pending_proposal: None,
        };
        isr.update(state, now);
        isr
    }

    /// Takes in the partition's state from a new metadata image.
    pub(super) fn update(&mut self, state: &PartitionState, now: Instant) {
        if let Some(proposal) = &self.pending_proposal
            && proposal.partition_epoch != state.partition_epoch
        {
            self.pending_proposal = None;
        }
        self.state.clone_from(state);
        for &id in &state.replicas {
            if Some(id) == state.leader || self.is_follower(id) {
                continue;
            }
            self.followers.push(Follower {
                id,
                broker_epoch: 0,
                log_end_offset: None,
                cleanup: CleanupOffsets::default(),
                leader_end_at_last_fetch: Offset::MAX,
                is_joining: false,
                catch_up_target: CatchUpTarget { offset: self.epoch_start_offset, set_at: now },
            });
        }
    }

    pub(super) fn pending_proposal(&self) -> Option<&IsrProposal> {
        self.pending_proposal.as_ref()
    }

    pub(super) fn is_under_min_isr(&self) -> bool {
        self.state.isr.len() < self.state.min_isr
    }

    pub(super) fn is_follower(&self, broker: BrokerId) -> bool {
        self.followers.iter().any(|follower| follower.id == broker)
    }

    pub(super) fn is_in_sync(&self, broker: BrokerId) -> bool {
        self.state.isr.contains(&broker)
    }

    /// How far the high watermark may advance: the lowest log end offset among the followers that
    /// count.
    ///
    /// `None` freezes the high watermark while the ISR is below `min.insync.replicas`. The replicas
    /// that have just left the ISR then still have every committed record, and so remain eligible
    /// to lead (KIP-966).
    pub(super) fn high_watermark_limit(&self) -> Option<Offset> {
        let mut is_frozen = self.is_under_min_isr();
        when_testing_without!(FreezeBelowMinIsr, { is_frozen = false });
        if is_frozen {
            return None;
        }
        let ends = self.maximal_isr().map(|follower| follower.log_end_offset.unwrap_or_default());
        Some(ends.min().unwrap_or(Offset::MAX))
    }

    /// Whether the ISR is large enough, and each follower that counts has fetched from `offset` in
    /// this leader epoch.
    pub(super) fn has_every_follower_at(&self, offset: Offset) -> bool {
        !self.is_under_min_isr() && self.maximal_isr().all(|it| it.log_end_offset == Some(offset))
    }

    /// The followers that are in the ISR, or may be soon.
    fn maximal_isr(&self) -> impl Iterator<Item = &Follower> {
        self.followers.iter().filter(|follower| {
            self.is_in_sync(follower.id) || follower.is_joining || self.is_being_added(follower.id)
        })
    }

    fn is_being_added(&self, broker: BrokerId) -> bool {
        let Some(proposal) = &self.pending_proposal else { return false };
        let mut is_added = proposal.added.contains_key(&broker.0);
        when_testing_without!(WaitForPendingIsr, { is_added = false });
        is_added
    }

    /// The lowest log start offset among the followers that are in the ISR, or may be soon.
    pub(super) fn followers_log_start(&self) -> Offset {
        let starts = self.maximal_isr().map(|follower| follower.cleanup.log_start_offset);
        starts.min().unwrap_or(Offset::MAX)
    }

    pub(super) fn required_log_start(&self) -> Offset {
        self.required_log_start
    }

    /// From now on, a follower joins the ISR only if its log starts at `offset` or later.
    pub(super) fn require_log_start(&mut self, offset: Offset) {
        self.required_log_start = self.required_log_start.max(offset);
    }

    /// The offset up to which every follower has compacted its log, whether in sync or not.
    ///
    /// Tombstones after this offset must stay. A follower that is down still has old records, and
    /// needs those tombstones to delete them.
    pub(super) fn compacted_on_all_followers(&self) -> Offset {
        let offsets = self.followers.iter().map(|follower| follower.cleanup.first_dirty_offset);
        let mut lowest = offsets.min().unwrap_or(Offset::MAX);
        when_testing_without!(PurgeAfterEveryReplica, { lowest = Offset::MAX });
        lowest
    }

    /// The followers in the ISR that have stored everything before `offset`.
    pub(super) fn in_sync_followers_at(&self, offset: Offset) -> impl Iterator<Item = BrokerId> {
        self.followers
            .iter()
            .filter(move |follower| follower.log_end_offset >= Some(offset))
            .map(|follower| follower.id)
            .filter(|&id| self.is_in_sync(id))
    }

    /// Records how far a follower has come. The two offsets are those of the leader's log.
    pub(super) fn record_fetch(
        &mut self,
        fetch: &FollowerFetch,
        high_watermark: Offset,
        leader_end_offset: Offset,
    ) {
        let is_in_sync = self.is_in_sync(fetch.broker);
        let Some(follower) = self.followers.iter_mut().find(|it| it.id == fetch.broker) else {
            return;
        };
        // Until its broker restarts, a follower's log only grows. So a fetch with an older broker
        // epoch, or with the same epoch and a lower offset, was delayed on its way. A follower that
        // has missed tombstones does start over, but it was below the high watermark already.
        let known = (follower.broker_epoch, follower.log_end_offset);
        if (fetch.broker_epoch, Some(fetch.fetch_offset)) < known {
            return;
        }
        let is_close = fetch.fetch_offset >= high_watermark.min(follower.leader_end_at_last_fetch);
        follower.broker_epoch = fetch.broker_epoch;
        follower.log_end_offset = Some(fetch.fetch_offset);
        follower.cleanup = fetch.cleanup;
        follower.leader_end_at_last_fetch = leader_end_offset;
        follower.is_joining = !is_in_sync
            && is_close
            && fetch.is_isr_eligible
            && fetch.cleanup.log_start_offset >= self.required_log_start;
    }

    /// Proposes to add the followers that have caught up, and says whether there were any.
    ///
    /// `high_watermark` must have been read after [`Self::high_watermark_limit`] was applied to the
    /// log. Otherwise the real one could already be past a joining follower.
    pub(super) fn maybe_expand(&mut self, high_watermark: Offset, now: Instant) -> bool {
        if self.pending_proposal.is_some() {
            return false;
        }
        // A new leader's high watermark may be lower than the last leader's was. That one cannot
        // have passed the start of this epoch, so a follower must reach both offsets.
        let mut needed = high_watermark.max(self.epoch_start_offset);
        when_testing_without!(JoinAtEpochStart, { needed = high_watermark });

        let mut proposal = self.empty_proposal();
        for follower in &mut self.followers {
            if follower.is_joining
                && follower.log_end_offset >= Some(needed)
                && !self.state.isr.contains(&follower.id)
            {
                proposal.added.insert(follower.id.0, follower.broker_epoch);
                follower.is_joining = false;
                follower.catch_up_target = CatchUpTarget { offset: needed, set_at: now };
            }
        }
        if proposal.added.is_empty() {
            return false;
        }
        self.pending_proposal = Some(proposal);
        true
    }

    /// Proposes to remove the followers that have lacked a record for longer than `max_lag`. The
    /// lag is only sampled here, so call this several times within `max_lag`.
    pub(super) fn maybe_shrink(
        &mut self,
        leader_end_offset: Offset,
        max_lag: Duration,
        now: Instant,
    ) {
        let mut proposal = self.empty_proposal();
        for follower in &mut self.followers {
            // A joining follower that has stopped must not hold the high watermark back. One that
            // is alive sets the flag again with its next fetch.
            follower.is_joining = false;
            let target = &mut follower.catch_up_target;
            if follower.log_end_offset >= Some(target.offset) {
                *target = CatchUpTarget { offset: leader_end_offset, set_at: now };
            } else if now - target.set_at > max_lag && self.state.isr.contains(&follower.id) {
                proposal.removed.push(follower.id.0);
            }
        }
        if self.pending_proposal.is_none() && !proposal.removed.is_empty() {
            self.pending_proposal = Some(proposal);
        }
    }

    fn empty_proposal(&self) -> IsrProposal {
        IsrProposal {
            partition: self.partition.into(),
            partition_epoch: self.state.partition_epoch,
            ..Default::default()
        }
    }
}
