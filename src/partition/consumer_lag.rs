//! Measures consumer lag: how far a committed offset is behind the high watermark, in records and
//! in time.
//!
//! Only the partition's leader can measure it. A group's coordinator on another broker sends
//! [`LagProbes`] in a private tagged field of ListOffsets, and gets [`Lags`] back in the same
//! field.

use prost::Message;

use super::replica::{Partition, Source};
use super::view::View;
use crate::base::types::{Offset, Timestamp};
use crate::cluster::metadata::stored::PartitionKey;

/// The most probes in one request. That many encode to less than [`MAX_PROBES_BYTES`].
pub(crate) const MAX_PROBES: usize = 10_000;
pub(crate) const MAX_PROBES_BYTES: usize = 1 << 20;

/// Asks for the lag of one committed offset.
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
    /// The index in [`LagProbes`] of the probe that this answers.
    #[prost(uint32, tag = "1")]
    pub(crate) probe: u32,
    /// How many offsets the log still has between the probe's offset and the high watermark.
    #[prost(uint64, tag = "2")]
    pub(crate) records: u64,
    /// The age of the first record among those, by the leader's clock.
    #[prost(uint64, tag = "3")]
    pub(crate) millis: u64,
    /// The size of those records, estimated from the partition's average. It is 0 if that is tiered.
    #[prost(uint64, tag = "4")]
    pub(crate) bytes: u64,
    /// Retention has passed the probe's offset already.
    #[prost(bool, tag = "5")]
    pub(crate) is_overtaken: bool,
}

/// The answers to [`LagProbes`]. A partition that the broker does not lead, or cannot read, has
/// none.
#[derive(Message)]
pub(crate) struct Lags {
    #[prost(message, repeated, tag = "1")]
    pub(crate) lags: Vec<Lag>,
}

impl View {
    /// This reads timestamps from disk, so call it on a blocking thread.
    pub(crate) fn measure_lag(&self, LagProbes { probes }: &LagProbes, now: Timestamp) -> Lags {
        let measure = |(probe, index): (&LagProbe, u32)| {
            let replica = self.slot(probe.partition.into())?.as_ref().ok()?;
            let lag = replica.as_leader().ok()?.lag_of(Offset(probe.offset), now)?;
            Some(Lag { probe: index, ..lag })
        };
        Lags { lags: probes.iter().take(MAX_PROBES).zip(0..).filter_map(measure).collect() }
    }
}

impl Partition {
    /// This blocks.
    pub(crate) fn lag_of(&self, offset: Offset, now: Timestamp) -> Option<Lag> {
        let end = self.high_watermark().ok()?;
        // Deleted records are not lag, since the consumer can no longer read them.
        let start = self.log_start_offset();
        let is_overtaken = offset < start;
        let offset = offset.max(start);
        let oldest = match self.source_of(offset).ok()? {
            Source::Local(from) => self.log.first_time(from..end).ok()?,
            // A scrape must not wait for the bucket, so this is the time of the segment's last record.
            Source::Remote(remote) => {
                remote.overlapping(offset..end).first().map(|it| it.lag_time())
            }
        };
        let millis = oldest.map_or(0, |time| now.0.saturating_sub(time.0));
        let records = end.0.saturating_sub(offset.0).max(0) as u64;
        let share = records as f64 / (end.0 - start.0).max(1) as f64;
        let bytes = if self.is_tiered() { 0 } else { (self.size() as f64 * share) as u64 };
        Some(Lag { probe: 0, records, millis: millis.max(0) as u64, bytes, is_overtaken })
    }
}
