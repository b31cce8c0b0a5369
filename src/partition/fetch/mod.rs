//! Serves Fetch requests, from consumers and from other brokers.
//!
//! `session` applies a request to its fetch session, which knows the partitions that may have
//! something to send. The fetch then goes over those in passes, in [`FetchService::fetch`]:
//!
//! 1. `plan` checks each partition, and decides how far the sender may read it. This is also where
//!    a follower's fetch offset raises the high watermark.
//! 2. `read` reads the partitions, within the request's byte limits.
//! 3. `pass` decides from the results whether to reply, and which partitions have become idle.
//! 4. With less than `fetch.min.bytes`, `wait` waits for the logs to grow, through the session's
//!    `log_watch`es, and another pass begins. This takes the place of Kafka's purgatory.

mod cleanup_fields;
mod log_watch;
mod pass;
mod plan;
mod read;
mod session;
mod types;
mod wait;

use std::sync::Arc;

use futures_util::future::OptionFuture;
use tokio::time::Instant;

use super::throttle::Throttles;
use super::view::{Views, wait_for_version};
use crate::cluster::metadata::Image;
use crate::config::{Config, ThrottleSide};
use crate::protocol::wire::{Lease, Pool};
use crate::storage::remote::Download;
pub(crate) use cleanup_fields::{cleanup_fields, read_cleanup_offsets};
use pass::Pass;
use read::FirstBatchTooLarge;
pub(crate) use session::{FetchContext, FetchSessions, SessionError, SessionRequest};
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

    /// Returns the partitions that belong in the reply, and the lease from `pool` that accounts for
    /// the memory of their records. `authorize` sets the error of each partition that the sender
    /// may not read.
    pub(super) async fn fetch(
        &self,
        mut context: FetchContext,
        authorize: impl Fn(&Image, &mut [PartitionFetch]),
        limits: FetchLimits,
        pool: &Pool,
    ) -> (Vec<(PartitionFetch, FetchResult)>, Lease) {
        let origin = context.origin.clone();
        let mut deadline = limits.deadline;
        let mut has_timed_out = false;
        let mut lease_for_large_batch = None;
        loop {
            let view = self.views.borrow().clone();
            let mut fetches = context.partitions.ready(view.image.version);
            authorize(&view.image, &mut fetches);
            let plans: Vec<_> =
                fetches.iter().map(|fetch| self.plan(&view, &origin, fetch)).collect();
            let mut lease = match lease_for_large_batch.take() {
                Some(lease) => lease,
                None => pool.take_available(limits.max_bytes),
            };
            let read = read::read_all(&view, origin.isolation(), &plans, &fetches, limits, &lease);
            let mut pass = match read.await {
                Ok(results) => Pass { fetches, plans, results },
                Err(FirstBatchTooLarge { bytes }) => {
                    // Fetches that hold memory while they wait for more could deadlock.
                    drop(lease);
                    drop(plans);
                    drop(view);
                    lease_for_large_batch = Some(pool.take(bytes).await);
                    continue;
                }
            };
            let bytes = pass.bytes();
            lease.shrink_to(bytes);

            let is_complete = bytes >= limits.min_bytes || pass.must_reply_now(&context);
            if is_complete || has_timed_out || Instant::now() >= deadline {
                return (pass.into_reply(&mut context), lease);
            }
            if origin.is_follower() && pass.has_new_offsets() {
                wait::reply_soon(&mut deadline);
            }
            let has_errors = pass.has_errors();
            let is_behind_open_transaction = pass.is_behind_open_transaction();
            let download = OptionFuture::from(pass.take_download().map(Download::progress));
            pass.prepare_to_wait(&mut context);
            drop(lease);

            let more_data = wait::for_more_data(
                &mut context.partitions,
                limits.min_bytes - bytes,
                is_behind_open_transaction,
                &mut deadline,
            );
            tokio::select! {
                biased;
                wakeup = more_data => has_timed_out = wakeup == wait::Wakeup::Deadline,
                Some(()) = download => {}
                // New metadata may end an error, for example by making this broker the leader.
                Some(_) = wait_for_version(&self.views, view.image.version + 1), if has_errors => {}
            }
        }
    }
}
