//! The stored bytes of committed offsets, which every later release must still load.

use uuid::Uuid;

use crate::base::types::{LeaderEpoch, Offset, Timestamp, TopicId};
use crate::coordinator::group::CommittedOffset;
use crate::coordinator::group::record::Record;

/// Key version 1, the group `g`, the topic `t` and the partition 2.
const KEY: &[u8] = b"\0\x01\0\x01g\0\x01t\0\0\0\x02";

// A value holds its version, the offset 300, the leader epoch 7, the metadata `né`, the commit time
// 1000, and tagged fields: the topic's id, and perhaps the expiry time 2000.
const VERSION_3: &[u8] = b"\0\x03\0\0\0\0\0\0\x01\x2c\0\0\0\x07\0\x03n\xc3\xa9\
    \0\0\0\0\0\0\x03\xe8\x01\0\x100123456789abcdef";
const VERSION_3_WITH_EXPIRY: &[u8] = b"\0\x03\0\0\0\0\0\0\x01\x2c\0\0\0\x07\0\x03n\xc3\xa9\
    \0\0\0\0\0\0\x03\xe8\x02\0\x100123456789abcdef\x90\x4e\x08\0\0\0\0\0\0\x07\xd0";
const VERSION_4: &[u8] = b"\0\x04\0\0\0\0\0\0\x01\x2c\0\0\0\x07\x04n\xc3\xa9\
    \0\0\0\0\0\0\x03\xe8\x01\0\x100123456789abcdef";

fn record(expires: Option<Timestamp>) -> Record {
    let committed = CommittedOffset {
        topic_id: TopicId(Uuid::from_bytes(*b"0123456789abcdef")),
        offset: Offset(300),
        leader_epoch: Some(LeaderEpoch(7)),
        metadata: "né".into(),
        time: Timestamp(1000),
        expires,
        is_mirrored: false,
    };
    Record::Offset {
        group: "g".into(),
        topic: "t".into(),
        partition: 2,
        committed: Some(committed),
    }
}

#[test]
fn offsets_that_were_stored_at_version_3_still_load() {
    assert_eq!(Record::decode(KEY, Some(VERSION_3)).unwrap(), record(None));
    let expiring = Record::decode(KEY, Some(VERSION_3_WITH_EXPIRY)).unwrap();
    assert_eq!(expiring, record(Some(Timestamp(2000))));
}

#[test]
fn offsets_are_stored_at_version_4() {
    assert_eq!(record(None).encode(), (KEY.to_vec(), Some(VERSION_4.to_vec())));
    assert_eq!(Record::decode(KEY, Some(VERSION_4)).unwrap(), record(None));
}
