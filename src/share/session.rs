//! Share sessions: the partitions that one member fetches from this broker.
//!
//! A session lasts until its member closes it, or until the connection that opened it closes. The
//! member's records are then released at once, so that a crashed consumer holds nothing up.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::partition::Hold;
use super::{ShareError, SharePartitions};
use crate::base::types::PartitionId;

pub(crate) const INITIAL_EPOCH: i32 = 0;
pub(crate) const FINAL_EPOCH: i32 = -1;
/// The most partitions in all sessions of a broker together.
const MAX_SESSION_PARTITIONS: usize = 1_000_000;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SessionKey {
    pub(crate) group: Arc<str>,
    pub(crate) member: Arc<str>,
}

pub(crate) struct Session {
    pub(crate) key: SessionKey,
    /// A partition has its hold from the first fetch that finds this broker to be its leader.
    pub(super) partitions: Mutex<BTreeMap<PartitionId, Option<Arc<Hold>>>>,
    /// Cancelled before the member's records are released. No more are locked for it afterwards.
    pub(super) closed: CancellationToken,
}

#[derive(Default)]
pub(super) struct Sessions {
    /// Each with the epoch that its next request must have.
    by_key: BTreeMap<SessionKey, (Arc<Session>, i32)>,
    partition_count: usize,
}

impl Sessions {
    fn is_current(&self, session: &Session) -> bool {
        self.by_key.get(&session.key).is_some_and(|(current, _)| std::ptr::eq(&**current, session))
    }

    /// Returns the session's holds.
    fn remove(&mut self, key: &SessionKey) -> Vec<Arc<Hold>> {
        let Some((session, _)) = self.by_key.remove(key) else { return Vec::new() };
        session.closed.cancel();
        let partitions = std::mem::take(&mut *session.partitions.lock());
        self.partition_count -= partitions.len();
        partitions.into_values().flatten().collect()
    }
}

impl SharePartitions {
    /// Replaces any session that the member has. As in Kafka, it keeps its locks.
    pub(crate) fn open_session(
        self: &Arc<Self>,
        key: SessionKey,
        connection_closed: &CancellationToken,
    ) -> Result<Arc<Session>, ShareError> {
        let mut sessions = self.sessions.lock();
        sessions.remove(&key);
        if sessions.by_key.len() >= self.config.groups.share.max_sessions {
            return Err(ShareError::TooManySessions);
        }
        let closed = connection_closed.child_token();
        let session = Arc::new(Session { key: key.clone(), partitions: Mutex::default(), closed });
        sessions.by_key.insert(key, (session.clone(), INITIAL_EPOCH + 1));
        let (all, watched) = (self.clone(), session.clone());
        self.tasks.spawn("a share session", async move {
            watched.closed.cancelled().await;
            all.close_session(&watched);
            Ok(())
        });
        Ok(session)
    }

    /// Finds the session of a request, and moves it to its next epoch.
    pub(crate) fn continue_session(
        &self,
        key: &SessionKey,
        epoch: i32,
    ) -> Result<Arc<Session>, ShareError> {
        if epoch == INITIAL_EPOCH {
            return Err(ShareError::WrongSessionEpoch);
        }
        let mut sessions = self.sessions.lock();
        let (session, expected) =
            sessions.by_key.get_mut(key).ok_or(ShareError::SessionNotFound)?;
        if epoch == *expected {
            *expected = epoch.checked_add(1).unwrap_or(INITIAL_EPOCH + 1);
        } else if epoch != FINAL_EPOCH {
            return Err(ShareError::WrongSessionEpoch);
        }
        Ok(session.clone())
    }

    /// Returns those of `added` that are new to the session. One that would grow too large is closed.
    pub(crate) fn change_session(
        &self,
        session: &Session,
        added: &[PartitionId],
        forgotten: &[PartitionId],
    ) -> Result<Vec<PartitionId>, ShareError> {
        let mut sessions = self.sessions.lock();
        if !sessions.is_current(session) {
            return Err(ShareError::SessionNotFound);
        }
        let mut partitions = session.partitions.lock();
        sessions.partition_count -= partitions.len();
        let new = Vec::from_iter(added.iter().copied().filter(|id| !partitions.contains_key(id)));
        partitions.extend(new.iter().map(|&id| (id, None)));
        for id in forgotten {
            partitions.remove(id);
        }
        sessions.partition_count += partitions.len();
        if sessions.partition_count > MAX_SESSION_PARTITIONS {
            drop((partitions, sessions));
            self.close_session(session);
            return Err(ShareError::TooManySessions);
        }
        Ok(new)
    }

    pub(crate) fn close_session(&self, session: &Session) {
        let holds = match self.sessions.lock() {
            mut sessions if sessions.is_current(session) => sessions.remove(&session.key),
            _ => return,
        };
        for Hold { shared, .. } in holds.iter().map(Arc::as_ref) {
            let _not_loaded = shared.update(|it, now| it.release_member(&session.key.member, now));
            shared.must_store.notify_one();
        }
    }
}
