//! What recovery makes of a journal that is torn or damaged.

use super::*;
use crate::storage::store::is_damage;

const SYNCED_FILE: &str = "/data/extents/SYNCED";

/// A disk after a crash, whose one log has five batches, each in a frame of its own.
struct Crashed {
    disk: MemoryDisk,
    extent: PathBuf,
    /// Where each batch's body lies. The rest of its frame lies between that and the next body.
    bodies: Vec<std::ops::Range<usize>>,
}

impl Crashed {
    async fn after(policy: SyncPolicy) -> Self {
        let disk = Arc::<MemoryDisk>::default();
        let log = create(&Rig::in_memory(&disk, Some(0)).open(), 1).await.remove(0);
        let mut bodies = Vec::new();
        for number in 0..5 {
            let batch = Batch::of(&[(0, &value(number))]);
            store(&log, batch.clone(), policy).await;
            let start = place_of(&log, number as i64).1 as usize;
            bodies.push(start..start + batch.body.len());
        }
        Self { disk: disk.with_unflushed_stores_lost(), extent: place_of(&log, 0).0, bodies }
    }

    /// How many records a start finds after `harm` has come to the extent.
    async fn records_after(
        &self,
        keeps_synced_file: bool,
        accept_loss: bool,
        harm: impl FnOnce(&mut Vec<u8>),
    ) -> std::io::Result<usize> {
        let disk = Arc::new(self.disk.after_crash());
        change_file(&*disk, &self.extent, harm);
        if !keeps_synced_file {
            disk.remove(Path::new(SYNCED_FILE)).unwrap();
        }
        let mut rig = Rig::in_memory(&disk, Some(0));
        rig.settings.accept_loss = accept_loss;
        let found = values(&rig.try_open()?.logs()[0]).await;
        assert_eq!(found, Vec::from_iter((0..found.len()).map(value)));
        Ok(found.len())
    }
}

#[tokio::test]
async fn later_frames_show_that_a_bad_one_was_synced() {
    let crashed = Crashed::after(SYNCED).await;
    for at in crashed.bodies[1].end..crashed.bodies[2].start {
        let outcome = crashed.records_after(false, false, |bytes| bytes[at] ^= 1).await;
        assert!(outcome.is_err_and(|error| is_damage(&error)), "byte {at}");
    }
    let at = crashed.bodies[1].end;
    assert_eq!(crashed.records_after(false, true, |bytes| bytes[at] ^= 1).await.unwrap(), 1);
}

#[tokio::test]
async fn the_synced_file_shows_that_the_end_is_missing() {
    let crashed = Crashed::after(SYNCED).await;
    for kept in [0, crashed.bodies[2].start, crashed.bodies[4].end] {
        let outcome = crashed.records_after(true, false, |bytes| bytes.truncate(kept)).await;
        assert!(outcome.is_err_and(|error| is_damage(&error)), "cut at {kept}");
    }
}

#[tokio::test]
async fn a_hole_in_what_was_never_synced_ends_the_log_whatever_follows() {
    let crashed = Crashed::after(UNSYNCED).await;
    let body = crashed.bodies[2].clone();
    for hole in [body.start - 8..body.start, body.clone(), body.end..body.end + 8] {
        let outcome = crashed.records_after(true, false, |bytes| bytes[hole].fill(0)).await;
        assert_eq!(outcome.unwrap(), 2);
    }
}

#[tokio::test]
async fn a_frame_counts_only_at_the_place_that_it_was_written_for() {
    let crashed = Crashed::after(SYNCED).await;
    let repeat_all = |bytes: &mut Vec<u8>| bytes.extend_from_within(..);
    assert_eq!(crashed.records_after(true, false, repeat_all).await.unwrap(), 5);
}

#[tokio::test(start_paused = true)]
async fn recovery_replays_only_the_last_few_extents() {
    let disk = Arc::<MemoryDisk>::default();
    let dir = Rig::in_memory(&disk, Some(0)).open();
    dir.start(&Tasks::default());
    let log = create(&dir, 1).await.remove(0);
    for _ in 0..100 {
        store(&log, Batch::of(&[(0, &[7; 10_000])]), SYNCED).await;
        let extents = dir.extents.list().unwrap().into_iter();
        assert!(extents.filter(|&it| dir.writer.is_needed_for_recovery(it)).count() <= 5);
    }
}

#[tokio::test(start_paused = true)]
async fn a_disk_that_hangs_shows_as_stalled_until_it_goes_on() {
    let dir = Rig::in_memory(&Arc::default(), Some(0)).open();
    dir.start(&Tasks::default());
    let log = create(&dir, 1).await.remove(0);
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert!(!dir.is_stalled());

    // In this test's one thread, only held-back appends can wait for long.
    let reclaiming = dir.writer.begin_reclaiming();
    store(&log, Batch::of(&[(0, &[7; 30_000])]), SYNCED).await;
    append(&log, Batch::of(&[(0, b"waits")]), SYNCED).unwrap();
    tokio::time::sleep(Duration::from_secs(9)).await;
    assert!(!dir.is_stalled());
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert!(dir.is_stalled());
    drop(reclaiming);
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(!dir.is_stalled());
}
