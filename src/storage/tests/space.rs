//! What retention and compaction do to disk use, to producers and to the store.

use super::*;
use crate::config::{Compaction, Retention};
use crate::protocol::batch::BatchBuilder;
use crate::storage::store::Space;

pub(super) fn keyed(time: Timestamp, key: &[u8], value: Option<&[u8]>) -> Batch {
    let mut builder = BatchBuilder::default();
    builder.push(time, Some(key), value);
    builder.finish().unwrap()
}

#[tokio::test]
async fn a_quiet_log_does_not_pin_the_extents_of_a_busy_one() {
    const LIMIT: u64 = 100_000;
    let rig = Rig::in_memory(&Arc::default(), Some(0));
    let dir = rig.open();
    let [busy, quiet] = &create(&dir, 2).await[..] else { unreachable!() };
    for number in 0..1000 {
        store(busy, Batch::of(&[(0, &[7; 2000])]), SYNCED).await;
        if number % 5 == 0 {
            store(quiet, Batch::of(&[(0, b"rare")]), SYNCED).await;
            let start = busy
                .first_retained(
                    Retention { age: None, bytes: Some(LIMIT) },
                    busy.dir.clock.read(),
                    Offset::MAX,
                )
                .await;
            bring_to(busy, CleanupOffsets::starting_at(start.unwrap())).await;
            dir.collect_garbage().await.unwrap();
            assert!(rig.extent_bytes() < LIMIT * 5 / 4 + 3 * u64::from(rig.settings.extent_bytes));
        }
    }
    assert_eq!(values(quiet).await, vec![b"rare"; 200]);
}

/// Gives each of `count` quiet logs a record in the first extent, beside those of a busy log, which
/// retention then removes.
async fn mostly_dead_extent(dir: &Arc<LogDir>, count: i32) -> (Log, Vec<Log>) {
    let mut quiet = create(dir, count + 1).await;
    let busy = quiet.remove(0);
    for log in &quiet {
        store(log, Batch::of(&[(0, b"rare")]), UNSYNCED).await;
    }
    outgrow_an_extent(&busy).await;
    (busy, quiet)
}

async fn outgrow_an_extent(log: &Log) {
    for _ in 0..=log.dir.extents.full_at_bytes() / 10_000 {
        store(log, Batch::of(&[(0, &[7; 10_000])]), SYNCED).await;
    }
    bring_to(log, CleanupOffsets::starting_at(log.head_offset())).await;
}

#[tokio::test]
async fn freeing_extents_takes_a_few_syncs_however_many_logs_they_hold() {
    for count in [1, 300] {
        let disk = Arc::<MemoryDisk>::default();
        let mut rig = Rig::in_memory(&disk, Some(0));
        rig.settings.extent_bytes = 1 << 20;
        let dir = rig.open();
        let (_, quiet) = mostly_dead_extent(&dir, count).await;
        dir.writer.seal(2).unwrap();
        let before = disk.syncs.count.load(Ordering::Relaxed);
        dir.collect_garbage().await.unwrap();
        assert!(disk.syncs.count.load(Ordering::Relaxed) - before <= 7);
        assert!(!rig.extents().list().unwrap().contains(&1));

        let after = Rig::in_memory(&Arc::new(disk.only_synced()), Some(0)).open();
        for log in quiet.iter().chain(&after.logs()[1..]) {
            assert_eq!(values(log).await, [b"rare"]);
        }
    }
}

#[tokio::test]
async fn what_has_outlived_one_extent_is_not_moved_again() {
    let dir = Rig::in_memory(&Arc::default(), Some(0)).open();
    let (busy, quiet) = mostly_dead_extent(&dir, 3).await;
    let first_place = place_of(&quiet[0], 0);
    dir.collect_garbage().await.unwrap();
    let second_place = place_of(&quiet[0], 0);
    assert_ne!(first_place, second_place);
    for _ in 0..5 {
        outgrow_an_extent(&busy).await;
        dir.collect_garbage().await.unwrap();
    }
    assert_eq!(place_of(&quiet[0], 0), second_place);
}

#[tokio::test(start_paused = true)]
async fn the_extents_of_inline_batches_go_by_themselves() {
    let rig = Rig::in_memory(&Arc::default(), None);
    let dir = rig.open();
    dir.start(&Tasks::default());
    let log = create(&dir, 1).await.remove(0);
    for number in 0..1000 {
        store(&log, Batch::of(&[(0, &value(number))]), SYNCED).await;
        assert!(rig.extent_bytes() < 3 * u64::from(rig.settings.extent_bytes));
    }
    assert_eq!(values(&log).await, Vec::from_iter((0..1000).map(value)));
}

#[tokio::test(start_paused = true)]
async fn appends_wait_once_they_have_outrun_the_freeing_of_space() {
    let dir = Rig::in_memory(&Arc::default(), Some(0)).open();
    let log = create(&dir, 1).await.remove(0);
    let is_stored_soon = async |end| {
        tokio::time::timeout(Duration::from_secs(1), log.await_stored(end)).await.is_ok()
    };
    let append_one = || append(&log, Batch::of(&[(0, &[7; 15_000])]), UNSYNCED).unwrap().end;

    // The allowance is one extent, of 20,000 bytes.
    let reclaiming = dir.writer.begin_reclaiming();
    assert!(is_stored_soon(append_one()).await && is_stored_soon(append_one()).await);
    let third = append_one();
    assert!(!is_stored_soon(third).await);
    // Deleting a dead extent takes no time, and earns nothing.
    reclaiming.note_freed(1 << 20, 0);
    assert!(!is_stored_soon(third).await);
    reclaiming.note_freed(24_000, 10_000);
    assert!(is_stored_soon(third).await);
    let fourth = append_one();
    assert!(!is_stored_soon(fourth).await);
    drop(reclaiming);
    assert!(is_stored_soon(fourth).await);
}

#[tokio::test]
async fn retention_of_many_logs_takes_as_few_syncs_as_that_of_one() {
    let mut syncs = Vec::new();
    for count in [1, 20] {
        let disk = Arc::<MemoryDisk>::default();
        let rig = Rig::in_memory(&disk, Some(0));
        let dir = rig.open();
        let logs = create(&dir, count).await;
        for log in &logs {
            store(log, Batch::of(&[(0, b"old")]), UNSYNCED).await;
            store(log, Batch::of(&[(0, b"new")]), UNSYNCED).await;
            log.set_cleanup_target(
                LeaderEpoch(0),
                CleanupOffsets::starting_at(Offset(1)),
                MaintenanceConfig::default(),
            );
        }
        let before = disk.syncs.count.load(Ordering::Relaxed);
        assert!(dir.clone().apply_retention(logs).await.is_empty());
        syncs.push(disk.syncs.count.load(Ordering::Relaxed) - before);

        let after = Arc::new(disk.after_power_loss(&mut StdRng::seed_from_u64(0)));
        let cleanups = Rig::in_memory(&after, Some(0)).open().logs().into_iter();
        let cleanups = cleanups.map(|log| {
            (log.log_start_offset(), log.inner.cleanup_state().deleted_before, log.head_offset())
        });
        assert_eq!(
            Vec::from_iter(cleanups),
            vec![(Offset(1), Offset(1), Offset(2)); count as usize]
        );
    }
    assert_eq!(syncs[0], syncs[1]);
}

#[tokio::test]
async fn a_producer_is_remembered_after_its_records_are_gone_even_by_a_new_replica() {
    on_every_layout(async |rig| {
        let dir = rig.open();
        let logs = create(&dir, 2).await;
        let batch = |sequence| Batch::of(&[(0, b"x")]).sent_by(5, 0, sequence);
        store(&logs[0], batch(0), SYNCED).await;
        let last = store(&logs[0], batch(1), SYNCED).await;
        bring_to(&logs[0], CleanupOffsets::starting_at(last.end)).await;
        assert_eq!(logs[0].offsets().size(), 0);

        let producers = logs[0].producers_before(last.end);
        logs[1]
            .restart_at(LeaderEpoch(0), CleanupOffsets::starting_at(last.end), &producers)
            .await
            .unwrap();

        let (_dir, logs) = rig.reopen(dir, logs).await;
        for log in &logs {
            assert_eq!(append(log, batch(1), SYNCED), Ok(Appended { is_repeat: true, ..last }));
            assert!(matches!(append(log, batch(3), SYNCED), Err(LogError::Sequence(_))));
            assert_eq!(store(log, batch(2), SYNCED).await.base, last.end);
        }
    })
    .await;
}

#[tokio::test]
async fn a_copy_of_a_compacted_log_has_its_gaps_and_knows_its_producers() {
    on_every_layout(async |rig| {
        let dir = rig.open();
        let logs = create(&dir, 2).await;
        let record = || keyed(Timestamp(0), b"key", Some(b"value"));
        store(&logs[0], record(), SYNCED).await;
        let sent = store(&logs[0], record().sent_by(5, 0, 0), SYNCED).await;
        store(&logs[0], record(), SYNCED).await;
        let first_dirty_offset = store(&logs[0], record(), SYNCED).await.end;
        bring_to(&logs[0], CleanupOffsets { first_dirty_offset, ..CleanupOffsets::default() })
            .await;

        let batches = read(&logs[0], 0, usize::MAX, true).await.unwrap().batches;
        let shape = batches.iter().map(|it| (it.header.base_offset().0, it.header.record_count()));
        assert_eq!(Vec::from_iter(shape), [(1, 0), (3, 1)]);
        logs[1]
            .append_copies(batches.clone(), &Arrivals::default(), LeaderEpoch(0), SYNCED)
            .unwrap();
        logs[1].await_stored(first_dirty_offset).await.unwrap();

        let (_dir, logs) = rig.reopen(dir, logs).await;
        assert_eq!(read(&logs[1], 0, usize::MAX, true).await.unwrap().batches, batches);
        assert_eq!(
            append(&logs[1], record().sent_by(5, 0, 0), SYNCED),
            Ok(Appended { is_repeat: true, ..sent })
        );
    })
    .await;
}

#[tokio::test]
async fn a_copy_of_a_compacted_log_knows_where_each_leader_epoch_ended() {
    on_every_layout(async |rig| {
        let dir = rig.open();
        let logs = create(&dir, 2).await;
        let batches = [0, 0, 1, 1, 1].into_iter().zip(0..).map(|(epoch, offset)| {
            let mut batch = keyed(Timestamp(0), b"key", Some(b"value"));
            batch.header.place(Offset(offset), LeaderEpoch(epoch));
            batch
        });
        let copy = async |log: &Log, batches| {
            let end = log.append_copies(batches, &Arrivals::default(), LeaderEpoch(0), SYNCED);
            log.await_stored(end.unwrap()).await.unwrap();
        };
        copy(&logs[0], batches.collect()).await;
        let first_dirty_offset = Offset(5);
        bring_to(&logs[0], CleanupOffsets { first_dirty_offset, ..CleanupOffsets::default() })
            .await;

        let batches = read(&logs[0], 0, usize::MAX, true).await.unwrap().batches;
        let shape = batches.iter().map(|it| (it.header.base_offset().0, it.header.record_count()));
        assert_eq!(Vec::from_iter(shape), [(2, 0), (4, 1)]);
        copy(&logs[1], batches).await;
        assert_eq!(logs[1].end_of_epoch(LeaderEpoch(0)).1, Offset(2));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn compaction_waits_for_the_segment_the_ratio_and_the_lags() {
    let rig = Rig::in_memory(&Arc::default(), None);
    let log = create(&rig.open(), 1).await.remove(0);
    let (second, never) = (Duration::from_secs(1), Duration::MAX);
    let write = async |keys: std::ops::Range<u8>, value: Option<&[u8]>| {
        for key in keys {
            store(&log, keyed(rig.env.wall_clock(), &[key], value), SYNCED).await;
        }
        tokio::time::advance(10 * second).await;
    };
    let end = async |rules| log.cleanable_end(rules).await.unwrap().0;
    let eager = Compaction {
        segment_bytes: 1,
        max_lag: never,
        segment_age: never,
        ..Compaction::default()
    };
    let open = Compaction { segment_bytes: u64::MAX, ..eager };

    write(0..9, Some(b"v")).await;
    write(0..1, None).await;
    assert_eq!(end(open).await, 0);
    assert_eq!(end(Compaction { segment_age: 15 * second, ..open }).await, 10);
    assert_eq!(end(Compaction { max_lag: 15 * second, ..open }).await, 10);
    assert_eq!(end(Compaction { min_lag: 15 * second, ..eager }).await, 9);
    assert_eq!(end(Compaction { min_lag: 25 * second, ..eager }).await, 0);

    bring_to(&log, CleanupOffsets { first_dirty_offset: Offset(10), ..CleanupOffsets::default() })
        .await;
    write(20..23, Some(b"v")).await;
    assert_eq!(end(Compaction { min_dirty_ratio: 0.3, ..eager }).await, 10);
    assert_eq!(end(Compaction { min_dirty_ratio: 0.2, ..eager }).await, 13);
    assert_eq!(end(Compaction { min_dirty_ratio: 0.3, max_lag: second, ..eager }).await, 13);
    assert_eq!([11, 10].map(|age| log.tombstone_horizon_for(age * second).0), [0, 10]);
}

#[tokio::test]
async fn a_directory_closes_at_its_floor_and_opens_a_little_above_it() {
    let mut rig = Rig::in_memory(&Arc::default(), None);
    rig.settings.min_free_bytes = 16_000;
    let dir = rig.open();
    let look = |usable_bytes| {
        dir.note_space(Space { total_bytes: 1 << 20, usable_bytes });
        (dir.has_room(), dir.has_reserve())
    };
    let (open, full, spent) = ((true, true), (false, true), (false, false));
    assert_eq!([16_500, 16_000, 16_500, 4_000, 18_000].map(look), [open, full, full, spent, open]);

    // It does not wait for the next look.
    store(&create(&dir, 1).await[0], Batch::of(&[(0, &[7; 2000])]), SYNCED).await;
    assert!(!dir.has_room());
    // A measurement that is just above the floor does not take that back without a word.
    assert_eq!([16_100, 18_000].map(look), [full, open]);
}

#[tokio::test]
async fn retention_does_not_wait_while_live_bytes_are_moved() {
    let home = tempfile::tempdir().unwrap();
    let dir = Rig::new(System::env(), Arc::new(LocalDisk), home.path().into(), Some(0)).open();
    let log = create(&dir, 1).await.remove(0);
    for _ in 0..3 {
        store(&log, Batch::of(&[(0, b"x")]), SYNCED).await;
    }
    let _long_edit = dir.edits.pause();
    let first = log.first_retained(
        Retention { age: None, bytes: Some(1) },
        log.dir.clock.read(),
        Offset::MAX,
    );
    assert_eq!(tokio::time::timeout(Duration::from_secs(60), first).await, Ok(Ok(Offset(2))));
}
