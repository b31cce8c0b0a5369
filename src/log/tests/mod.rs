//! Every test here runs with bodies in extents and with everything inside the store.

mod model;
mod replication;
mod space;

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use uuid::Uuid;

use super::dir::DirSettings;
use super::*;
use crate::env::{Env, System, Tasks, fake};
use crate::metrics::Metrics;
use crate::store::memory::MemoryDisk;
use crate::store::{Disk, Family, LocalDisk, WriteBatch};
use crate::types::{BrokerId, ClusterId, DirectoryId, TopicId};
use crate::wire::Budget;

const SYNCED: SyncPolicy = SyncPolicy { after_records: 1, within: Duration::MAX };
const UNSYNCED: SyncPolicy = SyncPolicy { after_records: u64::MAX, within: Duration::MAX };
/// Always extents, extents for large commits, and never extents.
const THRESHOLDS: [Option<usize>; 3] = [Some(0), Some(600), None];

struct Rig {
    env: Env,
    disk: Arc<dyn Disk>,
    path: PathBuf,
    settings: DirSettings,
}

impl Rig {
    fn new(
        env: Env,
        disk: Arc<dyn Disk>,
        path: PathBuf,
        extent_threshold_bytes: Option<usize>,
    ) -> Self {
        let settings = DirSettings {
            extent_threshold_bytes,
            extent_bytes: 20_000,
            tail_cache_bytes: 4_000,
            accept_loss: false,
            producer_expiry: Duration::from_secs(3600),
            key_map_bytes: 2_000,
            min_free_bytes: 0,
        };
        Self { env, disk, path, settings }
    }

    fn in_memory(disk: &Arc<MemoryDisk>, threshold: Option<usize>) -> Self {
        Self::new(fake::env(0), disk.clone(), "/data".into(), threshold)
    }

    fn open(&self) -> Arc<LogDir> {
        self.try_open().unwrap()
    }

    fn try_open(&self) -> std::io::Result<Arc<LogDir>> {
        let node = BrokerId(1);
        let claim = Claim::take(self.disk.clone(), &self.path, node).unwrap();
        let id = Uuid::from_u128(1);
        let identity = Identity {
            cluster: ClusterId(id),
            node,
            directory: DirectoryId(id),
            holds_metadata: true,
        };
        LogDir::open(self.env.clone(), claim, identity, self.settings.clone(), &Metrics::default())
    }

    /// Ends a run as a crash would, and starts the next.
    async fn reopen(&self, dir: Arc<LogDir>, logs: impl Sized) -> (Arc<LogDir>, Vec<Log>) {
        drop(logs);
        // The writer's thread lets go of the directory just after its last wake-up.
        while Arc::strong_count(&dir) > 1 {
            tokio::task::yield_now().await;
        }
        drop(dir);
        let dir = self.open();
        let logs = lead(dir.logs(), 0).await;
        (dir, logs)
    }

    fn extent_bytes(&self) -> u64 {
        let dir = self.path.join("extents");
        self.disk
            .list(&dir)
            .unwrap()
            .iter()
            .map(|name| self.disk.file_bytes(&dir.join(name)).unwrap())
            .sum()
    }

    fn extent_files(&self) -> usize {
        self.disk.list(&self.path.join("extents")).unwrap().len()
    }
}

async fn on_every_layout(test: impl AsyncFn(Rig)) {
    for threshold in THRESHOLDS {
        test(Rig::in_memory(&Arc::default(), threshold)).await;
        let home = tempfile::tempdir().unwrap();
        test(Rig::new(System::env(), Arc::new(LocalDisk), home.path().into(), threshold)).await;
    }
}

async fn create(dir: &Arc<LogDir>, count: i32) -> Vec<Log> {
    let topic = TopicId(Uuid::from_u128(7));
    let partitions = (0..count).map(|index| PartitionId { topic, index }).collect();
    lead(dir.create(partitions, 0).await.unwrap(), 0).await
}

/// Makes each log the only replica, which commits whatever it stores.
async fn lead(logs: Vec<Log>, epoch: i32) -> Vec<Log> {
    for log in &logs {
        log.enter(LeaderEpoch(epoch)).await;
        log.allow_commit(LeaderEpoch(epoch), Some(Offset::MAX));
    }
    logs
}

fn append(log: &Log, batch: Batch, policy: SyncPolicy) -> Result<Appended, LogError> {
    log.append(batch, LeaderEpoch(0), policy, None)
}

async fn store(log: &Log, batch: Batch, policy: SyncPolicy) -> Appended {
    let appended = append(log, batch, policy).unwrap();
    log.stored_up_to(appended.end).await.unwrap();
    appended
}

async fn read(log: &Log, from: i64, bytes: usize, at_least_one: bool) -> Result<Chunk, LogError> {
    log.read(Offset(from), ReadLimit { end: log.stored().end, bytes, at_least_one }).await
}

/// Every value, read a few batches at a time.
async fn values(log: &Log) -> Vec<Vec<u8>> {
    let mut values = Vec::new();
    while (values.len() as i64) < log.stored().end.0 {
        for batch in read(log, values.len() as i64, 3000, true).await.unwrap().batches {
            assert_eq!(batch.header.base_offset().0, values.len() as i64);
            let collect = |record: crate::batch::Record| {
                values.push(record.value.unwrap().to_vec());
                Ok(())
            };
            batch.for_each_record(collect).unwrap();
        }
    }
    values
}

/// Does at once what a started directory does in the background.
async fn bring_to(log: &Log, marks: Marks) {
    log.aim_for(log.stored().epoch.unwrap(), marks, ChoreRules::default());
    while log.clone().trim().await.unwrap() {}
    while log.clone().compact().await.unwrap() {}
}

fn value(number: usize) -> Vec<u8> {
    format!("{number:0>width$}", width = 10 + number * 37 % 700).into_bytes()
}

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
                log.stored_up_to(appended.end).await.unwrap();
            }
        }
        let check = async |logs: &[Log]| {
            for (log, sent) in logs.iter().zip(&sent) {
                assert!(values(log).await == *sent);
            }
        };
        check(&logs).await;
        assert_eq!(rig.extent_files() > 0, rig.settings.extent_threshold_bytes.is_some());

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
            let short = ReadLimit { end: Offset(2), bytes: usize::MAX, at_least_one: true };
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
            logs[0].append(from(2, sequence), LeaderEpoch(4), SYNCED, None).unwrap();
        }
        logs[0].stored_up_to(Offset(301)).await.unwrap();

        let (_dir, logs) = rig.reopen(dir, logs).await;
        let log = &logs[0];
        assert_eq!(log.replica.head.lock().clean_at, None);
        let first_copy =
            |batch| append(log, batch, SYNCED).map(|appended| (appended.base.0, log.end().0));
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
        dir.reclaim().await.unwrap();
        let kept_bytes = rig
            .settings
            .extent_threshold_bytes
            .map_or(0, |_| logs[1].stored().size() - crate::batch::HEADER_BYTES as u64);
        assert_eq!(rig.extent_bytes(), kept_bytes);

        let (dir, logs) = rig.reopen(dir, logs).await;
        assert_eq!(logs.len(), 1);
        assert_eq!(values(&logs[0]).await, [[1; 1000]]);
        assert_eq!(create(&dir, 1).await[0].end(), Offset(0));
    })
    .await;
}

#[tokio::test]
async fn a_missing_entry_cuts_an_unsynced_log_and_stops_a_synced_one() {
    for (policy, accept_loss, opens) in
        [(UNSYNCED, false, true), (SYNCED, false, false), (SYNCED, true, true)]
    {
        let mut rig = Rig::in_memory(&Arc::default(), None);
        rig.settings.accept_loss = accept_loss;
        let dir = rig.open();
        let log = create(&dir, 1).await.remove(0);
        for value in [b"a", b"b", b"c"] {
            store(&log, Batch::of(&[(0, value)]), policy).await;
        }
        let mut write = WriteBatch::default();
        write.delete(Family::Log, &log.replica.id.entry_key(Offset(1)));
        dir.store.write(&write).unwrap();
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
        let appended =
            logs[0].append(Batch::of(&[(0, b"v")]), LeaderEpoch(0), SYNCED, Some(lease.into()));
        logs[0].stored_up_to(appended.unwrap().end).await.unwrap();
    }
    let limit = ReadLimit { end: Offset(3), bytes: 1000, at_least_one: true };
    let is_cached = |offset| logs[0].replica.tail.read(Offset(offset), limit).is_some();
    assert_eq!([0, 1, 2].map(is_cached), [false, false, true]);
}

#[tokio::test(start_paused = true)]
async fn producers_that_send_once_do_not_pile_up() {
    let logs = create(&Rig::in_memory(&Arc::default(), None).open(), 1).await;
    for producer in 0..2000 {
        store(&logs[0], Batch::of(&[(0, b"v")]).sent_by(producer, 0, 0), SYNCED).await;
        tokio::time::advance(Duration::from_secs(600)).await;
    }
    assert!(logs[0].replica.head.lock().summary.producers.len() < 300);
}

#[tokio::test]
async fn one_sync_serves_every_waiting_partition() {
    for (threshold, expected_syncs) in [(Some(0), 2), (None, 1)] {
        let disk = Arc::default();
        let logs = create(&Rig::in_memory(&disk, threshold).open(), 100).await;
        store(&logs[0], Batch::of(&[(0, b"opens the extent")]), SYNCED).await;
        disk.syncs.count.store(0, Ordering::Relaxed);
        let ends: Vec<_> = logs
            .iter()
            .map(|log| append(log, Batch::of(&[(0, b"v")]), SYNCED).unwrap().end)
            .collect();
        assert!(logs.iter().zip(&ends).all(|(log, &end)| log.stored().end < end));
        for (log, end) in logs.iter().zip(ends) {
            log.stored_up_to(end).await.unwrap();
        }
        assert_eq!(disk.syncs.count.load(Ordering::Relaxed), expected_syncs);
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
        assert_eq!(logs[0].stored_up_to(end).await, Err(LogError::Offline));

        disk.syncs.fail.store(false, Ordering::Relaxed);
        for log in &logs {
            assert_eq!(append(log, batch.clone(), SYNCED), Err(LogError::Offline));
            assert_eq!(log.stored().end, Offset(0));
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
    let extent = rig.path.join("extents/0000000001.extent");
    let mut bytes = disk.read_whole(&extent).unwrap();
    bytes[150] ^= 1;
    disk.write_whole(&extent, &bytes).unwrap();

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
        let acknowledged: Vec<_> = logs.iter().map(|log| log.stored().end.0 as usize).collect();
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
            let found = logs[index].find_by_time(latest, logs[index].end()).await.unwrap();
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
