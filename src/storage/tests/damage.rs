//! Repair from another replica, and the limit on producers.

use std::os::unix::fs::FileExt;

use super::space::keyed;
use super::*;

/// Two replicas of six batches, in which offset 4 overwrites offset 1. The first has lost that.
struct Pair {
    _homes: [tempfile::TempDir; 2],
    logs: Vec<Log>,
    /// Where the first replica has offsets 1 and 2.
    values: [(PathBuf, u64); 2],
}

impl Pair {
    async fn new(compacts_first: bool) -> Self {
        let (homes, mut logs) = ([(); 2].map(|()| tempfile::tempdir().unwrap()), Vec::new());
        for home in &homes {
            let mut rig = Rig::new(System::env(), Arc::new(LocalDisk), home.path().into(), Some(0));
            rig.settings.tail_cache_bytes = 0;
            let log = create(&rig.open(), 1).await.remove(0);
            for (key, value) in "abcdbe".bytes().zip(0..) {
                store(&log, keyed(Timestamp(0), &[key], Some(&[value; 100])), SYNCED).await;
            }
            logs.push(log);
        }
        let values = [1, 2].map(|offset| place_of(&logs[0], offset));
        if compacts_first {
            bring_to(&logs[0], COMPACTED).await;
        }
        Self { _homes: homes, logs, values }
    }

    /// Zeroes the values at offsets 1 and 2.
    fn corrupt(&self) {
        for (path, at) in &self.values {
            let file = std::fs::File::options().write(true).open(path).unwrap();
            file.write_all_at(&[0; 50], at + 20).unwrap();
        }
    }

    async fn repair_from(&self, from: i64) -> Offset {
        let (other, limit) = (&self.logs[1], usize::MAX);
        let LogOffsets { cleanup: marks, high_watermark: committed, .. } = other.offsets();
        let batches = read(other, from, limit, true).await.unwrap().batches;
        self.logs[0]
            .repair(
                Offset(from),
                RepairBatches { batches, cleanup_offsets: marks, high_watermark: committed },
            )
            .await
            .unwrap()
    }

    async fn offsets(&self) -> Vec<i64> {
        let batches = read(&self.logs[0], 0, usize::MAX, true).await.unwrap().batches;
        let filled = batches.iter().filter(|batch| batch.header.record_count() > 0);
        filled.map(|batch| batch.header.base_offset().0).collect()
    }
}

const COMPACTED: CleanupOffsets = CleanupOffsets {
    log_start_offset: Offset(0),
    first_dirty_offset: Offset(6),
    tombstone_horizon: Offset(0),
};

#[tokio::test]
async fn a_failed_read_leads_to_the_damaged_range_which_another_replica_fills() {
    let pair = Pair::new(false).await;
    pair.corrupt();
    assert_eq!(pair.offsets().await, [0]);
    assert_eq!(pair.logs[0].find_corrupt_range().await, Ok(Some(Offset(1)..Offset(3))));
    assert_eq!(pair.repair_from(1).await, Offset(3));
    assert_eq!(pair.logs[0].find_corrupt_range().await, Ok(None));
    assert_eq!(values(&pair.logs[0]).await, values(&pair.logs[1]).await);
}

#[tokio::test]
async fn the_scrubber_finds_each_damaged_range_that_nobody_has_read() {
    let pair = Pair::new(false).await;
    let log = &pair.logs[0];
    log.dir.scrub().await.unwrap();
    assert_eq!(log.find_corrupt_range().await, Ok(None));

    pair.corrupt();
    let (path, at) = place_of(log, 5);
    std::fs::File::options().write(true).open(path).unwrap().write_all_at(b"?", at).unwrap();
    log.dir.scrub().await.unwrap();
    // A range that cannot be repaired does not keep the next from its turn.
    for range in [1..3, 5..6, 1..3] {
        let range = Offset(range.start)..Offset(range.end);
        assert_eq!(log.find_corrupt_range().await, Ok(Some(range)));
    }
}

#[tokio::test]
async fn what_the_other_replica_has_compacted_away_goes_here_too() {
    let pair = Pair::new(false).await;
    bring_to(&pair.logs[1], COMPACTED).await;
    pair.corrupt();
    let size = pair.logs[0].offsets().size();
    assert_eq!(pair.repair_from(1).await, Offset(3));
    assert_eq!(pair.offsets().await, [0, 2, 3, 4, 5]);
    assert!(pair.logs[0].offsets().size() < size - 100);
}

#[tokio::test]
async fn a_replica_that_is_compacted_less_brings_no_record_back() {
    let pair = Pair::new(true).await;
    pair.corrupt();
    assert_eq!(pair.repair_from(1).await, Offset(3));
    assert_eq!(pair.offsets().await, [0, 2, 3, 4, 5]);
}

#[tokio::test]
async fn other_records_at_the_same_offsets_repair_nothing() {
    let pair = Pair::new(false).await;
    let other = lead(vec![pair.logs[1].clone()], 1).await.remove(0);
    other.truncate(LeaderEpoch(1), Offset(1)).await.unwrap();
    other.limit_high_watermark(LeaderEpoch(1), Some(Offset::MAX));
    let batch = keyed(Timestamp(0), b"b", Some(&[9; 100]));
    let appended =
        other.append(batch, AppendOrigin::default(), LeaderEpoch(1), SYNCED, None).unwrap();
    other.await_stored(appended.end).await.unwrap();
    pair.corrupt();
    assert_eq!(pair.repair_from(1).await, Offset(1));
}

#[tokio::test]
async fn a_repaired_log_that_moves_is_still_known_to_have_holes() {
    let pair = Pair::new(false).await;
    let original = pair.logs[0].clone();
    let mut cleanup = original.inner.cleanup_state();
    cleanup.has_holes = true;
    original.inner.set_cleanup_state(cleanup);
    let target = Rig::in_memory(&Arc::default(), None);
    let relocation = LogDirMove::begin(original, &target.open()).await.unwrap();
    let moved = relocation.finish().await.unwrap();
    assert!(moved.has_holes());
    let (_dir, logs) = target.reopen(moved.dir.clone(), (moved, relocation)).await;
    assert!(logs[0].has_holes());
}

#[tokio::test]
async fn a_log_that_is_emptied_just_before_its_move_ends_still_moves() {
    let rigs = [(); 2].map(|()| Rig::in_memory(&Arc::default(), None));
    let original = create(&rigs[0].open(), 1).await.remove(0);
    let batch = || Batch::of(&[(0, b"x")]);
    store(&original, batch(), SYNCED).await;
    let relocation = LogDirMove::begin(original.clone(), &rigs[1].open()).await.unwrap();
    relocation.catch_up().await.unwrap();
    let epoch = original.offsets().epoch.unwrap();
    original.restart_at(epoch, CleanupOffsets::starting_at(Offset(10)), &[]).await.unwrap();
    store(&original, batch(), SYNCED).await;

    let moved = relocation.finish().await.unwrap();
    assert_eq!(moved.log_start_offset()..moved.head_offset(), Offset(10)..Offset(11));
}

#[tokio::test(start_paused = true)]
async fn the_longest_idle_producers_of_a_directory_go_first() {
    let mut rig = Rig::in_memory(&Arc::default(), None);
    rig.settings.max_producers = 100;
    let (dir, tasks) = (rig.open(), Tasks::default());
    dir.start(&tasks);
    let logs = create(&dir, 4).await;
    let batch = |id, sequence| Batch::of(&[(0, b"x")]).sent_by(id, 0, sequence);
    for number in 0..1000 {
        store(&logs[0], batch(0, number), SYNCED).await;
        store(&logs[number as usize / 250], batch(1 + i64::from(number), 0), SYNCED).await;
        tokio::time::sleep(Duration::from_millis(1)).await;
        assert!(logs.iter().map(|log| log.producers().len()).sum::<usize>() <= 106);
    }
    assert!(store(&logs[0], batch(0, 998), SYNCED).await.is_repeat);
    assert!(store(&logs[3], batch(920, 0), SYNCED).await.is_repeat);
}

/// A follower whose store has a table with offsets 0 to 9 from epoch 0, and then one in which a
/// truncation has replaced those from 2 on with five from epoch 1. That second table goes bad.
async fn with_a_lost_truncation(home: &Path, stops_cleanly: bool) -> (Rig, LockedDirectory) {
    let rig = Rig::new(System::env(), Arc::new(LocalDisk), home.into(), Some(0));
    let dir = rig.open();
    let log = create(&dir, 1).await.remove(0);
    for (epoch, offsets) in [(LeaderEpoch(0), 0..10), (LeaderEpoch(1), 2..7)] {
        log.enter_epoch(epoch).await;
        log.truncate(epoch, Offset(offsets.start)).await.unwrap();
        for _ in offsets {
            let batch = Batch::of(&[(0, &[epoch.0 as u8])]);
            log.append(batch, AppendOrigin::default(), epoch, SYNCED, None).unwrap();
        }
        log.await_stored(log.head_offset()).await.unwrap();
        dir.writer.flush().unwrap();
    }
    if stops_cleanly {
        dir.close().await.unwrap();
    }
    drop(log);
    while Arc::strong_count(&dir) > 1 {
        tokio::task::yield_now().await;
    }
    drop(dir);
    let table = tables_of(&home.join("db"), "log").pop().unwrap();
    change_file(&LocalDisk, &table, |bytes| bytes[10] ^= 1);
    let locked = LockedDirectory::take(rig.disk.clone(), home, BrokerId(1)).unwrap();
    (rig, locked)
}

#[tokio::test]
async fn a_rebuild_brings_back_no_truncated_record() {
    let home = tempfile::tempdir().unwrap();
    let (rig, locked) = with_a_lost_truncation(home.path(), true).await;
    assert_eq!(locked.rebuild_store().unwrap(), Some(0));
    drop(locked);
    assert_eq!(values(&rig.open().logs()[0]).await.concat(), [0, 0, 1, 1, 1, 1, 1]);
}

#[tokio::test]
async fn after_a_crash_a_rebuild_keeps_only_what_the_checkpoint_vouches_for() {
    let home = tempfile::tempdir().unwrap();
    let (rig, locked) = with_a_lost_truncation(home.path(), false).await;
    assert_eq!(locked.rebuild_store().unwrap(), None);
    locked.set_store_aside().unwrap();
    drop(locked);
    let dir = rig.open();
    assert_eq!((dir.logs()[0].head_offset(), dir.metadata_version()), (Offset(0), 0));
}
