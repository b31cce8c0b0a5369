//! The Raft store, under openraft's own test suite and through power cuts.

use std::path::Path;

use openraft::StorageError;
use openraft::storage::RaftLogStorage;
use openraft::testing::log::{StoreBuilder, Suite};
use rand::SeedableRng;
use rand::rngs::StdRng;
use tempfile::TempDir;

use super::*;
use crate::base::env::{System, fake};
use crate::storage::store::memory::MemoryDisk;
use crate::storage::store::{Disk, LocalDisk, StoreOptions};

const OPTIONS: StoreOptions =
    StoreOptions { families: FAMILIES, create: true, accept_loss: false, has_wal: true };

struct On(Arc<dyn Disk>);

impl StoreBuilder<Types, RaftStore, StateMachine, TempDir> for On {
    async fn build(&self) -> Result<(TempDir, RaftStore, StateMachine), StorageError<Types>> {
        let home = tempfile::tempdir().unwrap();
        let store = RaftStore::new(System::env(), self.0.open_store(home.path(), OPTIONS).unwrap());
        Ok((home, store.clone(), StateMachine::open(store).await.unwrap()))
    }
}

#[tokio::test]
async fn openrafts_storage_suite_passes_on_rocksdb() {
    Suite::test_all(On(Arc::new(LocalDisk))).await.unwrap();
}

#[tokio::test]
async fn openrafts_storage_suite_passes_in_memory() {
    Suite::test_all(On(Arc::new(MemoryDisk::default()))).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn commits_survive_power_cuts_before_and_after_the_log_is_purged() {
    let mut disk = MemoryDisk::default();
    let mut random = StdRng::seed_from_u64(0);
    let mut next_id = 0;
    for (commits, is_purged) in [(3, false), (3 * ENTRIES_PER_SNAPSHOT, true), (1, true)] {
        let store = disk.open_store(Path::new("/raft"), OPTIONS).unwrap();
        let config = Arc::new(Config::with(&[]).unwrap());
        let tasks = Tasks::default();
        let quorum = Quorum::start(fake::env(0), config, store.clone(), &tasks).await.unwrap();
        quorum.join(Address::default()).await.unwrap();
        for _ in 0..commits {
            let block = quorum.propose(MetadataDelta::allocate_producer_ids).await.unwrap();
            assert_eq!(block.start, next_id);
            next_id = block.end;
        }
        let state = RaftStore::new(fake::env(0), store).get_log_state().await.unwrap();
        assert_eq!(state.last_purged_log_id.is_some(), is_purged);
        disk = disk.after_power_loss(&mut random);
        tasks.stop().await;
        quorum.stop().await.unwrap();
    }
}
