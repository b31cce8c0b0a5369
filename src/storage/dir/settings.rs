//! The settings of one data directory.

use std::time::Duration;

use crate::config::Config;

#[derive(Clone, Debug)]
pub(crate) struct DirSettings {
    /// A smaller batch keeps its body inline in its entry. With `None`, every batch does.
    pub(in crate::storage) extent_threshold_bytes: Option<usize>,
    /// The size at which an extent is full.
    pub(in crate::storage) extent_bytes: u32,
    /// 0 turns the scrubber off.
    pub(in crate::storage) scrubber_bytes_per_second: u64,
    pub(in crate::storage) scrubber_interval: Duration,
    pub(in crate::storage) tail_cache_bytes: usize,
    /// Whether to open even if synced records are missing.
    pub(in crate::storage) accept_loss: bool,
    pub(in crate::storage) producer_expiry: Duration,
    /// This directory's part of the broker's limit.
    pub(in crate::storage) max_producers: usize,
    /// This directory's part of the memory for compaction's offset map.
    pub(in crate::storage) key_map_bytes: usize,
    pub(in crate::storage) min_free_bytes: i64,
}

impl From<&Config> for DirSettings {
    fn from(config: &Config) -> Self {
        Self {
            extent_threshold_bytes: config.extent_threshold_bytes,
            extent_bytes: config.extent_bytes,
            scrubber_bytes_per_second: config.scrubber_bytes_per_second,
            scrubber_interval: config.scrubber_interval,
            tail_cache_bytes: config.tail_cache_bytes,
            accept_loss: config.accept_loss,
            producer_expiry: config.producer_expiry,
            max_producers: config.max_producers / config.data_dirs().len(),
            key_map_bytes: config.key_map_bytes / config.data_dirs().len(),
            min_free_bytes: config.min_free_bytes,
        }
    }
}
