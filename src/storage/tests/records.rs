//! Appending, reading and removing.

use super::*;

#[tokio::test]
async fn logs_keep_their_own_records_across_a_crash_and_a_clean_stop() {
    on_every_layout(async |rig| {
        let dir = rig.open();
        let logs = create(&dir, 3).await;
        let mut sent = vec![Vec::new(); 3];
        for number in 0..1500 {
            let (log, value) = (&logs[number % 3], value(number));
            let policy = if number % 100 == 0 { SYNCED } else { UNSYNCED };
            let appended = append(log, Batch::of(&[(0, &value)]), policy).unwrap();
            sent[number % 3].push(value);
            if number % 7 == 0 || number >= 1497 {
                log.await_stored(appended.end).await.unwrap();
            }
        }
        let check = async |logs: &[Log]| {
            for (log, sent) in logs.iter().zip(&sent) {
                assert!(values(log).await == *sent);
            }
        };
        check(&logs).await;
        let in_extents = index::ExtentUsage::all_of(&*dir.store, 1).unwrap();
        assert_eq!(in_extents.is_empty(), rig.settings.extent_threshold_bytes.is_none());

        let (dir, logs) = rig.reopen(dir, logs).await;
        assert!(!dir.stopped_cleanly());
        check(&logs).await;
        dir.close().await.unwrap();
        assert_eq!(append(&logs[0], Batch::of(&[(0, b"late")]), SYNCED), Err(LogError::Closed));

        let (dir, logs) = rig.reopen(dir, logs).await;
        assert!(dir.stopped_cleanly());
        check(&logs).await;
    })
    .await;
}

#[tokio::test]
async fn reads_obey_their_limits_from_the_cache_and_from_disk() {
    on_every_layout(async |rig| {
        let dir = rig.open();
        let logs = create(&dir, 1).await;
        let batch = Batch::of(&[(0, &[1; 100]), (0, &[2; 100])]);
        for _ in 0..3 {
            store(&logs[0], batch.clone(), SYNCED).await;
        }
        let check = async |log: &Log| {
            let bases = |chunk: Chunk| {
                (
                    chunk
                        .batches
                        .iter()
                        .map(|batch| batch.header.base_offset().0)
                        .collect::<Vec<_>>(),
                    chunk.is_full,
                )
            };
            assert_eq!(bases(read(log, 3, usize::MAX, false).await.unwrap()), (vec![2, 4], false));
            assert_eq!(
                bases(read(log, 0, 2 * batch.size(), false).await.unwrap()),
                (vec![0, 2], true)
            );
            assert_eq!(bases(read(log, 0, 100, false).await.unwrap()), (vec![], true));
            assert_eq!(bases(read(log, 0, 0, true).await.unwrap()), (vec![0], true));
            assert_eq!(bases(read(log, 6, 1000, true).await.unwrap()), (vec![], false));
            let short = ReadLimit::new(Offset(2), usize::MAX);
            assert_eq!(bases(log.read(Offset(0), short).await.unwrap()), (vec![0], false));
        };
        check(&logs[0]).await;
        check(&rig.reopen(dir, logs).await.1[0]).await;
    })
    .await;
}

#[tokio::test]
async fn lookups_by_time_match_a_scan_of_every_record() {
    on_every_layout(async |rig| {
        let mut random = StdRng::seed_from_u64(1);
        let logs = create(&rig.open(), 1).await;
        let times: Vec<i64> = (0..1000).map(|step| step + random.random_range(0..150)).collect();
        for pair in times.chunks(2) {
            store(&logs[0], Batch::of(&[(pair[0], b"a"), (pair[1], b"b")]), UNSYNCED).await;
        }
        for target in (0..1200).step_by(13) {
            let found = logs[0].find_by_time(Timestamp(target), Offset(1000)).await.unwrap();
            let expected =
                times.iter().position(|&time| time >= target).map(|at| (at as i64, times[at]));
            assert_eq!(
                found.map(|found| (found.offset.0, found.timestamp.0)),
                expected,
                "time {target}"
            );
        }
    })
    .await;
}

#[tokio::test]
async fn producers_and_epochs_are_remembered_from_checkpoints_and_entries() {
    on_every_layout(async |rig| {
        let dir = rig.open();
        let logs = create(&dir, 1).await;
        let from = |producer, sequence| Batch::of(&[(0, b"v")]).sent_by(producer, 0, sequence);
        store(&logs[0], from(1, 0), SYNCED).await;
        let logs = lead(logs, 4).await;
        for sequence in 0..300 {
            logs[0]
                .append(from(2, sequence), AppendOrigin::default(), LeaderEpoch(4), SYNCED, None)
                .unwrap();
        }
        logs[0].await_stored(Offset(301)).await.unwrap();

        let (_dir, logs) = rig.reopen(dir, logs).await;
        let log = &logs[0];
        assert_eq!(log.inner.head().checkpointed_at_open(), None);
        let first_copy = |batch| {
            append(log, batch, SYNCED).map(|appended| (appended.base.0, log.head_offset().0))
        };
        assert_eq!(first_copy(from(1, 0)), Ok((0, 301)));
        assert_eq!(first_copy(from(2, 295)), Ok((296, 301)));
        assert_eq!(
            first_copy(from(2, 301)),
            Err(SequenceError::OutOfOrder { sent: 301, expected: 300 }.into())
        );
        assert_eq!(log.epoch_at(Offset(1)), Some(LeaderEpoch(4)));
        assert_eq!(log.end_of_epoch(LeaderEpoch(3)), (Some(LeaderEpoch(0)), Offset(1)));
        assert_eq!(log.end_of_epoch(LeaderEpoch(9)), (Some(LeaderEpoch(4)), Offset(301)));
    })
    .await;
}

#[tokio::test]
async fn a_removed_log_is_gone_and_only_its_own_bytes_with_it() {
    on_every_layout(async |rig| {
        let dir = rig.open();
        let logs = create(&dir, 2).await;
        store(&logs[1], Batch::of(&[(0, &[1; 1000])]), SYNCED).await;
        for _ in 0..10 {
            store(&logs[0], Batch::of(&[(0, &[0; 10_000])]), SYNCED).await;
        }
        dir.remove(&logs[..1]).await.unwrap();
        assert_eq!(read(&logs[0], 0, 100, true).await.unwrap_err(), LogError::Closed);
        dir.collect_garbage().await.unwrap();
        // Beside the other log's batch, only a few small frames stay.
        assert!(rig.extent_bytes() < 5000);

        let (dir, logs) = rig.reopen(dir, logs).await;
        assert_eq!(logs.len(), 1);
        assert_eq!(values(&logs[0]).await, [[1; 1000]]);
        assert_eq!(create(&dir, 1).await[0].head_offset(), Offset(0));
    })
    .await;
}

#[tokio::test]
async fn a_missing_entry_is_damage_unless_format_1_had_not_synced_it() {
    for (follows_unsynced, accept_loss, opens) in
        [(true, false, true), (false, false, false), (false, true, true)]
    {
        let mut rig = Rig::in_memory(&Arc::default(), None);
        rig.settings.accept_loss = accept_loss;
        let dir = rig.open();
        let log = create(&dir, 1).await.remove(0);
        for value in [b"a", b"b", b"c"] {
            store(&log, Batch::of(&[(0, value)]), SYNCED).await;
        }
        let mut write = WriteBatch::default();
        if follows_unsynced {
            let key = log.inner.id.entry_key(Offset(2));
            let entry = dir.store.get(Family::Log, &key).unwrap().unwrap();
            write.put(Family::Log, &key, &[&[entry[0] | 2], &entry[1..]]);
        }
        write.delete(Family::Log, &log.inner.id.entry_key(Offset(1)));
        dir.writer.write(write).unwrap();
        drop((dir, log));
        match rig.try_open() {
            Ok(dir) => assert!(opens && values(&dir.logs()[0]).await == [b"a"]),
            Err(error) => assert!(!opens && error.to_string().contains("lacks offset 1")),
        }
    }
}

#[tokio::test]
async fn the_tail_cache_counts_the_whole_request_that_a_batch_keeps_alive() {
    let logs = create(&Rig::in_memory(&Arc::default(), None).open(), 1).await;
    for _ in 0..3 {
        let mut lease = Lease::default();
        Budget::new(1 << 20).bulk.grow(&mut lease, 3000).await;
        let appended = logs[0].append(
            Batch::of(&[(0, b"v")]),
            AppendOrigin::default(),
            LeaderEpoch(0),
            SYNCED,
            Some(lease.into()),
        );
        let appended = appended.unwrap();
        logs[0].await_stored(appended.end).await.unwrap();
        assert!(is_cached(&logs[0], appended.base.0));
    }
    assert_eq!([0, 1, 2].map(|offset| is_cached(&logs[0], offset)), [false, false, true]);
}

/// A hit counts as a read of the log.
fn is_cached(log: &Log, offset: i64) -> bool {
    log.inner.tail.read(Offset(offset), ReadLimit::new(Offset::MAX, 1000)).is_some()
}

#[tokio::test]
async fn a_log_that_nobody_reads_leaves_the_tail_cache_to_the_others() {
    let logs = create(&Rig::in_memory(&Arc::default(), None).open(), 2).await;
    let [unread, other] = &logs[..] else { unreachable!() };
    let append = async |log| store(log, Batch::of(&[(0, b"v")]), SYNCED).await;
    for _ in 0..20 {
        append(unread).await;
    }
    assert_eq!(unread.dir.tail_cache_bytes(), 0);

    append(other).await;
    for _ in 0..100 {
        append(unread).await;
    }
    assert!(is_cached(other, 0));

    // A reader that lags would find nothing in the cache. One that has caught up does.
    read(unread, 0, 1000, true).await.unwrap();
    append(unread).await;
    assert!(!is_cached(unread, 120));
    read(unread, 115, 1000, true).await.unwrap();
    append(unread).await;
    assert!(is_cached(unread, 121));
}

#[tokio::test]
async fn a_cached_batch_counts_the_uncached_ones_of_its_request() {
    let logs = create(&Rig::in_memory(&Arc::default(), None).open(), 2).await;
    let [unread, read] = &logs[..] else { unreachable!() };
    let large = Batch::of(&[(0, &[0; 2500])]);
    for offset in 0..6 {
        let mut lease = Lease::default();
        Budget::new(1 << 20).bulk.grow(&mut lease, 3000).await;
        let lease = Arc::new(lease);
        for (log, batch) in [(unread, large.clone()), (read, Batch::of(&[(0, b"v")]))] {
            let origin = AppendOrigin::default();
            log.append(batch, origin, LeaderEpoch(0), SYNCED, Some(lease.clone())).unwrap();
        }
        read.await_stored(Offset(offset + 1)).await.unwrap();
        assert!(is_cached(read, offset));
    }
    assert!(!unread.inner.tail.has_readers());
    assert!(!is_cached(read, 4), "two requests of 3,000 bytes are alive in a cache of 4,000");
}

#[tokio::test]
async fn a_cached_copy_does_not_keep_its_fetch_response_alive() {
    let logs = create(&Rig::in_memory(&Arc::default(), None).open(), 1).await;
    let batch = Batch::of(&[(0, b"v")]);
    let response = batch.body.clone();
    let end = logs[0].append_copies(vec![batch], &Default::default(), LeaderEpoch(0), SYNCED);
    logs[0].await_stored(end.unwrap()).await.unwrap();
    assert!(is_cached(&logs[0], 0) && response.is_unique());
}

#[tokio::test]
async fn a_tail_that_was_cleared_fills_again() {
    let logs = create(&Rig::in_memory(&Arc::default(), None).open(), 1).await;
    for offset in 0..40 {
        if offset == 20 {
            logs[0].inner.tail.clear();
        }
        store(&logs[0], Batch::of(&[(0, b"v")]), SYNCED).await;
        assert!(is_cached(&logs[0], offset), "offset {offset}");
    }
    assert!(is_cached(&logs[0], 30));
}

#[tokio::test(start_paused = true)]
async fn producers_that_send_once_do_not_pile_up() {
    let logs = create(&Rig::in_memory(&Arc::default(), None).open(), 1).await;
    for producer in 0..2000 {
        store(&logs[0], Batch::of(&[(0, b"v")]).sent_by(producer, 0, 0), SYNCED).await;
        tokio::time::advance(Duration::from_secs(600)).await;
    }
    assert!(logs[0].inner.head().state.producers.len() < 300);
}
