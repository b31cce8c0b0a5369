//! Limits how many connections there are and how fast they come: `max.connections`,
//! `max.connection.creation.rate` and `max.connections.per.ip`. A limit that was set at run time
//! replaces the static one for new connections, and closes none that is open.
//!
//! Invariant: a connection counts from before its first byte is read until its permit is dropped.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::base::env::Env;
use crate::cluster::access::Bucket;
use crate::config::{DynamicLimits, Limits, ListenerLimits};

/// A connection that waits at a limit notices within this time that the limit was raised.
const RECHECK_INTERVAL: Duration = Duration::from_millis(200);

/// The limits that apply to one listener: its own, and usually the broker's.
#[derive(Default)]
pub(crate) struct Admission {
    own: Arc<ConnectionLimit>,
    broker: Option<Arc<ConnectionLimit>>,
    per_ip: Option<Arc<PerIpLimit>>,
}

/// The limits that all listeners of a broker share.
pub(crate) struct SharedLimits {
    broker_limit: Arc<ConnectionLimit>,
    per_ip: Arc<PerIpLimit>,
}

/// A limit on the number and rate of connections. At this limit, further connections wait.
#[derive(Default)]
struct ConnectionLimit {
    at_start: ListenerLimits,
    open: AtomicUsize,
    closed: Notify,
    /// Made when a rate first applies.
    bucket: Mutex<Option<Bucket>>,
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
    counted_by: Vec<Arc<ConnectionLimit>>,
    address: Option<(Arc<PerIpLimit>, IpAddr)>,
}

impl ConnectionLimit {
    fn new(limits: ListenerLimits) -> Arc<Self> {
        Arc::new(Self { at_start: limits, ..Self::default() })
    }

    /// Waits until the limit allows a connection, and counts it.
    async fn acquire(self: &Arc<Self>, dynamic: impl Fn() -> ListenerLimits) -> Arc<Self> {
        if let Some(rate) = dynamic().new_per_second.or(self.at_start.new_per_second) {
            let rate = rate as f64;
            let wait = self.bucket.lock().get_or_insert(Bucket::FULL).take(
                1.0,
                rate,
                rate,
                Instant::now(),
            );
            if wait > Duration::ZERO {
                sleep(wait).await;
            }
        }
        loop {
            let limit = dynamic().connections.or(self.at_start.connections).unwrap_or(usize::MAX);
            let one_more = |open| (open < limit).then_some(open + 1);
            if self.open.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_ok() {
                return self.clone();
            }
            let _ = timeout(RECHECK_INTERVAL, self.closed.notified()).await;
        }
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
        let limit = limits.per_ip.unwrap_or(usize::MAX);
        let per_ip = Arc::new(PerIpLimit { limit, overrides, open: Mutex::default() });
        Ok(Self { broker_limit: ConnectionLimit::new(limits.broker), per_ip })
    }

    /// A listener that `is_protected`, such as the inter-broker listener, is exempt from the
    /// broker's limit, so that clients on other listeners cannot lock brokers out.
    pub(crate) fn admission(&self, own: ListenerLimits, is_protected: bool) -> Admission {
        Admission {
            own: ConnectionLimit::new(own),
            broker: (!is_protected).then(|| self.broker_limit.clone()),
            per_ip: Some(self.per_ip.clone()),
        }
    }
}

impl Admission {
    pub(crate) fn new(own: ListenerLimits) -> Self {
        Self { own: ConnectionLimit::new(own), ..Self::default() }
    }

    /// Waits until every limit allows a connection. `None` if `ip` has too many already.
    pub(super) async fn admit(
        &self,
        ip: IpAddr,
        dynamic: impl Fn() -> DynamicLimits,
    ) -> Option<ConnectionPermit> {
        let mut permit = ConnectionPermit { counted_by: Vec::new(), address: None };
        if let Some(per_ip) = &self.per_ip {
            let DynamicLimits { per_ip: limit, per_address, .. } = dynamic();
            let for_address = per_address.as_ref().unwrap_or(&per_ip.overrides).get(&ip).copied();
            let mut open = per_ip.open.lock();
            if *open.get(&ip).unwrap_or(&0) >= for_address.or(limit).unwrap_or(per_ip.limit) {
                return None;
            }
            *open.entry(ip).or_default() += 1;
            permit.address = Some((per_ip.clone(), ip));
        }
        permit.counted_by.push(self.own.acquire(|| dynamic().listener).await);
        if let Some(broker) = &self.broker {
            permit.counted_by.push(broker.acquire(|| dynamic().broker).await);
        }
        Some(permit)
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        for limit in &self.counted_by {
            limit.open.fetch_sub(1, Ordering::Relaxed);
            limit.closed.notify_one();
        }
        let Some((per_ip, ip)) = &self.address else { return };
        let mut open = per_ip.open.lock();
        if let Some(count @ 2..) = open.remove(ip) {
            open.insert(*ip, count - 1);
        }
    }
}
