//! How a log's cleanup offsets travel between brokers, in Fetch requests and in their replies.
//!
//! Kafka has a field for the log start offset. The first dirty offset and the tombstone horizon go
//! in a tagged field of klamm's own, as two big-endian 64-bit numbers.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};

use crate::base::types::Offset;
use crate::protocol::extensions::CLEANUP_TAG;
use crate::storage::CleanupOffsets;

/// The tagged fields for `cleanup`. A log that was never compacted needs none.
pub(crate) fn cleanup_fields(cleanup: CleanupOffsets) -> BTreeMap<i32, Bytes> {
    let CleanupOffsets { first_dirty_offset, tombstone_horizon, .. } = cleanup;
    let mut fields = BTreeMap::new();
    if first_dirty_offset > Offset(0) || tombstone_horizon > Offset(0) {
        let value = [first_dirty_offset.0.to_be_bytes(), tombstone_horizon.0.to_be_bytes()];
        fields.insert(CLEANUP_TAG, value.concat().into());
    }
    fields
}

/// An offset that is missing or negative is read as 0.
pub(crate) fn read_cleanup_offsets(
    log_start_offset: i64,
    tagged_fields: &BTreeMap<i32, Bytes>,
) -> CleanupOffsets {
    let mut field = tagged_fields.get(&CLEANUP_TAG).map_or(&[][..], |bytes| bytes);
    let mut next_offset = || Offset(field.try_get_i64().unwrap_or(0).max(0));
    CleanupOffsets {
        log_start_offset: Offset(log_start_offset.max(0)),
        first_dirty_offset: next_offset(),
        tombstone_horizon: next_offset(),
    }
}
