//! What a replica needs for its remote tier: the list of segments, and the bucket.

use std::sync::Arc;

use crate::base::types::PartitionId;
use crate::cluster::controller_client::ControllerClient;
use crate::storage::LogError;
use crate::storage::remote::{Bucket, RemoteLog};

pub(super) struct Tier {
    pub(super) controller_client: Arc<ControllerClient>,
    /// `None` if the broker has no `remote.log.storage.url`.
    pub(super) bucket: Option<Arc<Bucket>>,
}

impl Tier {
    /// This comes from the latest image and not from a view. The local copy of a record is deleted
    /// once the latest image lists its segment, so an older one could show it in neither tier.
    pub(super) fn log(&self, id: PartitionId) -> Option<Arc<RemoteLog>> {
        self.controller_client.remote_log(id)
    }

    /// A broker without a bucket refuses to read uploaded records. It must not say that they are
    /// deleted, or consumers would skip them.
    pub(super) fn bucket(&self) -> Result<&Arc<Bucket>, LogError> {
        self.bucket.as_ref().ok_or(LogError::Unreadable)
    }
}
