//! Reads a log in every way that a client can, and holds the results against the model.

use std::collections::BTreeSet;
use std::ops::Range;

use super::*;

pub(super) async fn compare(log: &Log, model: &Model) {
    let stored = log.offsets();
    assert_eq!(
        (
            stored.log_end_offset.0,
            stored.high_watermark.0,
            log.last_stable_offset().0,
            stored.cleanup
        ),
        (model.end(), model.committed, model.last_stable_offset(), model.marks)
    );
    let (all, batches) = (
        model.marks.log_start_offset.0..model.end(),
        batches(log, model.marks.log_start_offset).await,
    );
    let records = batches.iter().filter(|batch| !batch.header.is_control());
    assert_same(&rows(records, &all), &model.rows);
    assert_eq!(stored.size(), batches.iter().map(|batch| batch.size() as u64).sum::<u64>());
    compare_times(log, &rows(batches.iter(), &all)).await;

    // A fetch may begin and end in the middle of a transaction.
    let (start, length) = (all.start, model.last_stable_offset() - all.start);
    let third = |count| start + length * count / 3;
    for span in [start..third(3), third(1)..third(2), third(2)..third(3)] {
        let is_seen = |row: &&Row| span.contains(&row.offset) && !model.is_aborted(row);
        let expected = Vec::from_iter(model.rows.iter().filter(is_seen).cloned());
        assert_same(&read_committed(log, &batches, span).await, &expected);
    }
}

pub(super) async fn batches(log: &Log, mut from: Offset) -> Vec<Batch> {
    let mut batches = Vec::new();
    while from < log.offsets().log_end_offset {
        batches.extend(read(log, from.0, 9000, true).await.unwrap().batches);
        let next = batches.last().unwrap().header.last_offset().next();
        assert!(next > from, "a reader cannot get past {from}");
        from = next;
    }
    batches
}

#[track_caller]
pub(super) fn assert_same(found: &[Row], expected: &[Row]) {
    let offsets = |rows: &[Row]| Vec::from_iter(rows.iter().map(|row| row.offset));
    assert!(found == expected, "{:?}", [found, expected].map(offsets));
}

pub(super) fn rows<'a>(batches: impl Iterator<Item = &'a Batch>, span: &Range<i64>) -> Vec<Row> {
    let mut rows = Vec::new();
    for batch in batches {
        let collect = |record: crate::protocol::batch::Record| {
            let (offset, time) = (batch.offset_of(&record).0, record.timestamp.0);
            let (key, value) = (record.key.unwrap().to_vec(), record.value.map(<[u8]>::to_vec));
            rows.extend(span.contains(&offset).then_some(Row { offset, time, key, value }));
            Ok(())
        };
        batch.for_each_record(collect).unwrap();
    }
    rows
}

async fn compare_times(log: &Log, rows: &[Row]) {
    let end = log.offsets().log_end_offset;
    let first_from = |time| rows.iter().find(|row| row.time >= time).map(|it| (it.offset, it.time));
    let place_of =
        |found: Option<TimestampAndOffset>| found.map(|it| (it.offset.0, it.timestamp.0));
    let time = end.0 * 7 % (end.0 + 50);
    assert_eq!(place_of(log.find_by_time(Timestamp(time), end).await.unwrap()), first_from(time));
    let latest = rows.iter().map(|row| row.time).max().and_then(first_from);
    assert_eq!(place_of(log.find_latest(end).await.unwrap()), latest);
}

async fn read_committed(log: &Log, batches: &[Batch], span: Range<i64>) -> Vec<Row> {
    as_consumer(batches, log.aborted(Offset(span.start)..Offset(span.end)).await.unwrap(), span)
}

/// As a consumer does: it drops a producer's batches from a listed offset up to its next abort.
pub(super) fn as_consumer(
    batches: &[Batch],
    mut listed: Vec<AbortedTxn>,
    span: Range<i64>,
) -> Vec<Row> {
    let mut dropping = BTreeSet::new();
    let fetched = batches.iter().filter(|batch| batch.header.last_offset().0 >= span.start);
    let kept = fetched.filter(|batch| {
        let begun = listed.extract_if(.., |it| it.first <= batch.header.last_offset());
        dropping.extend(begun.map(|it| it.producer));
        match (batch.marker(), batch.header.producer()) {
            (Some(marker), _) => {
                dropping.retain(|&id| {
                    (id, TransactionResult::Abort) != (marker.producer.id, marker.result)
                });
                false
            }
            (_, Some(sender)) => {
                !(batch.header.is_transactional() && dropping.contains(&sender.id))
            }
            _ => true,
        }
    });
    rows(kept, &span)
}
