//! Follows each record of a share group from its first delivery to its end.
//!
//! A reply can be late, so a delivery happened at some time between its request and its reply. And
//! brokers confirm, without effect, an acknowledgement for a record that is already finished.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Anomaly, Findings};
use crate::base::types::Offset;
use crate::testing::sim::history::{Delivery, Entry, Event, QueueRules, Verdict};

/// What is known of one record so far.
#[derive(Default)]
struct Fate {
    deliveries: Vec<Delivery>,
    /// The member that is sure to hold the lock, and until when.
    lock: Option<(Delivery, Duration)>,
    /// The requests that may have taken effect.
    accepts: usize,
    rejects: usize,
    is_rejection_confirmed: bool,
    /// When an acceptance or a rejection was first confirmed.
    finished: Option<Duration>,
}

/// Acknowledgements that await their answer.
struct Request<'a> {
    sent: Duration,
    verdicts: &'a [(Offset, Verdict)],
    /// The records that had already gone to another member.
    passed_on: BTreeSet<Offset>,
}

struct Judge<'a> {
    rules: QueueRules,
    found: &'a mut Findings,
    fates: BTreeMap<Offset, Fate>,
    /// By member.
    requests: BTreeMap<u32, Request<'a>>,
    /// `None` if the queue was never drained.
    dead_letters: Option<BTreeSet<Offset>>,
    trimmed_before: Offset,
    /// The most that any clock has been ahead.
    clock_error: Duration,
    /// A lock also ends with its leader's epoch, and with a connection that is reset.
    do_locks_last: bool,
}

pub(super) fn check(history: &[Entry], found: &mut Findings) {
    let queue = history.iter().find_map(|entry| match entry.event {
        Event::Queue { partition, rules } => Some((partition, rules)),
        _ => None,
    });
    let Some((queue, rules)) = queue else { return };
    let dead_letters = history.iter().find_map(|entry| match &entry.event {
        Event::Drained { dead_letters } => Some(dead_letters.iter().copied().collect()),
        _ => None,
    });
    let mut judge = Judge {
        rules,
        found,
        fates: BTreeMap::new(),
        requests: BTreeMap::new(),
        dead_letters,
        trimmed_before: Offset(0),
        clock_error: Duration::ZERO,
        do_locks_last: rules.are_leaders_fixed,
    };
    for &Entry { at, ref event } in history {
        match *event {
            Event::Fault(_) => judge.do_locks_last = false,
            Event::ClockAhead(error) => judge.clock_error = judge.clock_error.max(error),
            Event::Trimming { partition, before } if partition == queue => {
                judge.trimmed_before = judge.trimmed_before.max(before);
            }
            Event::Delivered { offset, delivery, .. } => judge.deliver(offset, delivery, at),
            Event::Acknowledging { member, ref verdicts } => judge.send(member, verdicts, at),
            Event::Answered { member, is_confirmed } => judge.answer(member, is_confirmed, at),
            Event::Left { member } => judge.fates.values_mut().for_each(|it| it.unlock(member)),
            Event::FinalLog { partition, ref records } if partition == queue => {
                records.iter().for_each(|&(offset, _)| judge.check_end(offset));
            }
            _ => {}
        }
    }
}

impl Fate {
    fn unlock(&mut self, member: u32) {
        self.lock.take_if(|(holder, _)| holder.member == member);
    }

    fn has_passed_on_from(&self, member: u32) -> bool {
        let counts = |is_own| {
            let deliveries = self.deliveries.iter();
            deliveries.filter(move |it| (it.member == member) == is_own).map(|it| it.count)
        };
        counts(false).max() > counts(true).max()
    }
}

impl<'a> Judge<'a> {
    fn deliver(&mut self, offset: Offset, new: Delivery, at: Duration) {
        let fate = self.fates.entry(offset).or_default();
        let mut report = |anomaly, what: String| {
            self.found.add(anomaly, format!("{offset} arrived at {at:?} as {new:?}, but {what}"));
        };
        if let Some(finished) = fate.finished.filter(|&finished| finished <= new.asked) {
            report(Anomaly::DeliveryAfterAck, format!("was finished at {finished:?}"));
        }
        if at + self.clock_error < new.due {
            report(Anomaly::EarlyDelivery, "was not due".to_owned());
        }
        for old in &fate.deliveries {
            // The count names the lock. A failover can repeat only the first delivery and the last.
            let may_repeat = new.count == 1 || new.count >= self.rules.delivery_limit;
            if old.count == new.count && (self.do_locks_last || !may_repeat) {
                report(Anomaly::TwoHolders, format!("also as {old:?}"));
            }
            let backoff = self.rules.backoff * (1 << (old.count - 1));
            if old.count < new.count && at < old.asked + backoff {
                report(Anomaly::EarlyDelivery, format!("was in backoff after {old:?}"));
            }
        }
        if let Some((holder, until)) = fate.lock.filter(|_| self.do_locks_last)
            && holder.count < new.count
            && at < until
        {
            report(Anomaly::TwoHolders, format!("{holder:?} had it until {until:?}"));
        }
        fate.lock = Some((new, new.asked + self.rules.lock_duration));
        fate.deliveries.push(new);
    }

    fn send(&mut self, member: u32, verdicts: &'a [(Offset, Verdict)], sent: Duration) {
        let mut passed_on = BTreeSet::new();
        for &(offset, verdict) in verdicts {
            let fate = self.fates.entry(offset).or_default();
            fate.accepts += usize::from(verdict == Verdict::Accept);
            fate.rejects += usize::from(verdict == Verdict::Reject);
            if verdict != Verdict::Renew {
                fate.unlock(member);
            }
            passed_on.extend(fate.has_passed_on_from(member).then_some(offset));
        }
        self.requests.insert(member, Request { sent, verdicts, passed_on });
    }

    fn answer(&mut self, member: u32, is_confirmed: bool, at: Duration) {
        let Request { sent, verdicts, passed_on } = self.requests.remove(&member).unwrap();
        for &(offset, verdict) in verdicts {
            let fate = self.fates.entry(offset).or_default();
            let finishes = matches!(verdict, Verdict::Accept | Verdict::Reject);
            if !is_confirmed {
                fate.accepts -= usize::from(verdict == Verdict::Accept);
                fate.rejects -= usize::from(verdict == Verdict::Reject);
                continue;
            }
            // A renewal is not stored, so even a deposed leader confirms it.
            if verdict == Verdict::Renew {
                if let Some((_, until)) = fate.lock.as_mut().filter(|it| it.0.member == member) {
                    *until = sent + self.rules.lock_duration;
                }
                continue;
            }
            let may_be_finished = fate.accepts + fate.rejects > usize::from(finishes)
                || offset < self.trimmed_before
                || self.dead_letters.as_ref().is_none_or(|all| all.contains(&offset));
            if passed_on.contains(&offset) && !may_be_finished {
                let what = format!("{verdict:?} of {offset} by its former holder {member} counted");
                self.found.add(Anomaly::TwoHolders, what);
            }
            fate.is_rejection_confirmed |= verdict == Verdict::Reject;
            fate.finished = fate.finished.or(finishes.then_some(at));
        }
    }

    /// In a drained queue, each record was accepted or has a dead letter.
    fn check_end(&mut self, offset: Offset) {
        let fate = self.fates.entry(offset).or_default();
        if fate.accepts > 0 || self.dead_letters.as_ref().is_none_or(|all| all.contains(&offset)) {
            return;
        }
        let is_exhausted = fate.deliveries.iter().any(|it| it.count >= self.rules.delivery_limit);
        let anomaly = match fate.is_rejection_confirmed || is_exhausted {
            true => Anomaly::MissingDeadLetter,
            false => Anomaly::LostRecord,
        };
        self.found.add(anomaly, format!("{offset} is finished after {:?}", fate.deliveries));
    }
}
