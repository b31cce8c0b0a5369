//! Decides from the producer state whether a batch may be appended (KIP-98, KIP-890).
//!
//! A retry of a stored batch is answered with the offsets of its first copy. A batch is refused if
//! it skips sequence numbers, comes from a fenced producer or coordinator, or would open a
//! transaction that its coordinator does not know of and so would never end.

use super::{MAX_PRODUCERS, ProducerStates, State};
use crate::base::env::when_testing_without;
use crate::base::types::{LeaderEpoch, Offset, Producer, Timestamp};
use crate::protocol::batch::{Header, Marker};
use crate::storage::state::Appended;

const MAX_OPEN_TRANSACTIONS: usize = MAX_PRODUCERS / 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum SequenceError {
    #[error("the producer's epoch is {sent}, but epoch {current} has replaced it")]
    StaleEpoch { sent: i16, current: i16 },
    #[error("the batch's sequence number is {sent}, but {expected} is next")]
    OutOfOrder { sent: i32, expected: i32 },
    #[error("the batch has the sequence numbers of one in a transaction that has ended")]
    ReusedSequence,
    #[error("the coordinator's epoch is {sent}, but epoch {current} has replaced it")]
    StaleCoordinator { sent: i32, current: i32 },
    #[error("the producer has an open transaction here, and the batch is not part of it")]
    OutsideTransaction,
    #[error("the transaction has ended")]
    TransactionEnded,
    #[error("the partition has {MAX_OPEN_TRANSACTIONS} open transactions")]
    TooManyTransactions,
}

/// Who appends a batch.
#[derive(Clone, Copy, Debug)]
pub(crate) enum AppendOrigin {
    Producer(VerificationGuard),
    /// The group coordinator, on a producer's behalf. Its batches have no sequence numbers.
    Coordinator(VerificationGuard),
    /// A transaction marker. A coordinator says which decision it stands for, and an administrator
    /// who aborts a hanging transaction does not.
    Marker(Option<DecisionPosition>),
}

impl Default for AppendOrigin {
    fn default() -> Self {
        Self::Producer(VerificationGuard::None)
    }
}

/// The proof that lets a batch open a transaction in a partition (KIP-890).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum VerificationGuard {
    /// No proof: the batch may only continue a transaction that is open.
    None,
    /// The coordinator confirmed the transaction, and the log ended at this offset when it was
    /// asked.
    Since(Offset),
    /// The coordinator confirmed it under transaction version 2, whose marker fences the batch's
    /// epoch.
    ByEpoch,
    /// Verification is switched off.
    Waived,
}

/// Where the coordinator's log records a decision to commit or abort. It orders the decisions about
/// one producer, so that a delayed copy of a marker can be recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DecisionPosition(pub(crate) LeaderEpoch, pub(crate) Offset);

impl ProducerStates {
    /// Returns the first copy of a batch that is a retry, and `None` for a batch to append.
    pub(crate) fn check(
        &self,
        header: &Header,
        marker: Option<Marker>,
        origin: AppendOrigin,
        forget_before: Timestamp,
    ) -> Result<Option<Appended>, SequenceError> {
        let Some(producer) = header.producer() else { return Ok(None) };
        let known = self.states.get(&producer.id).filter(|it| !it.is_expired(forget_before));
        let guard = match origin {
            AppendOrigin::Marker(decision) => {
                return known
                    .zip(marker)
                    .map_or(Ok(None), |(it, new)| it.check_marker(new, decision));
            }
            AppendOrigin::Producer(guard) | AppendOrigin::Coordinator(guard) => guard,
        };
        if let Some(state) = known {
            state.check_epoch(producer)?;
        }
        if let AppendOrigin::Producer(_) = origin {
            // A producer that is unknown or has expired may start at any sequence number. The
            // exception is transaction version 2, where every transaction starts at zero.
            let fresh = State { epoch: producer.epoch, ..State::default() };
            let state = known.or((guard == VerificationGuard::ByEpoch).then_some(&fresh));
            let first_copy = state.map_or(Ok(None), |it| it.check_sequence(producer, header))?;
            if let Some(first) = first_copy {
                // After an abort, librdkafka may reuse the sequence numbers of a batch whose
                // response it never got. Taking the new batch for a retry would drop records from
                // the new transaction.
                let marker = known.and_then(|state| state.last_marker);
                let has_ended = marker.is_some_and(|marker| marker.offset > first.base.0);
                if has_ended
                    && header.is_transactional()
                    && self.check_opening(producer, guard).is_ok()
                {
                    return Err(SequenceError::ReusedSequence);
                }
                return Ok(first_copy);
            }
        }
        if header.is_transactional() {
            self.check_opening(producer, guard)?;
        } else if known.is_some_and(|state| state.open_since.is_some()) {
            return Err(SequenceError::OutsideTransaction);
        }
        Ok(None)
    }

    /// Whether a coordinator may append to the transaction of `producer`.
    pub(crate) fn check_writer(
        &self,
        producer: Producer,
        guard: VerificationGuard,
    ) -> Result<(), SequenceError> {
        if let Some(state) = self.states.get(&producer.id) {
            state.check_epoch(producer)?;
        }
        self.check_opening(producer, guard)
    }

    /// Whether a transactional batch of `producer` may continue its open transaction, or open one.
    fn check_opening(
        &self,
        producer: Producer,
        guard: VerificationGuard,
    ) -> Result<(), SequenceError> {
        if self.is_open(producer) {
            return Ok(());
        }
        match guard {
            VerificationGuard::None => return Err(SequenceError::TransactionEnded),
            VerificationGuard::Since(since) => {
                // A marker that arrived during the verification may have ended the transaction.
                let marker = self.states.get(&producer.id).and_then(|state| state.last_marker);
                let mut is_stale = marker.is_some_and(|marker| marker.offset >= since.0);
                when_testing_without!(MarkerVoidsCheck, { is_stale = false });
                if is_stale {
                    return Err(SequenceError::TransactionEnded);
                }
            }
            VerificationGuard::ByEpoch | VerificationGuard::Waived => {}
        }
        if self.open.len() >= MAX_OPEN_TRANSACTIONS {
            return Err(SequenceError::TooManyTransactions);
        }
        Ok(())
    }
}

impl State {
    fn check_epoch(&self, producer: Producer) -> Result<(), SequenceError> {
        if producer.epoch < self.epoch {
            return Err(SequenceError::StaleEpoch { sent: producer.epoch, current: self.epoch });
        }
        Ok(())
    }

    fn check_sequence(
        &self,
        producer: Producer,
        header: &Header,
    ) -> Result<Option<Appended>, SequenceError> {
        let sent = header.base_sequence();
        let mut expected = 0;
        if producer.epoch == self.epoch {
            let sequences = (sent, header.offset_count());
            if let Some(first) =
                self.batches.iter().find(|it| (it.base_sequence, it.count) == sequences)
            {
                return Ok(Some(Appended {
                    is_repeat: true,
                    base: Offset(first.base_offset),
                    end: Offset(first.base_offset + i64::from(first.count)),
                    max_timestamp: Timestamp(first.max_timestamp),
                }));
            }
            expected = self.next_sequence();
        }
        if sent == expected { Ok(None) } else { Err(SequenceError::OutOfOrder { sent, expected }) }
    }

    fn check_marker(
        &self,
        marker: Marker,
        decision: Option<DecisionPosition>,
    ) -> Result<Option<Appended>, SequenceError> {
        // Under transaction version 1, a delayed copy of a marker has the same epochs as the marker
        // of the producer's next transaction. Only the decision tells them apart.
        let mut is_repeated = decision.is_some() && decision <= self.last_decision;
        when_testing_without!(IgnoreRepeatedMarkers, { is_repeated = false });
        if let Some(last) = self.last_marker
            && is_repeated
        {
            let base = Offset(last.offset);
            let max_timestamp = Timestamp(last.timestamp);
            return Ok(Some(Appended { base, end: base.next(), max_timestamp, is_repeat: true }));
        }
        self.check_epoch(marker.producer)?;
        match (marker.coordinator_epoch, self.last_marker.map(|last| last.coordinator_epoch)) {
            (sent, Some(current)) if sent < current => {
                Err(SequenceError::StaleCoordinator { sent, current })
            }
            _ => Ok(None),
        }
    }
}
