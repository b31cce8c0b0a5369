//! The settings of tiered storage: the broker's, and the checks on a topic's.

use std::time::Duration;

use super::error::SettingError;
use super::key::Key;
use super::table::*;
use super::values::Values;
use super::{Overrides, Retention};

/// As a local retention limit, this stands for the topic's total one.
pub(super) const SAME_AS_TOTAL: i64 = -2;

#[derive(Clone, Debug)]
pub(crate) struct RemoteStorageConfig {
    pub(crate) url: String,
    /// `remote.log.manager.task.interval.ms`
    pub(crate) task_interval: Duration,
    pub(crate) upload_interval: Duration,
    pub(crate) upload_buffer_bytes: usize,
    pub(crate) cache_bytes: usize,
}

/// The settings of a topic that has `remote.storage.enable`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiering {
    /// `remote.log.copy.disable`
    pub(crate) is_copy_disabled: bool,
    /// How long uploaded records stay on the brokers' disks.
    pub(crate) local_retention: Retention,
    /// Records are uploaded once these limits would delete them. With `None` they need not wait.
    pub(crate) copy_lag: Option<Retention>,
    /// `segment.ms`
    pub(crate) segment_age: Duration,
}

impl RemoteStorageConfig {
    /// `None` if the node has no object store.
    pub(super) fn new(values: &Values) -> Result<Option<Self>, SettingError> {
        let switch = REMOTE_LOG_STORAGE_SYSTEM_ENABLE;
        let Some(url) = values.get(REMOTE_LOG_STORAGE_URL) else {
            if values.get(switch) {
                let why = format!(
                    "name a bucket in {REMOTE_LOG_STORAGE_URL}. klamm runs no Java plug-ins, and \
                     cannot read what one has stored"
                );
                return Err(SettingError::bad(switch, why));
            }
            return Ok(None);
        };
        if values.is_given(switch) && !values.get(switch) {
            let why =
                format!("{REMOTE_LOG_STORAGE_URL} turns tiered storage on; remove one of them");
            return Err(SettingError::bad(switch, why));
        }
        Ok(Some(Self {
            url: checked_url(&url).map_err(|why| SettingError::bad(REMOTE_LOG_STORAGE_URL, why))?,
            task_interval: values.get(REMOTE_LOG_MANAGER_TASK_INTERVAL_MS),
            upload_interval: values.get(REMOTE_LOG_UPLOAD_INTERVAL_MS),
            upload_buffer_bytes: values.get(REMOTE_LOG_UPLOAD_BUFFER_BYTES),
            cache_bytes: values.get(REMOTE_LOG_CACHE_BYTES),
        }))
    }
}

fn checked_url(url: &str) -> Result<String, &'static str> {
    let expected = "expected s3://BUCKET, gs://BUCKET or az://CONTAINER, each with an optional \
                    /PREFIX, or file:///DIRECTORY";
    let (scheme, place) = url.split_once("://").ok_or(expected)?;
    let scheme = scheme.to_ascii_lowercase();
    let place = place.trim_end_matches('/');
    let bucket = place.split('/').next().unwrap_or_default();
    match scheme.as_str() {
        "file" if place.starts_with('/') => {}
        "s3" | "gs" | "az" if bucket.contains([':', '@']) || place.contains('?') => {
            return Err("it names only a bucket and a prefix; give the endpoint and the key in \
                        the cloud's variables, such as AWS_ENDPOINT_URL");
        }
        "s3" | "gs" | "az" if !bucket.is_empty() && !place.contains(['"', '\'', ' ']) => {}
        _ => return Err(expected),
    }
    Ok(format!("{scheme}://{place}"))
}

pub(crate) fn is_tiered(settings: &Overrides) -> bool {
    REMOTE_STORAGE_ENABLE.read_in(settings)
}

/// Checks a topic's `new` settings as Kafka does (KIP-950). A limit is compared only with one that
/// the topic sets too, since the default may differ by broker.
pub(crate) fn check_tiering(old: &Overrides, new: &Overrides) -> Result<(), String> {
    if !is_tiered(new) {
        if is_tiered(old) && !REMOTE_LOG_DELETE_ON_DISABLE.read_in(new) {
            return Err("Turning remote.storage.enable off deletes the topic's records in the \
                        bucket. Confirm that with remote.log.delete.on.disable=true, or keep them \
                        and stop uploading with remote.log.copy.disable=true."
                .to_owned());
        }
        return Ok(());
    }
    let limits = [
        (RETENTION_MS.topic_name(), LOCAL_RETENTION_MS, REMOTE_COPY_LAG_MS),
        (RETENTION_BYTES.topic_name(), LOCAL_RETENTION_BYTES, REMOTE_COPY_LAG_BYTES),
    ];
    let number = |name: &str| new.get(name).and_then(|value| value.parse::<i64>().ok());
    let own = |key: Key<i64>| number(key.topic_name());
    let extent = |limit: i64| if limit < 0 { i64::MAX } else { limit };
    for (total_name, local_key, lag_key) in limits {
        let local_name = local_key.topic_name();
        let total = number(total_name);
        let local = own(local_key).filter(|&limit| limit != SAME_AS_TOTAL);
        if local.zip(total).is_some_and(|(local, total)| extent(local) > extent(total)) {
            return Err(format!("{local_name} must not exceed {total_name}."));
        }
        if REMOTE_LOG_COPY_DISABLE.read_in(new) && local.is_some() && local != total {
            return Err(format!(
                "With remote.log.copy.disable, new records stay local, so {local_name} must be -2 \
                 or equal {total_name}."
            ));
        }
        if own(lag_key).zip(local.or(total)).is_some_and(|(lag, local)| lag > extent(local)) {
            return Err(format!("{} must not exceed {local_name}.", lag_key.topic_name()));
        }
    }
    Ok(())
}
