//! Limits how many connections there are, and how fast they come.
//!
//! Invariant: a connection counts from before its first byte is read until its ticket is dropped.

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

/// What one listener admits.
#[derive(Default)]
pub(crate) struct Admission {
    gates: Vec<Arc<Gate>>,
    addresses: Option<Arc<Addresses>>,
}

/// What the listeners of a broker share.
pub(crate) struct SharedLimits {
    gate: Arc<Gate>,
    addresses: Option<Arc<Addresses>>,
}

/// A limit at which further connections wait.
struct Gate {
    places: Option<Arc<Semaphore>>,
    rate: Option<(f64, Mutex<Bucket>)>,
}

/// A limit at which further connections are closed.
struct Addresses {
    limit: usize,
    overrides: HashMap<IpAddr, usize>,
    /// Only addresses with a connection are here.
    open: Mutex<HashMap<IpAddr, usize>>,
}

pub(super) struct Ticket {
    _places: Vec<OwnedSemaphorePermit>,
    address: Option<(Arc<Addresses>, IpAddr)>,
}

impl Gate {
    fn new(limits: ListenerLimits) -> Arc<Self> {
        Arc::new(Self {
            places: limits.connections.map(|count| Arc::new(Semaphore::new(count))),
            rate: limits.new_per_second.map(|rate| (rate as f64, Mutex::new(Bucket::FULL))),
        })
    }

    async fn pass(&self) -> Option<OwnedSemaphorePermit> {
        let take = |(rate, bucket): &(f64, Mutex<Bucket>)| {
            bucket.lock().take(1.0, *rate, *rate, Instant::now())
        };
        if let Some(wait) = self.rate.as_ref().map(take).filter(|&wait| wait > Duration::ZERO) {
            sleep(wait).await;
        }
        self.places.clone()?.acquire_owned().await.ok()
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
        let addresses = (limits.per_ip.is_some() || !overrides.is_empty()).then(|| {
            let limit = limits.per_ip.unwrap_or(usize::MAX);
            Arc::new(Addresses { limit, overrides, open: Mutex::default() })
        });
        Ok(Self { gate: Gate::new(limits.broker), addresses })
    }

    /// On a listener that `is_protected`, clients of other listeners cannot crowd anyone out.
    pub(crate) fn admission(&self, own: ListenerLimits, is_protected: bool) -> Admission {
        let mut admission = Admission::new(own);
        admission.gates.extend((!is_protected).then(|| self.gate.clone()));
        Admission { addresses: self.addresses.clone(), ..admission }
    }
}

impl Admission {
    pub(crate) fn new(own: ListenerLimits) -> Self {
        Self { gates: vec![Gate::new(own)], addresses: None }
    }

    /// Waits for a place. `None` if the address has too many connections.
    pub(super) async fn admit(&self, ip: IpAddr) -> Option<Ticket> {
        let mut ticket = Ticket { _places: Vec::new(), address: None };
        if let Some(addresses) = &self.addresses {
            let mut open = addresses.open.lock();
            if open.get(&ip).unwrap_or(&0)
                >= addresses.overrides.get(&ip).unwrap_or(&addresses.limit)
            {
                return None;
            }
            *open.entry(ip).or_default() += 1;
            ticket.address = Some((addresses.clone(), ip));
        }
        for gate in &self.gates {
            ticket._places.extend(gate.pass().await);
        }
        Some(ticket)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let Some((addresses, ip)) = &self.address else { return };
        let mut open = addresses.open.lock();
        if let Some(count @ 2..) = open.remove(ip) {
            open.insert(*ip, count - 1);
        }
    }
}
