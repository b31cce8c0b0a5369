//! Keeps track of the partitions that may have lost committed records, so that no loss is silent.
//!
//! A partition is flagged by an unclean election, or when a broker reports corrupt records that no
//! replica can repair. The flag stays until an operator acknowledges it.

use super::MetadataDelta;
use super::partitions::PartitionChange;
use crate::base::types::PartitionId;

impl MetadataDelta {
    pub(crate) fn report_loss(&mut self, id: PartitionId) {
        if self.image.partition(id).is_some_and(|state| state.loss.is_none()) {
            self.change_partition(id, PartitionChange::ReportLoss);
        }
    }

    /// Clears the flags that the operator saw in the image of `seen_version`. A later loss stays
    /// flagged.
    pub(crate) fn acknowledge_losses(&mut self, seen_version: u64) {
        self.change_each_partition(|_, state| {
            let was_seen = state.loss.is_some_and(|decided_from| decided_from < seen_version);
            was_seen.then_some(PartitionChange::AcknowledgeLoss)
        });
    }
}
