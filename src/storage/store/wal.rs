//! Reads RocksDB's write-ahead logs and its manifest, to tell a tail that a power cut has torn from
//! damage. RocksDB itself refuses some torn tails. It also takes two kinds of damage for the end of
//! a log, and silently drops the records behind them: a length that is too large, and a zeroed
//! header.
//!
//! A log is a series of 32 KiB blocks. A record never crosses one, and is a masked CRC32C (4
//! bytes), a length (2), a type (1) and a payload. The CRC covers the last two.

use crc_fast::{CrcAlgorithm, Digest};

const BLOCK_BYTES: usize = 32 << 10;
const HEADER_BYTES: usize = 7;
const CRC_MASK: u32 = 0xa282_ead8;
/// The smallest unit in which a disk loses a write.
const SECTOR_BYTES: usize = 512;
/// The types of the records whose payload is the start of a write batch: a whole one, or its first
/// part.
const STARTS_BATCH: [u8; 2] = [1, 2];
/// A write batch starts with its sequence number (8 bytes) and its count of changes (4).
const BATCH_HEADER_BYTES: usize = 12;
/// The tag and the length that RocksDB puts before 8 bytes of `put_log_data`.
const LOG_DATA_PREFIX: [u8; 2] = [3, 8];

/// What is wrong with the first record that does not match its CRC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    /// The file ends inside it.
    CutShort,
    /// Part of it reads as zeros, because the file's length reached the disk and a sector did not.
    Zeroed,
    /// No power cut leaves this.
    Damaged,
}

struct Record<'a> {
    kind: u8,
    payload: &'a [u8],
}

/// The first flaw, and the byte at which its record starts.
pub(super) fn find_flaw(log: &[u8]) -> Option<(usize, Flaw)> {
    for (number, block) in log.chunks(BLOCK_BYTES).enumerate() {
        let intact: usize = records(block).map(|record| HEADER_BYTES + record.payload.len()).sum();
        let is_padding = BLOCK_BYTES - intact < HEADER_BYTES;
        if intact < block.len() && !is_padding {
            let at = number * BLOCK_BYTES + intact;
            return Some((at, classify(log, at)));
        }
    }
    None
}

/// The sequence number of the first write batch in a write-ahead log.
pub(super) fn first_sequence(log: &[u8]) -> Option<u64> {
    let first = records(log).next()?;
    Some(u64::from_le_bytes(*first.payload.first_chunk()?))
}

/// The greatest sequence number that any intact write batch names as synced. Every block starts
/// with a record, so the batches behind a flaw count too.
pub(super) fn greatest_synced(log: &[u8]) -> u64 {
    let synced = |record: Record<'_>| {
        let data = record.payload.get(BATCH_HEADER_BYTES..)?.strip_prefix(&LOG_DATA_PREFIX)?;
        Some(u64::from_be_bytes(*data.first_chunk()?))
    };
    let all = log.chunks(BLOCK_BYTES).flat_map(records);
    all.filter(|record| STARTS_BATCH.contains(&record.kind)).filter_map(synced).max().unwrap_or(0)
}

/// The records of a block, up to the first that does not match its CRC.
fn records(mut block: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || {
        let (header, rest) = block.split_first_chunk()?;
        let (payload, next) = rest.split_at_checked(payload_bytes(header))?;
        let mut digest = start_digest(header);
        digest.update(payload);
        block = next;
        matches_crc(header, &digest).then_some(Record { kind: header[6], payload })
    })
}

fn classify(log: &[u8], at: usize) -> Flaw {
    let Some((header, rest)) = log[at..].split_first_chunk() else { return Flaw::CutShort };
    let end = at + HEADER_BYTES + payload_bytes(header);
    if end > (at + 1).next_multiple_of(BLOCK_BYTES) {
        return Flaw::Damaged;
    }
    if end > log.len() {
        return if is_whole(header, rest) { Flaw::Damaged } else { Flaw::CutShort };
    }
    // A sector that was written before keeps its old content, which ends where a write did.
    let write_starts = [at, at + HEADER_BYTES].into_iter();
    let sector_starts = (at.next_multiple_of(SECTOR_BYTES)..end).step_by(SECTOR_BYTES);
    let is_zero_to_sector_end = |start: usize| {
        let sector_end = (start + 1).next_multiple_of(SECTOR_BYTES).min(log.len());
        start < end && log[start..sector_end].iter().all(|&byte| byte == 0)
    };
    if write_starts.chain(sector_starts).any(is_zero_to_sector_end) {
        Flaw::Zeroed
    } else {
        Flaw::Damaged
    }
}

/// Whether a record that seems to be cut short matches its CRC at some smaller length.
fn is_whole(header: &[u8; HEADER_BYTES], rest: &[u8]) -> bool {
    let mut digest = start_digest(header);
    rest.iter().any(|&byte| {
        digest.update(&[byte]);
        matches_crc(header, &digest)
    })
}

fn payload_bytes(header: &[u8; HEADER_BYTES]) -> usize {
    u16::from_le_bytes([header[4], header[5]]).into()
}

fn start_digest(header: &[u8; HEADER_BYTES]) -> Digest {
    let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
    digest.update(&header[6..]);
    digest
}

fn matches_crc(header: &[u8; HEADER_BYTES], digest: &Digest) -> bool {
    let stored = u32::from_le_bytes([header[0], header[1], header[2], header[3]]);
    digest.finalize() as u32 == stored.wrapping_sub(CRC_MASK).rotate_left(15)
}
