//! The transaction coordinator, as a pure state machine, and the couriers that deliver its markers.
//!
//! Invariant: a decision is committed before its first marker leaves, and its id starts nothing new
//! until every marker is committed. So whoever loads a decision can deliver it again.

mod decisions;
mod end;
mod error;
mod init;
mod marker_sender;
mod marker_writer;
mod metrics;
mod partitions;
mod record;
#[cfg(test)]
mod tests;
mod timers;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::env::Rule;
use crate::base::types::{Producer, ProducerId, Timestamp};
use crate::config::TransactionConfig;
use crate::coordinator::runtime::{KeyValue, Machine};
use crate::protocol::batch::TransactionResult;
use decisions::PendingDecisions;
pub(crate) use end::EndRequest;
pub(crate) use error::TxnError;
pub(crate) use init::InitRequest;
pub(crate) use marker_sender::MarkerSender;
pub(crate) use marker_writer::{MarkerWriter, Target, read_epochs, read_serial};
pub(crate) use metrics::Meters;
use record::Record;
use timers::Timers;

/// Per partition of the transactions topic.
const MAX_IDS: usize = 100_000;
const MAX_ID_BYTES: usize = 16 << 20;

pub(crate) type Step = crate::coordinator::runtime::Step<Record>;
type Responder<T> = crate::coordinator::runtime::Responder<Result<T, TxnError>>;

/// Partitions by topic.
pub(crate) type Members = BTreeMap<Arc<str>, BTreeSet<i32>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The producer has had no transaction yet.
    Empty,
    Ongoing,
    /// Its markers are on their way.
    Decided(TransactionResult),
    Complete(TransactionResult),
}

/// The version of the transaction protocol. Under the second, a producer's first write adds the
/// partition, and each transaction ends with a new epoch (KIP-890).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransactionVersion {
    V1,
    V2,
}

/// All that is stored for a transactional id.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Transaction {
    pub(crate) producer: Producer,
    /// The epoch before the last bump, which a retry of that bump carries.
    last_epoch: Option<i16>,
    /// The ids before and after the epochs run out.
    previous_producer_id: Option<ProducerId>,
    next_producer_id: Option<ProducerId>,
    pub(crate) timeout: Duration,
    pub(crate) phase: Phase,
    pub(crate) members: Members,
    pub(crate) started: Option<Timestamp>,
    updated: Timestamp,
}

/// The transactional ids of one partition of the transactions topic.
pub(crate) struct Transactions {
    config: TransactionConfig,
    ids: BTreeMap<Arc<str>, Transaction>,
    id_bytes: usize,
    decisions: PendingDecisions,
    timers: Timers,
    meters: Meters,
}

impl Phase {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Ongoing => "Ongoing",
            Self::Decided(TransactionResult::Commit) => "PrepareCommit",
            Self::Decided(TransactionResult::Abort) => "PrepareAbort",
            Self::Complete(TransactionResult::Commit) => "CompleteCommit",
            Self::Complete(TransactionResult::Abort) => "CompleteAbort",
        }
    }
}

impl Transaction {
    /// Whether the transaction has begun, and its markers are not all committed yet.
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Ongoing | Phase::Decided(_))
    }

    /// The greatest epoch is kept for the marker that fences the one before it.
    fn is_exhausted(&self) -> bool {
        self.producer.epoch >= i16::MAX - 1
    }

    fn switch_producer_id(&mut self, id: ProducerId) {
        self.previous_producer_id = Some(self.producer.id);
        self.producer = Producer { id, epoch: 0 };
    }

    fn bump_epoch(&mut self) {
        self.last_epoch = Some(self.producer.epoch);
        self.producer.epoch = self.producer.epoch.saturating_add(1);
    }
}

impl Transactions {
    pub(crate) fn new(config: TransactionConfig) -> Self {
        let (ids, id_bytes, decisions, timers, meters) = Default::default();
        Self { config, ids, id_bytes, decisions, timers, meters }
    }

    pub(crate) fn counted_by(self, meters: Meters) -> Self {
        Self { meters, ..self }
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Transaction> {
        self.ids.get(id)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&Arc<str>, &Transaction)> {
        self.ids.iter()
    }

    /// The state of `id`, or a refusal while its markers are on their way.
    ///
    /// This check comes first. The producer has been told its next epoch, and perhaps its next id,
    /// so to hold those against the state would fence it for good.
    fn get_unless_prepared(&self, id: &str) -> Result<Option<&Transaction>, TxnError> {
        match self.ids.get(id) {
            Some(Transaction { phase: Phase::Decided(_), .. }) => Err(TxnError::Concurrent),
            current => Ok(current),
        }
    }

    /// The transaction of a request that only its current producer may make. It has no partitions
    /// unless it is ongoing.
    pub(crate) fn owned_by(&self, id: &str, producer: Producer) -> Result<&Transaction, TxnError> {
        let current =
            self.get_unless_prepared(id)?.filter(|current| current.producer.id == producer.id);
        let current = current.ok_or(TxnError::UnknownProducer)?;
        let is_current = current.producer.epoch == producer.epoch && producer.epoch < i16::MAX;
        is_current.then_some(current).ok_or(TxnError::Fenced)
    }

    /// Stores the new state of `id`. Call this once every check has passed.
    fn store(&mut self, step: &mut Step, id: &Arc<str>, transaction: Transaction) {
        let transaction = Transaction { updated: step.wall_clock, ..transaction };
        step.records.push(Record { id: id.clone(), transaction: Some(transaction) });
        step.apply_to(self);
    }
}

impl Machine for Transactions {
    type Record = Record;

    fn encode(&self, record: &Record) -> KeyValue {
        record.encode()
    }

    fn decode(key: &[u8], value: Option<&[u8]>) -> io::Result<Record> {
        Record::decode(key, value)
    }

    fn apply(&mut self, Record { id, transaction }: Record) {
        if self.ids.remove(&id).is_some() {
            self.id_bytes -= id.len();
        }
        if let Some(transaction) = transaction {
            self.id_bytes += id.len();
            self.ids.insert(id, transaction);
        }
    }

    fn on_loaded(&mut self, step: &mut Step) {
        for (id, transaction) in &self.ids {
            match transaction.phase {
                Phase::Ongoing => self.timers.set(id, Some(transaction.deadline(step))),
                Phase::Decided(_) if Rule::ResumeDecisions.holds() => {
                    self.decisions.enqueue(step, id, transaction)
                }
                _ => {}
            }
        }
    }

    fn sweep(&mut self, step: &mut Step) {
        self.timers.begin_sweep(step.now);
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.timers.next()
    }

    fn expire(&mut self, step: &mut Step) {
        self.expire_timers(step);
    }
}
