//! Keeps the remote tier of the partitions that this broker leads. It is the counterpart of Kafka's
//! `RemoteLogManager`, and `replica/tiered.rs` has the reads.
//!
//! Every change takes the same three steps. The leader uploads an object under a new name, proposes
//! its segments to the controller, and sees in the next image which were accepted. Only then does
//! `cleanup/` let local records go, and only much later does `bucket/` delete replaced objects. A
//! failure at any step leaves at most an unused object.
//!
//! Three loops run side by side, so that neither a long compaction nor a dead store holds up the rest.
//!
//! | File | Holds |
//! |---|---|
//! | `packer` | Puts segments into objects, and proposes them |
//! | `upload` | Copies committed records from the disk |
//! | `retention` | Raises the log start offset by `retention.ms` and `retention.bytes` |
//! | `rewrite` | Compacts and merges segments, and moves them out of objects that should go |

mod packer;
mod retention;
mod rewrite;
mod upload;

use std::sync::Arc;

use parking_lot::Mutex;

use super::replica::Partition;
use super::tier::Tier;
use super::view::Views;
use crate::base::env::{Env, Tasks};
use crate::config::{Config, RemoteStorageConfig};
use crate::storage::remote::Bucket;
use upload::{Backlog, Uploader};

/// No segment is larger, whatever `segment.bytes` says.
const MAX_SEGMENT_BYTES: u64 = 1 << 30;

pub(crate) struct RemoteLogManager {
    env: Env,
    config: Arc<Config>,
    settings: RemoteStorageConfig,
    tier: Arc<Tier>,
    bucket: Arc<Bucket>,
    views: Views,
    /// Held during a pass of uploads.
    uploader: tokio::sync::Mutex<Uploader>,
    backlog: Mutex<Backlog>,
}

impl RemoteLogManager {
    /// `None` if the broker has no bucket.
    pub(super) fn start(
        env: Env,
        config: Arc<Config>,
        tier: Arc<Tier>,
        views: Views,
        tasks: &Tasks,
    ) -> Option<Arc<Self>> {
        let manager = Arc::new(Self {
            bucket: tier.bucket.clone()?,
            settings: config.remote_storage.clone()?,
            env,
            config,
            tier,
            views,
            uploader: Default::default(),
            backlog: Mutex::default(),
        });
        tasks.spawn("the uploads", manager.clone().upload_in_background());
        tasks.spawn("the retention of uploaded records", manager.clone().retain_in_background());
        tasks.spawn("the rewriting of segments", manager.clone().rewrite_in_background());
        Some(manager)
    }

    pub(crate) fn bucket(&self) -> &Arc<Bucket> {
        &self.bucket
    }

    /// What was waiting for an upload when this broker last looked.
    pub(crate) fn backlog(&self) -> Backlog {
        *self.backlog.lock()
    }

    /// The tiered partitions that this broker leads. They are copies, so that a slow store does not
    /// keep a whole old view in memory.
    fn led_partitions(&self) -> Vec<Partition> {
        let view = self.views.borrow().clone();
        view.led_partitions().filter(|partition| partition.tiering().is_some()).cloned().collect()
    }
}

impl Partition {
    fn max_segment_bytes(&self) -> u64 {
        self.config.segment_bytes.min(MAX_SEGMENT_BYTES)
    }
}
