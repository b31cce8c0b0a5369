//! Limits how many connections there are and how fast they come: `max.connections`,
//! `max.connection.creation.rate` and `max.connections.per.ip`.
//!
//! Invariant: a connection counts from before its first byte is read until its permit is dropped.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

use crate::base::env::Env;
use crate::cluster::access::Bucket;
use crate::config::{Limits, ListenerLimits};

/// The limits that apply to one listener: its own, and usually the broker's.
#[derive(Default)]
pub(crate) struct Admission {
    limits: Vec<Arc<ConnectionLimit>>,
    per_ip: Option<Arc<PerIpLimit>>,
}

/// The limits that all listeners of a broker share.
pub(crate) struct SharedLimits {
    broker_limit: Arc<ConnectionLimit>,
    per_ip: Option<Arc<PerIpLimit>>,
}

/// A limit on the number and rate of connections. At this limit, further connections wait.
struct ConnectionLimit {
    slots: Option<Arc<Semaphore>>,
    rate: Option<(f64, Mutex<Bucket>)>,
}

/// The limit on connections from one IP address. At this limit, further connections are closed.
struct PerIpLimit {
    limit: usize,
    overrides: HashMap<IpAddr, usize>,
    /// The number of open connections, for each address that has any.
    open: Mutex<HashMap<IpAddr, usize>>,
}

/// Counts one connection against its limits, until it is dropped.
pub(super) struct ConnectionPermit {
    _slots: Vec<OwnedSemaphorePermit>,
    address: Option<(Arc<PerIpLimit>, IpAddr)>,
}

impl ConnectionLimit {
    fn new(limits: ListenerLimits) -> Arc<Self> {
        Arc::new(Self {
            slots: limits.connections.map(|count| Arc::new(Semaphore::new(count))),
            rate: limits.new_per_second.map(|rate| (rate as f64, Mutex::new(Bucket::FULL))),
        })
    }

    /// Waits until the limit allows a connection. `None` if their number is not limited.
    async fn acquire(&self) -> Option<OwnedSemaphorePermit> {
        if let Some((rate, bucket)) = &self.rate {
            let wait = bucket.lock().take(1.0, *rate, *rate, Instant::now());
            if wait > Duration::ZERO {
                sleep(wait).await;
            }
        }
        self.slots.clone()?.acquire_owned().await.ok()
    }
}

impl SharedLimits {
    pub(crate) async fn new(env: &Env, limits: &Limits) -> anyhow::Result<Self> {
        let mut overrides = HashMap::new();
        for (host, count) in &limits.per_host {
            let target = (host.clone(), 0);
            let found =
                env.side_job(move || target.to_socket_addrs()).await.with_context(|| {
                    format!("bad setting max.connections.per.ip.overrides: cannot resolve {host:?}")
                })?;
            overrides.extend(found.map(|address| (address.ip().to_canonical(), *count)));
        }
        let per_ip = (limits.per_ip.is_some() || !overrides.is_empty()).then(|| {
            let limit = limits.per_ip.unwrap_or(usize::MAX);
            Arc::new(PerIpLimit { limit, overrides, open: Mutex::default() })
        });
        Ok(Self { broker_limit: ConnectionLimit::new(limits.broker), per_ip })
    }

    /// A listener that `is_protected`, such as the inter-broker listener, is exempt from the
    /// broker's limit, so that clients on other listeners cannot lock brokers out.
    pub(crate) fn admission(&self, own: ListenerLimits, is_protected: bool) -> Admission {
        let mut admission = Admission::new(own);
        if !is_protected {
            admission.limits.push(self.broker_limit.clone());
        }
        Admission { per_ip: self.per_ip.clone(), ..admission }
    }
}

impl Admission {
    pub(crate) fn new(own: ListenerLimits) -> Self {
        Self { limits: vec![ConnectionLimit::new(own)], per_ip: None }
    }

    /// Waits until every limit allows a connection. `None` if `ip` has too many already.
    pub(super) async fn admit(&self, ip: IpAddr) -> Option<ConnectionPermit> {
        let mut permit = ConnectionPermit { _slots: Vec::new(), address: None };
        if let Some(per_ip) = &self.per_ip {
            let mut open = per_ip.open.lock();
            if open.get(&ip).unwrap_or(&0) >= per_ip.overrides.get(&ip).unwrap_or(&per_ip.limit) {
                return None;
            }
            *open.entry(ip).or_default() += 1;
            permit.address = Some((per_ip.clone(), ip));
        }
        for limit in &self.limits {
            permit._slots.extend(limit.acquire().await);
        }
        Some(permit)
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        let Some((per_ip, ip)) = &self.address else { return };
        let mut open = per_ip.open.lock();
        if let Some(count @ 2..) = open.remove(ip) {
            open.insert(*ip, count - 1);
        }
    }
}
