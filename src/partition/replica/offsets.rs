//! Finds offsets by time for ListOffsets, and by leader epoch for OffsetForLeaderEpoch and Fetch.

use super::{Isolation, Partition, PartitionError};
use crate::base::env::when_testing_without;
use crate::base::types::{LeaderEpoch, Offset, Timestamp};
use crate::storage::TimestampAndOffset;

/// What ListOffsets asks of one partition.
#[derive(Clone, Copy, Debug)]
pub(crate) enum OffsetQuery {
    Earliest,
    Latest,
    /// The first offset on this broker's disk (KIP-405).
    EarliestLocal,
    /// The last offset in the bucket (KIP-1005).
    LatestTiered,
    /// The offset after that one (KIP-1023).
    EarliestPendingUpload,
    /// The first record that has the greatest timestamp (KIP-734).
    MaxTimestamp,
    /// The first record with this timestamp or a later one.
    Time(Timestamp),
}

impl Partition {
    /// `None` if no record that the consumer may see matches the query.
    pub(crate) async fn find_offset(
        &self,
        query: OffsetQuery,
        isolation: Isolation,
    ) -> Result<Option<TimestampAndOffset>, PartitionError> {
        let high_watermark = self.high_watermark()?;
        let end =
            isolation.visible_end(high_watermark, self.last_stable_offset().min(high_watermark));
        let without_timestamp =
            |offset, epoch| TimestampAndOffset { offset, timestamp: Timestamp::NONE, epoch };
        let with_its_epoch =
            |offset| without_timestamp(offset, self.epoch_at(offset).or(Some(self.epoch)));
        let uploaded_end =
            || self.remote_log().filter(|it| !it.segments.is_empty()).map(|it| it.end());
        let found = match query {
            OffsetQuery::Earliest => Some(with_its_epoch(self.log_start_offset())),
            OffsetQuery::EarliestLocal => {
                Some(with_its_epoch(self.local_log_start_offset().max(self.log_start_offset())))
            }
            OffsetQuery::LatestTiered => {
                return Ok(uploaded_end().map(|end| with_its_epoch(Offset(end.0 - 1))));
            }
            OffsetQuery::EarliestPendingUpload => {
                return Ok(uploaded_end().map(with_its_epoch));
            }
            OffsetQuery::Latest => Some(without_timestamp(end, Some(self.epoch))),
            OffsetQuery::MaxTimestamp => {
                self.find_in_both_tiers(None, high_watermark).await?.filter(|it| it.offset < end)
            }
            OffsetQuery::Time(time) => self.find_in_both_tiers(Some(time), end).await?,
        };
        self.check_not_deleted()?;

        // A new leader's high watermark may be lower than one that the last leader has told
        // clients. It is safe to show once it has reached the start of this epoch (KIP-207).
        let mut may_be_stale = self
            .leadership()
            .is_some_and(|leadership| high_watermark < leadership.epoch_start_offset);
        when_testing_without!(HideStaleHighWatermark, { may_be_stale = false });
        let depends_on_high_watermark = found.is_none() || matches!(query, OffsetQuery::Latest);
        if may_be_stale && depends_on_high_watermark {
            return Err(PartitionError::OffsetNotAvailable);
        }
        Ok(found)
    }

    /// The greatest leader epoch up to `epoch`, and the offset at which it ends (KIP-101, KIP-279).
    /// `None` for an epoch that has not begun.
    pub(crate) fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        if epoch > self.epoch {
            return None;
        }
        if epoch == self.epoch {
            return Some((epoch, self.log.head_offset()));
        }
        let (mut found, mut end) = self.log.end_of_epoch(epoch);
        // The local log knows only the epochs of its own records.
        if let (None, Some(remote)) = (found, self.remote_log()) {
            let next_start;
            (found, next_start) = remote.end_of_epoch(epoch);
            end = next_start.map_or(end, |start| start.min(end));
        }
        Some((found.unwrap_or(epoch), end))
    }
}
