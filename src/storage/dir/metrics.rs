//! A data directory's metrics.

use std::path::Path;

use metrics::{Counter, Gauge, Histogram};

use crate::base::metrics::Metrics;

pub(crate) struct DirMetrics {
    pub(crate) online: Gauge,
    pub(crate) full: Gauge,
    pub(super) free_bytes: Gauge,
    pub(super) capacity_bytes: Gauge,
    pub(crate) compactions: Counter,
    pub(crate) moved_bytes: Counter,
    pub(crate) commits: Counter,
    pub(crate) appended_bytes: Counter,
    pub(crate) cache_read_bytes: Counter,
    pub(crate) disk_read_bytes: Counter,
    pub(crate) read_errors: Counter,
    pub(crate) repaired: Counter,
    pub(crate) throttled_commits: Counter,
    pub(crate) stalled: Gauge,
    pub(crate) scrubbed_bytes: Counter,
    pub(crate) scrubber_findings: Counter,
    pub(crate) scrubbed_at: Gauge,
    pub(crate) journal_sync: Histogram,
    pub(crate) store_flush: Histogram,
}

impl DirMetrics {
    pub(crate) fn new(metrics: &Metrics, path: &Path) -> Self {
        let path = path.to_string_lossy();
        let dir = ("dir", &*path);
        let read = |source| {
            metrics.counter(
                "klamm_log_read_bytes_total",
                "Batch bytes read, from the `cache` or the `disk`.",
                &[dir, ("source", source)],
            )
        };
        let online =
            metrics.gauge("klamm_log_dir_online", "1 until a write or sync fails.", &[dir]);
        online.set(1);
        Self {
            online,
            full: metrics.gauge(
                "klamm_log_dir_full",
                "1 while free space is below `log.dir.min.free.bytes`.",
                &[dir],
            ),
            free_bytes: metrics.gauge(
                "klamm_log_dir_free_bytes",
                "Free space on the disk.",
                &[dir],
            ),
            capacity_bytes: metrics.gauge(
                "klamm_log_dir_capacity_bytes",
                "The size of the disk.",
                &[dir],
            ),
            compactions: metrics.counter(
                "klamm_log_compactions_total",
                "Rounds of compaction.",
                &[dir],
            ),
            moved_bytes: metrics.counter(
                "klamm_log_moved_bytes_total",
                "Batch bytes moved out of extents that were mostly dead.",
                &[dir],
            ),
            commits: metrics.counter("klamm_log_commits_total", "Group commits.", &[dir]),
            appended_bytes: metrics.counter(
                "klamm_log_appended_bytes_total",
                "Batch bytes stored.",
                &[dir],
            ),
            cache_read_bytes: read("cache"),
            disk_read_bytes: read("disk"),
            read_errors: metrics.counter(
                "klamm_log_read_errors_total",
                "Reads that met damage or failed.",
                &[dir],
            ),
            repaired: metrics.counter(
                "klamm_log_mended_batches_total",
                "Damaged batches replaced from other replicas.",
                &[dir],
            ),
            throttled_commits: metrics.counter(
                "klamm_log_throttled_commits_total",
                "Group commits that waited for retention or garbage collection to free space.",
                &[dir],
            ),
            stalled: metrics.gauge(
                "klamm_log_dir_stalled",
                "1 while writes have been waiting for the disk for 10 seconds or more.",
                &[dir],
            ),
            scrubbed_bytes: metrics.counter(
                "klamm_log_scrubbed_bytes_total",
                "Bytes that the scrubber has checked.",
                &[dir],
            ),
            scrubber_findings: metrics.counter(
                "klamm_log_scrubber_errors_total",
                "Corrupt batches and corrupt parts of the index that the scrubber has found.",
                &[dir],
            ),
            scrubbed_at: metrics.gauge(
                "klamm_log_scrubber_last_pass_timestamp_seconds",
                "When the scrubber last finished a pass, or 0 if it has not yet.",
                &[dir],
            ),
            journal_sync: metrics.timer(
                "klamm_log_sync_duration_seconds",
                "Syncs of the journal. The `file` is always `extent`.",
                &[dir, ("file", "extent")],
            ),
            store_flush: metrics.timer(
                "klamm_rocksdb_flush_duration_seconds",
                "Flushes of RocksDB, which must come before an extent can be deleted.",
                &[dir],
            ),
        }
    }
}
