//! Incremental fetch sessions (KIP-227), on the side of the broker that serves them. A client sends
//! only the partitions whose position has changed, and hears only of those that have news.

mod cache;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use super::types::{FetchResult, PartitionFetch};
use crate::base::env::Env;
use crate::base::types::BrokerId;
use crate::partition::view::TopicRef;
use cache::{CachedSession, SessionCache, SessionPartitions, Usage};

/// The session id of a fetch without a session.
const NO_SESSION: i32 = 0;
/// The session epoch of a full fetch that opens a new session.
const INITIAL_EPOCH: i32 = 0;
/// The session epoch of a full fetch that closes its session, or uses none.
const FINAL_EPOCH: i32 = -1;

/// The part of a Fetch request that concerns its session.
pub(crate) struct SessionRequest {
    pub(crate) id: i32,
    pub(crate) epoch: i32,
    /// The sender, if it is a registered broker.
    pub(crate) follower: Option<BrokerId>,
    pub(crate) uses_topic_ids: bool,
    /// The partitions to add to the session, or to update in it.
    pub(crate) partitions: Vec<PartitionFetch>,
    /// The partitions to remove from the session.
    pub(crate) forgotten: Vec<(TopicRef, i32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum SessionError {
    #[error("there is no such fetch session")]
    NotFound,
    #[error("the fetch session expects another epoch")]
    WrongEpoch,
    #[error("the fetch session mixes topic names and ids")]
    MixedAddressing,
}

/// All fetch sessions of this broker.
pub(crate) struct FetchSessions {
    env: Env,
    max_sessions: usize,
    /// Only a fetch that opens, closes or resizes a session takes the write lock.
    cache: RwLock<SessionCache>,
}

/// One fetch: all partitions to read, and the session that must learn what the reply holds.
pub(crate) struct FetchContext {
    /// The session id for the reply. It is 0 if there is no session.
    pub(crate) session_id: i32,
    pub(crate) partitions: Vec<PartitionFetch>,
    session: Option<Arc<Mutex<SessionPartitions>>>,
}

impl FetchSessions {
    pub(crate) fn new(env: Env, max_sessions: usize) -> Self {
        Self { env, max_sessions, cache: RwLock::default() }
    }

    /// Applies a request to its session, and returns the full list of partitions to read.
    pub(crate) fn begin(&self, mut request: SessionRequest) -> Result<FetchContext, SessionError> {
        let (partitions, old_weight) = if request.is_full() {
            (Arc::default(), 0)
        } else {
            let cache = self.cache.read();
            let session = cache.advance(&request)?;
            (session.partitions.clone(), session.weight)
        };
        let fetches = request.apply_to(&mut partitions.lock());

        if request.id == NO_SESSION && request.epoch == FINAL_EPOCH {
            return Ok(FetchContext::without_session(fetches));
        }
        let weight = fetches.iter().map(cache::weight).sum();
        let session_id = if weight == old_weight && weight > 0 {
            Some(request.id)
        } else {
            self.update_cache(&request, &partitions, weight)
        };
        Ok(match session_id {
            Some(id) => {
                FetchContext { session_id: id, partitions: fetches, session: Some(partitions) }
            }
            // The fetch is still served. The id 0 in its reply tells the client that it has no
            // session.
            None => FetchContext::without_session(fetches),
        })
    }

    /// Opens, closes or resizes a session. Returns its id if the cache holds it afterwards.
    fn update_cache(
        &self,
        request: &SessionRequest,
        partitions: &Arc<Mutex<SessionPartitions>>,
        weight: usize,
    ) -> Option<i32> {
        let mut cache = self.cache.write();
        let previous = cache.remove(request.id);
        let (id, next_epoch) = match request.epoch {
            FINAL_EPOCH => return None,
            INITIAL_EPOCH => (self.unused_id(&cache), 1),
            // As in Kafka, a session ends when its last partition is removed.
            _ if weight == 0 => return None,
            _ => (request.id, previous?.usage.into_inner().next_epoch),
        };
        let session = CachedSession {
            follower: request.follower,
            uses_topic_ids: request.uses_topic_ids,
            weight,
            usage: Mutex::new(Usage { next_epoch, last_used: Instant::now() }),
            partitions: partitions.clone(),
        };
        cache.try_insert(id, session, self.max_sessions).then_some(id)
    }

    /// Ids are random, so that a client from before a restart does not land in another's session.
    fn unused_id(&self, cache: &SessionCache) -> i32 {
        loop {
            let id = self.env.random() as i32 & i32::MAX;
            if id != NO_SESSION && !cache.contains(id) {
                return id;
            }
        }
    }
}

impl SessionRequest {
    /// Whether the request lists all of its partitions, and not only the changes.
    fn is_full(&self) -> bool {
        matches!(self.epoch, INITIAL_EPOCH | FINAL_EPOCH)
    }

    /// Moves the request's changes into a session. Returns all of the session's partitions.
    fn apply_to(&mut self, partitions: &mut SessionPartitions) -> Vec<PartitionFetch> {
        for mut fetch in std::mem::take(&mut self.partitions) {
            let key = (fetch.topic.clone(), fetch.index);
            // A client that has moved to another leader epoch is sent the partition's offsets
            // again.
            fetch.last_sent = match partitions.get(&key) {
                Some(earlier) if earlier.current_epoch == fetch.current_epoch => earlier.last_sent,
                _ => None,
            };
            partitions.insert(key, fetch);
        }
        if !self.is_full() && !self.forgotten.is_empty() {
            let forgotten: HashSet<_> = self.forgotten.drain(..).collect();
            partitions.retain(|key, _| !forgotten.contains(key));
        }
        partitions.values().cloned().collect()
    }
}

impl FetchContext {
    fn without_session(fetches: Vec<PartitionFetch>) -> Self {
        Self { session_id: NO_SESSION, partitions: fetches, session: None }
    }

    /// Takes a result for each partition, and returns those that belong in the reply. In a session,
    /// those are only the ones that tell the client something new.
    pub(crate) fn finish(self, results: Vec<FetchResult>) -> Vec<(PartitionFetch, FetchResult)> {
        let mut results: Vec<_> = self.partitions.into_iter().zip(results).collect();
        let Some(session) = self.session else { return results };
        let mut partitions = session.lock();
        let mut has_records = vec![false; partitions.len()];
        results.retain(|(fetch, result)| {
            let key = (fetch.topic.clone(), fetch.index);
            let Some((position, _, cached)) = partitions.get_full_mut(&key) else { return true };
            let fetched = match result {
                Ok(fetched) if fetched.redirect.is_none() => fetched,
                // An error or a redirect is always sent, and so is the first result after it.
                _ => {
                    cached.last_sent = None;
                    return true;
                }
            };
            has_records[position] = fetched.chunk.bytes > 0;
            let offsets = Some((fetched.high_watermark, fetched.cleanup));
            let has_new_offsets = cached.last_sent != offsets;
            cached.last_sent = offsets;
            // A follower applies cleanup offsets only up to its own high watermark. So they are
            // sent again until its fetches show that it has reached them.
            let is_cleanup_behind =
                fetch.follower_cleanup.is_some_and(|own| !own.covers(fetched.cleanup));
            has_records[position] || has_new_offsets || is_cleanup_behind
        });
        move_to_back(&mut partitions, has_records);
        results
    }
}

/// Moves the partitions that got records to the back of the session. Otherwise the first few could
/// fill every reply, and starve the rest.
fn move_to_back(partitions: &mut SessionPartitions, has_records: Vec<bool>) {
    // `false` sorts before `true`, so this means that they are at the back already.
    if has_records.is_sorted() {
        return;
    }
    let mut has_records = has_records.into_iter();
    let moved: Vec<_> =
        partitions.extract_if(.., |_, _| has_records.next() == Some(true)).collect();
    partitions.extend(moved);
}
