//! Decides whether a producer's batch may enter a topic, in one pass over its records.

use super::{Batch, BatchError, Codec, CompressionLevels, Record, RecordFault};
use crate::base::types::{Offset, Timestamp};

/// The most bad records of one batch that are reported to its producer.
const MAX_FAULTS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TimestampType {
    CreateTime,
    LogAppendTime,
}

/// What a topic's settings ask of a batch.
#[derive(Clone, Debug)]
pub(crate) struct BatchRules {
    pub(crate) max_bytes: usize,
    /// `None` keeps the producer's codec.
    pub(crate) codec: Option<Codec>,
    pub(crate) levels: CompressionLevels,
    pub(crate) needs_keys: bool,
    pub(crate) timestamp_type: TimestampType,
    pub(crate) max_past_ms: i64,
    pub(crate) max_future_ms: i64,
}

impl BatchRules {
    /// Checks `batch` and returns it as the topic stores it. The checks come in Kafka's order, so
    /// that a batch with several faults gets the same error.
    pub(crate) fn admit(&self, batch: Batch, now: Timestamp) -> Result<Batch, BatchError> {
        self.admit_checking(batch, now, |_| None)
    }

    /// The same with a further check of each record, which then needs no decompression of its own.
    pub(crate) fn admit_checking(
        &self,
        mut batch: Batch,
        now: Timestamp,
        check: impl FnMut(&Record<'_>) -> Option<RecordFault>,
    ) -> Result<Batch, BatchError> {
        if batch.header.base_offset() != Offset(0) {
            return Err(BatchError::Invalid("its base offset must be 0"));
        }
        self.check_size(&batch)?;
        if !batch.is_intact() {
            return Err(BatchError::Corrupt("its CRC does not match"));
        }
        self.check_header(&batch)?;

        let sent = batch.header;
        // A batch that a tool has copied from another cluster may still be flagged as
        // LogAppendTime.
        batch.header.clear_log_append_time();
        let latest = self.check_records(&batch, now, check)?;
        match self.timestamp_type {
            // Some clients leave the maximum timestamp unset, and lookups by time depend on it.
            TimestampType::CreateTime => batch.header.set_max_timestamp(latest),
            TimestampType::LogAppendTime => batch.header.set_log_append_time(now),
        }
        let sent_codec = sent.codec()?;
        if let Some(codec) = self.codec.filter(|&codec| codec != sent_codec) {
            batch.body = sent_codec
                .with_expanded(&batch.body, |plain| Ok(codec.compress(plain, self.levels)))?
                .into();
            batch.header.set_codec(codec);
            self.check_size(&batch)?;
        }
        if batch.header != sent {
            batch.seal();
        }
        Ok(batch)
    }

    fn check_size(&self, batch: &Batch) -> Result<(), BatchError> {
        if batch.size() > self.max_bytes {
            return Err(BatchError::TooLarge { size: batch.size(), limit: self.max_bytes });
        }
        Ok(())
    }

    fn check_header(&self, Batch { header, .. }: &Batch) -> Result<(), BatchError> {
        if header.record_count() <= 0 {
            Err(BatchError::Invalid("it holds no record"))
        } else if header.record_count() - 1 != header.last_offset_delta() {
            Err(BatchError::Invalid("its record count and its last offset disagree"))
        } else if header.is_control() {
            Err(BatchError::Invalid("only the broker may write control records"))
        } else if header.producer().is_some() && header.base_sequence() < 0 {
            Err(BatchError::Invalid("its sequence number is negative"))
        } else if header.is_transactional() && header.producer().is_none() {
            Err(BatchError::Invalid("it is transactional, but has no producer id"))
        } else {
            Ok(())
        }
    }

    /// Returns the latest time of any record.
    fn check_records(
        &self,
        batch: &Batch,
        now: Timestamp,
        mut check: impl FnMut(&Record<'_>) -> Option<RecordFault>,
    ) -> Result<Timestamp, BatchError> {
        let allowed = match self.timestamp_type {
            TimestampType::CreateTime => {
                now.0.saturating_sub(self.max_past_ms)..=now.0.saturating_add(self.max_future_ms)
            }
            TimestampType::LogAppendTime => i64::MIN..=i64::MAX,
        };
        let mut latest = Timestamp::NONE;
        let mut index = 0;
        let mut faults = Vec::new();
        batch.for_each_record(|record| {
            if record.offset_delta != index {
                return Err(BatchError::Invalid("its offsets are not consecutive"));
            }
            let fault = if self.needs_keys && record.key.is_none() {
                Some(RecordFault::NullKey)
            } else if !allowed.contains(&record.timestamp.0) && record.timestamp != Timestamp::NONE
            {
                Some(RecordFault::TimeOutOfRange(record.timestamp))
            } else if faults.len() < MAX_FAULTS {
                check(&record)
            } else {
                None
            };
            if let Some(fault) = fault
                && faults.len() < MAX_FAULTS
            {
                faults.push((index, fault));
            }
            latest = latest.max(record.timestamp);
            index += 1;
            Ok(())
        })?;
        if faults.is_empty() { Ok(latest) } else { Err(BatchError::Records(faults)) }
    }
}
