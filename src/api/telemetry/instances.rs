//! What a broker remembers of the clients that ask for subscriptions: when each may call again, and
//! its latest push.
//!
//! Invariant: there are at most [`MAX_INSTANCES`], whose payloads take at most [`MAX_PAYLOAD_BYTES`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use imbl::OrdMap;
use kafka_protocol::ResponseError as Code;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::selection::Client;
use crate::base::types::ClientInstanceId;
use crate::config::{Overrides, Subscription};

/// Kafka's limit. Beyond it, the instance that would expire first is forgotten.
pub(super) const MAX_INSTANCES: usize = 16_384;
pub(super) const MAX_PAYLOAD_BYTES: usize = 32 << 20;
/// A client is remembered for three of its intervals, and for at least this long. Its last push is
/// also shown for this long after it has gone, so that a scrape sees it.
const MIN_LIFETIME: Duration = Duration::from_mins(1);
const MAX_CLIENT_ID_CHARS: usize = 200;

/// A client chooses its instance id. With the principal in the key, it cannot pose as another user's
/// client.
type Key = (ClientInstanceId, String);

/// The metrics of one push.
pub(crate) struct Report {
    pub(crate) instance_id: ClientInstanceId,
    pub(crate) client_id: String,
    pub(crate) principal: String,
    /// An encoded `MetricsData`. It is empty if there was no room for it.
    pub(crate) payload: Bytes,
    pub(crate) point_count: usize,
    received: Instant,
    /// Of the connection that it came on.
    closed: CancellationToken,
}

pub(crate) struct ClientInstances {
    table: Mutex<Table>,
    subscriptions: Mutex<Arc<Subscriptions>>,
    /// A decoded payload can be tens of times the size of its encoding, which the memory budget does
    /// not cover. So one push is decoded at a time.
    pub(super) decoding: Semaphore,
}

/// The subscriptions in the metadata, with their patterns compiled.
#[derive(Default)]
pub(super) struct Subscriptions {
    settings: OrdMap<String, Overrides>,
    /// Rises with each change.
    generation: u64,
    pub(super) parsed: Vec<Subscription>,
}

#[derive(Default)]
struct Table {
    instances: BTreeMap<Key, Instance>,
    by_expiry: BTreeSet<(Instant, Key)>,
    payload_bytes: usize,
}

struct Instance {
    expiry: Instant,
    generation: u64,
    pace: Pace,
    report: Option<Arc<Report>>,
}

/// Holds a client to one call in each interval.
#[derive(Default)]
pub(super) struct Pace {
    /// Of the connection that the first call came on.
    closed: CancellationToken,
    last_call: Option<Instant>,
    /// Clients add jitter to their first push, so it may come early.
    expects_first_push: bool,
    /// The last push was refused with an error that tells the client to ask again.
    pub(super) must_ask_again: bool,
    /// The client has said that its last push was its final one.
    is_terminating: bool,
}

impl Pace {
    pub(super) fn ask(&mut self, interval: Duration) -> Result<(), Code> {
        if self.is_due(interval) {
            self.last_call = Some(Instant::now());
            self.expects_first_push = true;
        } else if !self.must_ask_again {
            return Err(Code::ThrottlingQuotaExceeded);
        }
        self.must_ask_again = false;
        Ok(())
    }

    pub(super) fn push(&mut self, interval: Duration, is_final: bool) -> Result<(), Code> {
        self.must_ask_again = false;
        if std::mem::replace(&mut self.is_terminating, is_final) {
            return Err(Code::InvalidRequest);
        }
        if self.expects_first_push || self.is_due(interval) {
            self.last_call = Some(Instant::now());
            self.expects_first_push = false;
        } else if !is_final {
            return Err(Code::ThrottlingQuotaExceeded);
        }
        Ok(())
    }

    fn is_due(&self, interval: Duration) -> bool {
        self.last_call.is_none_or(|last| last.elapsed() >= interval)
    }
}

impl Default for ClientInstances {
    fn default() -> Self {
        let decoding = Semaphore::new(1);
        Self { table: Mutex::default(), subscriptions: Mutex::default(), decoding }
    }
}

impl ClientInstances {
    /// Parses `settings`, unless they are the same as at the last call.
    pub(super) fn subscriptions(&self, settings: &OrdMap<String, Overrides>) -> Arc<Subscriptions> {
        let mut current = self.subscriptions.lock();
        if current.settings != *settings {
            *current = Arc::new(Subscriptions {
                settings: settings.clone(),
                generation: current.generation + 1,
                // The controller has refused any that do not parse.
                parsed: settings.values().filter_map(|it| Subscription::new(it).ok()).collect(),
            });
        }
        current.clone()
    }

    /// Notes a call from `client`, and lets `decide` judge it by the client's earlier ones. Those
    /// no longer count once their connection has closed or a subscription has changed.
    pub(super) fn pace<T>(
        &self,
        client: &Client<'_>,
        subscriptions: &Subscriptions,
        interval: Duration,
        decide: impl FnOnce(&mut Pace) -> T,
    ) -> T {
        let key = key_of(client);
        let mut table = self.table.lock();
        let mut instance = Instance {
            expiry: Instant::now() + MIN_LIFETIME.max(3 * interval),
            generation: subscriptions.generation,
            pace: Pace { closed: client.closed.clone(), ..Pace::default() },
            report: None,
        };
        if let Some(earlier) = table.remove(&key)
            && earlier.generation == instance.generation
        {
            instance.report = earlier.report;
            if !earlier.pace.closed.is_cancelled() {
                instance.pace = earlier.pace;
            }
        }
        let decision = decide(&mut instance.pace);
        table.shrink_to(MAX_INSTANCES - 1);
        table.insert(key, instance);
        decision
    }

    /// Replaces the client's last push.
    pub(super) fn store(&self, client: &Client<'_>, payload: Bytes, point_count: usize) {
        let key = key_of(client);
        let mut table = self.table.lock();
        let Some(mut instance) = table.remove(&key) else { return };
        let has_room = table.payload_bytes + payload.len() <= MAX_PAYLOAD_BYTES;
        instance.report = Some(Arc::new(Report {
            instance_id: client.instance_id,
            client_id: client.client_id.chars().take(MAX_CLIENT_ID_CHARS).collect(),
            principal: client.principal.to_owned(),
            payload: if has_room { payload } else { Bytes::new() },
            point_count,
            received: Instant::now(),
            closed: client.closed.clone(),
        }));
        table.insert(key, instance);
    }

    /// The latest push of each client that still pushes to this broker.
    pub(crate) fn reports(&self) -> Vec<Arc<Report>> {
        let mut table = self.table.lock();
        table.shrink_to(MAX_INSTANCES);
        table.instances.values().filter_map(Instance::current_report).collect()
    }
}

fn key_of(client: &Client<'_>) -> Key {
    (client.instance_id, client.principal.to_owned())
}

impl Instance {
    fn current_report(&self) -> Option<Arc<Report>> {
        let report = self.report.as_ref()?;
        let has_gone = report.closed.is_cancelled() && report.received.elapsed() > MIN_LIFETIME;
        (!has_gone).then(|| report.clone())
    }

    fn payload_bytes(&self) -> usize {
        self.report.as_ref().map_or(0, |report| report.payload.len())
    }
}

impl Table {
    fn insert(&mut self, key: Key, instance: Instance) {
        self.payload_bytes += instance.payload_bytes();
        self.by_expiry.insert((instance.expiry, key.clone()));
        self.instances.insert(key, instance);
    }

    fn remove(&mut self, key: &Key) -> Option<Instance> {
        let (key, instance) = self.instances.remove_entry(key)?;
        self.by_expiry.remove(&(instance.expiry, key));
        self.payload_bytes -= instance.payload_bytes();
        Some(instance)
    }

    /// Forgets the instances that have expired, and then those that would expire next.
    fn shrink_to(&mut self, count: usize) {
        while let Some((expiry, key)) = self.by_expiry.first().cloned()
            && (expiry <= Instant::now() || self.instances.len() > count)
        {
            self.remove(&key);
        }
    }
}
