//! The transaction coordinator: a state machine of transactional ids, and the sender of its
//! markers.
//!
//! ```text
//! InitProducerId ─► Empty ─► Ongoing ─► PrepareCommit ─► CompleteCommit ─┐
//!                               ▲   └─► PrepareAbort ──► CompleteAbort ──┤
//!                               └────────────────────────────────────────┘
//! ```
//!
//! 1. InitProducerId gives the transactional id a producer id and an epoch (`init`).
//! 2. The first partition that is added makes the transaction Ongoing (`partitions`).
//! 3. EndTxn stores the *decision*, which is the state PrepareCommit or PrepareAbort (`end`). A
//!    timeout or a new producer decides on an abort in the same way.
//! 4. Once the decision is committed, the marker sender takes it (`decisions`), and has the leader
//!    of each partition write a marker (`marker_sender`, `marker_writer`).
//! 5. Once every marker is committed, the state becomes CompleteCommit or CompleteAbort.
//!
//! Invariant: a decision is committed before its first marker is sent, and its transactional id
//! starts nothing new until every marker is committed. So a coordinator that loads a decision can
//! safely send all its markers again.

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

use crate::base::env::when_testing_without;
use crate::base::types::{Producer, ProducerId, Timestamp};
use crate::config::TransactionConfig;
use crate::coordinator::runtime::{KeyValue, Machine};
use crate::protocol::batch::TransactionResult;
use decisions::PendingDecisions;
pub(crate) use end::EndRequest;
pub(crate) use error::TxnError;
pub(crate) use init::InitRequest;
pub(crate) use marker_sender::MarkerSender;
pub(crate) use marker_writer::{
    MarkerTarget, MarkerWriter, read_decision_position, read_leader_epochs,
};
pub(crate) use metrics::TransactionMetrics;
use record::Record;
use timers::Timers;

/// The most transactional ids in one partition of `__transaction_state`.
const MAX_IDS: usize = 100_000;
/// The limit on the total length of those ids.
const MAX_ID_BYTES: usize = 16 << 20;

pub(crate) type Step = crate::coordinator::runtime::Step<Record>;
type Responder<T> = crate::coordinator::runtime::Responder<Result<T, TxnError>>;

/// The partitions of a transaction, by topic name.
pub(crate) type TopicPartitions = BTreeMap<Arc<str>, BTreeSet<i32>>;

/// The state of a transactional id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransactionState {
    /// The producer has had no transaction yet.
    Empty,
    Ongoing,
    /// PrepareCommit or PrepareAbort: the result is decided, and the markers are being written.
    Prepare(TransactionResult),
    /// CompleteCommit or CompleteAbort: every marker is committed.
    Complete(TransactionResult),
}

/// Kafka's `transaction.version`, as a producer uses it. Under version 2, a producer's first write
/// to a partition adds that partition, and the end of each transaction bumps the epoch (KIP-890).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransactionVersion {
    V1,
    V2,
}

/// All that is stored for a transactional id, like Kafka's `TransactionMetadata`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Transaction {
    pub(crate) producer: Producer,
    /// The producer epoch before the last bump. A retry of the request that bumped it carries this.
    last_epoch: Option<i16>,
    /// The producer id that was replaced when its epochs ran out.
    previous_producer_id: Option<ProducerId>,
    /// The producer id to switch to once the markers of the last epoch are written.
    next_producer_id: Option<ProducerId>,
    pub(crate) timeout: Duration,
    pub(crate) state: TransactionState,
    pub(crate) partitions: TopicPartitions,
    pub(crate) started: Option<Timestamp>,
    /// When this was last stored. The id expires `transactional.id.expiration.ms` later.
    updated: Timestamp,
}

/// The transactional ids of one partition of `__transaction_state`.
pub(crate) struct Transactions {
    config: TransactionConfig,
    ids: BTreeMap<Arc<str>, Transaction>,
    id_bytes: usize,
    decisions: PendingDecisions,
    timers: Timers,
    meters: TransactionMetrics,
}

impl TransactionState {
    /// Kafka's name for the state.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Ongoing => "Ongoing",
            Self::Prepare(TransactionResult::Commit) => "PrepareCommit",
            Self::Prepare(TransactionResult::Abort) => "PrepareAbort",
            Self::Complete(TransactionResult::Commit) => "CompleteCommit",
            Self::Complete(TransactionResult::Abort) => "CompleteAbort",
        }
    }
}

impl Transaction {
    /// Whether the transaction has begun, and its markers are not all committed yet.
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.state, TransactionState::Ongoing | TransactionState::Prepare(_))
    }

    /// Whether the producer id has run out of epochs. The highest epoch is never given to a
    /// producer: it is kept for the marker that fences the epoch before it.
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
        Self {
            config,
            ids: BTreeMap::new(),
            id_bytes: 0,
            decisions: PendingDecisions::default(),
            timers: Timers::default(),
            meters: TransactionMetrics::default(),
        }
    }

    pub(crate) fn counted_by(self, meters: TransactionMetrics) -> Self {
        Self { meters, ..self }
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Transaction> {
        self.ids.get(id)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&Arc<str>, &Transaction)> {
        self.ids.iter()
    }

    /// The state of `id`, or CONCURRENT_TRANSACTIONS while it is in PrepareCommit or PrepareAbort.
    ///
    /// Make this check before any other. EndTxn has already told the producer its next epoch, and
    /// perhaps its next producer id. Comparing those with the stored state too early would fence
    /// the producer for good.
    fn get_unless_prepared(&self, id: &str) -> Result<Option<&Transaction>, TxnError> {
        match self.ids.get(id) {
            Some(Transaction { state: TransactionState::Prepare(_), .. }) => {
                Err(TxnError::Concurrent)
            }
            current => Ok(current),
        }
    }

    /// The transaction of `id`, if `producer` is its current producer. The transaction has no
    /// partitions unless it is Ongoing.
    pub(crate) fn owned_by(&self, id: &str, producer: Producer) -> Result<&Transaction, TxnError> {
        let current = self.get_unless_prepared(id)?.ok_or(TxnError::UnknownProducer)?;
        if current.producer.id != producer.id {
            return Err(TxnError::UnknownProducer);
        }
        if current.producer.epoch != producer.epoch || producer.epoch == i16::MAX {
            return Err(TxnError::Fenced);
        }
        Ok(current)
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
            match transaction.state {
                TransactionState::Ongoing => self.timers.set(id, Some(transaction.deadline(step))),
                TransactionState::Prepare(_) => {
                    when_testing_without!(ResumeDecisions, { continue });
                    self.decisions.enqueue(step, id, transaction);
                }
                TransactionState::Empty | TransactionState::Complete(_) => {}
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
