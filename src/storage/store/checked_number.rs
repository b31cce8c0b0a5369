//! A file that holds one number and then its complement, so that a torn write shows.

use std::io;
use std::path::Path;

use super::Disk;

pub(crate) fn encode(number: u64) -> [u8; 16] {
    (u128::from(number) << 64 | u128::from(!number)).to_be_bytes()
}

/// A file that is missing or torn gives 0.
pub(crate) fn read(disk: &dyn Disk, path: &Path) -> io::Result<u64> {
    let bytes = match disk.read_whole(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
        read => read?,
    };
    let number = bytes.first_chunk().map_or(0, |&first| u64::from_be_bytes(first));
    Ok(if bytes == encode(number) { number } else { 0 })
}
