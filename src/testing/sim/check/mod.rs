//! Judges a history. This is a pure function, and knows nothing of how the cluster works.

mod offsets;
mod queues;
mod records;
mod tables;
mod tests;
mod transactions;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};

use super::history::{Entry, Event};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Anomaly {
    /// A value that was acknowledged or read is missing from the final log.
    LostWrite,
    /// An acknowledged value lies beyond all that was ever read, or its partition is gone.
    UnseenWrite,
    /// A value sits at two offsets.
    Duplicate,
    /// An offset shows two values.
    InconsistentOffset,
    /// An idempotent producer's values are out of order.
    Reorder,
    /// A value was read that was refused, or never sent to that partition.
    Phantom,
    /// A fetch passed over a record.
    Skip,
    /// A fetch went backwards, or a consumer was told to.
    Rewind,
    /// The latest offset fell, or a group's committed offset did.
    Regression,
    /// Replicas differ below their high watermarks.
    Divergence,
    /// A replica of a compacted partition shows a value that was replaced or deleted as the last.
    Resurrection,
    /// A record or an offset was read as committed, though its transaction was open or aborted.
    AbortedRead,
    /// Only some of a transaction's records and offsets took effect.
    TornTransaction,
    /// Nothing took effect of a transaction whose commit was acknowledged.
    LostCommit,
    /// A transaction never ended in some partition, so its last stable offset stood still.
    StuckTransaction,
    /// A share group finished a record that nobody accepted, and that has no dead letter.
    LostRecord,
    /// The same for a record that was rejected, or reached the delivery limit.
    MissingDeadLetter,
    /// A fetch that began after a record's acceptance or rejection was confirmed got that record.
    DeliveryAfterAck,
    /// Two members held the lock on one record.
    TwoHolders,
    /// A record was delivered before its scheduled time, or during its backoff.
    EarlyDelivery,
    /// The cluster did not recover after the faults had stopped.
    Stall,
    /// A node panicked, or stopped by itself.
    NodeFailure,
    /// The run proves nothing: it acknowledged no record, or its faults never fired.
    Vacuous,
}

/// The first example of each anomaly.
#[derive(Debug, Default)]
pub(super) struct Findings(pub(super) BTreeMap<Anomaly, String>);

impl Findings {
    pub(super) fn add(&mut self, anomaly: Anomaly, example: String) {
        self.0.entry(anomaly).or_insert(example);
    }
}

pub(super) fn check(history: &[Entry]) -> Findings {
    let events: Vec<_> = history.iter().map(|entry| &entry.event).collect();
    let mut found = Findings::default();
    records::check(&events, &mut found);
    offsets::check_latest(&events, &mut found);
    offsets::check_commits(&events, &mut found);
    tables::check(&events, &mut found);
    transactions::check(&events, &mut found);
    queues::check(history, &mut found);
    check_replicas(&events, &mut found);
    check_the_run(&events, &mut found);
    found
}

fn check_replicas(events: &[&Event], found: &mut Findings) {
    let mut longest = BTreeMap::new();
    for event in events {
        let Event::Replica { partition, broker, batches } = event else { continue };
        match longest.entry(partition) {
            Vacant(entry) => drop(entry.insert((broker, batches))),
            Occupied(mut entry) => {
                let &(other, known) = entry.get();
                if let Some((own, theirs)) = batches.iter().zip(known).find(|(a, b)| a != b) {
                    let example = format!("{partition}: {broker} has {own:?}, {other} {theirs:?}");
                    found.add(Anomaly::Divergence, example);
                }
                if batches.len() > known.len() {
                    entry.insert((broker, batches));
                }
            }
        }
    }
}

pub(super) fn check_the_run(events: &[&Event], found: &mut Findings) {
    let (mut acks, mut planned, mut fired) = (0, 0, 0);
    for event in events {
        match event {
            Event::Acked { .. } => acks += 1,
            Event::Planned { faults } => planned += faults,
            Event::Fault(_) => fired += 1,
            Event::Stalled(what) => found.add(Anomaly::Stall, what.clone()),
            Event::Stuck(what) => found.add(Anomaly::StuckTransaction, what.clone()),
            Event::Failed(why) => found.add(Anomaly::NodeFailure, why.clone()),
            _ => {}
        }
    }
    if acks == 0 {
        found.add(Anomaly::Vacuous, "no record was acknowledged".to_owned());
    }
    if fired < planned {
        found.add(Anomaly::Vacuous, format!("only {fired} of {planned} faults fired"));
    }
}
