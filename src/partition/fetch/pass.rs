//! What one pass over a fetch's partitions has found, and what follows from that: a reply, or a
//! wait.

use super::plan::ReadPlan;
use super::session::FetchContext;
use super::types::{FetchResult, Fetched, PartitionFetch};
use crate::partition::replica::PartitionError;
use crate::storage::remote::Download;

/// The three lists are in the same order.
pub(super) struct Pass<'a> {
    pub(super) fetches: Vec<PartitionFetch>,
    pub(super) plans: Vec<Result<ReadPlan<'a>, PartitionError>>,
    pub(super) results: Vec<FetchResult>,
}

impl Pass<'_> {
    pub(super) fn bytes(&self) -> usize {
        self.results.iter().flatten().map(|fetched| fetched.chunk.bytes).sum()
    }

    pub(super) fn has_errors(&self) -> bool {
        self.results.iter().any(Result::is_err)
    }

    /// The wait for records from the bucket. The first that was begun sees every later change.
    pub(super) fn take_download(&mut self) -> Option<Download> {
        self.results.iter_mut().flatten().find_map(|fetched| fetched.download.take())
    }

    pub(super) fn is_behind_open_transaction(&self) -> bool {
        self.plans.iter().flatten().any(ReadPlan::is_behind_open_transaction)
    }

    /// Whether offsets that the session has sent have changed since.
    pub(super) fn has_new_offsets(&self) -> bool {
        self.fetches.iter().zip(&self.results).any(|(fetch, result)| match result {
            Ok(fetched) => fetch.last_sent.is_some() && fetch.has_new_offsets(fetched),
            Err(_) => false,
        })
    }

    /// Whether the reply should go out although it has less than `fetch.min.bytes`.
    pub(super) fn must_reply_now(&self, context: &FetchContext) -> bool {
        let is_full_or_redirected =
            |fetched: &Fetched| fetched.chunk.is_full || fetched.redirect.is_some();
        if self.results.iter().flatten().any(is_full_or_redirected) {
            return true;
        }
        // A follower waits despite errors, since most last only until its metadata and ours agree.
        if context.origin.is_follower() {
            return false;
        }
        // As in Kafka, a consumer waits for the partitions that it can read, even if others are
        // unknown or forbidden. It hears of any other error at once.
        let is_urgent = |result: &FetchResult| match result {
            Ok(_) => false,
            Err(PartitionError::Unknown | PartitionError::UnknownTopicId) => false,
            Err(PartitionError::Forbidden) => false,
            Err(_) => true,
        };
        let can_read_any = context.partitions.has_idle() || self.results.iter().any(Result::is_ok);
        self.results.iter().any(is_urgent) || !can_read_any
    }

    /// Drops the records, and has the session watch the log of each partition.
    pub(super) fn prepare_to_wait(self, context: &mut FetchContext) {
        let FetchContext { origin, partitions, .. } = context;
        for ((fetch, plan), result) in self.fetches.iter().zip(&self.plans).zip(&self.results) {
            let Ok(plan) = plan else { continue };
            if plan.is_caught_up(fetch) && !fetch.is_news(result) {
                partitions.make_idle(fetch.key(), || plan.watch(origin));
            } else {
                partitions.watch(fetch.key(), || plan.watch(origin));
            }
        }
    }

    /// The partitions that tell the client something new. The session notes them as sent.
    pub(super) fn into_reply(
        self,
        context: &mut FetchContext,
    ) -> Vec<(PartitionFetch, FetchResult)> {
        let mut reply = Vec::new();
        for ((fetch, plan), result) in self.fetches.into_iter().zip(self.plans).zip(self.results) {
            if context.has_session() {
                context.partitions.note_reply(fetch.key(), &result);
            }
            if let (Ok(plan), Ok(fetched)) = (&plan, &result) {
                plan.partition.record_fetch(&fetched.chunk, context.origin.is_follower());
                // New offsets go out with this reply, so unlike before a wait, they keep no
                // partition ready.
                let is_done = plan.is_caught_up(&fetch) && !fetch.is_cleanup_behind(fetched);
                if is_done && context.has_session() {
                    context.partitions.make_idle(fetch.key(), || plan.watch(&context.origin));
                }
            }
            if fetch.is_news(&result) {
                reply.push((fetch, result));
            }
        }
        reply
    }
}
