//! The threads of one directory, in many random orders. `shuttle` may switch between them at each
//! lock and each call to the disk. The simulation cannot see these races, since it runs every disk
//! job from start to end.
//!
//! A failure prints a schedule with which `shuttle::replay` repeats it.

use std::io;

use futures_util::future::BoxFuture;
use shuttle::future::block_on;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Runner, thread};

use super::*;
use crate::base::env::{Environment, Job, Listener, Socket};
use crate::base::sync::{IS_SCHEDULED, let_others_run};
use crate::base::types::Address;

const RECORDS: usize = 8;

/// Disk threads that `shuttle` schedules.
struct Scheduled;

impl Environment for Scheduled {
    fn wall_clock(&self) -> Timestamp {
        fake::START
    }

    fn random(&self) -> u128 {
        0x5eed_5eed_5eed_5eed
    }

    fn spawn_blocking(&self, job: Job) {
        // A spawn lets other threads run, and an append asks for one while it holds its log's head.
        // The others then wait for that lock, as they would in the broker.
        thread::spawn(job);
    }

    fn listen(&self, _: &Address) -> io::Result<Box<dyn Listener>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn connect<'a>(&'a self, _: &'a Address) -> BoxFuture<'a, io::Result<Socket>> {
        Box::pin(async { Err(io::ErrorKind::Unsupported.into()) })
    }
}

fn rig(disk: &Arc<MemoryDisk>) -> Rig {
    let mut rig = Rig::new(Arc::new(Scheduled), disk.clone(), "/data".into(), Some(200));
    rig.settings.extent_bytes = 3000;
    rig.settings.tail_cache_bytes = 0;
    rig
}

/// The value that every log has at `offset`. Some are inline, and one is large enough for its
/// commit to be synced beside the next write.
fn value_at(offset: usize) -> Vec<u8> {
    vec![offset as u8; [20, 900, 400, 300_000, 20, 1500, 700, 400][offset % RECORDS]]
}

async fn append_up_to(log: &Log, end: usize, policy: SyncPolicy) {
    for offset in log.head_offset().0 as usize..end {
        let end = append(log, Batch::of(&[(0, &value_at(offset))]), policy).unwrap().end;
        if offset % 2 == 1 {
            log.await_stored(end).await.unwrap();
        }
    }
    log.await_stored(log.head_offset()).await.unwrap();
}

/// Reads all that the log has published, and returns where that ends.
async fn check_records(log: &Log) -> Offset {
    let LogOffsets { log_end_offset: end, cleanup, .. } = log.offsets();
    let chunk = log.read(cleanup.log_start_offset, ReadLimit::new(end, usize::MAX)).await.unwrap();
    assert!(!chunk.is_full, "a published batch cannot be read");
    let mut next = end.0;
    for batch in chunk.batches.iter().rev() {
        next -= 1;
        assert_eq!(batch.header.base_offset().0, next);
        assert!(batch.body == Batch::of(&[(0, &value_at(next as usize))]).body);
    }
    assert!(next <= log.log_start_offset().0, "offsets are missing before {next}");
    end
}

fn spawn(work: impl AsyncFnOnce() + Send + 'static) -> thread::JoinHandle<()> {
    thread::spawn(|| block_on(work()))
}

fn everything_at_once() {
    let disk = Arc::<MemoryDisk>::default();
    let dir = rig(&disk).open();
    let logs = block_on(create(&dir, 4));
    let [synced, unsynced, truncated, deleted] = <[Log; 4]>::try_from(logs.clone()).ok().unwrap();
    truncated.limit_high_watermark(LeaderEpoch(0), Some(Offset(1)));

    let mut threads = vec![
        spawn(async move || append_up_to(&synced, RECORDS, SYNCED).await),
        spawn(async move || {
            append_up_to(&unsynced, RECORDS / 2, UNSYNCED).await;
            bring_to(&unsynced, CleanupOffsets::starting_at(Offset(RECORDS as i64 / 2))).await;
            append_up_to(&unsynced, RECORDS, UNSYNCED).await;
        }),
        spawn(async move || {
            append_up_to(&truncated, 3, SYNCED).await;
            truncated.truncate(LeaderEpoch(0), Offset(1)).await.unwrap();
            append_up_to(&truncated, RECORDS, SYNCED).await;
        }),
        spawn(async move || {
            append_up_to(&deleted, 4, UNSYNCED).await;
            deleted.dir.remove(std::slice::from_ref(&deleted)).await.unwrap();
        }),
    ];
    let maintained = dir.clone();
    threads.push(spawn(async move || {
        for _ in 0..6 {
            maintained.collect_garbage().await.unwrap();
            maintained.edit(|dir| dir.writer.save_high_watermarks(&dir.catalog)).await.unwrap();
        }
    }));
    let flushed = dir.clone();
    threads.push(thread::spawn(move || (0..3).for_each(|_| flushed.writer.flush().unwrap())));
    let read = logs[..2].to_vec();
    threads.push(spawn(async move || {
        for log in read.iter().cycle().take(24) {
            check_records(log).await;
        }
    }));

    // Cut the power at a few moments in between, in the worst way and in random ones.
    let mut cuts = Vec::new();
    for seed in 0..6 {
        (0..150).for_each(|_| let_others_run());
        let acknowledged = logs[0].offsets().log_end_offset;
        cuts.push((disk.only_synced(), acknowledged));
        cuts.push((disk.after_power_loss(&mut StdRng::seed_from_u64(seed)), acknowledged));
    }
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    block_on(dir.collect_garbage()).unwrap();
    for log in &logs[..3] {
        assert_eq!(block_on(check_records(log)), Offset(RECORDS as i64));
    }
    cuts.push((disk.only_synced(), Offset(RECORDS as i64)));

    for (disk, acknowledged) in cuts {
        let recovered = rig(&Arc::new(disk)).open().logs();
        let ends = Vec::from_iter(recovered.iter().map(|log| block_on(check_records(log))));
        assert!(ends[0] >= acknowledged, "a power cut has taken an acknowledged record");
    }
}

/// Each acknowledgement is followed at once by the worst power cut.
fn syncs_beside_writes() {
    let disk = Arc::<MemoryDisk>::default();
    let mut rig = rig(&disk);
    rig.settings.extent_bytes = 1 << 20;
    let dir = rig.open();
    let producer = |(index, log): (usize, Log)| {
        let disk = disk.clone();
        spawn(async move || {
            for end in 1..=3 {
                append_up_to(&log, end, SYNCED).await;
                let recovered = self::rig(&Arc::new(disk.only_synced())).open().logs();
                assert_eq!(recovered[index].head_offset(), Offset(end as i64));
            }
        })
    };
    let logs = block_on(create(&dir, 2));
    let mut threads = Vec::from_iter(logs.into_iter().enumerate().map(producer));
    threads.push(spawn(async move || {
        for version in 0..6 {
            dir.create(Vec::new(), version).await.unwrap();
        }
    }));
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

/// Garbage collection moves a batch and deletes its extent while it is being read.
fn reads_beside_a_move() {
    let dir = rig(&Arc::default()).open();
    let logs = block_on(create(&dir, 2));
    block_on(append_up_to(&logs[0], 2, SYNCED));
    block_on(store(&logs[1], Batch::of(&[(0, &[7; 20_000])]), SYNCED));
    block_on(dir.remove(&logs[1..])).unwrap();
    let reader = |_| {
        let log = logs[0].clone();
        spawn(async move || {
            for _ in 0..4 {
                check_records(&log).await;
            }
        })
    };
    let readers = Vec::from_iter((0..3).map(reader));
    block_on(dir.collect_garbage()).unwrap();
    assert!(!dir.extents.list().unwrap().contains(&1));
    readers.into_iter().for_each(|thread| thread.join().unwrap());
}

/// Runs `scenario` in some random orders, and in as many in which some threads run far ahead of
/// others. `RACE_SCHEDULES` replaces the usual number.
fn explore(usual: usize, scenario: fn()) {
    let schedules = std::env::var("RACE_SCHEDULES").map_or(usual, |count| count.parse().unwrap());
    let mut config = shuttle::Config::new();
    config.stack_size = 1 << 20;
    IS_SCHEDULED.set(true);
    Runner::new(RandomScheduler::new_from_seed(0, schedules), config.clone()).run(scenario);
    Runner::new(PctScheduler::new_from_seed(0, 5, schedules), config).run(scenario);
    IS_SCHEDULED.set(false);
}

#[test]
fn appends_edits_reads_and_flushes_lose_no_record_in_any_order() {
    explore(30, everything_at_once);
}

#[test]
fn a_sync_vouches_only_for_what_was_written_before_it() {
    explore(200, syncs_beside_writes);
}

#[test]
fn a_read_survives_the_move_of_its_batch() {
    explore(500, reads_beside_a_move);
}
