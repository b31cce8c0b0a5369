//! The payload of a PushTelemetry. Whatever it holds, Prometheus can read the page that shows it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::server::http::metrics::page_of_push;

const LABEL: &str = r#"([A-Za-z][A-Za-z0-9_]*)="(?:[^"\\]|\\[\\"n])+""#;

static LABELS: LazyLock<Regex> = LazyLock::new(|| Regex::new(LABEL).unwrap());
static SAMPLE: LazyLock<Regex> = LazyLock::new(|| {
    let series = format!(r"klamm_telemetry_[A-Za-z0-9_]*\{{{LABEL}(?:,{LABEL})*\}}");
    Regex::new(&format!(r"^(?<series>{series}) -?[0-9.]+$")).unwrap()
});

/// Returns the number of series.
pub(super) fn run(input: &[u8]) -> usize {
    let page = page_of_push(input);
    let mut seen = BTreeSet::new();
    for line in page.split_terminator('\n').filter(|line| !line.starts_with("# ")) {
        let sample = SAMPLE.captures(line).unwrap_or_else(|| panic!("not a sample: {line}"));
        assert!(seen.insert(sample["series"].to_owned()), "a series is repeated: {line}");
        let names: Vec<_> = LABELS.captures_iter(line).map(|label| label[1].to_owned()).collect();
        assert_eq!(BTreeSet::from_iter(&names).len(), names.len(), "a label is repeated: {line}");
    }
    seen.len()
}

#[test]
fn the_corpus_makes_series() {
    assert!(super::corpus("telemetry").iter().filter(|input| run(input) > 0).count() >= 10);
}
