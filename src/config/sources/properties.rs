//! Reads the entries of a Java properties file.
//!
//! A file is UTF-8, or UTF-16 if it begins with that byte order mark (BOM). No other encoding is
//! guessed: bytes that do not decode are harmless in a comment, and refused in a setting.

use anyhow::{bail, ensure};
use java_properties::{LineContent, PropertiesIter};

pub(super) struct Entry {
    pub(super) name: String,
    pub(super) value: String,
    pub(super) line: usize,
    /// False if a colon or a blank separates the name from the value, as Java allows.
    pub(super) has_equals_sign: bool,
}

pub(super) fn parse(bytes: &[u8]) -> anyhow::Result<Vec<Entry>> {
    // This heeds a BOM, and turns bytes that do not decode into replacement characters.
    let (text, encoding, has_bad_bytes) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!text.contains('\0'), "it has NUL bytes, as UTF-16 text does; save it as UTF-8");
    let text = normalize(&text);
    let lines: Vec<&str> = text.lines().collect();
    let is_comment = |number: usize| {
        lines.get(number - 1).is_some_and(|line| line.trim_start().starts_with(['#', '!']))
    };
    for (line, number) in lines.iter().zip(1..) {
        ensure!(
            is_comment(number) || !has_broken_continuation(line),
            "line {number} has blanks after its last backslash, so it would not continue on the \
             next line; remove them"
        );
    }

    let mut entries = Vec::new();
    for parsed in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        let parsed = match parsed {
            Ok(parsed) => parsed,
            // The parser reads escapes in comments too, such as the `\u` of `C:\users`. Java does
            // not.
            Err(error) if error.line_number().is_some_and(is_comment) => continue,
            Err(error) => bail!("{error}"),
        };
        let line = parsed.line_number();
        if let LineContent::KVPair(name, value) = parsed.consume_content() {
            ensure!(
                name.trim().is_ascii(),
                "the name on line {line} has a character that is not ASCII, and may be invisible; \
                 type it again, and save the file as UTF-8"
            );
            // The message leaves the value out, since it may be a password.
            ensure!(
                !(has_bad_bytes && value.contains(char::REPLACEMENT_CHARACTER)),
                "the value of {name} on line {line} is not valid {}; save the file as UTF-8",
                encoding.name()
            );
            let has_equals_sign = lines.get(line - 1).is_some_and(|text| text.contains('='));
            entries.push(Entry { name, value, line, has_equals_sign });
        }
    }
    Ok(entries)
}

/// Removes BOMs, and ends every line with a line feed.
fn normalize(text: &str) -> String {
    // A file that was joined from several has a BOM before each part.
    let text = text.replace('\u{feff}', "").replace("\r\n", "\n").replace('\r', "\n");
    // The parser would drop a last line that ends in a backslash and has no line feed.
    text + "\n"
}

/// Whether blanks follow a backslash that was meant to continue the line.
fn has_broken_continuation(line: &str) -> bool {
    let trimmed = line.trim_end();
    let backslashes = trimmed.len() - trimmed.trim_end_matches('\\').len();
    trimmed.len() < line.len() && backslashes % 2 == 1
}
