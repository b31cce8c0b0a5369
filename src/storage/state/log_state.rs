//! Everything about a log that follows from its entries: its end, its producer state and its leader
//! epoch cache. A checkpoint is a stored copy of this, like Kafka's producer snapshot.
//!
//! Invariant: appends and recovery both go through [`LogState::apply`], so a checkpoint plus the
//! entries after it gives exactly the state that was in memory.

use std::io;

use prost::Message;

use super::offsets::LogEnd;
use super::producers::{ProducerStates, StoredProducer};
use super::unreplicated::UnreplicatedTxns;
use crate::base::env::when_testing_without;
use crate::base::types::{LeaderEpoch, Offset, Timestamp};
use crate::protocol::batch::{Header, Marker, TransactionResult};
use crate::storage::index::{AbortedTxn, Keys, LogId, state_key};
use crate::storage::store::{Family, Store, WriteBatch, damaged};

/// A lookup by time scans at most this many entries.
const BATCHES_PER_TIME_INDEX_ENTRY: u64 = 64;

#[derive(Debug, PartialEq)]
pub(crate) struct LogState {
    pub(crate) end: Offset,
    /// How many batches were ever appended. Checkpoints and the time index are spaced by this
    /// count.
    pub(crate) batches: u64,
    pub(crate) max_timestamp: Timestamp,
    pub(crate) producers: ProducerStates,
    /// A checkpoint omits these, since it covers only batches below the high watermark.
    pub(crate) unreplicated_txns: UnreplicatedTxns,
    /// The offset of the last abort marker. Reads after it need not look for aborted transactions.
    pub(crate) last_abort: Option<Offset>,
    /// The size of those batches.
    bytes: u64,
    /// Each leader epoch that has records, with its first offset. Both rise.
    epochs: Vec<(LeaderEpoch, Offset)>,
}

impl LogState {
    pub(crate) fn empty_at(end: Offset) -> Self {
        Self {
            end,
            batches: 0,
            max_timestamp: Timestamp::NONE,
            producers: ProducerStates::default(),
            unreplicated_txns: UnreplicatedTxns::default(),
            last_abort: None,
            bytes: 0,
            epochs: Vec::new(),
        }
    }

    /// Takes in the next batch. Returns the transaction that the batch aborts, if it aborts one.
    pub(crate) fn apply(
        &mut self,
        header: &Header,
        marker: Option<Marker>,
        appended_at: Timestamp,
    ) -> Option<AbortedTxn> {
        if self.epochs.last().is_none_or(|&(last, _)| last < header.leader_epoch()) {
            self.forget_producers_if_promoted(header.leader_epoch());
            self.epochs.push((header.leader_epoch(), header.base_offset()));
        }
        self.end = header.last_offset().next();
        self.batches += 1;
        self.bytes += header.size() as u64;
        self.max_timestamp = self.max_timestamp.max(header.max_timestamp());
        let first = self.producers.apply(header, marker, appended_at)?;
        let offset = header.base_offset();
        self.unreplicated_txns.push(first, offset);
        let producer = marker.filter(|it| it.result == TransactionResult::Abort)?.producer.id;
        self.last_abort = Some(offset);
        let last_stable_offset = self.producers.first_open().unwrap_or(self.end);
        Some(AbortedTxn { producer, first, marker: offset, last_stable_offset })
    }

    /// A jump to `epoch` means that a mirror's partition was promoted. The producers so far were
    /// another cluster's, and this one may have given their ids to others. Every replica sees the
    /// same jump in its batches, so the rule needs no record of its own.
    pub(crate) fn forget_producers_if_promoted(&mut self, epoch: LeaderEpoch) {
        let Some(&(last, _)) = self.epochs.last() else { return };
        if epoch.0.saturating_sub(last.0) >= LeaderEpoch::PROMOTION_JUMP {
            self.producers.forget_before(Timestamp(i64::MAX));
        }
    }

    /// Applies the stored batches from this state's end up to `end`.
    pub(crate) fn replay(
        &mut self,
        store: &(dyn Store + 'static),
        id: LogId,
        end: Offset,
    ) -> io::Result<()> {
        id.scan(store, self.end..end, |entry| {
            self.apply(&entry.header, entry.marker(), entry.appended_at);
            true
        })
    }

    /// For a copy of a log that lacks its oldest batches: takes the producer state and the leader
    /// epochs from `original`, which must end at the same offset.
    pub(crate) fn inherit(&mut self, original: Self) {
        self.producers = original.producers;
        self.epochs = original.epochs;
    }

    /// Forgets the epochs that ended before `start`. The last epoch always stays.
    pub(crate) fn forget_epochs_before(&mut self, start: Offset) {
        let begun = self.epochs.partition_point(|&(_, first)| first <= start);
        self.epochs.drain(..begun.saturating_sub(1));
    }

    pub(crate) fn log_end(&self) -> LogEnd {
        LogEnd { end: self.end, bytes: self.bytes, max_timestamp: self.max_timestamp }
    }

    /// Whether the batch that was applied last gets an entry in the time index.
    pub(crate) fn is_time_index_point(&self) -> bool {
        self.batches.is_multiple_of(BATCHES_PER_TIME_INDEX_ENTRY)
    }

    pub(crate) fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        if offset >= self.end {
            return None;
        }
        let later = self.epochs.partition_point(|&(_, start)| start <= offset);
        self.epochs[..later].last().map(|&(epoch, _)| epoch)
    }

    /// Whether a leader epoch begins at `offset`, and another may have had the records before it.
    pub(crate) fn changes_epoch_at(&self, offset: Offset) -> bool {
        offset > Offset(0) && self.epochs.binary_search_by_key(&offset, |&(_, start)| start).is_ok()
    }

    /// The epoch of the last record.
    pub(crate) fn last_epoch(&self) -> Option<LeaderEpoch> {
        self.epoch_at(Offset(self.end.0 - 1))
    }

    pub(crate) fn end_of_epoch(&self, epoch: LeaderEpoch) -> (Option<LeaderEpoch>, Offset) {
        let (up_to, later) =
            self.epochs.split_at(self.epochs.partition_point(|&(each, _)| each <= epoch));
        (up_to.last().map(|&(found, _)| found), later.first().map_or(self.end, |&(_, start)| start))
    }

    /// Deletes the entries from this state's end on, and what the other indexes say of them.
    pub(crate) fn delete_later_entries(&self, write: &mut WriteBatch, id: LogId) {
        let entries = id.keys_from(self.end);
        write.delete_range(Family::Log, entries.range());
        let mut aborted_txns = entries.range();
        when_testing_without!(RewindAborted, { aborted_txns.end = aborted_txns.start });
        write.delete_range(Family::Txn, aborted_txns);
        write
            .delete_range(Family::Time, Keys(id.time_key(self.max_timestamp), id.keys().1).range());
    }

    /// The bytes of a checkpoint.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let epochs = self
            .epochs
            .iter()
            .map(|&(epoch, start)| StoredEpoch { epoch: epoch.0, start: start.0 });
        let checkpoint = Checkpoint {
            end: self.end.0,
            batches: self.batches,
            bytes: self.bytes,
            max_timestamp: self.max_timestamp.0,
            epochs: epochs.collect(),
            producers: self.producers.to_stored(),
            last_abort: self.last_abort.map(|offset| offset.0),
        };
        checkpoint.encode_to_vec()
    }

    /// A log's checkpoint, or the state of an empty log if it has none.
    pub(crate) fn load(store: &dyn Store, id: LogId) -> io::Result<Self> {
        match store.get(Family::State, &state_key::checkpoint(id))? {
            Some(bytes) => Self::decode(&bytes),
            None => Ok(Self::empty_at(Offset(0))),
        }
    }

    /// The state with which a log ended, if its directory was shut down cleanly.
    pub(crate) fn load_closing(store: &dyn Store, id: LogId) -> io::Result<Option<Self>> {
        if store.get(Family::State, &state_key::clean_stop())?.is_none() {
            return Ok(None);
        }
        match store.get(Family::State, &state_key::closing_state(id))? {
            Some(bytes) => Self::decode(&bytes).map(Some),
            None => Self::load(store, id).map(Some),
        }
    }

    fn decode(bytes: &[u8]) -> io::Result<Self> {
        let stored = Checkpoint::decode(bytes).map_err(damaged)?;
        Ok(Self {
            end: Offset(stored.end),
            batches: stored.batches,
            bytes: stored.bytes,
            max_timestamp: Timestamp(stored.max_timestamp),
            epochs: stored
                .epochs
                .iter()
                .map(|each| (LeaderEpoch(each.epoch), Offset(each.start)))
                .collect(),
            producers: ProducerStates::from_stored(stored.producers),
            unreplicated_txns: UnreplicatedTxns::default(),
            last_abort: stored.last_abort.map(Offset),
        })
    }
}

#[derive(Message)]
struct Checkpoint {
    #[prost(int64, tag = "1")]
    end: i64,
    #[prost(uint64, tag = "2")]
    batches: u64,
    #[prost(uint64, tag = "3")]
    bytes: u64,
    #[prost(sint64, tag = "4")]
    max_timestamp: i64,
    #[prost(message, repeated, tag = "5")]
    epochs: Vec<StoredEpoch>,
    #[prost(message, repeated, tag = "6")]
    producers: Vec<StoredProducer>,
    #[prost(int64, optional, tag = "7")]
    last_abort: Option<i64>,
}

#[derive(Message)]
struct StoredEpoch {
    #[prost(int32, tag = "1")]
    epoch: i32,
    #[prost(int64, tag = "2")]
    start: i64,
}
