//! Reads a properties file as `java.util.Properties` does.
//!
//! The crate java-properties is not used here, because it reads escapes in comments, rejects
//! surrogate pairs, and can drop a last line.
//!
//! A file is UTF-8, or UTF-16 if it begins with that byte order mark (BOM). No other encoding is
//! guessed: bytes that do not decode are harmless in a comment, and refused in a setting.

use anyhow::{Context, ensure};

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];
const SEPARATORS: [char; 2] = ['=', ':'];
pub(super) const BAD_ESCAPE: &str =
    "\\u must be followed by the four hex digits of a character; write \\\\ for a backslash";

pub(super) struct Entry {
    pub(super) name: String,
    pub(super) value: String,
    pub(super) line: usize,
    /// False if a colon or a blank separates the name from the value, as Java allows.
    pub(super) has_equals_sign: bool,
}

/// No error quotes a value, since it may be a password.
pub(super) fn parse(bytes: &[u8]) -> anyhow::Result<Vec<Entry>> {
    // This heeds a BOM, and turns bytes that do not decode into replacement characters.
    let (text, encoding, has_bad_bytes) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!text.contains('\0'), "it has NUL bytes, as UTF-16 text does; save it as UTF-8");
    let mut entries = Vec::new();
    for (line, text) in logical_lines(&text)? {
        let (name, value) = split(&text);
        let (name, value) = (unescape(name).zip(unescape(value)))
            .with_context(|| format!("on line {line}, {BAD_ESCAPE}"))?;
        ensure!(
            name.trim().is_ascii(),
            "the name on line {line} has a character that is not ASCII, and may be invisible; \
             type it again, and save the file as UTF-8"
        );
        ensure!(
            !(has_bad_bytes && value.contains(char::REPLACEMENT_CHARACTER)),
            "the value of {name} on line {line} is not valid {}; save the file as UTF-8",
            encoding.name()
        );
        entries.push(Entry { name, value, line, has_equals_sign: text.contains('=') });
    }
    Ok(entries)
}

/// Drops comments, and joins continued lines. Each result has the number of its first line.
fn logical_lines(text: &str) -> anyhow::Result<Vec<(usize, String)>> {
    // A file that was joined from several has a BOM before each part.
    let text = text.replace('\u{feff}', "").replace("\r\n", "\n").replace('\r', "\n");
    let mut lines = Vec::new();
    let mut joined = String::new();
    let mut first_number = 0;
    // The added empty line ends a last line that has a backslash at its end.
    for (line, number) in text.split('\n').chain([""]).zip(1..) {
        let line = line.trim_start_matches(BLANKS);
        if joined.is_empty() {
            if line.is_empty() || line.starts_with(['#', '!']) {
                continue;
            }
            first_number = number;
        }
        joined.push_str(line);
        if is_continued(line) {
            joined.pop();
            continue;
        }
        ensure!(
            !is_continued(line.trim_end()),
            "line {number} has blanks after its last backslash, so it would not continue on the \
             next line; remove them"
        );
        lines.push((first_number, std::mem::take(&mut joined)));
    }
    Ok(lines)
}

fn is_continued(line: &str) -> bool {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    backslashes % 2 == 1
}

/// A name ends at the first separator or blank that has no backslash before it.
fn split(line: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let name_end = line.find(|character| {
        let ends = !is_escaped && (SEPARATORS.contains(&character) || BLANKS.contains(&character));
        is_escaped = !is_escaped && character == '\\';
        ends
    });
    let (name, rest) = line.split_at(name_end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (name, rest.strip_prefix(SEPARATORS).unwrap_or(rest).trim_start_matches(BLANKS))
}

/// Reads the backslashes of a name or a value. `None` means [`BAD_ESCAPE`].
pub(super) fn unescape(text: &str) -> Option<String> {
    // An escape gives one UTF-16 code unit, which may be half of a character.
    let mut units = Vec::new();
    let mut characters = text.chars().peekable();
    while let Some(mut character) = characters.next() {
        if character == '\\' {
            character = match characters.next().unwrap_or('\\') {
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\x0c',
                'u' => {
                    let mut digits = (0..4).map(|_| characters.next()?.to_digit(16));
                    units.push(digits.try_fold(0, |unit, digit| Some(unit * 16 + digit? as u16))?);
                    continue;
                }
                '\n' => {
                    while characters.next_if(|next| BLANKS.contains(next)).is_some() {}
                    continue;
                }
                other => other,
            };
        }
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}
