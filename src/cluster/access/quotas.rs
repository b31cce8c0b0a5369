//! Finds the quota that applies to a caller, and measures the use of it on this node.
//!
//! Invariant: what is used beyond a quota is owed, and is paid back by waiting. So the rate over
//! time is the quota's, however many lasting connections share it.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Bucket;
use crate::cluster::metadata::{Entity, Image, Rate, Who};

/// Beyond this many, newcomers share one bucket for each kind of quota.
const MAX_BUCKETS: usize = 100_000;
const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// How much of its rate a quiet client saves up.
const BURST: Duration = Duration::from_millis(500);
/// As in Kafka, so that a throttled client's heartbeats still arrive in time.
const LONGEST_WAIT_FOR_TIME: Duration = Duration::from_secs(1);
const LONGEST_DEBT_OF_TIME: Duration = Duration::from_secs(11);

pub(crate) struct Quotas {
    mutation_burst: Duration,
    buckets: Mutex<Buckets>,
}

#[derive(Default)]
struct Buckets {
    /// By a keyed hash of who shares the bucket, since a client id can be long.
    by_key: HashMap<u64, Arc<Mutex<Bucket>>>,
    swept: Option<Instant>,
}

/// One quota, and the use of it.
#[derive(Clone)]
pub(crate) struct Meter {
    rate: Rate,
    /// Bytes, seconds of a thread, partitions or connections.
    per_second: f64,
    capacity: f64,
    bucket: Arc<Mutex<Bucket>>,
}

impl Quotas {
    pub(crate) fn new(mutation_burst: Duration) -> Self {
        Self { mutation_burst, buckets: Mutex::default() }
    }

    /// The most specific entity with this rate decides, in Kafka's order.
    pub(crate) fn of_client(
        &self,
        image: &Image,
        rate: Rate,
        user: &str,
        client: &str,
    ) -> Option<Meter> {
        let choices = |name: &str| [Some(Who::Named(name.to_owned())), Some(Who::Default), None];
        let mut entities = choices(user).into_iter().flat_map(|user| {
            choices(client).map(|client| Entity { user: user.clone(), client, ip: None })
        });
        entities.find_map(|entity| {
            let limit = *image.security.quotas.get(&entity)?.get(&rate)?;
            // A default gives each name a bucket. A part that the entity lacks is shared.
            let sharers = (entity.user.map(|_| user), entity.client.map(|_| client));
            Some(self.meter(rate, limit, sharers))
        })
    }

    pub(crate) fn of_address(&self, image: &Image, address: IpAddr) -> Option<Meter> {
        if image.security.quotas.is_empty() {
            return None;
        }
        let address = address.to_string();
        let limit = [Who::Named(address.clone()), Who::Default].into_iter().find_map(|who| {
            let entity = Entity { ip: Some(who), ..Entity::default() };
            image.security.quotas.get(&entity)?.get(&Rate::Connections)
        });
        Some(self.meter(Rate::Connections, *limit?, (Some(&address), None)))
    }

    fn meter(&self, rate: Rate, limit: f64, sharers: (Option<&str>, Option<&str>)) -> Meter {
        let (per_second, burst) = match rate {
            Rate::Produce | Rate::Fetch => (limit, BURST),
            Rate::RequestTime => (limit / 100.0, BURST),
            Rate::Mutations => (limit, self.mutation_burst),
            Rate::Connections => (limit, Duration::from_secs(1)),
        };
        let (mut buckets, now) = (self.buckets.lock(), Instant::now());
        if buckets.swept.is_none_or(|swept| now > swept + SWEEP_EVERY) {
            buckets.swept = Some(now);
            buckets
                .by_key
                .retain(|_, it| Arc::strong_count(it) > 1 || it.lock().missing(now) > 0.0);
        }
        let by_key = &mut buckets.by_key;
        let mut key = by_key.hasher().hash_one((rate, sharers));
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
        if self.rate != Rate::RequestTime {
            return wait;
        }
        bucket.limit_debt(self.per_second * LONGEST_DEBT_OF_TIME.as_secs_f64());
        wait.min(LONGEST_WAIT_FOR_TIME)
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
