//! Finds offsets by time and by leader epoch.

use super::{Isolation, Partition, PartitionError, Role};
use crate::base::env::Rule;
use crate::base::types::{LeaderEpoch, Offset, Timestamp};
use crate::storage::TimestampAndOffset;

#[derive(Clone, Copy, Debug)]
pub(crate) enum OffsetQuery {
    Earliest,
    Latest,
    /// The first record that has the greatest time.
    MaxTimestamp,
    /// The first record at this time or later.
    Time(Timestamp),
}

impl Partition {
    pub(crate) async fn find_offset(
        &self,
        query: OffsetQuery,
        isolation: Isolation,
    ) -> Result<Option<TimestampAndOffset>, PartitionError> {
        let committed = self.high_watermark()?;
        let end = isolation.end(committed, self.log.last_stable().min(committed));
        let boundary =
            |offset, epoch| Some(TimestampAndOffset { offset, timestamp: Timestamp::NONE, epoch });
        let found = match query {
            OffsetQuery::Earliest => boundary(
                self.log_start_offset(),
                self.log.epoch_at(self.log_start_offset()).or(Some(self.epoch)),
            ),
            OffsetQuery::Latest => boundary(end, Some(self.epoch)),
            OffsetQuery::MaxTimestamp => {
                self.log.find_latest(committed).await?.filter(|found| found.offset < end)
            }
            OffsetQuery::Time(time) => self.log.find_by_time(time, end).await?,
        };
        // The last leader may have named a higher offset, but none past this epoch's start (KIP-207).
        let is_behind =
            matches!(&self.role, Role::Leader(leadership) if committed < leadership.start);
        let depends_on_end = found.is_none() || matches!(query, OffsetQuery::Latest);
        if is_behind && depends_on_end && Rule::HideStaleHighWatermark.holds() {
            return Err(PartitionError::OffsetNotAvailable);
        }
        Ok(found)
    }

    /// The greatest epoch up to `epoch`, and the offset at which it ends (KIP-101, KIP-279).
    /// `None` for an epoch that has not begun.
    pub(crate) fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        if epoch == self.epoch {
            return Some((epoch, self.log.log_end_offset()));
        }
        let (found, end) = self.log.end_of_epoch(epoch);
        (epoch < self.epoch).then_some((found.unwrap_or(epoch), end))
    }
}
