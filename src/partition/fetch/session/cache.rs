//! The bounded cache of fetch sessions, and its rules for eviction.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Mutex as AsyncMutex;
use tokio::time::Instant;

use super::{SessionError, SessionPartitions, SessionRequest};
use crate::base::types::BrokerId;
use crate::partition::fetch::types::PartitionFetch;
use crate::partition::view::TopicRef;

/// A full cache evicts only sessions that have been idle this long. Some clients open a new session
/// with every fetch, and must not push out the sessions that are in use.
pub(super) const EVICT_AFTER_IDLE: Duration = Duration::from_secs(120);
/// The limit on the total weight of all sessions. A partition normally weighs 1.
const MAX_WEIGHT: usize = 1_000_000;
/// A session keeps the topic names that its client sends, so long names weigh more.
const NAME_BYTES_PER_WEIGHT: usize = 128;

#[derive(Default)]
pub(super) struct SessionCache {
    sessions: BTreeMap<i32, CachedSession>,
    /// The sum of the weights of `sessions`.
    weight: usize,
}

pub(super) struct CachedSession {
    pub(super) follower: Option<BrokerId>,
    pub(super) uses_topic_ids: bool,
    pub(super) weight: usize,
    /// This has a lock of its own, so that a fetch needs only a read lock on the cache.
    pub(super) usage: Mutex<Usage>,
    pub(super) partitions: Arc<AsyncMutex<SessionPartitions>>,
}

pub(super) struct Usage {
    /// The session epoch that the client's next request must have.
    pub(super) next_epoch: i32,
    pub(super) last_used: Instant,
}

/// What one partition of a session counts toward the cache's limit.
pub(super) fn weight(fetch: &PartitionFetch) -> usize {
    match &fetch.topic {
        TopicRef::Name(name) => 1 + name.len() / NAME_BYTES_PER_WEIGHT,
        TopicRef::Id(_) => 1,
    }
}

impl SessionCache {
    pub(super) fn contains(&self, id: i32) -> bool {
        self.sessions.contains_key(&id)
    }

    /// Finds the session of an incremental fetch, and moves it on to its next epoch.
    pub(super) fn advance(&self, request: &SessionRequest) -> Result<&CachedSession, SessionError> {
        let session = self.sessions.get(&request.id).ok_or(SessionError::NotFound)?;
        let mut usage = session.usage.lock();
        if usage.next_epoch != request.epoch {
            return Err(SessionError::WrongEpoch);
        }
        if session.uses_topic_ids != request.uses_topic_ids {
            return Err(SessionError::MixedAddressing);
        }
        // Epochs wrap around to 1, since 0 would open a new session.
        usage.next_epoch = usage.next_epoch.checked_add(1).unwrap_or(1);
        usage.last_used = Instant::now();
        Ok(session)
    }

    pub(super) fn remove(&mut self, id: i32) -> Option<CachedSession> {
        let session = self.sessions.remove(&id)?;
        self.weight -= session.weight;
        Some(session)
    }

    /// Adds a session if there is room for it, and says whether there was.
    pub(super) fn try_insert(
        &mut self,
        id: i32,
        session: CachedSession,
        max_sessions: usize,
    ) -> bool {
        if !self.make_room(&session, max_sessions) {
            return false;
        }
        self.weight += session.weight;
        self.sessions.insert(id, session);
        true
    }

    fn make_room(&mut self, new: &CachedSession, max_sessions: usize) -> bool {
        // Each follower gets one session, even if consumers have filled the cache.
        if new.follower.is_some() {
            self.evict(|session| session.follower == new.follower);
            return new.weight <= MAX_WEIGHT;
        }
        let has_room = |cache: &Self| {
            cache.sessions.len() < max_sessions && cache.weight + new.weight <= MAX_WEIGHT
        };
        if !has_room(self) {
            self.evict(|session| session.usage.get_mut().last_used.elapsed() >= EVICT_AFTER_IDLE);
        }
        has_room(self)
    }

    fn evict(&mut self, should_evict: impl Fn(&mut CachedSession) -> bool) {
        for (_, session) in self.sessions.extract_if(.., |_, session| should_evict(session)) {
            self.weight -= session.weight;
        }
    }
}
