//! What a broker can ask of the share coordinator, for one share partition at a time.
//!
//! The group's coordinator initializes, deletes and summarizes state. The partition's leader reads
//! and writes it.

use super::{Progress, Record, ShareKey, ShareState, ShareStates, StateError, Step};
use crate::base::types::{LeaderEpoch, Offset, PartitionId};
use crate::cluster::metadata::Image;
use crate::protocol::queues::QueueCounts;

/// The most share partitions in one partition of `__share_group_state`.
const MAX_STATES: usize = 100_000;
/// A leader has at most 20,000 unfinished ranges, with finished ones between them.
const MAX_BATCHES: usize = 50_000;

pub(crate) trait Call: Send + Sized + 'static {
    type Output: Send + 'static;

    fn run(
        self,
        states: &ShareStates,
        step: &mut Step,
        key: ShareKey,
    ) -> Result<Self::Output, StateError>;
}

/// Creates the state, or replaces state of an earlier epoch.
pub(crate) struct Initialize {
    pub(crate) state_epoch: i32,
    pub(crate) start_offset: Option<Offset>,
}

/// Gives the state epoch and the progress, and fences earlier leaders.
pub(crate) struct Read {
    pub(crate) leader_epoch: LeaderEpoch,
}

pub(crate) struct Write {
    pub(crate) state_epoch: i32,
    pub(crate) leader_epoch: LeaderEpoch,
    pub(crate) progress: Progress,
}

pub(crate) struct Delete {
    /// State of a later epoch is kept.
    pub(crate) state_epoch: i32,
}

pub(crate) struct Summarize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Summary {
    pub(crate) state_epoch: i32,
    pub(crate) leader_epoch: LeaderEpoch,
    pub(crate) start_offset: Option<Offset>,
    pub(crate) complete_count: i32,
    pub(crate) counts: QueueCounts,
}

impl Summary {
    /// Locks end with their leader's epoch, though a next leader stores that only once it is asked
    /// for records.
    pub(crate) fn counts_in(&self, image: &Image, id: PartitionId) -> QueueCounts {
        let is_current = image.partition(id).is_some_and(|it| it.leader_epoch == self.leader_epoch);
        QueueCounts { in_flight: if is_current { self.counts.in_flight } else { 0 }, ..self.counts }
    }

    /// How many records are not finished, if the log has `from_start` from the start offset on.
    pub(crate) fn lag(&self, from_start: u64) -> Option<u64> {
        Some(from_start.saturating_sub(self.complete_count.try_into().ok()?))
    }
}

impl ShareState {
    pub(super) fn summary(&self) -> Summary {
        let Progress { start_offset, complete_count, .. } = self.progress;
        let Self { state_epoch, leader_epoch, .. } = *self;
        let counts = self.progress.checkpoint.unwrap_or_default().counts;
        Summary { state_epoch, leader_epoch, start_offset, complete_count, counts }
    }

    fn followed_by(&self, step: &Step, progress: Progress) -> Self {
        let snapshot_epoch = self.snapshot_epoch.wrapping_add(1);
        Self { snapshot_epoch, written: step.wall_clock, progress, ..*self }
    }
}

impl ShareStates {
    /// Checks what every call has: a partition, and perhaps epochs.
    fn find(
        &self,
        step: &Step,
        key: &ShareKey,
        epochs: &[i32],
    ) -> Result<Option<&ShareState>, StateError> {
        if key.partition.index < 0 || epochs.iter().any(|&epoch| epoch < 0) {
            return Err(StateError::Invalid);
        }
        step.image.partition(key.partition).ok_or(StateError::UnknownPartition)?;
        Ok(self.0.get(key))
    }
}

impl Call for Initialize {
    type Output = ();

    fn run(self, states: &ShareStates, step: &mut Step, key: ShareKey) -> Result<(), StateError> {
        let Self { state_epoch, start_offset } = self;
        let progress = Progress::starting_at(start_offset);
        let state = match states.find(step, &key, &[state_epoch])? {
            Some(old) if old.state_epoch > state_epoch => return Err(StateError::FencedState),
            // This repeats a call that has succeeded, and the group may have made progress since.
            Some(old) if old.state_epoch == state_epoch => return Ok(()),
            Some(old) => ShareState { state_epoch, ..old.followed_by(step, progress) },
            None if states.0.len() >= MAX_STATES => return Err(StateError::TooLarge),
            None => ShareState {
                snapshot_epoch: 0,
                state_epoch,
                leader_epoch: LeaderEpoch(0),
                created: step.wall_clock,
                written: step.wall_clock,
                progress,
            },
        };
        step.records.push(Record(key, Some(state)));
        Ok(())
    }
}

impl Call for Read {
    type Output = (i32, Progress);

    fn run(
        self,
        states: &ShareStates,
        step: &mut Step,
        key: ShareKey,
    ) -> Result<Self::Output, StateError> {
        let Self { leader_epoch } = self;
        let state = states.find(step, &key, &[leader_epoch.0])?.ok_or(StateError::Uninitialized)?;
        if leader_epoch < state.leader_epoch {
            return Err(StateError::FencedLeader);
        }
        if leader_epoch > state.leader_epoch {
            let next =
                ShareState { leader_epoch, ..state.followed_by(step, state.progress.clone()) };
            step.records.push(Record(key, Some(next)));
        }
        Ok((state.state_epoch, state.progress.clone()))
    }
}

impl Call for Write {
    type Output = ();

    fn run(self, states: &ShareStates, step: &mut Step, key: ShareKey) -> Result<(), StateError> {
        let Self { state_epoch, leader_epoch, progress } = self;
        let state = states.find(step, &key, &[state_epoch, leader_epoch.0])?;
        let state = state.ok_or(StateError::Uninitialized)?;
        if leader_epoch < state.leader_epoch {
            return Err(StateError::FencedLeader);
        }
        if state_epoch < state.state_epoch {
            return Err(StateError::FencedState);
        }
        let progress = match progress.checkpoint {
            None => state.progress.updated(progress),
            Some(_) if !progress.is_sorted() => return Err(StateError::Invalid),
            // Nobody waits for this reply any more, since the sender has made a later write.
            Some(_) if progress.sequence() <= state.progress.sequence() => return Ok(()),
            Some(_) => progress,
        };
        if progress.batches.len() > MAX_BATCHES {
            return Err(StateError::TooLarge);
        }
        step.records.push(Record(key, Some(state.followed_by(step, progress))));
        Ok(())
    }
}

impl Call for Delete {
    type Output = ();

    fn run(self, states: &ShareStates, step: &mut Step, key: ShareKey) -> Result<(), StateError> {
        if states.find(step, &key, &[])?.is_some_and(|it| it.state_epoch <= self.state_epoch) {
            step.records.push(Record(key, None));
        }
        Ok(())
    }
}

impl Call for Summarize {
    type Output = Summary;

    fn run(
        self,
        states: &ShareStates,
        step: &mut Step,
        key: ShareKey,
    ) -> Result<Summary, StateError> {
        let none = Summary {
            state_epoch: 0,
            leader_epoch: LeaderEpoch(0),
            start_offset: None,
            complete_count: -1,
            counts: QueueCounts::default(),
        };
        Ok(states.find(step, &key, &[])?.map_or(none, ShareState::summary))
    }
}
