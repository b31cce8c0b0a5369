//! Keeps track of the partitions that may have lost committed records.
//!
//! A partition is marked when a replica that may lack records becomes its leader, or when a broker
//! reports damage that no replica can mend. Only an operator takes the mark away.

use super::MetadataDelta;
use super::partitions::Goal;
use crate::base::types::PartitionId;

impl MetadataDelta {
    pub(crate) fn report_loss(&mut self, id: PartitionId) {
        if self.image.partition(id).is_some_and(|state| state.loss.is_none()) {
            self.change_partition(id, Goal::ReportLoss);
        }
    }

    /// Clears the marks that the image of `seen_version` showed. A loss that came after the
    /// operator looked stays marked.
    pub(crate) fn acknowledge_losses(&mut self, seen_version: u64) {
        self.change_all(|_, state| {
            let was_seen = state.loss.is_some_and(|decided_from| decided_from < seen_version);
            was_seen.then_some(Goal::AcknowledgeLoss)
        });
    }
}
