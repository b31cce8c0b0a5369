//! Notices the changes of cluster metadata that may call for a new target assignment.

use std::sync::Arc;

use crc_fast::{CrcAlgorithm, Digest};

use crate::cluster::metadata::{Acls, Image, Topic};

/// A number that changes when any topic is created, deleted or given more partitions, or when an
/// ACL changes. Most new images change only an ISR, and a heartbeat that finds the same fingerprint
/// need not look at its group's topics.
#[derive(Default)]
pub(crate) struct TopicsFingerprint {
    image_version: Option<u64>,
    hash: i64,
    acls: Acls,
    acl_changes: i64,
}

impl TopicsFingerprint {
    /// The fingerprint of `image`. It is computed once for each image, and shared by all groups.
    pub(crate) fn of(&mut self, image: &Image) -> i64 {
        if self.image_version != Some(image.version) {
            self.image_version = Some(image.version);
            if !self.acls.is_copy_of(&image.security.acls) {
                self.acl_changes += 1;
            }
            self.acls = image.security.acls.clone();
            self.hash = (image.topic_layout_hash as i64).wrapping_add(self.acl_changes);
        }
        self.hash
    }
}

/// Hashes the ids and partition counts of `topics`. The result is stored in a group's epoch record,
/// so it must be the same in every release. The hash of no topics is 0.
pub(crate) fn hash_topics<'a>(topics: impl Iterator<Item = &'a Arc<Topic>>) -> i64 {
    let mut digest = Digest::new(CrcAlgorithm::Crc64Nvme);
    for topic in topics {
        digest.update(topic.id.0.as_bytes());
        digest.update(&(topic.partitions.len() as u32).to_be_bytes());
    }
    digest.finalize() as i64
}
