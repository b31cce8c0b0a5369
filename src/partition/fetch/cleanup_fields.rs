//! How a log's marks travel in a follower's fetches: the start in Kafka's field for it, and the two
//! of compaction in a tagged field of klamm's own. Another holds the producers before the start.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};

use crate::base::types::Offset;
use crate::protocol::extensions::CLEANUP_TAG;
use crate::storage::CleanupOffsets;

pub(crate) fn cleanup_fields(
    CleanupOffsets { first_dirty_offset: cleaned, tombstone_horizon: purged, .. }: CleanupOffsets,
) -> BTreeMap<i32, Bytes> {
    let field = || (CLEANUP_TAG, [cleaned.0.to_be_bytes(), purged.0.to_be_bytes()].concat().into());
    (cleaned.max(purged) > Offset(0)).then(field).into_iter().collect()
}

pub(crate) fn read_cleanup_offsets(start: i64, fields: &BTreeMap<i32, Bytes>) -> CleanupOffsets {
    let mut field = fields.get(&CLEANUP_TAG).map_or(&[][..], |bytes| bytes);
    let mut next = || Offset(field.try_get_i64().unwrap_or(0).max(0));
    CleanupOffsets {
        log_start_offset: Offset(start.max(0)),
        first_dirty_offset: next(),
        tombstone_horizon: next(),
    }
}
