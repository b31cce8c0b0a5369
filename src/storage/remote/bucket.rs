//! The object store as a broker uses it: with a timeout, with metrics, and with a record of what fails.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use metrics::Counter;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::cache::Cache;
use super::catalog::{ObjectId, PART_BYTES};
use crate::base::env::{Env, ObjectStore, StoreCall, Tasks};
use crate::base::metrics::Metrics;
use crate::config::RemoteStorageConfig;

/// For one call with its retries. A listing may take many requests.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const LIST_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// Only a reader retries a read, so no success may follow to show that the store works again.
const READ_FAULT_LASTS: Duration = Duration::from_secs(2 * 60);
const MAX_CONCURRENT_DOWNLOADS: usize = 32;
const KEYS_PER_DELETION: usize = 1000;

/// What a broker does with the store. Each can fail while the others work, as under a policy that
/// allows only some requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Work {
    Upload,
    Read,
    /// Merging and compacting segments.
    Rewrite,
    /// Storing the metadata and the groups' offsets, and deleting unused objects.
    Backup,
}

impl Work {
    pub(crate) const ALL: [Self; 4] = [Self::Upload, Self::Read, Self::Rewrite, Self::Backup];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Upload => "upload",
            Self::Read => "read",
            Self::Rewrite => "rewrite",
            Self::Backup => "backup",
        }
    }
}

pub(crate) struct Bucket {
    pub(super) env: Env,
    pub(super) tasks: Tasks,
    pub(super) cache: Cache,
    /// One permit for each part that is being filled or uploaded.
    pub(super) part_buffers: Arc<Semaphore>,
    pub(super) downloads: Semaphore,
    store: Arc<dyn ObjectStore>,
    /// The cause of each, and when it last happened.
    faults: Mutex<BTreeMap<Work, (String, Instant)>>,
    /// The place at which a read last found an object damaged or missing.
    damage: Mutex<Option<(ObjectId, u64)>>,
    puts: Meter,
    gets: Meter,
    lists: Meter,
    deletes: Meter,
    uploaded_bytes: Counter,
    downloaded_bytes: Counter,
}

struct Meter {
    calls: Counter,
    errors: Counter,
}

impl Meter {
    fn new(metrics: &Metrics, operation: &str) -> Self {
        let counter = |name, help| metrics.counter(name, help, &[("operation", operation)]);
        Self {
            calls: counter("klamm_remote_requests_total", "Calls to the object store."),
            errors: counter("klamm_remote_errors_total", "Calls to the object store that failed."),
        }
    }

    async fn measure<T>(&self, limit: Duration, call: StoreCall<T>) -> io::Result<T> {
        self.calls.increment(1);
        let too_slow = |_| io::Error::other(format!("the store has not answered in {limit:?}"));
        let result = timeout(limit, call).await.map_err(too_slow).flatten();
        self.errors.increment(result.is_err().into());
        result
    }
}

impl Bucket {
    pub(crate) fn new(
        env: Env,
        store: Arc<dyn ObjectStore>,
        config: &RemoteStorageConfig,
        metrics: &Metrics,
        tasks: Tasks,
    ) -> Arc<Self> {
        let part_buffers = config.upload_buffer_bytes / PART_BYTES as usize;
        let counter = |name, help| metrics.counter(name, help, &[]);
        Arc::new(Self {
            env,
            tasks,
            cache: Cache::new(config.cache_bytes as u64),
            part_buffers: Arc::new(Semaphore::new(part_buffers.min(Semaphore::MAX_PERMITS))),
            downloads: Semaphore::new(MAX_CONCURRENT_DOWNLOADS),
            store,
            faults: Mutex::default(),
            damage: Mutex::default(),
            puts: Meter::new(metrics, "put"),
            gets: Meter::new(metrics, "get"),
            lists: Meter::new(metrics, "list"),
            deletes: Meter::new(metrics, "delete"),
            uploaded_bytes: counter("klamm_remote_uploaded_bytes_total", "Bytes put in the store."),
            downloaded_bytes: counter(
                "klamm_remote_downloaded_bytes_total",
                "Bytes read from the store.",
            ),
        })
    }

    pub(crate) async fn put(&self, key: &str, pieces: Vec<Bytes>) -> io::Result<()> {
        let bytes: usize = pieces.iter().map(Bytes::len).sum();
        self.puts.measure(CALL_TIMEOUT, self.store.put(key, pieces)).await?;
        self.uploaded_bytes.increment(bytes as u64);
        Ok(())
    }

    pub(crate) async fn get(&self, key: &str, range: Option<Range<u64>>) -> io::Result<Bytes> {
        let bytes = self.gets.measure(CALL_TIMEOUT, self.store.get(key, range)).await?;
        self.downloaded_bytes.increment(bytes.len() as u64);
        Ok(bytes)
    }

    /// The names in `folder`, sorted.
    pub(crate) async fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let mut names = self.lists.measure(LIST_TIMEOUT, self.store.list(folder)).await?;
        names.sort_unstable();
        Ok(names)
    }

    pub(crate) async fn delete(&self, keys: &[String]) -> io::Result<()> {
        for keys in keys.chunks(KEYS_PER_DELETION) {
            self.deletes.measure(CALL_TIMEOUT, self.store.delete(keys.to_vec())).await?;
        }
        Ok(())
    }

    /// Records how the latest attempt at `work` has ended. Only a change is logged.
    pub(crate) fn report(&self, work: Work, fault: Option<String>) {
        let mut faults = self.faults.lock();
        match fault {
            Some(cause) => {
                if !faults.contains_key(&work) {
                    tracing::warn!(
                        work = work.name(),
                        cause,
                        "tiered storage fails, and is retried"
                    );
                }
                faults.insert(work, (cause, Instant::now()));
            }
            None if faults.remove(&work).is_some() => {
                tracing::info!(work = work.name(), "tiered storage works again");
            }
            None => {}
        }
    }

    pub(crate) fn faults(&self) -> BTreeMap<Work, String> {
        let mut faults = self.faults.lock();
        faults.retain(|&work, (_, at)| work != Work::Read || at.elapsed() < READ_FAULT_LASTS);
        faults.iter().map(|(&work, (cause, _))| (work, cause.clone())).collect()
    }

    pub(super) fn report_damage(&self, object: ObjectId, position: u64, cause: &str) {
        if self.damage.lock().replace((object, position)).is_none_or(|(last, _)| last != object) {
            let key = object.key(position / PART_BYTES);
            tracing::error!(key, cause, "an object is damaged or missing, so it is not served");
        }
    }

    /// Forgets damage that a later read has not found.
    pub(super) fn report_intact(&self, object: ObjectId, range: &Range<u64>) {
        self.damage.lock().take_if(|(id, position)| *id == object && range.contains(position));
    }

    /// The object that a read last found damaged or missing, and the key of that part.
    pub(crate) fn damage(&self) -> Option<(ObjectId, String)> {
        self.damage.lock().map(|(object, position)| (object, object.key(position / PART_BYTES)))
    }
}
