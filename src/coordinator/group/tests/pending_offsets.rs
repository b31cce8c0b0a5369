//! Every short history of one offset, with two producers that commit it in transactions.

use uuid::Uuid;

use super::rig::{GROUP, Rig};
use crate::base::types::{Offset, ProducerId, Timestamp, TopicId};
use crate::config::Config;
use crate::coordinator::group::record::Record;
use crate::coordinator::group::{CommittedOffset, Groups};
use crate::coordinator::runtime::Machine;
use crate::protocol::batch::TransactionResult::{self, Abort, Commit};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    Plain,
    Deleted,
    Transactional(i64),
    Ended(i64, TransactionResult),
}
use Event::{Deleted, Ended, Plain, Transactional};

const EVENTS: [Event; 8] = [
    Plain,
    Deleted,
    Transactional(1),
    Transactional(2),
    Ended(1, Commit),
    Ended(1, Abort),
    Ended(2, Commit),
    Ended(2, Abort),
];
const LENGTH: u32 = 5;

/// The offset is the event's place in the history.
fn record(place: Option<usize>) -> Record {
    let committed = place.map(|place| CommittedOffset {
        topic_id: TopicId(Uuid::max()),
        offset: Offset(place as i64),
        leader_epoch: None,
        metadata: String::new(),
        time: Timestamp(0),
        expires: None,
        is_mirrored: false,
    });
    Record::Offset { group: GROUP.into(), topic: "t".into(), partition: 0, committed }
}

/// The offset that counts, and whether an open transaction holds another.
fn expected(history: &[Event]) -> (Option<Offset>, bool) {
    let result = |place: usize| match history[place] {
        Plain => Some(Commit),
        Transactional(producer) => history[place..].iter().find_map(|event| match *event {
            Ended(ended, result) if ended == producer => Some(result),
            _ => None,
        }),
        Deleted | Ended(..) => Some(Abort),
    };
    let since_deletion = || (0..history.len()).rev().take_while(|&place| history[place] != Deleted);
    let last = since_deletion().find(|&place| result(place) == Some(Commit));
    (last.map(|place| Offset(place as i64)), since_deletion().any(|place| result(place).is_none()))
}

#[test]
fn the_committed_offset_that_is_last_in_the_log_counts() {
    let config = Config::with(&[]).unwrap().groups;
    for number in 0..EVENTS.len().pow(LENGTH) {
        let digits = (0..LENGTH).map(|place| number / EVENTS.len().pow(place) % EVENTS.len());
        let history = Vec::from_iter(digits.map(|digit| EVENTS[digit]));
        let mut groups = Groups::new(config.clone());
        for (place, &event) in history.iter().enumerate() {
            match event {
                Plain => groups.apply(record(Some(place))),
                Deleted => groups.apply(record(None)),
                Transactional(producer) => {
                    groups.apply_transactional(ProducerId(producer), record(Some(place)))
                }
                Ended(producer, result) => {
                    groups.complete_transaction(ProducerId(producer), result)
                }
            }
            let stored = groups.groups.get(GROUP).and_then(|group| group.offsets.values().next());
            let found = (stored.map(|it| it.offset), groups.is_unstable(GROUP, "t", 0));
            assert_eq!(found, expected(&history[..=place]), "{:?}", &history[..=place]);
        }
    }
}

#[test]
fn forgetting_a_deleted_topic_spares_an_offset_that_is_pending_under_its_name() {
    let mut rig = Rig::new(&[]);
    rig.groups.apply(record(Some(1)));
    rig.grow_topic("t", 1);
    let mut pending = record(Some(2));
    if let Record::Offset { committed: Some(committed), .. } = &mut pending {
        committed.topic_id = rig.image.topic("t").unwrap().id;
    }
    rig.groups.apply_transactional(ProducerId(1), pending);
    rig.step(Groups::forget_deleted_topics);
    rig.groups.complete_transaction(ProducerId(1), Commit);
    let offsets = rig.groups.groups[GROUP].offsets.values();
    assert_eq!(Vec::from_iter(offsets.map(|it| it.offset)), [Offset(2)]);
}
