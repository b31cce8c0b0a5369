//! Tests of what a fetch session sends, and of when the cache keeps one.

use super::cache::EVICT_AFTER_IDLE;
use super::*;
use crate::base::env::fake;
use crate::base::types::Offset;
use crate::partition::fetch::Fetched;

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
        follower: None,
        uses_topic_ids: false,
        partitions: wanted,
        forgotten: Vec::new(),
    }
}

/// Only partition `busy` has records. Returns the partitions in the reply.
fn reply(context: FetchContext, busy: i32) -> Vec<i32> {
    let result = |fetch: &PartitionFetch| {
        let mut fetched = Fetched::default();
        fetched.chunk.bytes = usize::from(fetch.index == busy);
        Ok(fetched)
    };
    let results = context.partitions.iter().map(result).collect();
    context.finish(results).iter().map(|(fetch, _)| fetch.index).collect()
}

#[tokio::test]
async fn a_session_reports_changes_and_rotates_what_it_served() {
    let sessions = FetchSessions::new(fake::env(0), 10);
    let opening = sessions.begin(request(0, 0, &[0, 1, 2])).unwrap();
    let id = opening.session_id;
    assert_eq!(reply(opening, 0), [0, 1, 2]);

    let next = sessions.begin(request(id, 1, &[3])).unwrap();
    assert!(next.partitions.iter().map(|fetch| fetch.index).eq([1, 2, 0, 3]));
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
        for fetch in &mut opening.partitions {
            fetch.topic = topic.clone();
        }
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
