//! The fuzz targets for stored bytes. `testing/fuzz/` runs them.

use super::format_1::{OldBatch, migrate};
use super::*;
use crate::storage::index::Entry;
use crate::storage::journal::{FrameReader, OnDamage, replay};
use crate::storage::store::{StoreOptions, is_damage};

const BATCHES: usize = 40;

/// The input harms the extents of a crashed directory, five bytes for each harm. Recovery must then
/// report the damage, or else have every batch at its offset. A read may fail, but never lie.
pub(crate) async fn damaged_journal(input: &[u8]) {
    if let Ok(changes) = WriteBatch::parse(input) {
        changes.changes().for_each(drop);
    }
    let _any_outcome = Entry::parse(input);

    let disk = Arc::new(crashed_disk().await);
    let rig = Rig::in_memory(&disk, Some(300));
    let extents = rig.extents();
    let list = extents.list().unwrap();
    for &[kind, extent, high, low, amount] in input.as_chunks().0.iter().take(8) {
        let path = extents.path(list[usize::from(extent) % list.len()]);
        change_file(&*disk, &path, |bytes| {
            let at = usize::from(u16::from_be_bytes([high, low])) % (bytes.len() + 1);
            let end = bytes.len().min(at + usize::from(amount) * 8);
            match kind % 5 {
                0 => bytes[at..end].iter_mut().take(1).for_each(|byte| *byte ^= amount),
                1 => bytes[at..end].fill(0),
                2 => bytes.truncate(at),
                3 => bytes.copy_within(at..end, at / 2),
                _ => bytes.extend_from_slice(input),
            }
        });
    }

    // This is what a rebuild does.
    let mut frames = FrameReader::new(&extents, Position::default()).unwrap();
    while frames.next().unwrap().is_some() {}
    let options =
        StoreOptions { families: &Family::ALL, create: true, accept_loss: false, has_wal: false };
    let scratch = MemoryDisk::default().open_store(Path::new("/scratch"), options).unwrap();
    let start = Position::start_of(1);
    let from = crate::storage::index::JournalPosition { applied: start, synced: start };
    replay(&extents, &*scratch, from, OnDamage::Skip).unwrap();

    let log = match rig.try_open() {
        Ok(dir) => dir.logs().remove(0),
        Err(error) => return assert!(is_damage(&error), "{error}"),
    };
    assert_eq!(log.head_offset(), Offset(BATCHES as i64));
    for number in 0..BATCHES {
        if let Ok(chunk) = read(&log, number as i64, 0, true).await {
            assert_eq!(chunk.batches[0].body, Batch::of(&[(0, &value(number))]).body);
        }
    }
}

async fn crashed_disk() -> MemoryDisk {
    let disk = Arc::<MemoryDisk>::default();
    let mut rig = Rig::in_memory(&disk, Some(300));
    rig.settings.extent_bytes = 6000;
    let log = create(&rig.open(), 1).await.remove(0);
    for number in 0..BATCHES {
        let end = append(&log, Batch::of(&[(0, &value(number))]), SYNCED).unwrap().end;
        if number % 3 == 0 {
            log.await_stored(end).await.unwrap();
        }
    }
    disk.with_unflushed_stores_lost()
}

/// The input says what a directory of format 1 holds, how much of that was synced, and when the
/// power fails during its migration.
pub(crate) async fn migration(input: &[u8]) {
    let Some((&[synced, cut_at, seed], sizes)) = input.split_first_chunk() else { return };
    let batch = |&size: &u8| OldBatch {
        value: vec![size; usize::from(size / 2).pow(2) / 2],
        is_inline: size % 2 == 1,
    };
    let batches = Vec::from_iter(sizes.iter().take(64).map(batch));
    migrate(&batches, synced.into(), usize::from(cut_at % 16), seed.into()).await;
}
