//! The rig for the log's tests. `on_every_layout` runs one on both disks, with bodies in extents
//! and with everything inside the store.

mod damage;
mod durability;
mod format_1;
pub(crate) mod fuzz;
mod journal;
mod model;
mod races;
mod records;
mod replication;
mod runs;
mod space;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use uuid::Uuid;

use super::*;
use crate::base::clock::{Clock, Time};
use crate::base::env::{Env, System, Tasks, fake};
use crate::base::metrics::Metrics;
use crate::base::types::{
    BrokerId, ClusterId, DirectoryId, LeaderEpoch, Offset, PartitionId, Timestamp, TopicId,
};
use crate::protocol::batch::Batch;
use crate::protocol::wire::{Budget, Lease};
use crate::storage::dir::DirSettings;
use crate::storage::extent::Extents;
use crate::storage::index::{Body, Position};
use crate::storage::store::memory::MemoryDisk;
use crate::storage::store::{Disk, Family, LocalDisk, WriteBatch};

const SYNCED: SyncPolicy = SyncPolicy { after_records: 1, within: Duration::MAX };
const UNSYNCED: SyncPolicy = SyncPolicy { after_records: u64::MAX, within: Duration::MAX };
/// No batch is inline, the small ones are, and all are.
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
            scrubber_bytes_per_second: 1 << 30,
            scrubber_interval: Duration::from_secs(86_400),
            tail_cache_bytes: 4_000,
            accept_loss: false,
            producer_expiry: Duration::from_secs(3600),
            max_producers: 1_000_000,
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
        let locked = LockedDirectory::take(self.disk.clone(), &self.path, node).unwrap();
        let id = Uuid::from_u128(1);
        let identity = DirectoryIdentity {
            cluster: ClusterId(id),
            node,
            directory: DirectoryId(id),
            holds_metadata: true,
        };
        let clock = Clock::trusted(self.env.clone());
        LogDir::open(
            self.env.clone(),
            clock,
            locked,
            identity,
            self.settings.clone(),
            &Metrics::default(),
        )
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

    fn extents(&self) -> Extents {
        Extents::to_read(self.disk.clone(), &self.path)
    }

    fn extent_bytes(&self) -> u64 {
        let extents = self.extents();
        extents.list().unwrap().into_iter().map(|it| extents.size(it).unwrap()).sum()
    }
}

/// The file that holds the body of the batch at `offset`, and where in it that begins.
fn place_of(log: &Log, offset: i64) -> (PathBuf, u64) {
    let mut found = None;
    let look = log.scan(Offset(offset)..Offset::MAX, |entry| {
        if let Body::InExtent(at) = entry.body {
            found = Some((log.dir.extents.path(at.extent), at.offset.into()));
        }
        false
    });
    look.unwrap();
    found.unwrap()
}

/// The table files of a closed store that hold values of a family, oldest first.
fn tables_of(store: &Path, family: &str) -> Vec<PathBuf> {
    let db = rocksdb::DB::open_cf_for_read_only(&Default::default(), store, [family], false);
    let mut tables = db.unwrap().live_files().unwrap();
    tables.retain(|it| it.column_family_name == family && it.num_entries > it.num_deletions);
    tables.sort_by(|one, other| one.name.cmp(&other.name));
    tables.iter().map(|it| store.join(it.name.trim_start_matches('/'))).collect()
}

fn change_file(disk: &dyn Disk, path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = disk.read_whole(path).unwrap();
    change(&mut bytes);
    disk.write_whole(path, &bytes).unwrap();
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
        log.enter_epoch(LeaderEpoch(epoch)).await;
        log.limit_high_watermark(LeaderEpoch(epoch), Some(Offset::MAX));
    }
    logs
}

fn append(log: &Log, batch: Batch, policy: SyncPolicy) -> Result<Appended, LogError> {
    log.append(batch, AppendOrigin::default(), LeaderEpoch(0), policy, None)
}

async fn store(log: &Log, batch: Batch, policy: SyncPolicy) -> Appended {
    let appended = append(log, batch, policy).unwrap();
    log.await_stored(appended.end).await.unwrap();
    appended
}

async fn read(log: &Log, from: i64, bytes: usize, at_least_one: bool) -> Result<Chunk, LogError> {
    let (end, send_file) = (log.offsets().log_end_offset, SendFile::Never);
    let first_batch_bytes = if at_least_one { usize::MAX } else { 0 };
    log.read(Offset(from), ReadLimit { end, bytes, first_batch_bytes, send_file }).await
}

/// Every value, read a few batches at a time.
async fn values(log: &Log) -> Vec<Vec<u8>> {
    let mut values = Vec::new();
    while (values.len() as i64) < log.offsets().log_end_offset.0 {
        for batch in read(log, values.len() as i64, 3000, true).await.unwrap().batches {
            assert_eq!(batch.header.base_offset().0, values.len() as i64);
            let collect = |record: crate::protocol::batch::Record| {
                values.push(record.value.unwrap().to_vec());
                Ok(())
            };
            batch.for_each_record(collect).unwrap();
        }
    }
    values
}

/// Does at once what a started directory does in the background.
async fn bring_to(log: &Log, marks: CleanupOffsets) {
    log.set_cleanup_target(log.offsets().epoch.unwrap(), marks, MaintenanceConfig::default());
    while !log.dir.clone().apply_retention(vec![log.clone()]).await.is_empty() {}
    log.dir.check_online().unwrap();
    // Retention that cannot read only reports that, and leaves its work undone.
    assert_eq!(log.offsets().fault, None);
    assert!(log.log_start_offset() >= log.inner.cleanup_target().offsets.log_start_offset);
    log.scan(log.inner.cleanup_state().deleted_before..log.log_start_offset(), |_| {
        panic!("an entry is left")
    })
    .unwrap();
    while log.clone().compact().await.unwrap() {}
}

fn value(number: usize) -> Vec<u8> {
    format!("{number:0>width$}", width = 10 + number * 37 % 700).into_bytes()
}
