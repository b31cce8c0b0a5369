//! Counts, sizes and ages as people write them.

use std::fmt::Display;

/// Such as `1 topic` or `2 topics`.
pub(crate) fn count<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    format!("{number} {noun}{}", if number == N::from(1) { "" } else { "s" })
}

/// Such as `1.5 MiB`.
pub(crate) fn size(bytes: u64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match bytes.checked_ilog2().unwrap_or_default() / 10 {
        0 => format!("{bytes} B"),
        step => {
            format!("{:.1} {}", bytes as f64 / (1u64 << (10 * step)) as f64, units[step as usize])
        }
    }
}

/// Such as `45s`, `3m20s` or `2d5h`.
pub(crate) fn age(millis: u64) -> String {
    match millis / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

#[test]
fn an_age_has_its_two_largest_units() {
    let ages = [999, 59_999, 200_000, 3_600_000, 190_900_000].map(age);
    assert_eq!(ages, ["0s", "59s", "3m20s", "1h0m", "2d5h"]);
}
