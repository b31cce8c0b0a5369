//! Batches that a reply can take from an extent in one piece.

use std::os::unix::fs::FileExt;

use super::*;
use crate::protocol::batch::HEADER_BYTES;
use crate::protocol::wire::{Region, Segment};

struct Stored {
    _home: tempfile::TempDir,
    log: Log,
    batches: Vec<Batch>,
}

/// One log with a batch of each size, all in one frame and in no cache.
async fn stored(sizes: &[usize]) -> Stored {
    let home = tempfile::tempdir().unwrap();
    let mut rig = Rig::new(fake::env(0), Arc::new(LocalDisk), home.path().into(), Some(0));
    (rig.settings.tail_cache_bytes, rig.settings.extent_bytes) = (0, 1 << 20);
    let (log, mut batches) = (create(&rig.open(), 1).await.remove(0), Vec::new());
    for (&size, number) in sizes.iter().zip(0..) {
        let mut batch = Batch::of(&[(0, &vec![number; size])]);
        let base = append(&log, batch.clone(), SYNCED).unwrap().base;
        batch.header.place(base, LeaderEpoch(0));
        batches.push(batch);
    }
    log.await_stored(log.head_offset()).await.unwrap();
    Stored { _home: home, log, batches }
}

impl Stored {
    /// The batches of each run that an unchecked read gives, and whether it is sent from the file.
    async fn runs(&self) -> Vec<(usize, usize, bool)> {
        let chunk = self.read_unchecked().await;
        let describe = |run: &Region| {
            let batches = self.batches[run.batches.clone()].iter();
            let wire = batches.flat_map(|batch| [&batch.header.0[..], &batch.body]);
            assert!(content(&run.segment) == Vec::from_iter(wire).concat());
            (run.batches.start, run.batches.end, matches!(run.segment, Segment::File(..)))
        };
        chunk.regions.iter().map(describe).collect()
    }

    async fn read_checked(&self) -> Vec<Batch> {
        read(&self.log, 0, usize::MAX, true).await.unwrap().batches
    }

    async fn read_unchecked(&self) -> Chunk {
        let all = ReadLimit::new(self.log.offsets().log_end_offset, usize::MAX);
        self.log.read(Offset(0), ReadLimit { send_file: SendFile::Unchecked, ..all }).await.unwrap()
    }

    fn extent(&self) -> std::fs::File {
        let path = self.log.dir.path().join("extents/0000000001.extent");
        std::fs::File::options().write(true).open(path).unwrap()
    }

    fn corruption(&self, batch: usize, at: usize) {
        let (_, body) = place_of(&self.log, batch as i64);
        self.extent().write_all_at(&[0xee], body - HEADER_BYTES as u64 + at as u64).unwrap();
    }
}

fn content(segment: &Segment) -> Vec<u8> {
    match segment {
        Segment::Memory(bytes) => bytes.to_vec(),
        Segment::File(length, place) => {
            let mut bytes = vec![0; *length];
            assert_eq!(rustix::io::pread(&*place.file, &mut bytes, place.offset), Ok(*length));
            bytes
        }
    }
}

#[tokio::test]
async fn an_unchecked_run_stays_in_its_file() {
    let stored = stored(&[5000; 3]).await;
    let Chunk { batches, regions: runs, bytes, .. } = stored.read_unchecked().await;
    let wire = stored.batches.iter().flat_map(|batch| [&batch.header.0[..], &batch.body]);
    assert!(
        matches!(runs[..], [Region { segment: Segment::File(length, _), .. }] if length == bytes)
    );
    assert!(content(&runs[0].segment) == Vec::from_iter(wire).concat());
    assert!(batches.iter().map(|it| it.header).eq(stored.batches.iter().map(|it| it.header)));
}

#[tokio::test]
async fn an_unchecked_read_takes_the_usual_way_where_a_header_is_missing() {
    let stored = stored(&[5000; 3]).await;
    stored.corruption(0, 7);
    let chunk = stored.read_unchecked().await;
    assert!(chunk.batches == stored.batches && chunk.regions.is_empty());
}

#[tokio::test]
async fn an_unchecked_read_stops_where_the_file_is_cut() {
    let stored = stored(&[5000; 3]).await;
    stored.extent().set_len(12_000).unwrap();
    let chunk = stored.read_unchecked().await;
    assert!(chunk.batches == stored.batches[..2] && chunk.regions.is_empty());
}

#[tokio::test]
async fn the_batches_of_each_frame_are_a_run_of_their_own() {
    let mut stored = stored(&[40_000; 2]).await;
    let mut batch = Batch::of(&[(0, &[7; 5000])]);
    let base = store(&stored.log, batch.clone(), SYNCED).await.base;
    batch.header.place(base, LeaderEpoch(0));
    stored.batches.push(batch);
    assert_eq!(stored.runs().await, [(0, 2, true), (2, 3, true)]);
    assert!(stored.read_checked().await == stored.batches);
}

#[tokio::test]
async fn small_batches_are_copied_into_a_run_in_memory() {
    let stored = stored(&[40_000, 100, 3000, 40_000]).await;
    assert_eq!(stored.runs().await, [(0, 1, true), (1, 3, false), (3, 4, true)]);
    assert!(stored.read_checked().await == stored.batches);
}

#[tokio::test]
async fn a_run_of_small_batches_ends_before_a_damaged_one() {
    let stored = stored(&[1000; 4]).await;
    stored.corruption(2, HEADER_BYTES + 500);
    assert_eq!(stored.runs().await, [(0, 2, false)]);
    assert_eq!(read(&stored.log, 2, usize::MAX, true).await.err(), Some(LogError::Unreadable));
}

#[tokio::test]
async fn a_checked_read_is_unaffected_by_a_damaged_copy_of_a_header() {
    let stored = stored(&[40_000; 3]).await;
    stored.corruption(1, 7);
    assert!(stored.read_checked().await == stored.batches);
}

#[tokio::test]
async fn a_checked_read_ends_before_a_damaged_body() {
    let stored = stored(&[40_000; 3]).await;
    stored.corruption(1, HEADER_BYTES + 500);
    assert!(stored.read_checked().await == stored.batches[..1]);
}

#[tokio::test]
async fn replies_hold_only_so_many_files_open() {
    let (stored, mut held) = (stored(&[40_000]).await, Vec::new());
    for _ in 0..64 {
        assert_eq!(stored.runs().await, [(0, 1, true)]);
        held.push(stored.read_unchecked().await);
    }
    assert_eq!(stored.runs().await, []);
    held.pop();
    assert_eq!(stored.runs().await, [(0, 1, true)]);
}
