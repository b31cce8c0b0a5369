//! Measures how far an offset lies behind the end of a partition, in records and in time.
//!
//! Only the leader can. Other brokers ask it through a tagged field of ListOffsets, which no client
//! knows, and the reply has the same field.

use prost::Message;

use super::{Partition, View};
use crate::base::types::{Offset, Timestamp};
use crate::cluster::metadata::stored::PartitionKey;

/// In one request. That many take less than `MAX_PROBES_BYTES`.
pub(crate) const MAX_PROBES: usize = 10_000;
pub(crate) const MAX_PROBES_BYTES: usize = 1 << 20;

#[derive(Clone, Message)]
pub(crate) struct LagProbe {
    #[prost(message, required, tag = "1")]
    pub(crate) partition: PartitionKey,
    #[prost(int64, tag = "2")]
    pub(crate) offset: i64,
}

#[derive(Message)]
pub(crate) struct LagProbes {
    #[prost(message, repeated, tag = "1")]
    pub(crate) probes: Vec<LagProbe>,
}

#[derive(Clone, Copy, Message)]
pub(crate) struct Lag {
    /// The place of the probe that this answers.
    #[prost(uint32, tag = "1")]
    pub(crate) probe: u32,
    /// The offsets that the log still has, up to the high watermark.
    #[prost(uint64, tag = "2")]
    pub(crate) records: u64,
    /// The age of the first record among those, by the leader's clock.
    #[prost(uint64, tag = "3")]
    pub(crate) millis: u64,
}

/// It lacks the probes of partitions that the broker does not lead, or cannot read.
#[derive(Message)]
pub(crate) struct Lags {
    #[prost(message, repeated, tag = "1")]
    pub(crate) lags: Vec<Lag>,
}

impl View {
    /// This blocks.
    pub(crate) fn measure_lag(&self, LagProbes { probes }: &LagProbes, now: Timestamp) -> Lags {
        let measure = |(probe, place): (&LagProbe, u32)| {
            let replica = self.slot(probe.partition.into())?.as_ref().ok()?;
            let (records, millis) = replica.as_leader().ok()?.lag_of(Offset(probe.offset), now)?;
            Some(Lag { probe: place, records, millis })
        };
        Lags { lags: probes.iter().take(MAX_PROBES).zip(0..).filter_map(measure).collect() }
    }
}

impl Partition {
    fn lag_of(&self, offset: Offset, now: Timestamp) -> Option<(u64, u64)> {
        let end = self.high_watermark().ok()?;
        // Records that have been deleted are no longer there to read.
        let offset = offset.max(self.log_start_offset());
        let oldest = self.log.first_time(offset..end).ok()?;
        let millis = oldest.map_or(0, |time| now.0.saturating_sub(time.0));
        Some((end.0.saturating_sub(offset.0).max(0) as u64, millis.max(0) as u64))
    }
}
