//! A topic's settings in typed form.

use std::time::Duration;

use super::setting::{Setting, Value};
use super::{Config, DynamicConfig, Overrides, ThrottledReplicas};
use crate::protocol::batch::{BatchRules, Codec, CompressionLevels, TimestampType};

#[derive(Debug)]
pub(crate) struct TopicConfig {
    pub(crate) batch_rules: BatchRules,
    pub(crate) sync_after_records: u64,
    pub(crate) sync_within: Duration,
    /// By [`super::Side`].
    pub(crate) throttled: [ThrottledReplicas; 2],
    /// `None` unless `cleanup.policy` asks for them.
    pub(crate) retention: Option<Retention>,
    pub(crate) compaction: Option<Compaction>,
    pub(crate) segment_bytes: u64,
    pub(crate) reclaim_within: Duration,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Retention {
    pub(crate) age: Option<Duration>,
    pub(crate) bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Compaction {
    /// New records are left alone until they are this many bytes, or the first is this old.
    pub(crate) segment_bytes: u64,
    pub(crate) segment_age: Duration,
    pub(crate) segment_jitter: Duration,
    pub(crate) min_dirty_ratio: f64,
    pub(crate) min_lag: Duration,
    pub(crate) max_lag: Duration,
    pub(crate) tombstone_age: Duration,
}

impl Config {
    pub(crate) fn for_topic(&self, overrides: &Overrides, dynamic: &DynamicConfig) -> TopicConfig {
        let text = |name: &str| {
            let setting = Setting::of_topic(name).expect("the settings table has this name");
            self.topic_layers(setting, overrides, dynamic)
                .next()
                .map(|layer| layer.value())
                .unwrap_or_default()
        };
        let number = |name| Value(&text(name)).number::<i64>();
        let millis = |name| Value(&text(name)).millis();
        let limit = |name| u64::try_from(number(name)).ok();
        let has_policy = |policy| Value(&text("cleanup.policy")).list().any(|each| each == policy);
        let segment_bytes = number("segment.bytes") as u64;
        TopicConfig {
            batch_rules: BatchRules {
                max_bytes: number("max.message.bytes") as usize,
                codec: Codec::from_name(&text("compression.type")),
                levels: CompressionLevels {
                    gzip: number("compression.gzip.level").try_into().ok(),
                    zstd: number("compression.zstd.level").try_into().ok(),
                },
                needs_keys: has_policy("compact"),
                timestamp_type: match &*text("message.timestamp.type") {
                    "LogAppendTime" => TimestampType::LogAppendTime,
                    _ => TimestampType::CreateTime,
                },
                max_past_ms: number("message.timestamp.before.max.ms"),
                max_future_ms: number("message.timestamp.after.max.ms"),
            },
            sync_after_records: number("flush.messages") as u64,
            sync_within: millis("flush.ms"),
            throttled: [
                "leader.replication.throttled.replicas",
                "follower.replication.throttled.replicas",
            ]
            .map(|name| ThrottledReplicas::parse(&text(name)).unwrap_or_default()),
            retention: has_policy("delete").then(|| Retention {
                age: limit("retention.ms").map(Duration::from_millis),
                bytes: limit("retention.bytes"),
            }),
            compaction: has_policy("compact").then(|| Compaction {
                segment_bytes,
                segment_age: millis("segment.ms"),
                segment_jitter: millis("segment.jitter.ms"),
                min_dirty_ratio: text("min.cleanable.dirty.ratio").parse().unwrap_or_default(),
                min_lag: millis("min.compaction.lag.ms"),
                max_lag: millis("max.compaction.lag.ms"),
                tombstone_age: millis("delete.retention.ms"),
            }),
            segment_bytes,
            reclaim_within: millis("file.delete.delay.ms"),
        }
    }
}
