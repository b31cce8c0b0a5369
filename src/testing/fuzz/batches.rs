//! A producer's batch, behind two bytes that choose the topic's rules and how the batch is dressed.
//!
//! It is taken as it is, or gets a right length and CRC, or has its body compressed as well. So
//! both the codecs and the parser of records behind each of them see arbitrary bytes.

use bytes::Bytes;
use crc_fast::CrcAlgorithm::Crc32Iscsi;

use crate::base::types::{Offset, Timestamp};
use crate::protocol::batch::{Batch, BatchRules, Codec, HEADER_BYTES, Header, TimestampType};

const CODECS: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];
const NOW: Timestamp = Timestamp(1_700_000_000_000);

pub(super) fn run(input: &[u8]) {
    let Some((&[dress, topic], bytes)) = input.split_first_chunk() else { return };
    let bytes = match (dress % 7, bytes.split_first_chunk::<HEADER_BYTES>()) {
        (0, _) | (_, None) => Bytes::copy_from_slice(bytes),
        (1, Some(_)) => sealed(bytes.to_vec()),
        (codec, Some((&header, body))) => {
            let plain = Batch { header: Header(header), body: Bytes::copy_from_slice(body) };
            let Batch { header, body } = plain.compressed(CODECS[usize::from(codec - 2)]);
            [&header.0[..], &body].concat().into()
        }
    };
    for batch in Batch::from_fetch(bytes.clone()).unwrap_or_default() {
        batch.marker();
    }
    let rules = BatchRules {
        max_bytes: 1 << 20,
        codec: CODECS.get(usize::from(topic & 7)).copied(),
        levels: Default::default(),
        needs_keys: topic & 8 != 0,
        timestamp_type: [TimestampType::CreateTime, TimestampType::LogAppendTime]
            [usize::from(topic >> 4 & 1)],
        max_past_ms: i64::MAX,
        max_future_ms: if topic & 32 != 0 { i64::MAX } else { 3_600_000 },
    };
    if let Ok(batch) = Batch::from_produce(bytes).and_then(|batch| rules.admit(batch, NOW)) {
        check_admitted(&batch);
    }
}

fn sealed(mut bytes: Vec<u8>) -> Bytes {
    let (length, crc) = (bytes.len() as u32 - 12, crc_fast::checksum(Crc32Iscsi, &bytes[21..]));
    bytes[8..12].copy_from_slice(&length.to_be_bytes());
    bytes[17..21].copy_from_slice(&(crc as u32).to_be_bytes());
    bytes.into()
}

/// Whatever enters a log must be good for lookups and for compaction.
fn check_admitted(batch: &Batch) {
    assert!(batch.is_intact() && batch.size() == batch.header.size());
    batch.first_at_or_after(Offset(0), batch.header.max_timestamp()).unwrap();
    let filtered = batch.filter(Default::default(), |record| record.offset_delta % 2 == 1);
    let (filtered, mut kept) = (filtered.unwrap().unwrap(), 0);
    let counted = filtered.for_each_record(|record| {
        assert_eq!(record.offset_delta, 2 * kept + 1);
        kept += 1;
        Ok(())
    });
    assert_eq!((counted, kept), (Ok(()), batch.header.record_count() / 2));
    assert!(filtered.is_intact());
}
