//! The settings of a client metrics subscription (KIP-714): which clients push which of their
//! metrics to a broker, and how often.

use std::time::Duration;

use regex::Regex;

use super::Overrides;
use super::key::settings;
use super::setting::Kind::{Int, List};
use super::setting::broker;
use crate::base::java_regex;

settings! {
    static SUBSCRIPTION_SETTINGS;

    METRICS: Vec<String> = broker("metrics", List(&[]), "",
        "Prefixes of the names of the metrics that clients push, or `*` for all.");
    INTERVAL_MS: i64 = broker("interval.ms", Int(i32::MIN as i64), "300000",
        "How often clients push, from 100 to 3600000.");
    MATCH: Vec<String> = broker("match", List(&[]), "",
        "The clients that push, as a list of `ATTRIBUTE=PATTERN` that must all match. An empty list matches every client.");
}

/// What a pattern in `match` can test.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ClientAttribute {
    InstanceId,
    Id,
    SoftwareName,
    SoftwareVersion,
    SourceAddress,
    SourcePort,
}

const ATTRIBUTES: [(&str, ClientAttribute); 6] = [
    ("client_instance_id", ClientAttribute::InstanceId),
    ("client_id", ClientAttribute::Id),
    ("client_software_name", ClientAttribute::SoftwareName),
    ("client_software_version", ClientAttribute::SoftwareVersion),
    ("client_source_address", ClientAttribute::SourceAddress),
    ("client_source_port", ClientAttribute::SourcePort),
];

pub(crate) struct Subscription {
    pub(crate) metrics: Vec<String>,
    pub(crate) interval: Duration,
    pub(crate) patterns: Vec<(ClientAttribute, Regex)>,
}

/// Kafka answers these two kinds of mistake with different codes.
#[derive(Debug)]
pub(crate) enum SubscriptionError {
    Request(String),
    Value(String),
}

impl Subscription {
    /// `settings` have passed the checks of their rows.
    pub(crate) fn new(settings: &Overrides) -> Result<Self, SubscriptionError> {
        let millis = INTERVAL_MS.read_in(settings);
        if !(100..=3_600_000).contains(&millis) {
            let message = format!("interval.ms must be from 100 to 3600000, and is {millis}");
            return Err(SubscriptionError::Request(message));
        }
        let mut patterns = Vec::new();
        // As in Kafka, the last pattern for an attribute counts.
        for text in MATCH.read_in(settings).iter().rev() {
            let illegal = |why| {
                SubscriptionError::Value(format!("Illegal client matching pattern {text}: {why}"))
            };
            let (attribute, pattern) = split_pattern(text).map_err(illegal)?;
            if patterns.iter().all(|&(known, _)| known != attribute) {
                let regex = java_regex::whole(pattern).map_err(|why| illegal(why.to_string()))?;
                patterns.push((attribute, regex));
            }
        }
        let interval = Duration::from_millis(millis as u64);
        Ok(Self { metrics: METRICS.read_in(settings), interval, patterns })
    }
}

fn split_pattern(text: &str) -> Result<(ClientAttribute, &str), String> {
    let parts = text.split_once('=').filter(|(_, rest)| !rest.is_empty() && !rest.contains('='));
    let (name, pattern) = parts.ok_or("expected ATTRIBUTE=PATTERN")?;
    match ATTRIBUTES.iter().find(|&&(known, _)| known == name.trim()) {
        Some(&(_, attribute)) => Ok((attribute, pattern.trim())),
        None => Err(format!("the attributes are {}", ATTRIBUTES.map(|it| it.0).join(", "))),
    }
}
