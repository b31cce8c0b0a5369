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
    /// The batches of each run that a read from `from` gives, and whether it may be sent from the
    /// file.
    async fn runs(&self, from: usize) -> Vec<(usize, usize, bool)> {
        let chunk = read(&self.log, from as i64, usize::MAX, true).await.unwrap();
        assert!(chunk.batches[..] == self.batches[from..][..chunk.batches.len()]);
        let describe = |run: &Region| {
            let batches = chunk.batches[run.batches.clone()].iter();
            let wire = batches.flat_map(|batch| [&batch.header.0[..], &batch.body]);
            assert!(content(&run.segment) == Vec::from_iter(wire).concat());
            let is_cached = matches!(run.segment, Segment::Cached(..));
            (from + run.batches.start, from + run.batches.end, is_cached)
        };
        chunk.regions.iter().map(describe).collect()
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
        Segment::Memory(bytes) | Segment::Cached(bytes, ..) => bytes.to_vec(),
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
async fn large_neighbours_make_a_run_and_a_long_run_comes_with_its_file() {
    let stored = stored(&[20_000; 3]).await;
    assert_eq!(stored.runs(0).await, [(0, 3, true)]);
    assert_eq!(stored.runs(2).await, [(2, 3, false)]);
}

#[tokio::test]
async fn the_batches_of_each_frame_are_a_run_of_their_own() {
    let mut stored = stored(&[40_000; 2]).await;
    let mut batch = Batch::of(&[(0, &[7; 5000])]);
    let base = store(&stored.log, batch.clone(), SYNCED).await.base;
    batch.header.place(base, LeaderEpoch(0));
    stored.batches.push(batch);
    assert_eq!(stored.runs(0).await, [(0, 2, true), (2, 3, false)]);
    let unchecked = stored.read_unchecked().await.regions.into_iter().map(|run| run.batches);
    assert_eq!(Vec::from_iter(unchecked), [0..2, 2..3]);
}

#[tokio::test]
async fn small_batches_are_copied_into_a_run_in_memory() {
    let stored = stored(&[40_000, 100, 3000, 40_000]).await;
    assert_eq!(stored.runs(0).await, [(0, 1, true), (1, 3, false), (3, 4, true)]);
    let unchecked = stored.read_unchecked().await;
    let is_in_file = |run: &Region| matches!(run.segment, Segment::File(..));
    assert!(unchecked.regions.iter().map(is_in_file).eq([true, false, true]));
}

#[tokio::test]
async fn a_run_of_small_batches_ends_before_a_damaged_one() {
    let stored = stored(&[1000; 4]).await;
    stored.corruption(2, HEADER_BYTES + 500);
    assert_eq!(stored.runs(0).await, [(0, 2, false)]);
    assert_eq!(read(&stored.log, 2, usize::MAX, true).await.err(), Some(LogError::Unreadable));
}

#[tokio::test]
async fn a_damaged_copy_of_a_header_is_neither_served_nor_missed() {
    let stored = stored(&[40_000; 3]).await;
    stored.corruption(1, 7);
    assert_eq!(stored.runs(0).await, []);
    assert_eq!(stored.runs(2).await, [(2, 3, true)]);
    assert_eq!(values(&stored.log).await.len(), 3);
}

#[tokio::test]
async fn no_run_reaches_a_damaged_body() {
    let stored = stored(&[40_000; 3]).await;
    stored.corruption(1, HEADER_BYTES + 500);
    assert_eq!(stored.runs(0).await, []);
    assert_eq!(read(&stored.log, 0, usize::MAX, true).await.unwrap().batches.len(), 1);
}

#[tokio::test]
async fn replies_hold_only_so_many_files_open() {
    let (stored, mut held) = (stored(&[40_000]).await, Vec::new());
    for _ in 0..64 {
        assert_eq!(stored.runs(0).await, [(0, 1, true)]);
        held.push(read(&stored.log, 0, usize::MAX, true).await.unwrap());
    }
    assert_eq!(stored.runs(0).await, [(0, 1, false)]);
    held.pop();
    assert_eq!(stored.runs(0).await, [(0, 1, true)]);
}
