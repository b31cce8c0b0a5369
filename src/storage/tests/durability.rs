//! Syncs, damage and power cuts.

use super::*;

#[tokio::test]
async fn one_sync_serves_every_waiting_partition() {
    for threshold in THRESHOLDS {
        let disk = Arc::default();
        let mut rig = Rig::in_memory(&disk, threshold);
        rig.settings.extent_bytes = 1 << 20;
        let logs = create(&rig.open(), 100).await;
        store(&logs[0], Batch::of(&[(0, b"opens the extent")]), SYNCED).await;
        disk.syncs.count.store(0, Ordering::Relaxed);
        let ends: Vec<_> = logs
            .iter()
            .map(|log| append(log, Batch::of(&[(0, b"v")]), SYNCED).unwrap().end)
            .collect();
        assert!(logs.iter().zip(&ends).all(|(log, &end)| log.offsets().log_end_offset < end));
        for (log, end) in logs.iter().zip(ends) {
            log.await_stored(end).await.unwrap();
        }
        assert_eq!(disk.syncs.count.load(Ordering::Relaxed), 1);
    }
}

#[tokio::test]
async fn a_failed_sync_is_never_acknowledged_or_retried() {
    for threshold in THRESHOLDS {
        let disk = Arc::default();
        let logs = create(&Rig::in_memory(&disk, threshold).open(), 2).await;
        disk.syncs.fail.store(true, Ordering::Relaxed);
        let batch = Batch::of(&[(0, b"v")]).sent_by(1, 0, 0);
        let end = append(&logs[0], batch.clone(), SYNCED).unwrap().end;
        assert_eq!(logs[0].await_stored(end).await, Err(LogError::Offline));

        disk.syncs.fail.store(false, Ordering::Relaxed);
        for log in &logs {
            assert_eq!(append(log, batch.clone(), SYNCED), Err(LogError::Offline));
            assert_eq!(log.offsets().log_end_offset, Offset(0));
        }
    }
}

#[tokio::test]
async fn damage_in_an_extent_is_never_served() {
    let disk = Arc::default();
    let rig = Rig::in_memory(&disk, Some(0));
    let dir = rig.open();
    let logs = create(&dir, 1).await;
    for letter in *b"abc" {
        store(&logs[0], Batch::of(&[(0, &[letter; 100])]), SYNCED).await;
    }
    let (extent, at) = place_of(&logs[0], 1);
    change_file(&*disk, &extent, |bytes| bytes[at as usize + 50] ^= 1);

    let (_dir, logs) = rig.reopen(dir, logs).await;
    assert_eq!(read(&logs[0], 0, 1000, true).await.unwrap().batches.len(), 1);
    assert_eq!(read(&logs[0], 1, 1000, true).await.unwrap_err(), LogError::Unreadable);
    assert_eq!(read(&logs[0], 2, 1000, true).await.unwrap().batches.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn unsynced_records_are_synced_in_time_and_by_a_clean_stop() {
    for (threshold, by_stop) in
        THRESHOLDS.into_iter().flat_map(|each| [(each, false), (each, true)])
    {
        let disk = Arc::default();
        let dir = Rig::in_memory(&disk, threshold).open();
        dir.start(&Tasks::default());
        let logs = create(&dir, 1).await;
        let policy = SyncPolicy { within: Duration::from_secs(2), ..UNSYNCED };
        store(&logs[0], Batch::of(&[(0, &[1; 1000])]), policy).await;
        if by_stop {
            dir.close().await.unwrap();
        } else {
            tokio::time::sleep(Duration::from_millis(2001)).await;
        }
        for seed in 0..20 {
            let disk = Arc::new(disk.after_power_loss(&mut StdRng::seed_from_u64(seed)));
            assert_eq!(
                values(&Rig::in_memory(&disk, threshold).open().logs()[0]).await,
                [[1; 1000]]
            );
        }
    }
}

/// Log 0 is synced, log 1 every few records, and log 2 never. Returns how many stored records the
/// power cuts took.
async fn run_through_power_cuts(seed: u64) -> usize {
    let mut random = StdRng::seed_from_u64(seed);
    let threshold = THRESHOLDS[seed as usize % 3];
    let policies = [SYNCED, SyncPolicy { after_records: 20, ..UNSYNCED }, UNSYNCED];
    let mut disk = Arc::default();
    let mut dir = Rig::in_memory(&disk, threshold).open();
    let mut logs = create(&dir, 3).await;
    let mut sent = vec![Vec::new(); 3];
    let mut lost = 0;
    for _ in 0..5 {
        dir.start(&Tasks::default());
        let first_log = random.random_range(0..3);
        for _ in 0..random.random_range(0..500) {
            let (index, value) =
                (random.random_range(first_log..3), value(random.random_range(0..10_000)));
            let sequence = sent[index].len();
            let batch = Batch::of(&[(sequence as i64, &value)]).sent_by(1, 0, sequence as i32);
            assert_eq!(
                append(&logs[index], batch, policies[index]).unwrap().base.0,
                sequence as i64
            );
            sent[index].push(value);
            if random.random_bool(0.3) {
                tokio::task::yield_now().await;
            }
        }
        let acknowledged: Vec<_> =
            logs.iter().map(|log| log.offsets().log_end_offset.0 as usize).collect();
        disk = Arc::new(disk.after_power_loss(&mut random));
        dir = Rig::in_memory(&disk, threshold).open();
        logs = lead(dir.logs(), 0).await;
        for (index, may_lose) in [0, 19, usize::MAX].into_iter().enumerate() {
            let kept = values(&logs[index]).await;
            let missing = acknowledged[index].saturating_sub(kept.len());
            assert!(
                sent[index].starts_with(&kept) && missing <= may_lose,
                "seed {seed}, log {index}"
            );
            let latest = Timestamp(kept.len() as i64 - 1);
            let found = logs[index].find_by_time(latest, logs[index].head_offset()).await.unwrap();
            assert_eq!(found.map_or(-1, |found| found.offset.0), latest.0, "seed {seed}");
            sent[index] = kept;
            lost += missing;
        }
    }
    lost
}

#[tokio::test]
async fn a_power_cut_leaves_a_prefix_with_all_that_was_synced() {
    let mut lost = 0;
    for seed in 0..60 {
        lost += run_through_power_cuts(seed).await;
    }
    assert!(lost > 0, "the power cuts never took an unsynced record");
}
