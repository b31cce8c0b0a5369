//! Finds the two kinds of damage that RocksDB takes for the end of a write-ahead log, dropping the
//! synced records behind them without a word: a length that is too large, and a zeroed header.
//!
//! A log is a series of 32 KiB blocks. A record never crosses one, and is a masked CRC32C (4
//! bytes), a length (2), a type (1) and a payload. The CRC covers the last two.

use std::io;
use std::path::Path;

use crc_fast::{CrcAlgorithm, Digest};

use super::damaged;

const BLOCK_BYTES: usize = 32 << 10;
const HEADER_BYTES: usize = 7;
const CRC_MASK: u32 = 0xa282_ead8;

pub(super) fn check_logs_in(dir: &Path) -> io::Result<()> {
    for entry in std::fs::read_dir(dir)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "log")
            && let Some(at) = find_damage(&std::fs::read(&path)?)
        {
            return Err(damaged(format!("the record at byte {at} of {}", path.display())));
        }
    }
    Ok(())
}

fn find_damage(log: &[u8]) -> Option<usize> {
    for (number, mut rest) in log.chunks(BLOCK_BYTES).enumerate() {
        let block_end = number * BLOCK_BYTES + rest.len();
        while let Some((header, after)) = rest.split_first_chunk::<HEADER_BYTES>() {
            let at = block_end - rest.len();
            let length = usize::from(u16::from_le_bytes([header[4], header[5]]));
            if header[4..] == [0; 3] {
                // A file may end in zeros that were never written.
                return log[at..].iter().any(|&byte| byte != 0).then_some(at);
            }
            match after.get(length..) {
                Some(next) => rest = next,
                None => return is_whole(header, after).then_some(at),
            }
        }
    }
    None
}

/// Whether a record that seems to be cut short matches its CRC at some smaller length.
fn is_whole(header: &[u8; HEADER_BYTES], rest: &[u8]) -> bool {
    let stored = u32::from_le_bytes([header[0], header[1], header[2], header[3]]);
    let expected = stored.wrapping_sub(CRC_MASK).rotate_left(15);
    let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
    [header[6]].iter().chain(rest).any(|&byte| {
        digest.update(&[byte]);
        digest.finalize() as u32 == expected
    })
}
