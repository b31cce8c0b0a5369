//! Reads a log by offset and by time. Bytes from disk are checked against their CRC first.

use std::io;
use std::ops::ControlFlow;

use bytes::Bytes;

use super::format::{self, Body, Entry, Keys};
use super::{Log, LogError};
use crate::batch::{Batch, HEADER_BYTES, Header};
use crate::store::{Family, damaged};
use crate::types::{LeaderEpoch, Offset, Timestamp};

#[derive(Clone, Copy, Debug)]
pub(crate) struct ReadLimit {
    /// The first offset not to read. It must not pass what is stored.
    pub(crate) end: Offset,
    pub(crate) bytes: usize,
    /// Return a first batch even if it exceeds `bytes`, so that a consumer can get past it.
    pub(crate) at_least_one: bool,
}

/// Whole batches, in order. The first may begin before the offset that was asked for.
#[derive(Debug, Default)]
pub(crate) struct Chunk {
    pub(crate) batches: Vec<Batch>,
    pub(crate) bytes: usize,
    /// The byte limit kept the next batch out.
    pub(crate) is_full: bool,
}

impl Chunk {
    /// Makes room for the next batch, if the limit allows it.
    pub(super) fn admit(&mut self, header: &Header, limit: ReadLimit) -> bool {
        if header.last_offset() >= limit.end {
            return false;
        }
        self.is_full =
            self.bytes + header.size() > limit.bytes && !(limit.at_least_one && self.bytes == 0);
        if !self.is_full {
            self.bytes += header.size();
        }
        !self.is_full
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Found {
    pub(crate) offset: Offset,
    pub(crate) timestamp: Timestamp,
    pub(crate) epoch: Option<LeaderEpoch>,
}

impl Log {
    pub(crate) async fn read(&self, from: Offset, limit: ReadLimit) -> Result<Chunk, LogError> {
        if from >= limit.end {
            return Ok(Chunk::default());
        }
        if limit.bytes < HEADER_BYTES && !limit.at_least_one {
            return Ok(Chunk { is_full: true, ..Chunk::default() });
        }
        if let Some(chunk) = self.replica.tail.read(from, limit) {
            self.dir.meters.cache_read_bytes.increment(chunk.bytes as u64);
            return Ok(chunk);
        }
        let chunk = self.on_disk(move |log| log.read_stored(from, limit)).await?;
        self.dir.meters.disk_read_bytes.increment(chunk.bytes as u64);
        Ok(chunk)
    }

    /// The first record before `end` whose time is `target` or later.
    pub(crate) async fn find_by_time(
        &self,
        target: Timestamp,
        end: Offset,
    ) -> Result<Option<Found>, LogError> {
        self.on_disk(move |log| log.find_stored(target, end)).await
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Log) -> io::Result<T> + Send + 'static,
    ) -> Result<T, LogError> {
        let log = self.clone();
        let result = self.dir.env.blocking(move || read(&log)).await;
        // A removal may have taken entries or extents from under the read.
        if let Some(fault) = self.stored().fault {
            return Err(fault);
        }
        result.map_err(|error| {
            self.dir.report_unreadable(self.partition(), &error);
            LogError::Unreadable
        })
    }

    fn scan(
        &self,
        from: Offset,
        end: Offset,
        mut visit: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let keys = Keys(self.replica.id.entry_key(from), self.replica.id.entry_key(end));
        self.dir
            .store
            .try_scan(Family::Log, keys.range(), |_, value| Ok(visit(Entry::parse(value)?)))
    }

    fn read_stored(&self, from: Offset, limit: ReadLimit) -> io::Result<Chunk> {
        let mut chunk = Chunk::default();
        let mut entries = Vec::new();
        self.scan(from, limit.end, |Entry { header, body, .. }| {
            if !chunk.admit(&header, limit) {
                return ControlFlow::Break(());
            }
            entries.push(match body {
                Body::Inline(bytes) => (header, Body::Inline(Bytes::copy_from_slice(bytes))),
                Body::InExtent(position) => (header, Body::InExtent(position)),
            });
            ControlFlow::Continue(())
        })?;

        match self.load_bodies(&entries, &mut chunk.batches) {
            // What lies before the damage is served. The next read starts at it and fails.
            Err(error) if chunk.batches.is_empty() => {
                Err(io::Error::new(error.kind(), format!("offset {from}: {error}")))
            }
            Err(_) => Ok(Chunk {
                bytes: chunk.batches.iter().map(Batch::size).sum(),
                is_full: true,
                ..chunk
            }),
            Ok(()) => Ok(chunk),
        }
    }

    /// Bodies that lie side by side in an extent are read in one call.
    fn load_bodies(
        &self,
        entries: &[(Header, Body<Bytes>)],
        batches: &mut Vec<Batch>,
    ) -> io::Result<()> {
        let body_bytes = |header: &Header| header.size() - HEADER_BYTES;
        let adjacent =
            |one: &(Header, Body<Bytes>), next: &(Header, Body<Bytes>)| match (&one.1, &next.1) {
                (Body::InExtent(at), Body::InExtent(next)) => at.after(body_bytes(&one.0)) == *next,
                _ => false,
            };
        let mut extents = self.dir.extents.reader();
        for run in entries.chunk_by(adjacent) {
            let mut bodies = match &run[0].1 {
                Body::Inline(bytes) => bytes.clone(),
                Body::InExtent(at) => {
                    extents.read(*at, run.iter().map(|(header, _)| body_bytes(header)).sum())?
                }
            };
            for &(header, _) in run {
                let batch = Batch { header, body: bodies.split_to(body_bytes(&header)) };
                if !batch.is_intact() {
                    return Err(damaged("a batch does not match its CRC"));
                }
                batches.push(batch);
            }
        }
        Ok(())
    }

    fn find_stored(&self, target: Timestamp, end: Offset) -> io::Result<Option<Found>> {
        // An index entry says that no record before its offset is later than its time.
        let id = self.replica.id;
        let earlier =
            self.dir.store.last(Family::Time, Keys(id.keys().0, id.time_key(target)).range())?;
        let from = earlier.map_or(Ok(self.start()), |value| {
            format::number(&value).map(|offset| Offset(offset as i64))
        })?;

        let mut holder = None;
        self.scan(from, end, |Entry { header, .. }| {
            if header.max_timestamp() < target {
                return ControlFlow::Continue(());
            }
            holder = Some(header.base_offset());
            ControlFlow::Break(())
        })?;
        let Some(holder) = holder else { return Ok(None) };
        let chunk = self.read_stored(holder, ReadLimit { end, bytes: 0, at_least_one: true })?;
        let Some(batch) = chunk.batches.first() else { return Ok(None) };
        let found = batch.first_at_or_after(target).map_err(damaged)?;
        Ok(found.map(|(offset, timestamp)| Found {
            offset,
            timestamp,
            epoch: Some(batch.header.leader_epoch()),
        }))
    }
}
