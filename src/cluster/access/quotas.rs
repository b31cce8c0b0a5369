//! Finds the quota that applies to a client, and measures its use on this node.
//!
//! Invariant: use beyond a quota is a debt, which the client pays off by being throttled. So the
//! long-run rate is the quota's, however many long-lived connections draw on it.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Bucket;
use crate::cluster::metadata::{Image, QuotaEntity, QuotaType, Who};

/// Beyond this many buckets, all new clients use one common bucket for each kind of quota.
const MAX_BUCKETS: usize = 100_000;
/// How often buckets that are full and unused are dropped.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// An idle client saves up this much time's worth of its quota.
const BURST: Duration = Duration::from_millis(500);
/// As in Kafka, `request_percentage` throttles for at most this long, so that a client's heartbeats
/// still arrive in time.
const MAX_REQUEST_TIME_THROTTLE: Duration = Duration::from_secs(1);
/// With that cap a debt could grow without end, so anything beyond this is forgiven.
const MAX_REQUEST_TIME_DEBT: Duration = Duration::from_secs(11);

pub(crate) struct Quotas {
    mutation_burst: Duration,
    buckets: Mutex<Buckets>,
}

#[derive(Default)]
struct Buckets {
    /// The key is a keyed hash of the kind of quota and the bucket's owner, since a client id can
    /// be long.
    by_key: HashMap<u64, Arc<Mutex<Bucket>>>,
    swept_at: Option<Instant>,
}

/// One quota, with the bucket that measures its use.
#[derive(Clone)]
pub(crate) struct Meter {
    rate: QuotaType,
    /// The limit, in bytes, seconds of a thread's time, partitions or connections.
    per_second: f64,
    capacity: f64,
    bucket: Arc<Mutex<Bucket>>,
}

impl Quotas {
    pub(crate) fn new(mutation_burst: Duration) -> Self {
        Self { mutation_burst, buckets: Mutex::default() }
    }

    /// The quota of the most specific entity that has one for this rate, in Kafka's order of
    /// precedence.
    pub(crate) fn of_client(
        &self,
        image: &Image,
        rate: QuotaType,
        user: &str,
        client: &str,
    ) -> Option<Meter> {
        let choices = |name: &str| [Some(Who::Named(name.to_owned())), Some(Who::Default), None];
        let mut entities = choices(user).into_iter().flat_map(|user| {
            choices(client).map(|client| QuotaEntity { user: user.clone(), client, ip: None })
        });
        entities.find_map(|entity| {
            let limit = *image.security.quotas.get(&entity)?.get(&rate)?;
            // Under a default entity, each name has a bucket of its own. If the entity has no user
            // part, all users draw on one bucket, and likewise for client ids.
            let owner = (entity.user.map(|_| user), entity.client.map(|_| client));
            Some(self.meter(rate, limit, owner))
        })
    }

    pub(crate) fn of_address(&self, image: &Image, address: IpAddr) -> Option<Meter> {
        if image.security.quotas.is_empty() {
            return None;
        }
        let address = address.to_string();
        let limit = [Who::Named(address.clone()), Who::Default].into_iter().find_map(|who| {
            let entity = QuotaEntity { ip: Some(who), ..QuotaEntity::default() };
            image.security.quotas.get(&entity)?.get(&QuotaType::Connections)
        });
        Some(self.meter(QuotaType::Connections, *limit?, (Some(&address), None)))
    }

    fn meter(&self, rate: QuotaType, limit: f64, owner: (Option<&str>, Option<&str>)) -> Meter {
        let (per_second, burst) = match rate {
            QuotaType::Produce | QuotaType::Fetch => (limit, BURST),
            QuotaType::RequestTime => (limit / 100.0, BURST),
            QuotaType::Mutations => (limit, self.mutation_burst),
            QuotaType::Connections => (limit, Duration::from_secs(1)),
        };
        let mut buckets = self.buckets.lock();
        let now = Instant::now();
        if buckets.swept_at.is_none_or(|swept_at| now > swept_at + SWEEP_INTERVAL) {
            buckets.swept_at = Some(now);
            buckets
                .by_key
                .retain(|_, it| Arc::strong_count(it) > 1 || it.lock().missing(now) > 0.0);
        }
        let by_key = &mut buckets.by_key;
        let mut key = by_key.hasher().hash_one((rate, owner));
        if by_key.len() >= MAX_BUCKETS && !by_key.contains_key(&key) {
            key = rate as u64;
        }
        let bucket =
            by_key.entry(key).or_insert_with(|| Arc::new(Mutex::new(Bucket::FULL))).clone();
        Meter { rate, per_second, capacity: per_second * burst.as_secs_f64(), bucket }
    }
}

impl Meter {
    /// Records a use, and returns how long the caller must now wait.
    pub(crate) fn charge(&self, amount: f64) -> Duration {
        let mut bucket = self.bucket.lock();
        let wait = bucket.take(amount, self.per_second, self.capacity, Instant::now());
        if self.rate != QuotaType::RequestTime {
            return wait;
        }
        bucket.limit_debt(self.per_second * MAX_REQUEST_TIME_DEBT.as_secs_f64());
        wait.min(MAX_REQUEST_TIME_THROTTLE)
    }

    /// How long the caller must wait for what it has used so far.
    pub(crate) fn debt(&self) -> Duration {
        self.charge(0.0)
    }

    /// What may be used at once without a wait.
    pub(crate) fn capacity(&self) -> f64 {
        self.capacity
    }
}
