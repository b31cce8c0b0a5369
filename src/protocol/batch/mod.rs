//! Record batches in Kafka's format 2.
//!
//! Invariant: a batch's body remains the bytes that its producer sent, unless its topic
//! recompresses or compacts it. Everything else that the broker changes, such as the base offset,
//! is in the header. So a [`Batch`] has its own copy of the header, and shares the body with the
//! frame that it came in.

mod build;
mod check;
mod codec;
mod filter;
mod header;
mod marker;
mod records;
#[cfg(test)]
mod tests;

use bytes::Bytes;

use crate::base::types::{Offset, Timestamp};
pub(crate) use build::BatchBuilder;
pub(crate) use check::{BatchRules, TimestampType};
pub(crate) use codec::{Codec, CompressionLevels};
pub(crate) use header::{HEADER_BYTES, Header};
pub(crate) use marker::{Marker, TransactionResult};
pub(crate) use records::Record;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Batch {
    pub(crate) header: Header,
    /// The records, compressed if the header says so.
    pub(crate) body: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum BatchError {
    #[error("the batch is corrupt: {0}")]
    Corrupt(&'static str),
    #[error("the batch is invalid: {0}")]
    Invalid(&'static str),
    #[error("the batch of {size} bytes exceeds {limit}; send less or raise max.message.bytes")]
    TooLarge { size: usize, limit: usize },
    #[error("the batch expands to more than {} MiB; send smaller batches", codec::MAX_EXPANDED_BYTES >> 20)]
    ExpandsTooFar,
    /// Each record that breaks a rule of the topic, by its index. The list is never empty.
    #[error("record {} {}", .0[0].0, .0[0].1)]
    Records(Vec<(i32, RecordFault)>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum RecordFault {
    #[error("has no key, which a compacted topic needs")]
    NullKey,
    #[error("has the timestamp {0}, which is outside the bounds of the topic")]
    TimeOutOfRange(Timestamp),
    /// The topic validates schemas. The text goes on from "The record".
    #[error("{0}")]
    Schema(Box<str>),
}

impl RecordFault {
    pub(crate) fn is_about_time(&self) -> bool {
        matches!(self, Self::TimeOutOfRange(_))
    }
}

impl Batch {
    /// Takes the one batch that a Produce request holds for a partition. Only its framing is
    /// checked. Like Kafka, this ignores a partial batch after it.
    pub(crate) fn from_produce(records: Bytes) -> Result<Self, BatchError> {
        let size = header::framed_size(&records)?.ok_or(BatchError::Invalid("it is cut short"))?;
        let header = Header::parse(&records[..size])?;
        if header::framed_size(&records[size..])?.is_some() {
            return Err(BatchError::Invalid("a request may hold one batch per partition"));
        }
        Ok(Self { header, body: records.slice(HEADER_BYTES..size) })
    }

    /// Splits the records of a Fetch reply, which may end in a partial batch.
    pub(crate) fn from_fetch(mut records: Bytes) -> Result<Vec<Self>, BatchError> {
        let mut batches = Vec::new();
        while let Some(size) = header::framed_size(&records)? {
            let header = Header::parse(&records[..size])?;
            batches.push(Self { header, body: records.split_to(size).split_off(HEADER_BYTES) });
        }
        Ok(batches)
    }

    pub(crate) fn size(&self) -> usize {
        HEADER_BYTES + self.body.len()
    }

    pub(crate) fn is_intact(&self) -> bool {
        self.header.matches(&self.body)
    }

    /// Calls `visit` with each record in turn. No record is copied or allocated.
    pub(crate) fn for_each_record(
        &self,
        mut visit: impl FnMut(Record<'_>) -> Result<(), BatchError>,
    ) -> Result<(), BatchError> {
        self.header.codec()?.with_expanded(&self.body, |mut rest| {
            for _ in 0..self.header.record_count() {
                visit(Record::parse(&mut rest, &self.header)?)?;
            }
            if rest.is_empty() {
                Ok(())
            } else {
                Err(BatchError::Invalid("bytes follow its last record"))
            }
        })
    }

    /// The first record from offset `from` on whose time is `target` or later.
    pub(crate) fn first_at_or_after(
        &self,
        from: Offset,
        target: Timestamp,
    ) -> Result<Option<(Offset, Timestamp)>, BatchError> {
        let mut found = None;
        self.for_each_record(|record| {
            let offset = self.offset_of(&record);
            if found.is_none() && offset >= from && record.timestamp >= target {
                found = Some((offset, record.timestamp));
            }
            Ok(())
        })?;
        Ok(found)
    }

    pub(crate) fn offset_of(&self, record: &Record<'_>) -> Offset {
        Offset(self.header.base_offset().0 + i64::from(record.offset_delta))
    }

    /// Recomputes the length and the CRC after a change.
    fn seal(&mut self) {
        self.header.seal(&self.body);
    }
}
