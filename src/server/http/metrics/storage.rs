//! The caches of each data directory, and RocksDB's own figures.

use std::sync::Arc;

use super::page::{Column, Labels, Page, counter, gauge};
use crate::storage::LogDir;
use crate::storage::store::StoreStats;

const STORE: &[Column<StoreStats>] = &[
    (
        counter(
            "klamm_rocksdb_stall_seconds_total",
            "Time for which RocksDB has held writes back.",
        ),
        |stats| Some(stats.stalled_seconds),
    ),
    (
        gauge(
            "klamm_rocksdb_pending_compaction_bytes",
            "What RocksDB's compactions have yet to rewrite.",
        ),
        |stats| Some(stats.pending_compaction_bytes as f64),
    ),
    (gauge("klamm_rocksdb_table_bytes", "The size of RocksDB's table files."), |stats| {
        Some(stats.table_bytes as f64)
    }),
    (gauge("klamm_rocksdb_memtable_bytes", "The memory of RocksDB's write buffers."), |stats| {
        Some(stats.memtable_bytes as f64)
    }),
    (gauge("klamm_rocksdb_block_cache_bytes", "The memory of RocksDB's block cache."), |stats| {
        Some(stats.block_cache_bytes as f64)
    }),
];

pub(super) fn write(page: &mut Page, dirs: &[Arc<LogDir>]) {
    let labels = |dir: &LogDir| Labels::of("dir", &dir.path().to_string_lossy());
    page.family(
        gauge("klamm_log_tail_cache_bytes", "The memory of the cache of recent batches."),
        dirs.iter().map(|dir| (labels(dir), dir.tail_cache_bytes() as f64)),
    );
    let stores = dirs.iter().filter_map(|dir| Some((labels(dir), dir.store_stats()?)));
    page.table(STORE, &stores.collect::<Vec<_>>());
}
