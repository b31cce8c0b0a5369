//! A topic's settings in typed form.

use std::time::Duration;

use super::key::{Key, SettingType};
use super::table::*;
use super::tiering::SAME_AS_TOTAL;
use super::{
    Config, DynamicConfig, Overrides, SchemaRules, SubjectStrategy, ThrottledReplicas, Tiering,
};
use crate::protocol::batch::{BatchRules, Codec, CompressionLevels, TimestampType};

#[derive(Debug)]
pub(crate) struct TopicConfig {
    pub(crate) batch_rules: BatchRules,
    /// `None` unless keys or values are validated.
    pub(crate) schema_rules: Option<SchemaRules>,
    /// `flush.messages`
    pub(crate) flush_messages: u64,
    /// `flush.ms`
    pub(crate) flush_interval: Duration,
    /// Indexed by [`super::ThrottleSide`].
    pub(crate) throttled: [ThrottledReplicas; 2],
    /// `None` unless `cleanup.policy` includes `delete`.
    pub(crate) retention: Option<Retention>,
    /// `None` unless `cleanup.policy` includes `compact`.
    pub(crate) compaction: Option<Compaction>,
    /// `None` unless `remote.storage.enable` is set.
    pub(crate) tiering: Option<Tiering>,
    /// False for a compacted topic if `log.cleaner.enable` is. As in Kafka, such a topic is then
    /// left out of retention too.
    pub(crate) is_cleaned: bool,
    pub(crate) segment_bytes: u64,
    /// `file.delete.delay.ms`
    pub(crate) file_delete_delay: Duration,
}

/// `retention.ms` and `retention.bytes`. `None` means no limit.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Retention {
    pub(crate) age: Option<Duration>,
    pub(crate) bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Compaction {
    /// Like Kafka's active segment, the newest records are not compacted until they reach
    /// `segment_bytes`, or the first of them reaches `segment_age`.
    pub(crate) segment_bytes: u64,
    pub(crate) segment_age: Duration,
    pub(crate) segment_jitter: Duration,
    pub(crate) min_dirty_ratio: f64,
    pub(crate) min_lag: Duration,
    pub(crate) max_lag: Duration,
    /// `delete.retention.ms`
    pub(crate) delete_retention: Duration,
}

/// Reads each setting from the source that wins for one topic.
struct TopicValues<'a> {
    config: &'a Config,
    overrides: &'a Overrides,
    dynamic: &'a DynamicConfig,
}

impl TopicValues<'_> {
    fn get<T: SettingType>(&self, key: Key<T>) -> T {
        let winner = self.config.topic_layers(key.setting(), self.overrides, self.dynamic).next();
        key.read(&winner.map(|layer| layer.value()).unwrap_or_default())
    }

    fn schema_rules(&self) -> Option<SchemaRules> {
        let strategy = |switch, class| {
            self.get::<bool>(switch).then(|| SubjectStrategy::of_class(&self.get::<String>(class)))
        };
        let key = strategy(KEY_SCHEMA_VALIDATION, KEY_SUBJECT_NAME_STRATEGY);
        let value = strategy(VALUE_SCHEMA_VALIDATION, VALUE_SUBJECT_NAME_STRATEGY);
        key.or(value)?;
        Some(SchemaRules { key, value, decodes: self.get(SCHEMA_VALIDATION_MODE) == "record" })
    }

    /// `total` has no limits for a topic that is not cleaned by age or size.
    fn tiering(&self, total: Retention) -> Tiering {
        // The value `inherit` stands for the limit in `from`, and any other negative one for none.
        let limits = |[age, bytes]: [i64; 2], inherit: i64, from: Retention| Retention {
            age: if age == inherit {
                from.age
            } else {
                age.try_into().ok().map(Duration::from_millis)
            },
            bytes: if bytes == inherit { from.bytes } else { bytes.try_into().ok() },
        };
        let local = [LOCAL_RETENTION_MS, LOCAL_RETENTION_BYTES].map(|key| self.get(key));
        let local_retention = limits(local, SAME_AS_TOTAL, total);
        let lag = [REMOTE_COPY_LAG_MS, REMOTE_COPY_LAG_BYTES].map(|key| self.get(key));
        Tiering {
            is_copy_disabled: self.get(REMOTE_LOG_COPY_DISABLE),
            local_retention,
            copy_lag: (!lag.contains(&0)).then(|| limits(lag, -1, local_retention)),
            segment_age: self.get(SEGMENT_MS),
        }
    }
}

impl Config {
    pub(crate) fn for_topic(&self, overrides: &Overrides, dynamic: &DynamicConfig) -> TopicConfig {
        let values = TopicValues { config: self, overrides, dynamic };
        let policies = values.get(CLEANUP_POLICY);
        let has_policy = |policy| policies.iter().any(|each| each == policy);
        let segment_bytes = values.get(SEGMENT_BYTES);
        let retention = has_policy("delete").then(|| Retention {
            age: values.get(RETENTION_MS),
            bytes: values.get(RETENTION_BYTES),
        });
        TopicConfig {
            batch_rules: BatchRules {
                max_bytes: values.get(MAX_MESSAGE_BYTES),
                codec: Codec::from_name(&values.get(COMPRESSION_TYPE)),
                levels: CompressionLevels {
                    gzip: values.get(COMPRESSION_GZIP_LEVEL).try_into().ok(),
                    zstd: values.get(COMPRESSION_ZSTD_LEVEL).try_into().ok(),
                },
                needs_keys: has_policy("compact"),
                timestamp_type: match values.get(MESSAGE_TIMESTAMP_TYPE).as_str() {
                    "LogAppendTime" => TimestampType::LogAppendTime,
                    _ => TimestampType::CreateTime,
                },
                max_past_ms: values.get(MESSAGE_TIMESTAMP_BEFORE_MAX_MS),
                max_future_ms: values.get(MESSAGE_TIMESTAMP_AFTER_MAX_MS),
            },
            schema_rules: values.schema_rules(),
            flush_messages: values.get(FLUSH_MESSAGES),
            flush_interval: values.get(FLUSH_MS),
            throttled: [
                values.get(LEADER_REPLICATION_THROTTLED_REPLICAS),
                values.get(FOLLOWER_REPLICATION_THROTTLED_REPLICAS),
            ],
            retention,
            tiering: values
                .get(REMOTE_STORAGE_ENABLE)
                .then(|| values.tiering(retention.unwrap_or_default())),
            compaction: has_policy("compact").then(|| Compaction {
                segment_bytes,
                segment_age: values.get(SEGMENT_MS),
                segment_jitter: values.get(SEGMENT_JITTER_MS),
                min_dirty_ratio: values.get(MIN_CLEANABLE_DIRTY_RATIO),
                min_lag: values.get(MIN_COMPACTION_LAG_MS),
                max_lag: values.get(MAX_COMPACTION_LAG_MS),
                delete_retention: values.get(DELETE_RETENTION_MS),
            }),
            is_cleaned: self.is_cleaner_enabled || !has_policy("compact"),
            segment_bytes,
            file_delete_delay: values.get(FILE_DELETE_DELAY_MS),
        }
    }
}
