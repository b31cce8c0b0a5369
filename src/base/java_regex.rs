//! Java's regular expressions, as the rules for principals and client metrics subscriptions
//! use them.

use anyhow::anyhow;
use regex::{Captures, Regex};

/// A pattern that must match all of a text.
pub(crate) fn whole(pattern: &str) -> anyhow::Result<Regex> {
    compile(pattern, &format!("^(?:{})$", without_quotes(pattern)))
}

pub(crate) fn anywhere(pattern: &str) -> anyhow::Result<Regex> {
    compile(pattern, &without_quotes(pattern))
}

fn compile(as_written: &str, pattern: &str) -> anyhow::Result<Regex> {
    Regex::new(pattern).map_err(|error| {
        // The lines before the last only point at the place.
        let error = error.to_string();
        let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        anyhow!("cannot use the pattern {as_written}: {reason}")
    })
}

/// Java takes the text between `\Q` and `\E` literally. The regex crate has no such quotes.
fn without_quotes(pattern: &str) -> String {
    let (mut plain, mut rest) = (String::new(), pattern.chars());
    while let Some(c) = rest.next() {
        match rest.as_str().strip_prefix('Q') {
            Some(quoted) if c == '\\' => {
                let (literal, after) = quoted.split_once("\\E").unwrap_or((quoted, ""));
                plain.push_str(&regex::escape(literal));
                rest = after.chars();
            }
            _ if c == '\\' => plain.extend([c].into_iter().chain(rest.next())),
            _ => plain.push(c),
        }
    }
    plain
}

/// Fills groups into `replacement` as Java does, which differs from the regex crate: `$1a` is
/// group 1 and a letter, and a reference to a group that does not exist stays as it is written.
pub(crate) fn expand(replacement: &str, groups: &Captures<'_>) -> String {
    let mut name = String::new();
    let mut chars = replacement.chars().peekable();
    while let Some(c) = chars.next() {
        let mut group = None;
        while c == '$'
            && let Some(digit) = chars.peek().and_then(|next| next.to_digit(10))
            && let longer = group.unwrap_or(0) * 10 + digit as usize
            && longer < groups.len()
        {
            group = Some(longer);
            chars.next();
        }
        match group {
            Some(group) => name.push_str(groups.get(group).map_or("", |found| found.as_str())),
            None if c == '\\' => name.extend(chars.next()),
            None => name.push(c),
        }
    }
    name
}

/// Applies the `L` or `U` at the end of a rule.
pub(crate) fn change_case(name: String, case: Option<char>) -> String {
    match case {
        Some('L') => name.to_lowercase(),
        Some(_) => name.to_uppercase(),
        None => name,
    }
}
