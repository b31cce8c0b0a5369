//! Picks the records of one page: the first that match, over all partitions together.
//!
//! Invariant: a page covers a contiguous range of each partition. So the next page can resume at
//! the first record that this one left out, and no record is skipped or shown twice.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::admin::{Data, Decoded, DecodedParts, Filter, StoredRecord};
use crate::protocol::batch::Record;

const PAGE_RECORDS: usize = 200;
const PAGE_BYTES: usize = 1 << 20;
const RECORD_BYTES: usize = 64 << 10;
const RECORD_HEADERS: usize = 100;

/// How records of different partitions are ordered.
#[derive(Clone, Copy)]
pub(super) enum Order {
    Time,
    Offset,
}

#[derive(Serialize)]
pub(super) struct Shown {
    #[serde(flatten)]
    record: StoredRecord,
    value_bytes: Option<usize>,
    decoded_key: Option<ShownJson>,
    decoded_value: Option<ShownJson>,
    /// Whether the key, the value or the headers are truncated.
    cut: bool,
    /// The size that counts towards [`PAGE_BYTES`].
    #[serde(skip)]
    bytes: usize,
}

/// The JSON is text, since it may be truncated, and since the browser would round its large numbers.
#[derive(Serialize)]
struct ShownJson {
    schema: String,
    json: Data,
}

/// A record's sort key in the page. Within a partition it rises with the offset.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// The offset, or the greatest timestamp in the partition so far.
    value: i64,
    /// How many records of the partition came before. Partitions with equal values take turns.
    preceding: u64,
    partition: i32,
}

pub(super) struct Merge {
    order: Order,
    filter: Filter,
    kept: BTreeMap<Rank, Shown>,
    kept_bytes: usize,
    /// The first rank that the page had no room for.
    limit: Option<Rank>,
    /// By partition, the rank of the last record that was offered.
    latest: BTreeMap<i32, Rank>,
    /// By partition, the rank and offset of the first record that belongs to a later page.
    left_out: BTreeMap<i32, (Rank, i64)>,
    first_times: BTreeMap<i32, i64>,
}

pub(super) struct Merged {
    pub(super) records: Vec<Shown>,
    /// How many records the page covers, whether they match or not.
    pub(super) scanned: u64,
    /// Where the next page begins, in the partitions that offered more than this one covers.
    pub(super) resume_at: BTreeMap<i32, i64>,
    /// By partition, the timestamp of the first record that was offered.
    pub(super) first_times: BTreeMap<i32, i64>,
}

impl Merge {
    pub(super) fn new(order: Order, filter: Filter) -> Self {
        Self {
            order,
            filter,
            kept: BTreeMap::new(),
            kept_bytes: 0,
            limit: None,
            latest: BTreeMap::new(),
            left_out: BTreeMap::new(),
            first_times: BTreeMap::new(),
        }
    }

    /// Whether the partition's further records all belong to later pages.
    pub(super) fn has_enough_of(&self, partition: i32) -> bool {
        self.left_out.contains_key(&partition)
    }

    /// A partition's records must come in the order of their offsets.
    pub(super) fn offer(
        &mut self,
        partition: i32,
        offset: i64,
        record: &Record<'_>,
        decoded: DecodedParts,
    ) {
        if self.has_enough_of(partition) {
            return;
        }
        let value = match self.order {
            Order::Time => record.timestamp.0,
            Order::Offset => offset,
        };
        let rank = match self.latest.get(&partition) {
            Some(last) => {
                Rank { value: value.max(last.value), preceding: last.preceding + 1, partition }
            }
            None => {
                self.first_times.insert(partition, record.timestamp.0);
                Rank { value, preceding: 0, partition }
            }
        };
        self.latest.insert(partition, rank);
        if self.limit.is_some_and(|limit| rank > limit) {
            self.left_out.insert(partition, (rank, offset));
        } else if self.filter.matches(record, &decoded) {
            self.keep(rank, Shown::new(partition, offset, record, decoded));
        }
    }

    /// Adds a record, and drops the last ones if the page is then too large.
    fn keep(&mut self, rank: Rank, shown: Shown) {
        self.kept_bytes += shown.bytes;
        self.kept.insert(rank, shown);
        while (self.kept.len() > PAGE_RECORDS || self.kept_bytes > PAGE_BYTES)
            && let Some((rank, dropped)) = self.kept.pop_last()
        {
            self.kept_bytes -= dropped.bytes;
            self.limit = Some(rank);
            self.left_out.insert(rank.partition, (rank, dropped.record.offset));
        }
    }

    pub(super) fn finish(self) -> Merged {
        let covered = |last: &Rank| match self.left_out.get(&last.partition) {
            Some((first_left_out, _)) => first_left_out.preceding,
            None => last.preceding + 1,
        };
        Merged {
            scanned: self.latest.values().map(covered).sum(),
            resume_at: self.left_out.iter().map(|(&index, &(_, offset))| (index, offset)).collect(),
            records: self.kept.into_values().collect(),
            first_times: self.first_times,
        }
    }
}

impl Shown {
    fn new(partition: i32, offset: i64, record: &Record<'_>, decoded: DecodedParts) -> Self {
        let mut room = RECORD_BYTES;
        let mut cut = record.headers().nth(RECORD_HEADERS).is_some();
        let mut copy = |whole: &[u8]| {
            // No field may take all the remaining bytes, so that a large value does not hide the
            // headers.
            let part = truncate(whole, room * 3 / 4);
            room -= part.len();
            cut |= part.len() < whole.len();
            Data(part.to_vec())
        };
        let mut show =
            |Decoded { schema, json }| ShownJson { schema, json: copy(json.get().as_bytes()) };
        let (decoded_key, decoded_value) =
            (decoded.decoded_key.map(&mut show), decoded.decoded_value.map(show));
        let value_bytes = record.value.map(<[u8]>::len);
        let record = StoredRecord::copied(partition, offset, record, RECORD_HEADERS, copy);
        Self { record, value_bytes, decoded_key, decoded_value, cut, bytes: RECORD_BYTES - room }
    }
}

/// The first `limit` bytes at most. UTF-8 is cut between two characters, so that it stays valid.
fn truncate(bytes: &[u8], limit: usize) -> &[u8] {
    if bytes.len() <= limit {
        return bytes;
    }
    let part = &bytes[..limit];
    match str::from_utf8(part) {
        Err(error) if error.error_len().is_none() => &part[..error.valid_up_to()],
        _ => part,
    }
}
