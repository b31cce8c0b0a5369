//! Appends to a log: as its leader, which assigns offsets, or as a follower, which keeps them.

use std::sync::Arc;
use std::time::Duration;

use super::Log;
use super::arrivals::Arrivals;
use crate::base::clock::Time;
use crate::base::env::when_testing_without;
use crate::base::types::{LeaderEpoch, Offset, Timestamp};
use crate::protocol::batch::Batch;
use crate::protocol::wire::Lease;
use crate::storage::state::{AppendOrigin, Appended, Head, LogError};
use crate::storage::write::{Append, Writer};

/// When a log's appends are synced: `flush.messages` and `flush.ms`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SyncPolicy {
    /// An append that brings the log's unsynced records to this number is synced.
    pub(crate) after_records: u64,
    /// Any other append is synced in the background within this time.
    pub(crate) within: Duration,
}

/// Where a batch comes from.
enum Source {
    /// The lease accounts for the request's memory.
    Request(Option<Arc<Lease>>),
    /// Another replica's log, where the batch first arrived at this time.
    Replica { arrival: Timestamp },
}

impl Log {
    /// Gives `batch` the next offsets and queues it for the writer. Await [`Self::await_stored`]
    /// before telling anyone that it is safe. For a producer's retry, nothing is appended and the
    /// result describes the first copy.
    ///
    /// `lease` accounts for the memory of the request that the batch came in.
    pub(crate) fn append(
        &self,
        mut batch: Batch,
        origin: AppendOrigin,
        epoch: LeaderEpoch,
        policy: SyncPolicy,
        lease: Option<Arc<Lease>>,
    ) -> Result<Appended, LogError> {
        self.dir.check_online()?;
        let now = self.dir.clock.read();
        let forget_before = self.dir.producer_cutoff(now);

        let mut head = self.inner.head_in(epoch)?;
        let marker = batch.marker();
        let producers = &head.state.producers;
        if let Some(first_copy) = producers.check(&batch.header, marker, origin, forget_before)? {
            return Ok(first_copy);
        }
        let base = head.state.end;
        let max_timestamp = batch.header.max_timestamp();
        batch.header.place(base, epoch);
        let append = self.apply(&mut head, batch, Source::Request(lease), now, policy);
        Writer::submit(&self.dir, [append]);
        if let (Some(marker), AppendOrigin::Marker(Some(decision))) = (marker, origin) {
            head.state.producers.note_decision(marker.producer.id, decision);
        }
        Ok(Appended { base, end: head.state.end, max_timestamp, is_repeat: false })
    }

    /// Queues batches from another replica's log unchanged, and returns the new head offset. A
    /// batch that `arrivals` does not cover counts as arriving now.
    pub(crate) fn append_copies(
        &self,
        batches: Vec<Batch>,
        arrivals: &Arrivals,
        epoch: LeaderEpoch,
        policy: SyncPolicy,
    ) -> Result<Offset, LogError> {
        self.dir.check_online()?;
        if !batches.iter().all(Batch::is_intact) {
            return Err(LogError::BadCopy);
        }
        let now = self.dir.clock.read();
        let mut head = self.inner.head_in(epoch)?;
        let mut end = head.state.end;
        for Batch { header, .. } in &batches {
            // A batch may begin after the log's end, since compaction leaves gaps. It may begin
            // before the end only in an empty log, whose start offset can lie inside a batch.
            let overlaps = header.base_offset() < end && end > self.log_start_offset();
            if overlaps || header.last_offset() < end.max(header.base_offset()) {
                return Err(LogError::BadCopy);
            }
            end = header.last_offset().next();
        }
        let appends = Vec::from_iter(batches.into_iter().map(|batch| {
            let arrival = arrivals.at(batch.header.last_offset()).unwrap_or(now.stamp);
            self.apply(&mut head, batch, Source::Replica { arrival }, now, policy)
        }));
        if !appends.is_empty() {
            Writer::submit(&self.dir, appends);
        }
        when_testing_without!(ReplicateProducerState, {
            head.state.producers = Default::default();
        });
        Ok(head.state.end)
    }

    /// Applies a batch to the head. The caller submits the result before it releases the head's
    /// lock, so that the writer sees a log's batches in offset order.
    fn apply(
        &self,
        head: &mut Head,
        batch: Batch,
        source: Source,
        now: Time,
        policy: SyncPolicy,
    ) -> Append {
        let is_copy = matches!(source, Source::Replica { .. });
        let (appended_at, lease) = match source {
            Source::Request(lease) => (now.stamp, lease),
            Source::Replica { arrival } => (arrival.min(now.stamp), None),
        };
        let follows = head.state.end;
        let known_producers = head.state.producers.len();
        let aborted = head.state.apply(&batch.header, batch.marker(), appended_at);
        if head.state.producers.len() > known_producers {
            self.dir.producer_limit.note_new_producer();
        }
        if batch.header.is_control() {
            // This prunes the list. Readers prune it too, but a log may have no readers.
            head.state.unreplicated_txns.first_at(self.inner.high_watermark());
        }
        let mut sync =
            head.count_unsynced(batch.header.offset_count() as u64, policy.after_records);
        when_testing_without!(CountSyncedOnly, { sync = false });
        Append {
            log: self.inner.clone(),
            batch,
            appended_at,
            is_copy,
            sync,
            flush_interval: policy.within,
            log_end: head.state.log_end(),
            index_time: head.state.is_time_index_point(),
            aborted,
            checkpoint: head.checkpoint_if_due(self.dir.producer_cutoff(now)),
            lease,
            follows,
        }
    }
}
