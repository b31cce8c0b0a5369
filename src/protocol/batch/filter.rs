//! Removes records from a batch, for compaction. The remaining records keep their bytes, and with
//! them their offsets and timestamps.

use super::{Batch, BatchError, Codec, CompressionLevels, Header, Record};
use crate::base::types::{LeaderEpoch, Offset, Timestamp};

impl Batch {
    /// The batch with this header, without any of its records. It still spans the same offsets.
    pub(crate) fn emptied(mut header: Header) -> Self {
        header.set_record_count(0);
        header.set_codec(Codec::None);
        header.seal(&[]);
        Self { header, body: Default::default() }
    }

    /// An empty batch that occupies `count` offsets from `base` on.
    pub(crate) fn filler(base: Offset, count: i32, epoch: LeaderEpoch, time: Timestamp) -> Self {
        let mut header = Header::new(count, time);
        header.set_max_timestamp(time);
        header.place(base, epoch);
        Self::emptied(header)
    }

    /// The batch with only the records that `keep` accepts, or `None` if it accepts all. The result
    /// spans the same offsets and sequence numbers, even if it has no record left.
    pub(crate) fn filter(
        &self,
        levels: CompressionLevels,
        mut keep: impl FnMut(&Record<'_>) -> bool,
    ) -> Result<Option<Self>, BatchError> {
        let mut header = self.header;
        let codec = self.header.codec()?;
        let mut kept = Vec::new();
        let mut count = 0;
        let mut latest = Timestamp::NONE;
        codec.with_expanded(&self.body, |mut rest| {
            for _ in 0..header.record_count() {
                let bytes = rest;
                let record = Record::parse(&mut rest, &header)?;
                if keep(&record) {
                    kept.extend_from_slice(&bytes[..bytes.len() - rest.len()]);
                    count += 1;
                    latest = latest.max(record.timestamp);
                }
            }
            Ok(())
        })?;
        if count == header.record_count() {
            return Ok(None);
        }
        header.set_record_count(count);
        let codec = if count == 0 { Codec::None } else { codec };
        header.set_codec(codec);
        if count > 0 {
            header.set_max_timestamp(latest);
        }
        let mut batch = Self { header, body: codec.compress(&kept, levels).into() };
        batch.seal();
        Ok(Some(batch))
    }
}
