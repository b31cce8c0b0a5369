//! A flipped bit in the store, at the end of a random walk. After a rebuild, and repairs from a
//! twin that took the same walk, the logs must match the model again.

use rand::seq::IndexedRandom;

use super::*;

/// Commits a last batch in each log, so that a clean stop leaves nothing beyond the checkpoints.
async fn walked(seed: u64, home: &Path) -> Run {
    let threshold = THRESHOLDS[seed as usize % 3];
    let rig = Rig::new(System::env(), Arc::new(LocalDisk), home.into(), threshold);
    let mut run = Run::new(seed, rig, None).await;
    for _ in 0..STEPS / 2 {
        run = run.step().await;
    }
    for (log, model) in run.logs.iter().zip(&mut run.models) {
        append_some(log, model, &mut run.random).await;
        model.committed = model.end();
        log.limit_high_watermark(model.epoch, Some(Offset(model.committed)));
    }
    run
}

/// Flips a bit in the first block of a table of `family`, and rebuilds the store. Returns false if
/// the rebuild was refused. The bit is then flipped back.
fn corrupt_and_rebuild(rig: &Rig, family: &str, random: &mut StdRng) -> bool {
    let tables = tables_of(&rig.path.join("db"), family);
    let Some(table) = tables.choose(random) else { return true };
    let at = random.random_range(0..20);
    change_file(&LocalDisk, table, |bytes| bytes[at] ^= 1);
    let locked = LockedDirectory::take(rig.disk.clone(), &rig.path, BrokerId(1)).unwrap();
    let is_rebuilt = locked.rebuild_store().unwrap().is_some();
    if !is_rebuilt {
        change_file(&LocalDisk, table, |bytes| bytes[at] ^= 1);
    }
    is_rebuilt
}

/// Returns whether anything was lost.
async fn repair_from(log: &Log, twin: &Log) -> bool {
    let mut was_needed = false;
    while let Some(range) = log.find_corrupt_range().await.unwrap() {
        let LogOffsets { cleanup: cleanup_offsets, high_watermark, .. } = twin.offsets();
        let batches = read(twin, range.start.0, 2000, true).await.unwrap().batches;
        let offered = RepairBatches { batches, cleanup_offsets, high_watermark };
        assert!(log.repair(range.start, offered).await.unwrap() > range.start, "{range:?}");
        was_needed = true;
    }
    was_needed
}

#[tokio::test]
async fn a_rebuilt_store_matches_the_model() {
    let mut repaired_logs = 0;
    for seed in seeds(7) {
        let family = ["log", "state", "log", "time", "log", "txn", "log"][seed as usize % 7];
        println!("seed {seed}, family {family}");
        let homes = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let twin = walked(seed, homes[0].path()).await;
        let run = walked(seed, homes[1].path()).await;
        // After a clean stop, only a log whose tombstones are gone can leave a rebuild in doubt.
        let may_refuse = family == "log"
            && run.models.iter().any(|model| model.marks.tombstone_horizon > Offset(0));
        let harm = |rig: &Rig, random: &mut StdRng| {
            assert!(corrupt_and_rebuild(rig, family, random) || may_refuse);
        };
        let mut run = run.stop_and_open(true, harm).await;
        for dir in &run.dirs {
            dir.queue_lost_entries().await;
        }
        for place in 0..run.logs.len() {
            let log = &run.logs[place];
            repaired_logs += usize::from(repair_from(log, &twin.logs[place]).await);
            bring_to(log, run.models[place].marks).await;
            run.compare(place).await;
        }
        for dir in &run.dirs {
            assert!(!dir.queue_lost_entries().await);
        }
        for _ in 0..20 {
            run = run.step().await;
        }
    }
    assert!(repaired_logs > 0, "no inline batch was ever lost");
}
