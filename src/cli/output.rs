//! Results on standard output, as tables or JSON.
//!
//! Invariant: no control character reaches the terminal unescaped. Names and records come from
//! other users, who could otherwise send it commands.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use chrono::{DateTime, SecondsFormat};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

pub(super) use crate::base::text::{age, count, size};

/// A cell that is wider than this does not widen its column.
const MAX_COLUMN_WIDTH: usize = 80;
/// The cell for a number that exists but could not be found out. `-` means that there is none.
pub(super) const UNKNOWN: &str = "unknown";

#[derive(Clone, Copy)]
pub(super) struct Output {
    pub(super) is_json: bool,
}

impl Output {
    /// Prints `result` with `--json`, and otherwise what `describe` writes.
    pub(super) fn show(
        self,
        result: &impl Serialize,
        describe: impl FnOnce(&mut Text),
    ) -> anyhow::Result<()> {
        let mut text = Text::default();
        if self.is_json {
            text.0 = json(result)? + "\n";
        } else {
            describe(&mut text);
        }
        Ok(print(text.0.as_bytes())?)
    }
}

/// Writes to standard output. A closed pipe, as after `head`, is not an error: it must change
/// neither what a command does nor its exit code.
pub(super) fn print(bytes: &[u8]) -> io::Result<()> {
    match io::stdout().write_all(bytes) {
        Err(error) if is_broken_pipe(&error) => Ok(()),
        result => result,
    }
}

pub(super) fn is_broken_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// Lines and tables that are safe to print.
#[derive(Default)]
pub(super) struct Text(String);

impl Text {
    pub(super) fn line(&mut self, line: impl Display) {
        self.0 += &escaped(line.to_string().as_bytes());
        self.0.push('\n');
    }

    /// Adds a table. Columns of numbers are aligned to the right.
    pub(super) fn table<const N: usize>(
        &mut self,
        titles: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let rows = rows.into_iter().map(|row| row.map(|cell| escaped(cell.as_bytes())));
        let rows: Vec<_> = std::iter::once(titles.map(str::to_owned)).chain(rows).collect();
        let columns: [_; N] = std::array::from_fn(|column| {
            let cells = || rows.iter().map(move |row| &row[column]);
            let width = cells().map(|cell| cell.width()).filter(|&it| it <= MAX_COLUMN_WIDTH).max();
            let mut values =
                cells().skip(1).filter(|&cell| cell != "-" && cell != UNKNOWN).peekable();
            let is_numeric = values.peek().is_some() && values.all(|it| it.parse::<i64>().is_ok());
            (width.unwrap_or_default(), is_numeric)
        });
        for row in &rows {
            let mut line = String::new();
            for (cell, (width, is_numeric)) in row.iter().zip(columns) {
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                line.extend(if is_numeric {
                    [&padding, cell.as_str(), "  "]
                } else {
                    [cell, padding.as_str(), "  "]
                });
            }
            self.0.extend([line.trim_end(), "\n"]);
        }
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

/// Prints a line on standard error.
pub(super) fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", escaped(line.to_string().as_bytes()));
}

/// A cell with `value`, or with `-` if there is none.
pub(super) fn optional(value: Option<impl Display>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

/// A cell with a time in UTC, from milliseconds since 1970.
pub(super) fn time(millis: i64) -> String {
    let time = DateTime::from_timestamp_millis(millis).filter(|_| millis >= 0);
    optional(time.map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true)))
}

/// A cell with items separated by commas.
pub(super) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "-".to_owned() } else { items.join(",") }
}

/// Control characters, and those that turn the direction of the text around them.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out unsafe characters, and bytes that are not UTF-8.
pub(super) fn escaped(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_unsafe(c) { text.extend(c.escape_default()) } else { text.push(c) }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// `value` as one line of JSON. This also escapes the unsafe characters that JSON itself allows.
pub(super) fn json(value: &impl Serialize) -> serde_json::Result<String> {
    let plain = serde_json::to_string(value)?;
    let mut text = String::with_capacity(plain.len());
    for c in plain.chars() {
        let _ =
            if is_unsafe(c) { write!(text, "\\u{:04x}", u32::from(c)) } else { text.write_char(c) };
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_around_wide_and_escaped_text() {
        let mut text = Text::default();
        let rows = [["日本", "5", "a"], ["\x1b", "-", "b\nc"], ["x", "1000", "-"]];
        text.table(["NAME", "LAG", "NOTE"], rows.map(|row| row.map(str::to_owned)));
        let expected =
            ["NAME     LAG  NOTE", "日本       5  a", "\\u{1b}     -  b\\nc", "x       1000  -"];
        assert_eq!(Vec::from_iter(text.as_str().lines()), expected);
    }
}
