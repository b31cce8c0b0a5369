//! Subscriptions by regular expression, in RE2's syntax. Matching takes linear time.

use std::collections::BTreeSet;

use regex::bytes::{Regex, RegexBuilder};

use crate::cluster::metadata::Image;
use crate::coordinator::group::GroupError;

const MAX_PATTERN_BYTES: usize = 16 << 10;
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// Compiles a pattern into a regular expression that matches whole names only.
pub(crate) fn compile(pattern: &str) -> Result<Regex, GroupError> {
    if pattern.len() > MAX_PATTERN_BYTES {
        let reason = format!("it is longer than {MAX_PATTERN_BYTES} bytes");
        return Err(GroupError::InvalidPattern(reason));
    }
    let build = |pattern: &str| {
        let mut builder = RegexBuilder::new(pattern);
        builder.size_limit(MAX_COMPILED_BYTES);
        // Topics' names are ASCII, and classes such as `\w` are far smaller without Unicode.
        let regex = builder.unicode(false).build().or_else(|_| builder.unicode(true).build());
        regex.map_err(|error| GroupError::InvalidPattern(describe_error(pattern, &error)))
    };
    let pattern = escape_quotes(pattern);
    // Compile the pattern on its own first. Otherwise `a)|(b` would be valid, and escape the
    // anchors.
    build(&pattern)?;
    build(&format!(r"\A(?:{pattern})\z"))
}

/// Says in one line why `pattern` did not compile. The regex crate gives a syntax error only as
/// several lines that quote the pattern, so its parser is asked for the cause.
fn describe_error(pattern: &str, error: &regex::Error) -> String {
    match regex_syntax::ParserBuilder::new().utf8(false).build().parse(pattern) {
        Err(regex_syntax::Error::Parse(error)) => error.kind().to_string(),
        Err(regex_syntax::Error::Translate(error)) => error.kind().to_string(),
        _ => error.to_string(),
    }
}

pub(super) fn matching_topics(pattern: &str, image: &Image) -> BTreeSet<String> {
    let Ok(regex) = compile(pattern) else { return BTreeSet::new() };
    let names = image.topics.values().map(|topic| &topic.name);
    names.filter(|name| regex.is_match(name.as_bytes())).map(|name| name.to_string()).collect()
}

/// Rewrites `\Q...\E`, which Java's `Pattern.quote` makes and the regex crate lacks.
fn escape_quotes(mut rest: &str) -> String {
    let mut out = String::new();
    while let Some((plain, escaped)) = rest.split_once('\\') {
        out.push_str(plain);
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let literal;
            (literal, rest) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            out.push_str(&regex::escape(literal));
        } else {
            let mut chars = escaped.chars();
            out.push('\\');
            out.extend(chars.next());
            rest = chars.as_str();
        }
    }
    out + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names() {
        for (pattern, matched, other) in [
            ("orders", "orders", "orders-eu"),
            ("a|ab", "ab", "abc"),
            ("(^a.*)|(^b)", "a1", "b1"),
            (r"\Qa.b\E-\d+", "a.b-12", "axb-12"),
            (r"\Qa.", "a.", "ab"),
            (r"a\\Q|b", "b", "a"),
            (r"(?i)\pL+", "Ab", "a1"),
            (r"\w{1,249}", "a_1", "a-1"),
        ] {
            let regex = compile(pattern).unwrap();
            assert!(regex.is_match(matched.as_bytes()), "{pattern}");
            assert!(!regex.is_match(other.as_bytes()), "{pattern}");
        }
    }

    #[test]
    fn a_refusal_gives_its_cause_in_one_line() {
        for (pattern, cause) in [
            ("[", "unclosed character class"),
            ("a\n(", "unclosed group"),
            (r"\p{Nothing}", "Unicode property not found"),
            ("(a{1000}){1000}", "Compiled regex exceeds size limit of 1048576 bytes."),
        ] {
            assert_eq!(compile(pattern).err(), Some(GroupError::InvalidPattern(cause.into())));
        }
    }

    #[test]
    fn broken_and_oversized_patterns_are_refused() {
        let (long, deep) = ("a".repeat(MAX_PATTERN_BYTES + 1), "(".repeat(999) + &")".repeat(999));
        for pattern in ["[", "a)|(b", "a\\", r"(a)\1", "(?=a)", "(a{1000}){1000}", &long, &deep] {
            assert!(compile(pattern).is_err(), "{pattern}");
        }
    }
}
