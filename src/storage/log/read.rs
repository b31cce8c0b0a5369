//! Reads a log by offset and by time. Bytes that it reads from disk are checked against their CRC,
//! unless the caller asks for [`SendFile::Unchecked`].

use std::io;
use std::ops::Range;

use bytes::Bytes;

use super::Log;
use crate::base::types::{LeaderEpoch, Offset, Timestamp};
use crate::protocol::batch::HEADER_BYTES;
use crate::storage::index::{Entry, Keys, parse_number};
use crate::storage::state::{Chunk, LogError, ReadLimit};
use crate::storage::store::{Family, damaged};

/// Bounds the scan of [`Log::first_time`]. After this many markers and empty batches, it takes the
/// next batch whatever that is.
const MAX_PASSED_MARKERS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TimestampAndOffset {
    pub(crate) offset: Offset,
    pub(crate) timestamp: Timestamp,
    pub(crate) epoch: Option<LeaderEpoch>,
}

impl Log {
    /// Reads whole batches from the one that holds `from` on: from the tail cache if it has them,
    /// and otherwise on a disk thread.
    pub(crate) async fn read(&self, from: Offset, limit: ReadLimit) -> Result<Chunk, LogError> {
        if let Some(chunk) = self.read_cached(from, limit) {
            return Ok(chunk);
        }
        let log = self.clone();
        self.dir.env.blocking(move || log.read_uncached(from, limit)).await
    }

    /// `None` if the read needs the disk.
    pub(super) fn read_cached(&self, from: Offset, limit: ReadLimit) -> Option<Chunk> {
        if from >= limit.end {
            return Some(Chunk::default());
        }
        if limit.bytes < HEADER_BYTES && limit.first_batch_bytes == 0 {
            return Some(Chunk { is_full: true, ..Chunk::default() });
        }
        let chunk = self.inner.tail.read(from, limit)?;
        self.dir.metrics.cache_read_bytes.increment(chunk.bytes as u64);
        Some(chunk)
    }

    /// This blocks.
    pub(super) fn read_uncached(&self, from: Offset, limit: ReadLimit) -> Result<Chunk, LogError> {
        let chunk = self.checked(self.read_stored(from, limit))?;
        if !chunk.is_full {
            self.inner.tail.note_reader();
        }
        self.dir.metrics.disk_read_bytes.increment(chunk.bytes as u64);
        Ok(chunk)
    }

    /// The first record before `end` whose time is `target` or later.
    pub(crate) async fn find_by_time(
        &self,
        target: Timestamp,
        end: Offset,
    ) -> Result<Option<TimestampAndOffset>, LogError> {
        self.on_disk(move |log| log.find_stored(target, end)).await
    }

    /// The first record before `end` that has the greatest time.
    pub(crate) async fn find_latest(
        &self,
        end: Offset,
    ) -> Result<Option<TimestampAndOffset>, LogError> {
        self.on_disk(move |log| {
            if let Some(found) = log.find_stored(log.offsets().max_timestamp, end)? {
                return Ok(Some(found));
            }
            // The record with the greatest timestamp ever appended is deleted, or not before `end`.
            // Search the rest.
            let mut latest = Timestamp::NONE;
            let mut from = log.log_start_offset();
            // The first batch may begin before the log start offset, and its header's timestamp
            // covers those records too. Look at its records instead.
            for first in log.read_stored(from, ReadLimit::new(end, 0))?.batches {
                let noted = first.for_each_record(|record| {
                    if first.offset_of(&record) >= from {
                        latest = latest.max(record.timestamp);
                    }
                    Ok(())
                });
                noted.map_err(damaged)?;
                from = first.header.last_offset().next();
            }
            log.scan(from..end, |Entry { header, .. }| {
                if header.record_count() > 0 {
                    latest = latest.max(header.max_timestamp());
                }
                true
            })?;
            log.find_stored(latest, end)
        })
        .await
    }

    /// For measuring lag: the time of the first batch in `offsets` that has records for a consumer.
    /// That is the batch's greatest timestamp, or its arrival if that is earlier or it has no
    /// timestamp. This blocks.
    pub(crate) fn first_time(&self, offsets: Range<Offset>) -> io::Result<Option<Timestamp>> {
        let mut found = None;
        let mut passed = 0;
        if offsets.is_empty() {
            return Ok(None);
        }
        self.scan(offsets, |Entry { header, appended_at, .. }| {
            passed += 1;
            if (!header.is_control() && header.record_count() > 0) || passed > MAX_PASSED_MARKERS {
                let timestamp = header.max_timestamp();
                found =
                    Some(if timestamp.0 >= 0 { timestamp.min(appended_at) } else { appended_at });
            }
            found.is_none()
        })?;
        Ok(found)
    }

    /// Runs `read` on a disk thread. A failure is reported, and leaves the directory online.
    pub(in crate::storage) async fn on_disk<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Log) -> io::Result<T> + Send + 'static,
    ) -> Result<T, LogError> {
        let log = self.clone();
        self.checked(self.dir.env.blocking(move || read(&log)).await)
    }

    /// Passes on what was read from disk, or reports why it could not be read.
    pub(in crate::storage) fn checked<T>(&self, result: io::Result<T>) -> Result<T, LogError> {
        // If the log was deleted meanwhile, the read may have missed entries or extents. Discard
        // it.
        if let Some(fault) = self.offsets().fault {
            return Err(fault);
        }
        result.map_err(|error| {
            self.dir.health.report_unreadable(Some(self.name()), &error);
            LogError::Unreadable
        })
    }

    pub(in crate::storage) fn scan(
        &self,
        offsets: Range<Offset>,
        visit: impl FnMut(Entry<&[u8]>) -> bool,
    ) -> io::Result<()> {
        self.inner.id.scan(&*self.dir.store, offsets, visit)
    }

    pub(in crate::storage) fn read_stored(
        &self,
        from: Offset,
        limit: ReadLimit,
    ) -> io::Result<Chunk> {
        Ok(self.read_entries(from, limit)?.1)
    }

    /// The chunk, and the entry of each of its batches.
    pub(in crate::storage) fn read_entries(
        &self,
        from: Offset,
        limit: ReadLimit,
    ) -> io::Result<(Vec<Entry<Bytes>>, Chunk)> {
        let _keeps_extents = self.dir.extents.pin();
        let mut chunk = Chunk::default();
        let mut entries = Vec::new();
        let scanned = self.scan(from..limit.end, |entry| {
            let is_admitted = chunk.admit(&entry.header, limit);
            if is_admitted {
                entries.push(entry.to_owned());
            }
            is_admitted
        });

        let loaded = self.load_batches(&entries, limit.send_file, &mut chunk);
        // Return the batches before the damage. The next read starts at the damage, and fails.
        if let Err(error) = loaded.and(scanned) {
            if chunk.batches.is_empty() {
                return Err(io::Error::new(error.kind(), format!("offset {from}: {error}")));
            }
            entries.truncate(chunk.batches.len());
            chunk.bytes = entries.iter().map(|entry| entry.header.size()).sum();
            chunk.is_full = true;
        }
        Ok((entries, chunk))
    }

    fn find_stored(
        &self,
        target: Timestamp,
        end: Offset,
    ) -> io::Result<Option<TimestampAndOffset>> {
        // A time index entry says that no record before its offset has a later timestamp than its
        // key.
        let id = self.inner.id;
        let earlier =
            self.dir.store.last(Family::Time, Keys(id.keys().0, id.time_key(target)).range())?;
        let indexed = earlier.map_or(Ok(0), |value| parse_number(&value))?;
        let mut from = self.log_start_offset().max(Offset(indexed as i64));
        loop {
            let mut holder = None;
            self.scan(from..end, |Entry { header, .. }| {
                holder = (header.max_timestamp() >= target).then(|| header.last_offset());
                holder.is_none()
            })?;
            let Some(holder) = holder else { return Ok(None) };
            let chunk = self.read_stored(holder, ReadLimit::new(end, 0))?;
            let Some(batch) = chunk.batches.first() else { return Ok(None) };
            // The batch may have no such record after all: the one that gave it its timestamp may
            // lie before the log start offset, or be compacted away.
            if let Some((offset, timestamp)) =
                batch.first_at_or_after(from, target).map_err(damaged)?
            {
                return Ok(Some(TimestampAndOffset {
                    offset,
                    timestamp,
                    epoch: Some(batch.header.leader_epoch()),
                }));
            }
            from = holder.next();
        }
    }
}
