//! A follower's appends, the stored high watermark, and truncation.

use super::*;

const EPOCH: LeaderEpoch = LeaderEpoch(1);

/// Batches of one record as a leader has them, with offset, time and sequence all the same.
fn copies(offsets: std::ops::Range<i32>, epoch: i32) -> Vec<Batch> {
    let copy = |offset: i32| {
        let mut batch =
            Batch::of(&[(offset.into(), &value((offset + epoch) as usize))]).sent_by(7, 0, offset);
        batch.header.place(Offset(offset.into()), LeaderEpoch(epoch));
        batch
    };
    offsets.map(copy).collect()
}

async fn copy(log: &Log, batches: Vec<Batch>) {
    for few in batches.chunks(50) {
        log.await_stored(
            log.append_copies(few.to_vec(), &Arrivals::default(), EPOCH, SYNCED).unwrap(),
        )
        .await
        .unwrap();
    }
}

/// A follower with 700 records, of which `committed` are committed.
async fn follower(dir: &Arc<LogDir>, committed: i64) -> Log {
    let topic = TopicId(Uuid::from_u128(7));
    let log = dir.create(vec![PartitionId { topic, index: 0 }], 0).await.unwrap().remove(0);
    log.enter_epoch(EPOCH).await;
    log.limit_high_watermark(EPOCH, Some(Offset(committed)));
    copy(&log, copies(0..700, 0)).await;
    log
}

#[tokio::test]
async fn a_truncation_rewinds_records_producers_epochs_and_times() {
    // The last cut lies below the checkpoint, as after an unclean election.
    for (committed, cut) in [(0, 0), (0, 400), (300, 300), (300, 650), (600, 100)] {
        on_every_layout(async |rig| {
            let dir = rig.open();
            let log = follower(&dir, committed).await;
            log.truncate(EPOCH, Offset(cut.into())).await.unwrap();
            assert_eq!(log.offsets().high_watermark.0, committed.min(cut.into()));
            let next = Batch::of(&[(0, b"v")]).sent_by(7, 0, cut);
            assert_eq!(
                log.inner.head().state.producers.check(
                    &next.header,
                    None,
                    AppendOrigin::default(),
                    Timestamp(0)
                ),
                Ok(None)
            );
            copy(&log, copies(cut..cut + 20, 1)).await;

            let expected: Vec<_> =
                (0..cut).chain(cut + 1..cut + 21).map(|n| value(n as usize)).collect();
            let check = async |log: &Log| {
                assert!(values(log).await == expected);
                assert_eq!(log.end_of_epoch(LeaderEpoch(0)).1, Offset(cut.into()));
                let end = log.offsets().log_end_offset;
                assert_eq!(
                    log.find_by_time(Timestamp(end.0 - 1), end)
                        .await
                        .unwrap()
                        .unwrap()
                        .offset
                        .next(),
                    end
                );
                assert_eq!(log.find_by_time(Timestamp(end.0), end).await, Ok(None));
            };
            check(&log).await;
            let (_dir, logs) = rig.reopen(dir, log).await;
            check(&logs[0]).await;
        })
        .await;
    }
}

#[tokio::test]
async fn a_log_takes_only_sound_copies_of_its_own_epoch() {
    let dir = Rig::in_memory(&Arc::default(), None).open();
    let log = follower(&dir, 0).await;
    let mut damaged = copies(700..701, 0);
    damaged[0].body = vec![0; damaged[0].body.len()].into();
    for bad in [copies(699..700, 0), copies(0..1, 0), damaged] {
        assert_eq!(
            log.append_copies(bad, &Arrivals::default(), EPOCH, SYNCED),
            Err(LogError::BadCopy)
        );
    }

    log.enter_epoch(LeaderEpoch(2)).await;
    assert_eq!(
        log.append_copies(copies(700..701, 0), &Arrivals::default(), EPOCH, SYNCED),
        Err(LogError::Closed)
    );
    assert_eq!(log.truncate(EPOCH, Offset(0)).await, Err(LogError::Closed));
    log.limit_high_watermark(EPOCH, Some(Offset(700)));
    assert_eq!((log.head_offset(), log.offsets().high_watermark), (Offset(700), Offset(0)));
}

#[tokio::test]
async fn a_clean_stop_keeps_the_high_watermark_and_only_it_clears_the_unsynced_flag() {
    let disk = Arc::new(MemoryDisk::default());
    let dir = Rig::in_memory(&disk, None).open();
    let log = follower(&dir, 0).await;
    log.limit_high_watermark(EPOCH, Some(Offset(123)));
    dir.mark_unsynced(std::slice::from_ref(&log)).await.unwrap();
    let after_power_loss = || {
        let disk = Arc::new(disk.after_power_loss(&mut StdRng::seed_from_u64(0)));
        Rig::in_memory(&disk, None).open().logs().remove(0)
    };
    assert!(after_power_loss().is_marked_unsynced());

    dir.close().await.unwrap();
    let log = after_power_loss();
    assert_eq!((log.is_marked_unsynced(), log.offsets().high_watermark), (false, Offset(123)));
}
