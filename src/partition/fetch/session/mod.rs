//! Fetch sessions (KIP-227): a client sends only what changed, and hears only of what changed.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use super::{Fetched, PartitionError, PartitionFetch, TopicRef};
use crate::base::env::Env;
use crate::base::types::BrokerId;

/// Some clients open a session with every fetch. These must not push out sessions that are in use.
const EVICT_AFTER_IDLE: Duration = Duration::from_secs(120);
/// Over all sessions.
const MAX_PARTITIONS: usize = 1_000_000;
/// A session keeps the names that it is given, so this much of one counts as a further partition.
const NAME_BYTES_PER_PARTITION: usize = 128;

const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;

pub(crate) struct SessionRequest {
    pub(crate) id: i32,
    pub(crate) epoch: i32,
    /// A registered broker has one session, whatever consumers have left of the cache.
    pub(crate) follower: Option<BrokerId>,
    pub(crate) uses_topic_ids: bool,
    pub(crate) wanted: Vec<PartitionFetch>,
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

pub(crate) struct FetchSessions {
    env: Env,
    max_sessions: usize,
    /// Only a fetch that opens, closes or resizes a session shuts others out.
    cache: RwLock<Cache>,
}

#[derive(Default)]
struct Cache {
    slots: BTreeMap<i32, Slot>,
    partitions: usize,
}

struct Slot {
    follower: Option<BrokerId>,
    uses_topic_ids: bool,
    size: usize,
    turn: Mutex<Turn>,
    session: Arc<Mutex<Session>>,
}

struct Turn {
    next_epoch: i32,
    last_used: Instant,
}

/// The partitions in the order in which they are read.
type Session = IndexMap<(TopicRef, i32), PartitionFetch>;

/// One fetch: everything to read, and the session to tell about the result.
pub(crate) struct FetchContext {
    /// 0 where there is no session.
    pub(crate) session_id: i32,
    pub(crate) wanted: Vec<PartitionFetch>,
    session: Option<Arc<Mutex<Session>>>,
}

impl FetchSessions {
    pub(crate) fn new(env: Env, max_sessions: usize) -> Self {
        Self { env, max_sessions, cache: RwLock::default() }
    }

    pub(crate) fn begin(&self, request: SessionRequest) -> Result<FetchContext, SessionError> {
        let is_full = matches!(request.epoch, OPENING_EPOCH | CLOSING_EPOCH);
        let (session, size) =
            if is_full { Default::default() } else { self.cache.read().advance(&request)? };
        let wanted: Vec<_> = {
            let mut entries = session.lock();
            for wanted in request.wanted {
                let key = (wanted.topic.clone(), wanted.index);
                let earlier = entries
                    .get(&key)
                    .filter(|earlier| earlier.current_epoch == wanted.current_epoch);
                let reported = earlier.and_then(|earlier| earlier.reported);
                entries.insert(key, PartitionFetch { reported, ..wanted });
            }
            if !is_full && !request.forgotten.is_empty() {
                let forgotten = HashSet::<_>::from_iter(request.forgotten);
                entries.retain(|key, _| !forgotten.contains(key));
            }
            entries.values().cloned().collect()
        };

        if (request.id, request.epoch) == (0, CLOSING_EPOCH) {
            return Ok(FetchContext { session_id: 0, wanted, session: None });
        }
        let new_size = wanted.iter().map(weight).sum();
        if size == new_size && size > 0 {
            return Ok(FetchContext { session_id: request.id, wanted, session: Some(session) });
        }

        // A session that is not kept still gets this reply, with the id 0 that ends it.
        let mut cache = self.cache.write();
        let previous = cache.remove(request.id);
        let slot = match request.epoch {
            CLOSING_EPOCH => None,
            OPENING_EPOCH => Some((self.unused_id(&cache), 1)),
            _ => previous
                .filter(|_| !wanted.is_empty())
                .map(|slot| (request.id, slot.turn.into_inner().next_epoch)),
        };
        let Some((id, next_epoch)) =
            slot.filter(|_| cache.make_room(request.follower, self.max_sessions, new_size))
        else {
            return Ok(FetchContext { session_id: 0, wanted, session: None });
        };
        cache.partitions += new_size;
        cache.slots.insert(
            id,
            Slot {
                follower: request.follower,
                uses_topic_ids: request.uses_topic_ids,
                size: new_size,
                turn: Mutex::new(Turn { next_epoch, last_used: Instant::now() }),
                session: session.clone(),
            },
        );
        Ok(FetchContext { session_id: id, wanted, session: Some(session) })
    }

    /// Random, so that a client from before a restart does not land in another's session.
    fn unused_id(&self, cache: &Cache) -> i32 {
        loop {
            let id = self.env.random() as i32 & i32::MAX;
            if id != 0 && !cache.slots.contains_key(&id) {
                return id;
            }
        }
    }
}

fn weight(wanted: &PartitionFetch) -> usize {
    match &wanted.topic {
        TopicRef::Name(name) => 1 + name.len() / NAME_BYTES_PER_PARTITION,
        TopicRef::Id(_) => 1,
    }
}

impl Cache {
    /// Returns the session, and the size under which it is counted.
    fn advance(
        &self,
        request: &SessionRequest,
    ) -> Result<(Arc<Mutex<Session>>, usize), SessionError> {
        let slot = self.slots.get(&request.id).ok_or(SessionError::NotFound)?;
        let mut turn = slot.turn.lock();
        if turn.next_epoch != request.epoch {
            return Err(SessionError::WrongEpoch);
        }
        if slot.uses_topic_ids != request.uses_topic_ids {
            return Err(SessionError::MixedAddressing);
        }
        let next_epoch = turn.next_epoch.checked_add(1).unwrap_or(1);
        *turn = Turn { next_epoch, last_used: Instant::now() };
        Ok((slot.session.clone(), slot.size))
    }

    fn remove(&mut self, id: i32) -> Option<Slot> {
        self.slots.remove(&id).inspect(|slot| self.partitions -= slot.size)
    }

    fn evict(&mut self, goes: impl Fn(&mut Slot) -> bool) {
        let evicted = self.slots.extract_if(.., |_, slot| goes(slot));
        self.partitions -= evicted.map(|(_, slot)| slot.size).sum::<usize>();
    }

    fn make_room(
        &mut self,
        follower: Option<BrokerId>,
        max_sessions: usize,
        partitions: usize,
    ) -> bool {
        if follower.is_some() {
            self.evict(|slot| slot.follower == follower);
            return partitions <= MAX_PARTITIONS;
        }
        let has_room = |cache: &Self| {
            cache.slots.len() < max_sessions && cache.partitions + partitions <= MAX_PARTITIONS
        };
        if !has_room(self) {
            self.evict(|slot| slot.turn.get_mut().last_used.elapsed() >= EVICT_AFTER_IDLE);
        }
        has_room(self)
    }
}

impl FetchContext {
    /// Keeps the results that are news to the client.
    pub(crate) fn finish(
        self,
        results: Vec<Result<Fetched, PartitionError>>,
    ) -> Vec<(PartitionFetch, Result<Fetched, PartitionError>)> {
        let mut results: Vec<_> = self.wanted.into_iter().zip(results).collect();
        let Some(session) = self.session else { return results };
        let mut entries = session.lock();
        let mut served = vec![false; entries.len()];
        results.retain(|(wanted, result)| {
            let Some((place, _, entry)) =
                entries.get_full_mut(&(wanted.topic.clone(), wanted.index))
            else {
                return true;
            };
            let Ok(fetched @ Fetched { detour: None, .. }) = result else {
                entry.reported = None;
                return true;
            };
            served[place] = fetched.chunk.bytes > 0;
            let news = (fetched.high_watermark, fetched.marks);
            // A follower takes up marks only as far as it is committed, so it must hear them again.
            let is_behind = wanted.held.is_some_and(|held| !held.covers(fetched.marks));
            entry.reported.replace(news) != Some(news) || served[place] || is_behind
        });
        // Whatever was served goes to the back, so that a full reply starves no partition.
        if !served.is_sorted() {
            let mut served = served.into_iter();
            let moved: Vec<_> =
                entries.extract_if(.., |_, _| served.next() == Some(true)).collect();
            entries.extend(moved);
        }
        results
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::env::fake;
    use crate::base::types::Offset;

    fn request(id: i32, epoch: i32, indexes: &[i32]) -> SessionRequest {
        let wanted = |&index| PartitionFetch {
            topic: TopicRef::Name("t".into()),
            index,
            offset: Offset(0),
            max_bytes: 1,
            current_epoch: None,
            last_fetched_epoch: None,
            held: None,
            reported: None,
            refusal: None,
        };
        let wanted = indexes.iter().map(wanted).collect();
        SessionRequest {
            id,
            epoch,
            follower: None,
            uses_topic_ids: false,
            wanted,
            forgotten: Vec::new(),
        }
    }

    /// Only partition `busy` has records. Returns the partitions in the reply.
    fn reply(round: FetchContext, busy: i32) -> Vec<i32> {
        let result = |wanted: &PartitionFetch| {
            let mut fetched = Fetched::default();
            fetched.chunk.bytes = usize::from(wanted.index == busy);
            Ok(fetched)
        };
        let results = round.wanted.iter().map(result).collect();
        round.finish(results).iter().map(|(wanted, _)| wanted.index).collect()
    }

    #[tokio::test]
    async fn a_session_reports_news_and_rotates_what_it_served() {
        let sessions = FetchSessions::new(fake::env(0), 10);
        let opening = sessions.begin(request(0, 0, &[0, 1, 2])).unwrap();
        let id = opening.session_id;
        assert_eq!(reply(opening, 0), [0, 1, 2]);

        let next = sessions.begin(request(id, 1, &[3])).unwrap();
        assert!(next.wanted.iter().map(|wanted| wanted.index).eq([1, 2, 0, 3]));
        assert_eq!(reply(next, 2), [2, 3]);
        assert_eq!(sessions.begin(request(id, 1, &[])).err(), Some(SessionError::WrongEpoch));
        assert_eq!(sessions.begin(request(id, -1, &[0])).unwrap().session_id, 0);
        assert_eq!(sessions.begin(request(id, 2, &[])).err(), Some(SessionError::NotFound));
    }

    #[tokio::test]
    async fn long_names_fill_the_cache_sooner() {
        let is_kept = |name: &str| {
            let mut opening = request(0, 0, &Vec::from_iter(0..120_000));
            let topic = TopicRef::Name(name.into());
            opening.wanted.iter_mut().for_each(|wanted| wanted.topic = topic.clone());
            FetchSessions::new(fake::env(0), 1).begin(opening).unwrap().session_id != 0
        };
        assert!(is_kept("t"));
        assert!(!is_kept(&"t".repeat(1024)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_cache_declines_until_a_session_is_idle() {
        let sessions = FetchSessions::new(fake::env(0), 1);
        let open = || sessions.begin(request(0, 0, &[0])).unwrap().session_id;
        let first = open();
        assert_eq!(open(), 0);
        assert_eq!(sessions.begin(request(first, 1, &[])).unwrap().session_id, first);
        tokio::time::advance(EVICT_AFTER_IDLE).await;
        assert_ne!(open(), 0);
        assert_eq!(sessions.begin(request(first, 2, &[])).err(), Some(SessionError::NotFound));
    }
}
