//! The store on RocksDB.

use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use rocksdb::checkpoint::Checkpoint;
use rocksdb::properties::{self, LIVE_SST_FILES_SIZE, PropName};
use rocksdb::{
    BlockBasedOptions, BottommostLevelCompaction, BoundColumnFamily, Cache, ColumnFamilyDescriptor,
    CompactOptions, DB, DBCompressionType, DBRawIterator, DBRecoveryMode, ErrorKind, FlushOptions,
    LogLevel, Options, ReadOptions, WriteOptions,
};

use super::scratch::Scratch;
use super::synced_sequence::SyncedSequence;
use super::{
    Change, Family, KeyRange, Store, StoreOptions, StoreStats, Visitor, WriteBatch, is_damage,
};

const MEMTABLE_BYTES: usize = 8 << 20;
const BLOCK_CACHE_BYTES: usize = 8 << 20;
/// A family that is rarely written pins old WAL files. Past this total it is flushed, which also
/// bounds the work of a restart.
pub(super) const MAX_WAL_BYTES: u64 = 48 << 20;
/// Range deletes in a memtable slow every read, and the flush or recovery that must sort them.
const RANGE_DELETES_PER_FLUSH: usize = 1000;
const MAX_OPEN_FILES: i32 = 512;
const TABLE_BYTES: u64 = 8 << 20;
/// A compaction needs free space for all its output before it deletes its input.
const MAX_COMPACTION_BYTES: u64 = 8 * TABLE_BYTES;

pub(crate) struct Rocks {
    db: DB,
    families: &'static [Family],
    has_wal: bool,
    range_deletes: AtomicUsize,
    are_compactions_allowed: AtomicBool,
    synced_sequence: Option<SyncedSequence>,
    damage: OnceLock<String>,
    /// The scratch folder, if this store is a copy. Declared last, so that it is removed after `db`
    /// has closed.
    _scratch: Option<Scratch>,
}

impl Family {
    fn name(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::Time => "time",
            Self::Txn => "txn",
            Self::State => "state",
        }
    }
}

fn options() -> Options {
    // By default the first write to a WAL file reserves some 50 MiB for it. A new broker would then
    // report that much more free space than it has, and the balancer would plan with it.
    // A flush at shutdown would write to a directory that may have failed.
    let without_setters = "allow_fallocate=false;avoid_flush_during_shutdown=true";
    let mut options = (Options::default().get_options_from_string(without_setters))
        .expect("RocksDB knows these options");
    options.set_max_total_wal_size(MAX_WAL_BYTES);
    // RocksDB's default would drop everything after a damaged record without a word. This mode
    // forgives only a last record that is cut short, and `TornTails` cuts off any other torn tail.
    options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
    // `SyncedSequence` detects a loss in the newest WAL file, and this option a loss in the older
    // ones.
    options.set_track_and_verify_wals_in_manifest(true);
    options.set_max_open_files(MAX_OPEN_FILES);
    options.set_max_file_opening_threads(1);
    options.set_allow_concurrent_memtable_write(false);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(4);
    options.set_max_log_file_size(4 << 20);
    options.set_stats_dump_period_sec(0);
    options.set_stats_persist_period_sec(0);

    let mut table = BlockBasedOptions::default();
    table.set_block_size(16 << 10);
    table.set_block_cache(&Cache::new_lru_cache(BLOCK_CACHE_BYTES));
    options.set_block_based_table_factory(&table);
    options.set_write_buffer_size(MEMTABLE_BYTES);
    options.set_max_write_buffer_number(3);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_target_file_size_base(TABLE_BYTES);
    options.set_max_compaction_bytes(MAX_COMPACTION_BYTES);
    // Each compaction of the newest tables rewrites all of the level below them.
    options.set_max_bytes_for_level_base(2 * TABLE_BYTES);
    options
}

/// Options for opening a store that may have lost writes.
fn forgiving(mode: DBRecoveryMode) -> Options {
    let mut options = options();
    options.set_wal_recovery_mode(mode);
    options.set_track_and_verify_wals_in_manifest(false);
    options
}

fn describe(families: &[Family], options: &Options) -> Vec<ColumnFamilyDescriptor> {
    families.iter().map(|it| ColumnFamilyDescriptor::new(it.name(), options.clone())).collect()
}

impl Rocks {
    pub(crate) fn open(dir: &Path, store: StoreOptions) -> io::Result<Self> {
        let StoreOptions { families, create, accept_loss, has_wal } = store;
        let mut options =
            if accept_loss { forgiving(DBRecoveryMode::PointInTime) } else { options() };
        options.set_atomic_flush(!has_wal);
        options.create_if_missing(create);
        options.create_missing_column_families(create);
        let db = DB::open_cf_descriptors(&options, dir, describe(families, &options));
        let mut rocks = Self { has_wal, ..Self::new(db, families)? };
        let held = rocks.last_sequence();
        if !accept_loss {
            SyncedSequence::check(dir, held, 0)?;
        }
        rocks.synced_sequence = Some(SyncedSequence::start(dir, held)?);
        Ok(rocks)
    }

    pub(super) fn open_to_read(
        dir: &Path,
        families: &'static [Family],
        scratch: Option<Scratch>,
    ) -> io::Result<Self> {
        let options = options();
        let described = describe(families, &options);
        let db = DB::open_cf_descriptors_read_only(&options, dir, described, false);
        Ok(Self { _scratch: scratch, ..Self::new(db, families)? })
    }

    /// The sequence number of the last change that the store holds.
    pub(super) fn last_sequence(&self) -> u64 {
        self.db.latest_sequence_number()
    }

    /// For a scratch copy of a damaged store. It passes over bad records in the write-ahead logs.
    pub(crate) fn open_leniently(dir: &Path, families: &'static [Family]) -> io::Result<Self> {
        let mut options = forgiving(DBRecoveryMode::SkipAnyCorruptedRecord);
        options.create_missing_column_families(true);
        options.set_disable_auto_compactions(true);
        Self::new(DB::open_cf_descriptors(&options, dir, describe(families, &options)), families)
    }

    /// Runs RocksDB's repair on a scratch copy. That drops the manifest, and every SST file that
    /// has any damage.
    pub(crate) fn prune(dir: &Path) -> io::Result<()> {
        DB::repair(&forgiving(DBRecoveryMode::SkipAnyCorruptedRecord), dir).map_err(to_io)
    }

    fn new(db: Result<DB, rocksdb::Error>, families: &'static [Family]) -> io::Result<Self> {
        Ok(Self {
            db: db.map_err(to_io)?,
            families,
            has_wal: true,
            range_deletes: AtomicUsize::new(0),
            are_compactions_allowed: AtomicBool::new(true),
            synced_sequence: None,
            damage: OnceLock::new(),
            _scratch: None,
        })
    }

    /// Converts a result, and remembers the first corruption for [`Store::damage`].
    fn noted<T>(&self, result: Result<T, rocksdb::Error>) -> io::Result<T> {
        let result = result.map_err(to_io);
        if let Some(error) = result.as_ref().err().filter(|error| is_damage(error)) {
            self.damage.get_or_init(|| error.to_string());
        }
        result
    }

    fn handle(&self, family: Family) -> Arc<BoundColumnFamily<'_>> {
        self.db.cf_handle(family.name()).expect("the store was opened with this family")
    }

    fn iterator(&self, family: Family, keys: KeyRange) -> DBRawIterator<'_> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(keys);
        self.db.raw_iterator_cf_opt(&self.handle(family), options)
    }

    fn count_range_deletes(&self, added: usize) -> io::Result<()> {
        if self.range_deletes.fetch_add(added, Ordering::Relaxed) + added < RANGE_DELETES_PER_FLUSH
        {
            return Ok(());
        }
        self.flush_memtables(false)
    }

    fn flush_memtables(&self, wait: bool) -> io::Result<()> {
        self.range_deletes.store(0, Ordering::Relaxed);
        let mut options = FlushOptions::default();
        options.set_wait(wait);
        let handles: Vec<_> = self.families.iter().map(|&family| self.handle(family)).collect();
        self.noted(self.db.flush_cfs_opt(&Vec::from_iter(&handles), &options))
    }

    fn visit_all(&self, mut iterator: DBRawIterator, visit: Visitor) -> io::Result<()> {
        iterator.seek_to_first();
        while iterator.item().is_some_and(|(key, value)| visit(key, value).is_continue()) {
            iterator.next();
        }
        self.noted(iterator.status())
    }

    /// A number that RocksDB keeps for each family, added up.
    fn total(&self, name: &PropName) -> Option<u64> {
        let of = |&family| self.db.property_int_value_cf(&self.handle(family), name).ok()?;
        self.families.iter().map(of).sum()
    }
}

impl Store for Rocks {
    fn get(&self, family: Family, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.noted(self.db.get_cf(&self.handle(family), key))
    }

    fn scan(&self, family: Family, keys: KeyRange, visit: Visitor) -> io::Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        self.visit_all(self.iterator(family, keys), visit)
    }

    fn last(&self, family: Family, keys: KeyRange) -> io::Result<Option<Vec<u8>>> {
        if keys.is_empty() {
            return Ok(None);
        }
        let mut iterator = self.iterator(family, keys);
        iterator.seek_to_last();
        self.noted(iterator.status())?;
        Ok(iterator.value().map(<[u8]>::to_vec))
    }

    fn write(&self, batch: &WriteBatch) -> io::Result<()> {
        let mut native =
            rocksdb::WriteBatch::with_capacity_bytes(batch.as_bytes().len() * 9 / 8 + 32);
        // This comes first, which is where `wal::greatest_synced` looks for it.
        if let Some(synced_sequence) = &self.synced_sequence
            && self.has_wal
        {
            native.put_log_data(synced_sequence.synced().to_be_bytes());
        }
        let mut handles = [const { None }; Family::ALL.len()];
        let mut range_deletes = 0;
        for (family, change) in batch.changes() {
            let handle = handles[family as usize].get_or_insert_with(|| self.handle(family));
            match change {
                Change::Put { key, value } => native.put_cf(handle, key, value),
                Change::Delete { key } => native.delete_cf(handle, key),
                Change::DeleteRange { start, end } => {
                    native.delete_range_cf(handle, start, end);
                    range_deletes += 1;
                }
            }
        }
        let mut options = WriteOptions::default();
        options.disable_wal(!self.has_wal);
        self.noted(self.db.write_opt(native, &options))?;
        self.count_range_deletes(range_deletes)
    }

    fn sync(&self) -> io::Result<()> {
        let written = self.last_sequence();
        if self.has_wal {
            self.noted(self.db.flush_wal(true))?;
        } else {
            self.flush_memtables(true)?;
        }
        match &self.synced_sequence {
            Some(synced_sequence) => synced_sequence.note(written),
            None => Ok(()),
        }
    }

    fn flush(&self) -> io::Result<()> {
        self.sync()?;
        if self.has_wal { self.flush_memtables(true) } else { Ok(()) }
    }

    fn file_bytes(&self, family: Family) -> io::Result<u64> {
        let bytes = self.db.property_int_value_cf(&self.handle(family), LIVE_SST_FILES_SIZE);
        Ok(bytes.map_err(to_io)?.unwrap_or(0))
    }

    fn shrink(&self, family: Family) -> io::Result<()> {
        self.flush()?;
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        // With little space, wait for a compaction that began before the others were stopped.
        let is_short_of_space = !self.are_compactions_allowed.load(Ordering::Relaxed);
        options.set_exclusive_manual_compaction(is_short_of_space);
        self.db.compact_range_cf_opt(&self.handle(family), None::<&[u8]>, None::<&[u8]>, &options);
        Ok(())
    }

    fn unflushed_bytes(&self) -> u64 {
        self.total(properties::CUR_SIZE_ALL_MEM_TABLES).unwrap_or(0)
    }

    fn compaction_bytes(&self) -> u64 {
        self.total(LIVE_SST_FILES_SIZE).unwrap_or(0).min(MAX_COMPACTION_BYTES)
    }

    fn allow_compactions(&self, are_allowed: bool) {
        if self.are_compactions_allowed.swap(are_allowed, Ordering::Relaxed) == are_allowed {
            return;
        }
        let option = [("disable_auto_compactions", if are_allowed { "false" } else { "true" })];
        for &family in self.families {
            // This fails only if RocksDB cannot save its options to a file. They apply all the
            // same.
            let _unsaved = self.db.set_options_cf(&self.handle(family), &option);
        }
    }

    fn verify(&self) -> io::Result<()> {
        let all = &[][..]..&[0xff; 32];
        let mut go_on = |_: &[u8], _: &[u8]| ControlFlow::Continue(());
        self.families.iter().try_for_each(|&it| self.scan_files(it, all.clone(), &mut go_on))
    }

    fn scan_files(&self, family: Family, keys: KeyRange, visit: Visitor) -> io::Result<()> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(keys);
        options.fill_cache(false);
        // A compaction would read the deleted keys too.
        #[allow(deprecated)]
        options.set_ignore_range_deletions(true);
        self.visit_all(self.db.raw_iterator_cf_opt(&self.handle(family), options), visit)
    }

    fn damage(&self) -> Option<String> {
        self.damage.get().cloned()
    }

    fn copy_to(&self, dir: &Path) -> io::Result<()> {
        self.noted(Checkpoint::new(&self.db).and_then(|it| it.create_checkpoint(dir)))
    }

    fn stats(&self) -> Option<StoreStats> {
        // The families share one cache, which the default family does not use.
        let first = self.handle(*self.families.first()?);
        let cached = self.db.property_int_value_cf(&first, properties::BLOCK_CACHE_USAGE);
        Some(StoreStats {
            stalled_seconds: stalled_seconds(&self.db.property_value(properties::DBSTATS).ok()??)?,
            memtable_bytes: self.total(properties::SIZE_ALL_MEM_TABLES)?,
            block_cache_bytes: cached.ok()??,
            table_bytes: self.total(LIVE_SST_FILES_SIZE)?,
            pending_compaction_bytes: self.total(properties::ESTIMATE_PENDING_COMPACTION_BYTES)?,
        })
    }
}

/// Short of statistics that slow every write, RocksDB gives this total only in a report for people.
fn stalled_seconds(report: &str) -> Option<f64> {
    let (clock, _) = report.split_once("Cumulative stall: ")?.1.split_once(" H:M:S")?;
    clock.split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))
}

fn to_io(error: rocksdb::Error) -> io::Error {
    match error.kind() {
        ErrorKind::Corruption => super::damaged(error),
        _ => io::Error::other(error),
    }
}

#[test]
fn the_time_of_stalls_is_read_from_the_report() {
    let report =
        "Cumulative stall: 01:02:3.250 H:M:S, 0.4 percent\nInterval stall: 00:00:0.000 H:M:S";
    assert_eq!(stalled_seconds(report), Some(3723.25));
}
