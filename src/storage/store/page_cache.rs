//! Brings a part of a file into the kernel's cache, without a copy.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

/// The number of the `cachestat` system call, which Linux has from 6.5 on.
const CACHESTAT: libc::c_long = 451;

/// Waits for the disk if need be, and reports its errors.
pub(super) fn fill(file: &File, mut range: Range<u64>) -> io::Result<()> {
    static NOWHERE: LazyLock<io::Result<File>> =
        LazyLock::new(|| File::options().write(true).open("/dev/null"));
    if is_cached(file, &range) {
        return Ok(());
    }
    // Unlike `readahead`, this returns only once the bytes are there.
    let nowhere = NOWHERE.as_ref().map_err(io::Error::kind)?;
    while !range.is_empty() {
        let left = (range.end - range.start) as usize;
        if rustix::fs::sendfile(nowhere, file, Some(&mut range.start), left)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}

/// False where the kernel does not say. Pages that it is reading just now count as cached.
#[allow(unsafe_code)]
fn is_cached(file: &File, range: &Range<u64>) -> bool {
    let page = rustix::param::page_size() as u64;
    let asked = [range.start, range.end - range.start];
    let mut counts = [0u64; 5];
    let descriptor = libc::c_long::from(file.as_raw_fd());
    let flags = 0 as libc::c_long;
    // SAFETY: the call reads two 64-bit numbers and writes five, and keeps neither pointer.
    let code = unsafe { libc::syscall(CACHESTAT, descriptor, &asked, &mut counts, flags) };
    code == 0 && counts[0] == range.end.div_ceil(page) - range.start / page
}

#[test]
fn bytes_that_were_dropped_are_read_again_and_missing_ones_are_an_error() {
    use std::io::Write;

    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&[7; 100_000]).unwrap();
    file.sync_data().unwrap();
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    fill(&file, 5000..100_000).unwrap();
    assert_eq!(fill(&file, 5000..900_000).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
}
