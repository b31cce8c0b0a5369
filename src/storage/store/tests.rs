//! What every disk must do, and then what only RocksDB can get wrong.

use std::path::PathBuf;

use super::memory::MemoryDisk;
use super::*;
use crate::storage::repair::LenientStore;

const OPTIONS: StoreOptions = StoreOptions {
    families: &[Family::Log, Family::State],
    create: true,
    accept_loss: false,
    has_wal: true,
};

fn on_every_disk(test: impl Fn(&dyn Disk, &Path)) {
    test(&MemoryDisk::default(), Path::new("/memory"));
    test(&LocalDisk, tempfile::tempdir().unwrap().path());
}

fn put(store: &dyn Store, family: Family, key: &[u8], value: &[u8]) {
    let mut batch = WriteBatch::default();
    batch.put(family, key, &[value]);
    store.write(&batch).unwrap();
}

/// The one-letter keys of the log family, from `from` up to `to`.
fn keys(store: &dyn Store, from: &[u8], to: &[u8]) -> String {
    let mut found = Vec::new();
    let mut visit = |key: &[u8], _: &[u8]| {
        found.extend_from_slice(key);
        ControlFlow::Continue(())
    };
    store.scan(Family::Log, from..to, &mut visit).unwrap();
    String::from_utf8(found).unwrap()
}

fn lettered(disk: &dyn Disk, dir: &Path) -> Arc<dyn Store> {
    let store = disk.open_store(&dir.join("db"), OPTIONS).unwrap();
    b"dbeac".iter().for_each(|&key| put(&*store, Family::Log, &[key], &[key, key]));
    put(&*store, Family::State, b"c", b"other");
    store
}

#[test]
fn ranges_are_ordered_and_exclude_their_end() {
    on_every_disk(|disk, dir| {
        let store = lettered(disk, dir);
        assert_eq!(keys(&*store, b"b", b"e"), "bcd");
        assert_eq!(keys(&*store, b"e", b"b"), "");
        assert_eq!(store.last(Family::Log, &b"a"[..]..b"d").unwrap().unwrap(), b"cc");
        assert_eq!(store.last(Family::Log, &b"x"[..]..b"z").unwrap(), None);
    });
}

#[test]
fn a_scan_sees_no_change_that_is_made_after_it_began() {
    on_every_disk(|disk, dir| {
        let (store, mut found) = (lettered(disk, dir), Vec::new());
        let mut deletion = WriteBatch::default();
        deletion.delete_range(Family::Log, &b"a"[..]..b"z");
        let mut visit = |key: &[u8], _: &[u8]| {
            store.write(&deletion).unwrap();
            found.extend_from_slice(key);
            ControlFlow::Continue(())
        };
        store.scan(Family::Log, &b"a"[..]..b"z", &mut visit).unwrap();
        assert_eq!(found, b"abcde");
    });
}

#[test]
fn changes_apply_in_order_within_their_family_and_survive_reopening() {
    on_every_disk(|disk, dir| {
        let mut batch = WriteBatch::default();
        batch.delete_range(Family::Log, &b"b"[..]..b"e");
        batch.put(Family::Log, b"d", &[b"ne", b"w"]);
        batch.delete(Family::Log, b"a");
        lettered(disk, dir).write(&batch).unwrap();

        let store =
            disk.open_store(&dir.join("db"), StoreOptions { create: false, ..OPTIONS }).unwrap();
        assert_eq!(keys(&*store, b"a", b"z"), "de");
        assert_eq!(store.get(Family::Log, b"d").unwrap().unwrap(), b"new");
        assert_eq!(store.get(Family::State, b"c").unwrap().unwrap(), b"other");
    });
}

#[test]
fn a_store_without_a_wal_keeps_what_was_flushed_in_all_families() {
    on_every_disk(|disk, dir| {
        let open = || disk.open_store(&dir.join("db"), StoreOptions { has_wal: false, ..OPTIONS });
        let store = open().unwrap();
        put(&*store, Family::Log, b"a", b"flushed");
        put(&*store, Family::State, b"a", b"flushed");
        store.flush().unwrap();
        put(&*store, Family::Log, b"b", b"not flushed");
        drop(store);

        let store = open().unwrap();
        assert_eq!(keys(&*store, b"a", b"z"), "a");
        assert_eq!(store.get(Family::State, b"a").unwrap().unwrap(), b"flushed");
    });
}

#[test]
fn an_overlay_shows_its_changes_and_leaves_the_store_alone() {
    on_every_disk(|disk, dir| {
        let base = lettered(disk, dir);
        let overlay = Overlay::new(base.clone());
        put(&overlay, Family::Log, b"c", b"deleted next");
        let mut batch = WriteBatch::default();
        batch.delete_range(Family::Log, &b"b"[..]..b"e");
        batch.put(Family::Log, b"d", &[b"new"]);
        batch.put(Family::Log, b"f", &[]);
        batch.delete(Family::Log, b"a");
        overlay.write(&batch).unwrap();

        assert_eq!(keys(&overlay, b"a", b"z"), "def");
        assert_eq!(overlay.get(Family::Log, b"b").unwrap(), None);
        assert_eq!(overlay.get(Family::Log, b"d").unwrap().unwrap(), b"new");
        assert_eq!(keys(&*base, b"a", b"z"), "abcde");
    });
}

#[test]
fn a_missing_store_is_not_created_unasked() {
    on_every_disk(|disk, dir| {
        let result = disk.open_store(&dir.join("db"), StoreOptions { create: false, ..OPTIONS });
        assert_eq!(result.err().unwrap().kind(), io::ErrorKind::NotFound);
    });
}

#[test]
fn files_append_and_read_exactly() {
    on_every_disk(|disk, dir| {
        let path = dir.join("file");
        disk.create(&path).unwrap().append(&mut [IoSlice::new(b"abc"); 3000]).unwrap();
        assert_eq!(disk.create(&path).err().unwrap().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(disk.list(dir).unwrap(), ["file"]);

        let file = disk.open(&path).unwrap();
        disk.remove(&path).unwrap();
        assert_eq!(file.read(8996, 4).unwrap(), "cabc");
        assert_eq!(file.read(8996, 5).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        assert_eq!(disk.read_whole(&path).unwrap_err().kind(), io::ErrorKind::NotFound);
    });
}

#[test]
fn a_directory_has_one_holder() {
    on_every_disk(|disk, dir| {
        let lock = disk.lock(dir).unwrap();
        assert_eq!(disk.lock(dir).err().unwrap().kind(), io::ErrorKind::WouldBlock);
        drop(lock);
        assert!(disk.lock(dir).is_ok());
    });
}

fn files_ending(dir: &Path, extension: &str) -> Vec<PathBuf> {
    let names = LocalDisk.list(dir).unwrap();
    names.iter().filter(|name| name.ends_with(extension)).map(|name| dir.join(name)).collect()
}

/// Closes a store with five keys in its WAL, then lets `harm` at the WAL's bytes.
fn with_harmed_wal(corrupt: impl Fn(&mut Vec<u8>)) -> (tempfile::TempDir, PathBuf) {
    let home = tempfile::tempdir().unwrap();
    drop(lettered(&LocalDisk, home.path()));
    let dir = home.path().join("db");
    let [wal] = &files_ending(&dir, ".log")[..] else { panic!("expected one WAL") };
    let mut bytes = std::fs::read(wal).unwrap();
    corrupt(&mut bytes);
    std::fs::write(wal, bytes).unwrap();
    (home, dir)
}

#[test]
fn a_torn_wal_tail_is_forgiven() {
    let (_home, dir) = with_harmed_wal(|bytes| bytes.truncate(bytes.len() - 3));
    let store = LocalDisk.open_store(&dir, OPTIONS).unwrap();
    assert_eq!(keys(&*store, b"a", b"z"), "abcde");
    assert_eq!(store.get(Family::State, b"c").unwrap(), None);
}

#[test]
fn a_wal_that_has_lost_synced_records_is_damaged_wherever_it_is_cut() {
    for kept_bytes in [0, 24, 25, 100] {
        let home = tempfile::tempdir().unwrap();
        lettered(&LocalDisk, home.path()).sync().unwrap();
        let dir = home.path().join("db");
        let wal = std::fs::File::options().write(true).open(&files_ending(&dir, ".log")[0]);
        wal.unwrap().set_len(kept_bytes).unwrap();
        // A refusal must not make the next start forget.
        for _ in 0..2 {
            assert!(LocalDisk.open_store(&dir, OPTIONS).is_err_and(|error| is_damage(&error)));
        }
        LocalDisk.open_store(&dir, StoreOptions { accept_loss: true, ..OPTIONS }).unwrap();
        LocalDisk.open_store(&dir, OPTIONS).unwrap();
    }
}

const PAGE_BYTES: usize = 4096;

/// Closes a store with 100 keys of 1,000 bytes each, of which the first `synced` were synced. A
/// power cut has then set its `SYNCED` file back.
fn after_power_cut(synced: u8) -> (tempfile::TempDir, PathBuf) {
    let home = tempfile::tempdir().unwrap();
    let dir = home.path().join("db");
    let store = LocalDisk.open_store(&dir, OPTIONS).unwrap();
    for key in 0..100 {
        put(&*store, Family::Log, &[key], &[0xaa; 1000]);
        if key < synced {
            store.sync().unwrap();
        }
    }
    drop(store);
    synced_sequence::SyncedSequence::start(&dir, 0).unwrap();
    (home, dir)
}

fn zero(file: &Path, bytes: impl std::slice::SliceIndex<[u8], Output = [u8]>) {
    let mut content = std::fs::read(file).unwrap();
    content[bytes].fill(0);
    std::fs::write(file, content).unwrap();
}

fn contents(dir: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut files = files_ending(dir, "");
    files.sort();
    files.into_iter().map(|file| (file.clone(), std::fs::read(file).unwrap())).collect()
}

#[test]
fn pages_of_the_wal_that_were_never_synced_may_read_as_zeros() {
    // The rest of the file, and one page with intact records behind it.
    for end in [None, Some(4 * PAGE_BYTES)] {
        let (_home, dir) = after_power_cut(10);
        let wal = &files_ending(&dir, ".log")[0];
        let length = wal.metadata().unwrap().len() as usize;
        zero(wal, 3 * PAGE_BYTES..end.unwrap_or(length));

        let before = contents(&dir);
        let kept = keys(&*LocalDisk::inspect(&dir, OPTIONS.families).unwrap(), &[0], &[100]);
        assert_eq!(kept.as_bytes(), Vec::from_iter(0..11));
        assert!(contents(&dir) == before);
        let store = LocalDisk.open_store(&dir, StoreOptions { create: false, ..OPTIONS }).unwrap();
        assert_eq!(keys(&*store, &[0], &[100]), kept);
    }
}

#[test]
fn zeros_in_place_of_synced_records_are_damage_even_if_the_synced_sequence_is_set_back() {
    let (_home, dir) = after_power_cut(100);
    zero(&files_ending(&dir, ".log")[0], 3 * PAGE_BYTES..4 * PAGE_BYTES);
    assert_refused_untouched(&dir);
}

#[track_caller]
fn assert_refused_untouched(dir: &Path) {
    let before = contents(dir);
    let opened = LocalDisk.open_store(dir, StoreOptions { create: false, ..OPTIONS });
    assert!(opened.is_err_and(|error| is_damage(&error)));
    assert!(contents(dir) == before);
}

fn manifest(dir: &Path) -> PathBuf {
    dir.join(std::fs::read_to_string(dir.join("CURRENT")).unwrap().trim_end())
}

#[test]
fn the_manifest_may_end_in_a_record_that_is_partly_zeros() {
    let (_home, dir) = after_power_cut(100);
    let mut content = std::fs::read(manifest(&dir)).unwrap();
    // The header of a record of 1,000 bytes, and no more of it.
    content.extend([1, 2, 3, 4, 0xe8, 0x03, 1]);
    content.extend([0; 1000]);
    std::fs::write(manifest(&dir), content).unwrap();
    let store = LocalDisk.open_store(&dir, StoreOptions { create: false, ..OPTIONS }).unwrap();
    assert_eq!(keys(&*store, &[0], &[100]).len(), 100);
}

#[test]
fn a_manifest_that_has_lost_a_synced_table_is_damaged_and_the_table_stays() {
    let home = tempfile::tempdir().unwrap();
    let (store, dir) = (lettered(&LocalDisk, home.path()), home.path().join("db"));
    let before_flush = manifest(&dir).metadata().unwrap().len() as usize;
    store.flush().unwrap();
    put(&*store, Family::Log, b"f", b"in the next log");
    store.sync().unwrap();
    drop(store);
    zero(&manifest(&dir), before_flush..);
    assert_refused_untouched(&dir);
}

#[test]
fn a_lenient_store_lacks_only_the_keys_of_its_bad_block() {
    let home = tempfile::tempdir().unwrap();
    let dir = home.path().join("db");
    let store = LocalDisk.open_store(&dir, OPTIONS).unwrap();
    // Two tables whose keys alternate, and one key in the write-ahead log.
    for parity in [0, 1] {
        for key in (parity..2000_u128).step_by(2) {
            let noise: Vec<u8> = std::iter::repeat_with(rand::random).take(200).collect();
            put(&*store, Family::Log, &key.to_be_bytes(), &noise);
        }
        store.flush().unwrap();
    }
    put(&*store, Family::State, &1_u128.to_be_bytes(), b"logged");
    drop(store);
    let table = files_ending(&dir, ".sst").into_iter().max().unwrap();
    let mut bytes = std::fs::read(&table).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;

    for (content, lost_keys) in [(&bytes[..], 1..100), (&bytes[..middle], 1000..1001)] {
        std::fs::write(&table, content).unwrap();
        assert!(LocalDisk::inspect(&dir, OPTIONS.families).is_err_and(|error| is_damage(&error)));
        let (lenient, mut lost) =
            (LenientStore::open(&dir, OPTIONS.families).unwrap(), [true; 2000]);
        let mut visit = |key: &[u8], _: &[u8]| {
            let key = u128::from_be_bytes(key.try_into().unwrap());
            assert!(std::mem::take(&mut lost[key as usize]));
            ControlFlow::Continue(())
        };
        lenient.scan(Family::Log, &[0; 16][..]..&[0xff; 16], &mut visit).unwrap();
        let lost: Vec<_> = (0..2000).filter(|&key| lost[key]).collect();
        assert!(lost_keys.contains(&lost.len()) && lost.iter().all(|key| key % 2 == 1), "{lost:?}");
        assert_eq!(lenient.get(Family::State, &1_u128.to_be_bytes()).unwrap().unwrap(), b"logged");
    }
}

#[test]
fn damage_inside_the_wal_needs_consent() {
    let (_home, dir) = with_harmed_wal(|bytes| {
        let third_value = bytes.windows(2).rposition(|pair| pair == b"ee").unwrap();
        bytes[third_value] ^= 1;
    });
    assert_eq!(
        LocalDisk.open_store(&dir, OPTIONS).err().unwrap().kind(),
        io::ErrorKind::InvalidData
    );
    let store = LocalDisk.open_store(&dir, StoreOptions { accept_loss: true, ..OPTIONS }).unwrap();
    assert_eq!(keys(&*store, b"a", b"z"), "bd");
}

#[test]
fn no_flipped_byte_or_zeroed_header_in_the_wal_goes_unnoticed() {
    let refuses = |corrupt: &dyn Fn(&mut Vec<u8>)| {
        let (_home, dir) = with_harmed_wal(corrupt);
        LocalDisk
            .open_store(&dir, OPTIONS)
            .is_err_and(|error| error.kind() == io::ErrorKind::InvalidData)
    };
    // The first two records, headers included.
    for at in 0..50 {
        assert!(refuses(&|bytes| bytes[at] ^= 0xff), "byte {at}");
    }
    assert!(refuses(&|bytes| bytes[..7].fill(0)));
}

#[test]
fn an_idle_family_does_not_pin_the_wal() {
    let home = tempfile::tempdir().unwrap();
    let store = lettered(&LocalDisk, home.path());
    let value = vec![0; 1 << 20];
    for key in 0..(5 * rocks::MAX_WAL_BYTES) >> 20 {
        put(&*store, Family::Log, &key.to_be_bytes(), &value);
    }
    drop(store);
    let wals = files_ending(&home.path().join("db"), ".log");
    let total: u64 = wals.iter().map(|wal| wal.metadata().unwrap().len()).sum();
    assert!(total <= 2 * rocks::MAX_WAL_BYTES, "{total} bytes of WAL");
}

#[test]
fn many_range_deletes_are_flushed_as_they_come() {
    let home = tempfile::tempdir().unwrap();
    let store = lettered(&LocalDisk, home.path());
    for start in 0..100_000u64 {
        let mut batch = WriteBatch::default();
        batch.delete_range(Family::Log, &start.to_be_bytes()[..]..&(start + 1).to_be_bytes());
        store.write(&batch).unwrap();
    }
    drop(store);
    // Each takes about 40 bytes of WAL, and a recovery must sort all that are left there.
    let wals = files_ending(&home.path().join("db"), ".log");
    let total: u64 = wals.iter().map(|wal| wal.metadata().unwrap().len()).sum();
    assert!(total <= 40 * 5000, "{total} bytes of WAL");
}
