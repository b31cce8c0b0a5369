//! Incremental fetch sessions (KIP-227), on the side of the broker that serves them. A client sends
//! only the partitions whose position has changed, and hears only of those that have news.

mod cache;
mod partitions;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use tokio::time::Instant;

use super::types::{FetchOrigin, PartitionFetch, PartitionKey};
use crate::base::env::Env;
use cache::{CachedSession, SessionCache, Usage};
pub(super) use partitions::SessionPartitions;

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
    pub(crate) origin: FetchOrigin,
    /// The metadata version by which the request is authorized, if ACLs apply to its sender.
    pub(crate) authorized_at: Option<u64>,
    pub(crate) uses_topic_ids: bool,
    /// The partitions to add to the session, or to update in it.
    pub(crate) partitions: Vec<PartitionFetch>,
    /// The partitions to remove from the session.
    pub(crate) forgotten: Vec<PartitionKey>,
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

/// One fetch, with its session's partitions. The session's next fetch waits until this is dropped.
pub(crate) struct FetchContext {
    /// The session id for the reply. It is 0 if there is no session.
    pub(crate) session_id: i32,
    pub(super) origin: FetchOrigin,
    pub(super) partitions: OwnedMutexGuard<SessionPartitions>,
}

impl FetchSessions {
    pub(crate) fn new(env: Env, max_sessions: usize) -> Self {
        Self { env, max_sessions, cache: RwLock::default() }
    }

    /// Applies a request to its session. A fetch without a session gets one that nothing keeps.
    pub(crate) async fn begin(
        &self,
        mut request: SessionRequest,
    ) -> Result<FetchContext, SessionError> {
        let shared = if request.is_full() {
            Arc::default()
        } else {
            self.cache.read().advance(&request)?.partitions.clone()
        };
        let mut partitions = shared.clone().lock_owned().await;
        let old_weight = partitions.weight();
        request.apply_to(&mut partitions);

        let weight = partitions.weight();
        let session_id = if request.id == NO_SESSION && request.epoch == FINAL_EPOCH {
            None
        } else if weight == old_weight && weight > 0 {
            Some(request.id)
        } else {
            self.update_cache(&request, shared, weight)
        };
        if session_id.is_none() {
            // The fetch is still served. The id 0 in its reply tells the client that it has no
            // session, so the reply must be complete.
            partitions.forget_replies();
        }
        let session_id = session_id.unwrap_or(NO_SESSION);
        Ok(FetchContext { session_id, origin: request.origin, partitions })
    }

    /// Opens, closes or resizes a session. Returns its id if the cache holds it afterwards.
    fn update_cache(
        &self,
        request: &SessionRequest,
        partitions: Arc<AsyncMutex<SessionPartitions>>,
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
            follower: request.origin.registered_follower(),
            uses_topic_ids: request.uses_topic_ids,
            weight,
            usage: Mutex::new(Usage { next_epoch, last_used: Instant::now() }),
            partitions,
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

    /// Moves the request's changes into a session.
    fn apply_to(&mut self, partitions: &mut SessionPartitions) {
        partitions.set_sender(&self.origin, self.authorized_at);
        for fetch in std::mem::take(&mut self.partitions) {
            partitions.add_or_update(fetch);
        }
        if !self.is_full() {
            for key in &self.forgotten {
                partitions.forget(key);
            }
        }
    }
}

impl FetchContext {
    pub(super) fn has_session(&self) -> bool {
        self.session_id != NO_SESSION
    }
}
