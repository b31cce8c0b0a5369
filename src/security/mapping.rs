//! `ssl.principal.mapping.rules`: how a certificate's subject becomes a user's name (KIP-371).

use anyhow::{Context, bail};
use regex::Regex;

use crate::base::java_regex::{self, expand};

pub(super) struct Mapping(Vec<Rule>);

enum Rule {
    Default,
    Replace { pattern: Regex, replacement: String, case: Option<char> },
}

impl Mapping {
    pub(super) fn parse(text: &str) -> anyhow::Result<Self> {
        let is_gap = |c: char| c == ',' || c.is_whitespace();
        let mut rules = Vec::new();
        let mut rest = text.trim_start_matches(is_gap);
        while !rest.is_empty() {
            if let Some(after) = rest.strip_prefix("DEFAULT") {
                rules.push(Rule::Default);
                rest = after;
            } else if let Some(after) = rest.strip_prefix("RULE:") {
                let (pattern, after) = up_to_slash(after)?;
                let (replacement, after) = up_to_slash(after)?;
                let case = after.chars().next().filter(|c| matches!(c, 'L' | 'U'));
                rest = &after[case.map_or(0, char::len_utf8)..];
                let pattern = java_regex::whole(pattern)?;
                rules.push(Rule::Replace { pattern, replacement: replacement.to_owned(), case });
            } else {
                bail!("expected RULE:pattern/replacement/ or DEFAULT at {rest:?}");
            }
            rest = rest.trim_start_matches(is_gap);
        }
        Ok(Self(if rules.is_empty() { vec![Rule::Default] } else { rules }))
    }

    /// The first rule that matches the whole subject decides.
    pub(super) fn apply(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| {
            let Rule::Replace { pattern, replacement, case } = rule else {
                return Some(subject.to_owned());
            };
            let name = expand(replacement, &pattern.captures(subject)?);
            Some(java_regex::change_case(name, *case))
        })
    }
}

/// Splits `text` at its first slash that is not escaped.
fn up_to_slash(text: &str) -> anyhow::Result<(&str, &str)> {
    let mut is_escaped = false;
    let end = text.find(|c| {
        let ends = c == '/' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        ends
    });
    let end = end.context("a rule needs a slash after its pattern and after its replacement")?;
    Ok((&text[..end], &text[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_that_matches_decides() {
        let rules = r"RULE:^CN=(.*?),OU=Service.*$/$1/, RULE:^CN=(.*?),OU=(.*?),O=.*$/$1@$2x$9/L,
                      RULE:CN=a\/(b)/\/$1/U, DEFAULT";
        let mapping = Mapping::parse(rules).unwrap();
        for (subject, name) in [
            ("CN=Duke,OU=ServiceUsers,O=Org", "Duke"),
            ("CN=Duke,OU=SME,O=Org", "duke@smex$9"),
            ("CN=a/b", "/B"),
            ("CN=a/bc", "CN=a/bc"),
        ] {
            assert_eq!(mapping.apply(subject).unwrap(), name);
        }
    }

    #[test]
    fn without_a_default_a_subject_may_have_no_name() {
        assert_eq!(Mapping::parse("RULE:CN=a/b/").unwrap().apply("CN=c"), None);
    }

    #[test]
    fn a_broken_rule_is_refused() {
        for rules in ["default", "RULE:a", "RULE:a/b", "RULE:(/b/", "RULE:a/b/X"] {
            assert!(Mapping::parse(rules).is_err(), "{rules}");
        }
    }
}
