//! Avro's decimals, which are two's complement integers with a fixed number of decimal places.

/// What fits into 128 bits. A longer decimal is shown as bytes.
pub(super) const MAX_DIGITS: u64 = 38;

pub(super) fn to_text(bytes: &[u8], scale: u32) -> Option<String> {
    let sign_byte = if *bytes.first()? >= 0x80 { 0xff } else { 0 };
    let mut wide = [sign_byte; 16];
    wide[16usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    let unscaled = i128::from_be_bytes(wide);
    let scale = scale as usize;
    let digits = format!("{:0>width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let sign = if unscaled < 0 { "-" } else { "" };
    let point = if scale > 0 { "." } else { "" };
    Some(format!("{sign}{whole}{point}{fraction}"))
}

/// `size` is that of a fixed. `None` if `text` is not a number, or would have to be rounded.
pub(super) fn from_text(text: &str, scale: u32, size: Option<usize>) -> Option<Vec<u8>> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let (fraction, scale) = (fraction.trim_end_matches('0'), scale as usize);
    if fraction.len() > scale || !whole.ends_with(|last: char| last.is_ascii_digit()) {
        return None;
    }
    let unscaled: i128 = format!("{whole}{fraction:0<scale$}").parse().ok()?;
    let sign_bits = if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
    let needed = 16 - (sign_bits as usize - 1) / 8;
    let size = size.unwrap_or(needed);
    (needed..=16).contains(&size).then(|| unscaled.to_be_bytes()[16 - size..].to_vec())
}

#[test]
fn a_decimal_has_the_fewest_bytes_and_is_never_rounded() {
    for (text, bytes) in [
        ("0.00", &[0][..]),
        ("1.27", &[127]),
        ("1.28", &[0, 128]),
        ("-1.28", &[128]),
        ("-0.01", &[255]),
    ] {
        assert_eq!(from_text(text, 2, None).as_deref(), Some(bytes), "{text}");
        assert_eq!(to_text(bytes, 2).as_deref(), Some(text));
    }
    assert_eq!(from_text("-3", 1, Some(3)), Some(vec![255, 255, 226]));
    for bad in ["0.001", "1e3", "", "-", ".5", "1.-5"] {
        assert_eq!(from_text(bad, 2, None), None, "{bad}");
    }
    assert_eq!(from_text("1.28", 2, Some(1)), None);
}
