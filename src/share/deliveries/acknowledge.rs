//! What a member says about the records that it holds.

use std::ops::Range;

use super::{Deliveries, Now, Span, State, length};
use crate::base::types::Offset;
use crate::share::ShareError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AcknowledgeType {
    /// The offset holds no record.
    Gap,
    Accept,
    Release,
    Reject,
    /// The member needs more time (KIP-1222).
    Renew,
}

pub(crate) type Acknowledgement = (Range<Offset>, AcknowledgeType);

impl Deliveries {
    /// Applies all of `acknowledgements`, or none. They must be sorted, and must not overlap.
    pub(in crate::share) fn acknowledge(
        &mut self,
        member: &str,
        acknowledgements: &[Acknowledgement],
        now: Now,
    ) -> Result<(), ShareError> {
        // As in Kafka, what lies before the start offset is ignored. That covers a repeated
        // request, and records that retention has removed.
        let start = self.start().max(self.log_start);
        let remaining = acknowledgements.iter().filter(|(offsets, _)| offsets.end > start);
        let remaining =
            remaining.map(|(offsets, kind)| (offsets.start.max(start)..offsets.end, *kind));
        for (offsets, kind) in remaining.clone() {
            if offsets.end > self.end && start < self.end {
                return Err(ShareError::BeyondAcquired);
            }
            let held =
                self.spans.overlapping(offsets.clone()).filter(|(it, _)| it.is_held_by(member));
            if held.map(|(_, part)| length(&part)).sum::<usize>() < length(&offsets) {
                return Err(ShareError::NotAcquired);
            }
            if kind == AcknowledgeType::Renew && !self.settings.may_renew {
                return Err(ShareError::RenewDisabled);
            }
        }
        for (offsets, kind) in remaining {
            // A renewal changes nothing that is stored.
            self.version += u64::from(kind != AcknowledgeType::Renew);
            for span in self.spans.take(offsets, |_| true) {
                match kind {
                    AcknowledgeType::Gap | AcknowledgeType::Accept => {}
                    AcknowledgeType::Release => self.fail(span, now),
                    AcknowledgeType::Reject => self.give_up(span),
                    AcknowledgeType::Renew => {
                        let until = now.instant + self.settings.lock_duration;
                        let state = State::Acquired { member: member.into(), until };
                        self.spans.insert(Span { state, ..span });
                    }
                }
            }
        }
        Ok(())
    }
}
