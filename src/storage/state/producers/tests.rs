use super::*;
use crate::base::types::LeaderEpoch;
use crate::protocol::batch::Batch;

#[derive(Default)]
struct Partition {
    producers: ProducerStates,
    end: i64,
    now: i64,
}

impl Partition {
    /// Sends a batch of two records, and returns its offset. Producers expire after 100.
    fn send(&mut self, id: i64, epoch: i16, sequence: i32) -> Result<i64, SequenceError> {
        let mut header = Batch::of(&[(0, b"a"), (0, b"b")]).sent_by(id, epoch, sequence).header;
        if let Some(first) = self.producers.check(
            &header,
            None,
            AppendOrigin::default(),
            Timestamp(self.now - 100),
        )? {
            return Ok(first.base.0);
        }
        header.place(Offset(self.end), LeaderEpoch(0));
        self.producers.apply(&header, None, Timestamp(self.now));
        self.end += 2;
        Ok(self.end - 2)
    }
}

#[test]
fn the_last_five_batches_are_recognised() {
    let mut partition = Partition::default();
    (0..6).for_each(|n| assert_eq!(partition.send(1, 0, 2 * n), Ok(2 * i64::from(n))));
    (1..6).for_each(|n| assert_eq!(partition.send(1, 0, 2 * n), Ok(2 * i64::from(n))));
    assert_eq!(partition.send(1, 0, 0), Err(SequenceError::OutOfOrder { sent: 0, expected: 12 }));
    assert_eq!(partition.send(1, 0, 13), Err(SequenceError::OutOfOrder { sent: 13, expected: 12 }));
}

#[test]
fn a_new_epoch_starts_at_zero_and_fences_the_old() {
    let mut partition = Partition::default();
    partition.send(1, 3, 0).unwrap();
    assert_eq!(partition.send(1, 4, 2), Err(SequenceError::OutOfOrder { sent: 2, expected: 0 }));
    assert_eq!(partition.send(1, 4, 0), Ok(2));
    assert_eq!(partition.send(1, 3, 2), Err(SequenceError::StaleEpoch { sent: 3, current: 4 }));
}

#[test]
fn sequences_wrap() {
    let mut partition = Partition::default();
    partition.send(1, 0, i32::MAX).unwrap();
    assert_eq!(partition.send(1, 0, 1), Ok(2));
    assert_eq!(partition.send(1, 0, i32::MAX), Ok(0));
}

#[test]
fn a_silent_producer_is_forgotten() {
    let mut partition = Partition::default();
    partition.send(1, 0, 0).unwrap();
    partition.now = 101;
    assert_eq!(partition.send(1, 0, 0), Ok(2));
    assert_eq!(partition.send(1, 0, 0), Ok(2));
}

#[test]
fn a_flood_of_producers_displaces_only_the_quietest() {
    let mut partition = Partition::default();
    for id in 1..=MAX_PRODUCERS as i64 + 10 {
        partition.send(id, 0, 0).unwrap();
    }
    assert_eq!(partition.producers.len(), MAX_PRODUCERS / 10 * 9 + 10);
    assert_eq!(partition.send(50_001, 0, 0), Ok(100_000));
}
