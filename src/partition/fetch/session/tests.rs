//! Tests of what a fetch session sends, and of when the cache keeps one.

use super::cache::EVICT_AFTER_IDLE;
use super::*;
use crate::base::env::fake;
use crate::base::types::Offset;
use crate::partition::fetch::Fetched;
use crate::partition::fetch::log_watch::LogWatch;
use crate::partition::replica::Isolation;
use crate::partition::view::TopicRef;
use crate::storage::LogOffsets;

fn request(id: i32, epoch: i32, indexes: &[i32]) -> SessionRequest {
    let fetch = |&index| PartitionFetch {
        topic: TopicRef::Name("t".into()),
        index,
        offset: Offset(0),
        max_bytes: 1,
        current_epoch: None,
        last_fetched_epoch: None,
        follower_cleanup: None,
        last_sent: None,
        error: None,
    };
    let wanted = indexes.iter().map(fetch).collect();
    SessionRequest {
        id,
        epoch,
        origin: FetchOrigin::Consumer { rack: None, isolation: Isolation::ReadUncommitted },
        authorized_at: None,
        uses_topic_ids: false,
        partitions: wanted,
        forgotten: Vec::new(),
    }
}

/// Only partition `busy` has records. Returns the partitions in the reply.
fn reply(mut context: FetchContext, busy: i32) -> Vec<i32> {
    let mut sent = Vec::new();
    for fetch in context.partitions.ready(0) {
        let mut fetched = Fetched::default();
        fetched.chunk.bytes = usize::from(fetch.index == busy);
        let result = Ok(fetched);
        context.partitions.note_reply(fetch.key(), &result);
        if fetch.is_news(&result) {
            sent.push(fetch.index);
        }
    }
    sent
}

fn ready(context: &mut FetchContext, image_version: u64) -> Vec<i32> {
    context.partitions.ready(image_version).iter().map(|fetch| fetch.index).collect()
}

#[tokio::test]
async fn a_session_reports_changes_and_rotates_what_it_served() {
    let sessions = FetchSessions::new(fake::env(0), 10);
    let begin =
        async |id, epoch, indexes: &[i32]| sessions.begin(request(id, epoch, indexes)).await;
    let opening = begin(0, 0, &[0, 1, 2]).await.unwrap();
    let id = opening.session_id;
    assert_eq!(reply(opening, 0), [0, 1, 2]);

    let mut next = begin(id, 1, &[3]).await.unwrap();
    assert_eq!(ready(&mut next, 0), [1, 2, 0, 3]);
    assert_eq!(reply(next, 2), [2, 3]);
    assert_eq!(begin(id, 1, &[]).await.err(), Some(SessionError::WrongEpoch));
    assert_eq!(begin(id, -1, &[0]).await.unwrap().session_id, 0);
    assert_eq!(begin(id, 2, &[]).await.err(), Some(SessionError::NotFound));
}

/// A session of idle partitions, and the offsets of their logs.
struct IdleSession {
    sessions: FetchSessions,
    id: i32,
    logs: Vec<tokio::sync::watch::Sender<LogOffsets>>,
}

impl IdleSession {
    async fn of(partitions: i32) -> Self {
        let sessions = FetchSessions::new(fake::env(0), 10);
        let indexes = Vec::from_iter(0..partitions);
        let mut context = sessions.begin(request(0, 0, &indexes)).await.unwrap();
        let mut logs = Vec::new();
        for fetch in context.partitions.ready(0) {
            let known = LogOffsets::of_empty_log();
            let (log, updates) = tokio::sync::watch::channel(known);
            let watch = || LogWatch { updates, known, is_follower: false };
            context.partitions.make_idle(fetch.key(), watch);
            logs.push(log);
        }
        assert_eq!(ready(&mut context, 0), [0; 0]);
        Self { id: context.session_id, sessions, logs }
    }

    fn commit_to(&self, index: usize) {
        self.logs[index].send_modify(|offsets| offsets.high_watermark.0 += 1);
    }

    async fn next(&self, change: impl FnOnce(&mut SessionRequest)) -> FetchContext {
        let mut next = request(self.id, 1, &[]);
        change(&mut next);
        self.sessions.begin(next).await.unwrap()
    }
}

#[tokio::test]
async fn a_fetch_looks_only_at_partitions_that_moved_or_were_named() {
    let session = IdleSession::of(1000).await;
    session.commit_to(700);
    session.commit_to(30);
    let mut context = session.next(|next| next.partitions = request(0, 0, &[5]).partitions).await;
    assert_eq!(ready(&mut context, 0), [5, 30, 700]);
}

#[tokio::test]
async fn no_change_is_missed_when_all_logs_move_at_once() {
    let session = IdleSession::of(1000).await;
    (0..1000).for_each(|index| session.commit_to(index));
    assert_eq!(ready(&mut session.next(|_| {}).await, 0), Vec::from_iter(0..1000));
}

#[tokio::test]
async fn new_metadata_new_acls_and_another_sender_make_every_partition_ready() {
    let mut context = IdleSession::of(3).await.next(|_| {}).await;
    assert_eq!(ready(&mut context, 1), [0, 1, 2]);

    let session = IdleSession::of(3).await;
    let mut context = session.next(|next| next.authorized_at = Some(1)).await;
    assert_eq!(ready(&mut context, 0), [0, 1, 2]);

    let session = IdleSession::of(3).await;
    let mut context = session.next(|next| next.origin = FetchOrigin::ReplicaRepairer).await;
    assert_eq!(ready(&mut context, 0), [0, 1, 2]);
}

#[tokio::test]
async fn a_forgotten_partition_is_no_longer_watched() {
    let session = IdleSession::of(3).await;
    session.commit_to(1);
    let forgotten = [1, 2].map(|index| (TopicRef::Name("t".into()), index));
    let mut context = session.next(|next| next.forgotten = forgotten.into()).await;
    assert_eq!(ready(&mut context, 0), [0; 0]);
    assert!(session.logs.iter().map(|log| log.receiver_count()).eq([1, 0, 0]));
}

#[tokio::test]
async fn long_names_fill_the_cache_sooner() {
    let is_kept = async |name: &str| {
        let mut opening = request(0, 0, &Vec::from_iter(0..120_000));
        let topic = TopicRef::Name(name.into());
        for fetch in &mut opening.partitions {
            fetch.topic = topic.clone();
        }
        FetchSessions::new(fake::env(0), 1).begin(opening).await.unwrap().session_id != 0
    };
    assert!(is_kept("t").await);
    assert!(!is_kept(&"t".repeat(1024)).await);
}

#[tokio::test(start_paused = true)]
async fn a_full_cache_declines_until_a_session_is_idle() {
    let sessions = FetchSessions::new(fake::env(0), 1);
    let begin = async |id, epoch, indexes: &[i32]| {
        sessions.begin(request(id, epoch, indexes)).await.map(|context| context.session_id)
    };
    let first = begin(0, 0, &[0]).await.unwrap();
    assert_eq!(begin(0, 0, &[0]).await, Ok(0));
    assert_eq!(begin(first, 1, &[]).await, Ok(first));
    tokio::time::advance(EVICT_AFTER_IDLE).await;
    assert_ne!(begin(0, 0, &[0]).await.unwrap(), 0);
    assert_eq!(begin(first, 2, &[]).await, Err(SessionError::NotFound));
}
