//! Serves Fetch requests, from consumers and from other brokers.
//!
//! `session` turns a request into the full list of partitions to read. The fetch then goes in
//! passes, in [`FetchService::fetch`]:
//!
//! 1. `plan` checks each partition, and decides how far the sender may read it. This is also where
//!    a follower's fetch offset raises the high watermark.
//! 2. `read` reads the partitions in turn, within the request's byte limits.
//! 3. With less than `fetch.min.bytes`, `wait` waits for the logs to grow, and another pass begins.
//!    This takes the place of Kafka's purgatory.

mod cleanup_fields;
mod plan;
mod read;
mod session;
mod types;
mod wait;

use std::sync::Arc;

use tokio::time::Instant;

use super::replica::PartitionError;
use super::throttle::Throttles;
use super::view::{Views, wait_for_version};
use crate::config::{Config, ThrottleSide};
use crate::protocol::wire::{Lease, Pool};
pub(crate) use cleanup_fields::{cleanup_fields, read_cleanup_offsets};
use plan::ReadPlan;
use read::FirstBatchTooLarge;
pub(crate) use session::{FetchSessions, SessionError, SessionRequest};
pub(crate) use types::{
    FetchLimits, FetchOrigin, FetchRedirect, FetchResult, Fetched, PartitionFetch,
};

pub(super) struct FetchService {
    config: Arc<Config>,
    views: Views,
    /// For what this broker sends as a leader.
    throttles: Throttles,
}

impl FetchService {
    pub(super) fn new(config: Arc<Config>, views: Views) -> Self {
        let throttles = Throttles::new(ThrottleSide::Leader, config.clone());
        Self { config, views, throttles }
    }

    /// Returns a result for each of `fetches`, in order, and the lease from `pool` that accounts
    /// for the memory of their records.
    pub(super) async fn fetch(
        &self,
        origin: &FetchOrigin,
        fetches: &[PartitionFetch],
        limits: FetchLimits,
        pool: &Pool,
    ) -> (Vec<FetchResult>, Lease) {
        let is_follower = matches!(origin, FetchOrigin::Follower { .. });
        let mut deadline = limits.deadline;
        let mut has_timed_out = false;
        let mut lease_for_large_batch = None;
        loop {
            let view = self.views.borrow().clone();
            let plans: Vec<_> =
                fetches.iter().map(|fetch| self.plan(&view, origin, fetch)).collect();
            let mut lease = match lease_for_large_batch.take() {
                Some(lease) => lease,
                None => pool.take_available(limits.max_bytes),
            };
            let read = read::read_all(&view, origin.isolation(), &plans, fetches, limits, &lease);
            let results = match read.await {
                Ok(results) => results,
                Err(FirstBatchTooLarge { bytes }) => {
                    // Fetches that hold memory while they wait for more could deadlock.
                    drop(lease);
                    drop(plans);
                    drop(view);
                    lease_for_large_batch = Some(pool.take(bytes).await);
                    continue;
                }
            };
            let bytes: usize = results.iter().flatten().map(|fetched| fetched.chunk.bytes).sum();
            lease.shrink_to(bytes);

            let is_complete = bytes >= limits.min_bytes || must_reply_now(&results, is_follower);
            if is_complete || has_timed_out || Instant::now() >= deadline {
                record_traffic(&plans, &results, is_follower);
                return (results, lease);
            }
            if is_follower && has_new_offsets(fetches, &results) {
                wait::reply_soon(&mut deadline);
            }
            let has_errors = results.iter().any(Result::is_err);
            drop(results);
            drop(lease);

            let missing_bytes = limits.min_bytes - bytes;
            tokio::select! {
                biased;
                wakeup = wait::for_more_data(&plans, missing_bytes, is_follower, &mut deadline) => {
                    has_timed_out = wakeup == wait::Wakeup::Deadline;
                }
                // New metadata may end an error, for example by making this broker the leader.
                Some(_) = wait_for_version(&self.views, view.image.version + 1), if has_errors => {}
            }
        }
    }
}

/// Whether the reply should go out although it has less than `fetch.min.bytes`.
fn must_reply_now(results: &[FetchResult], is_follower: bool) -> bool {
    let is_full_or_redirected =
        |fetched: &Fetched| fetched.chunk.is_full || fetched.redirect.is_some();
    if results.iter().flatten().any(is_full_or_redirected) {
        return true;
    }
    // A follower waits despite errors, since most last only until its metadata and ours agree.
    if is_follower {
        return false;
    }
    // As in Kafka, a consumer waits for the partitions that it can read, even if others are unknown
    // or forbidden. It hears of any other error at once.
    let is_urgent = |result: &FetchResult| match result {
        Ok(_) => false,
        Err(PartitionError::Unknown | PartitionError::UnknownTopicId) => false,
        Err(PartitionError::Forbidden) => false,
        Err(_) => true,
    };
    results.iter().any(is_urgent) || results.iter().all(Result::is_err)
}

/// Whether a partition's high watermark or cleanup offsets differ from what its session last sent.
fn has_new_offsets(fetches: &[PartitionFetch], results: &[FetchResult]) -> bool {
    fetches.iter().zip(results).any(|(fetch, result)| match (fetch.last_sent, result) {
        (Some(last_sent), Ok(fetched)) => (fetched.high_watermark, fetched.cleanup) != last_sent,
        _ => false,
    })
}

fn record_traffic(
    plans: &[Result<ReadPlan<'_>, PartitionError>],
    results: &[FetchResult],
    is_follower: bool,
) {
    for (plan, result) in plans.iter().zip(results) {
        if let (Ok(plan), Ok(fetched)) = (plan, result) {
            plan.partition.traffic.record_fetch(&fetched.chunk, is_follower);
        }
    }
}
