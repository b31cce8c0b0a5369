//! A directory as format 1 wrote it, and its migration through a power cut.

use std::io::IoSlice;

use parking_lot::Mutex;

use super::*;
use crate::storage::index::{Entry, FAMILIES, LogId, OpenUsage, header_copy_bytes, state_key};
use crate::storage::store::StoreOptions;

pub(super) struct OldBatch {
    pub(super) value: Vec<u8>,
    pub(super) is_inline: bool,
}

/// One log after a crash. The extent was synced before the first `synced` batches got their
/// entries.
fn format_1_disk(batches: &[OldBatch], synced: usize) -> MemoryDisk {
    let disk = MemoryDisk::default();
    let extent = disk.create(Path::new("/data/extents/0000000001.extent")).unwrap();
    disk.sync_dir(Path::new("/data/extents")).unwrap();
    let id = LogId(0);
    let mut write = WriteBatch::default();
    let catalog_entry = [&[7; 16][..], &[0; 4], &[0; 8]];
    write.put(Family::State, &state_key::catalog_entry(id), &catalog_entry);
    write.put(Family::State, &state_key::next_log_id(), &[&1_u64.to_be_bytes()]);

    let mut end = Position::start_of(1);
    let mut usage = OpenUsage::default();
    for (number, OldBatch { value, is_inline }) in batches.iter().enumerate() {
        let Batch { mut header, body } = Batch::of(&[(0, value)]);
        let follows = Offset(number as i64);
        header.place(follows, LeaderEpoch(0));
        let mut entry =
            Entry { appended_at: Timestamp(0), follows, header, body: Body::Inline(&body[..]) };
        if !is_inline {
            let header_copy = &header.0[..header_copy_bytes(body.len())];
            extent.append(&mut [IoSlice::new(header_copy), IoSlice::new(&body)]).unwrap();
            let at = end.after(header_copy.len());
            end = at.after(body.len());
            entry.body = Body::InExtent(at);
            usage.add(id, at, &header, &mut write);
        }
        entry.put(&mut write, id);
        if number < synced {
            extent.sync().unwrap();
            let position = end.to_number().to_be_bytes();
            write.put(Family::State, &state_key::synced_position(), &[&position]);
        }
    }
    let options =
        StoreOptions { families: FAMILIES, create: true, accept_loss: false, has_wal: true };
    disk.open_store(Path::new("/data/db"), options).unwrap().write_synced(&write).unwrap();
    let one = ClusterId(Uuid::from_u128(1));
    let identity = format!(
        "format.version=1\ncluster.id={one}\nnode.id=1\ndirectory.id={one}\nholds.metadata=true\n"
    );
    disk.write_whole(Path::new("/data/klamm.properties"), identity.as_bytes()).unwrap();
    disk
}

/// Cuts the power at the sync with that number, counted from the start of the migration. Every
/// synced batch must then be there, and the log must work. Returns false if there were fewer syncs.
pub(super) async fn migrate(batches: &[OldBatch], synced: usize, cut_at: usize, seed: u64) -> bool {
    let disk = Arc::new(format_1_disk(batches, synced));
    let cut = Arc::new(Mutex::new(None));
    cut_power_at_sync(&disk, cut_at, seed, cut.clone());
    let dir = Rig::in_memory(&disk, Some(100)).open();
    dir.collect_garbage().await.unwrap();
    disk.syncs.before_next.lock().take();

    let cut = cut.lock().take();
    let was_cut = cut.is_some();
    let disk = Arc::new(cut.unwrap_or_else(|| disk.only_synced()));
    let rig = Rig::in_memory(&disk, Some(100));
    let dir = rig.open();
    let identity = disk.read_whole(Path::new("/data/klamm.properties")).unwrap();
    assert!(identity.starts_with(b"format.version=2\n"));
    let logs = lead(dir.logs(), 0).await;
    let mut expected = values(&logs[0]).await;
    assert!(expected.len() >= synced.min(batches.len()));
    assert!(expected.iter().eq(batches.iter().map(|it| &it.value).take(expected.len())));

    expected.push(value(9));
    store(&logs[0], Batch::of(&[(0, &value(9))]), SYNCED).await;
    dir.collect_garbage().await.unwrap();
    let (_dir, logs) = rig.reopen(dir, logs).await;
    assert_eq!(values(&logs[0]).await, expected);
    was_cut
}

fn cut_power_at_sync(
    disk: &Arc<MemoryDisk>,
    syncs_before: usize,
    seed: u64,
    left: Arc<Mutex<Option<MemoryDisk>>>,
) {
    let weak = Arc::downgrade(disk);
    *disk.syncs.before_next.lock() = Some(Box::new(move || {
        let disk = weak.upgrade().unwrap();
        match syncs_before.checked_sub(1) {
            Some(fewer) => cut_power_at_sync(&disk, fewer, seed, left),
            None => *left.lock() = Some(disk.after_power_loss(&mut StdRng::seed_from_u64(seed))),
        }
    }));
}

#[tokio::test]
async fn the_migration_survives_a_power_cut_at_each_of_its_syncs() {
    let batch =
        |number| OldBatch { value: value(number).repeat(number), is_inline: number % 3 == 0 };
    let batches = Vec::from_iter((1..20).map(batch));
    for seed in 0..10 {
        let mut cut_at = 0;
        while migrate(&batches, 12, cut_at, seed).await {
            cut_at += 1;
        }
        assert!(cut_at >= 3, "the migration was hardly ever cut");
    }
}
