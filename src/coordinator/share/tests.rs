//! Scenarios for one share partition, one call a line. After `->` stands its result.
//!
//! `s1` is state epoch 1, and `l2` leader epoch 2. `3-5:0#2` is a batch in state 0 with delivery
//! count 2. A write with a sequence such as `n4` is whole, and one without is in Kafka's way. After
//! every call, the log and the compacted log must load as the live state.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::time::Instant;
use uuid::Uuid;

use super::*;
use crate::base::types::{Offset, TopicId};
use crate::cluster::metadata::{self, Image, PartitionState};
use crate::protocol::queues::QueueCounts;

const TOPIC: TopicId = TopicId(Uuid::from_u128(7));

fn key(group: &str, index: i32) -> ShareKey {
    ShareKey { group: group.into(), partition: PartitionId { topic: TOPIC, index } }
}

#[track_caller]
fn check(script: &str) {
    let mut image = Image::default();
    let topic = metadata::Record::Topic { id: TOPIC, name: "t".into(), overrides: BTreeMap::new() };
    image.apply(topic).unwrap();
    image
        .apply(metadata::Record::Partition(key("g", 0).partition, PartitionState::default()))
        .unwrap();
    let (mut image, mut states, mut log) = (Arc::new(image), ShareStates::default(), Vec::new());
    for line in script.lines() {
        let (command, expected) = line.split_once("->").unwrap_or((line, ""));
        let mut step = Step::new(Instant::now(), Timestamp(log.len() as i64), image.clone());
        let result = run(&mut states, &mut step, &Vec::from_iter(command.split_whitespace()));
        let result = result.unwrap_or_else(|error| format!("{error:?}"));
        assert_eq!(result, expected.trim(), "at `{}`", command.trim());
        step.apply_to(&mut states);
        log.extend(step.applied);
        image = step.image;
        assert_eq!(load(&log), states.0);
        assert_eq!(load(&Vec::from_iter(BTreeMap::from_iter(log.clone()))), states.0);
    }
}

fn load(log: &[KeyValue]) -> BTreeMap<ShareKey, ShareState> {
    let mut loaded = ShareStates::default();
    for (key, value) in log {
        loaded.apply(ShareStates::decode(key, value.as_deref()).unwrap());
    }
    loaded.0
}

fn batch(word: &str) -> Option<StateBatch> {
    let numbers = Vec::from_iter(word.split(['-', ':', '#']).map_while(|it| it.parse().ok()));
    let [first, last, state, count] = numbers[..] else { return None };
    StateBatch::from_wire(first, last, state as i8, count as i16)
}

fn run(states: &mut ShareStates, step: &mut Step, words: &[&str]) -> Result<String, StateError> {
    let number = |prefix| words.iter().find_map(|it| it.strip_prefix(prefix)?.parse::<i32>().ok());
    let key = key("g", number("p").unwrap_or(0));
    let state_epoch = number("s").unwrap_or(1);
    let leader_epoch = LeaderEpoch(number("l").unwrap_or(0));
    let start_offset = number("from=").map(|offset| Offset(offset.into()));
    let show_start =
        |start: Option<Offset>| start.map_or(String::new(), |it| format!(" from={it}"));
    match words[0] {
        "initialize" => Initialize { state_epoch, start_offset }.run(states, step, key)?,
        "delete" => Delete { state_epoch }.run(states, step, key)?,
        "write" => {
            let checkpoint = |sequence| Checkpoint { sequence, ..Default::default() };
            let progress = Progress {
                start_offset,
                complete_count: number("done=").unwrap_or(0),
                batches: words.iter().filter_map(|word| batch(word)).collect(),
                checkpoint: number("n").map(|sequence| checkpoint(sequence as u64)),
            };
            Write { state_epoch, leader_epoch, progress }.run(states, step, key)?;
        }
        "read" => {
            let (epoch, progress) = Read { leader_epoch }.run(states, step, key)?;
            let head = format!("s{epoch}{}", show_start(progress.start_offset));
            return Ok(progress.batches.iter().fold(head, |text, it| {
                let (first, last) = (it.offsets.start, it.last_offset());
                format!("{text} {first}-{last}:{}#{}", it.state as i8, it.delivery_count)
            }));
        }
        "summarize" => {
            let summary = Summarize.run(states, step, key)?;
            let (start, lag) = (show_start(summary.start_offset), summary.lag(10));
            return Ok(format!(
                "s{} l{}{start} lag={lag:?}",
                summary.state_epoch, summary.leader_epoch.0
            ));
        }
        "delete-topic" => {
            Arc::make_mut(&mut step.image).apply(metadata::Record::RemoveTopic(TOPIC)).unwrap();
            states.forget_deleted_topics(step);
        }
        "count" => return Ok(states.summaries().len().to_string()),
        _ => panic!("unknown command {words:?}"),
    }
    Ok(String::new())
}

#[test]
fn calls_need_a_partition_and_its_state() {
    check(
        "read -> Uninitialized
         write n1 -> Uninitialized
         summarize -> s0 l0 lag=None
         delete
         initialize p1 -> UnknownPartition
         initialize p-1 -> Invalid
         initialize s-1 -> Invalid
         initialize
         read l-1 -> Invalid
         read -> s1",
    );
}

#[test]
fn a_read_fences_earlier_leaders() {
    check(
        "initialize
         read l1 -> s1
         write l1 n1 from=3 3-4:0#1
         read l2 -> s1 from=3 3-4:0#1
         write l1 n2 from=5 -> FencedLeader
         read l1 -> FencedLeader
         write l2 n2 from=4 5-8:2#0 done=4
         summarize -> s1 l2 from=4 lag=Some(6)",
    );
}

#[test]
fn a_late_write_does_not_replace_a_newer_one() {
    check(
        "initialize
         write n2 from=5
         write n1 from=3 3-4:0#1
         read -> s1 from=5",
    );
}

#[test]
fn a_whole_write_must_be_sorted() {
    check(
        "initialize
         write n1 from=3 2-4:0#1 -> Invalid
         write n1 from=0 0-4:0#1 4-5:2#1 -> Invalid
         read -> s1",
    );
}

#[test]
fn only_a_later_state_epoch_resets_the_state() {
    check(
        "initialize s2 from=0
         read l3 -> s2 from=0
         write s2 l3 n9 from=7
         initialize s2 from=0
         initialize s1 from=0 -> FencedState
         read l3 -> s2 from=7
         initialize s3 from=1
         write s2 l3 n10 from=8 -> FencedState
         read l2 -> FencedLeader
         write s3 l3 n1 from=2
         read l3 -> s3 from=2",
    );
}

#[test]
fn writes_in_kafkas_way_are_merged() {
    check(
        "initialize from=0
         write from=0 0-9:0#1
         write 6-7:2#1 3-6:4#2 12-12:0#1
         read -> s1 from=0 0-2:0#1 3-6:4#2 7-7:2#1 8-9:0#1 12-12:0#1
         write from=5 10-11:0#1
         write from=2
         read -> s1 from=5 5-6:4#2 7-7:2#1 8-12:0#1",
    );
}

#[test]
fn state_goes_with_its_group_or_its_topic() {
    check(
        "initialize s2
         delete s1
         count -> 1
         delete s2
         read -> Uninitialized
         initialize s3
         delete-topic
         count -> 0",
    );
}

#[test]
fn a_key_is_read_from_its_text() {
    for group in ["g", "with:colons:"] {
        assert_eq!(ShareKey::parse(&key(group, 3).to_string()), Some(key(group, 3)));
    }
    for text in ["g".to_owned(), "g:t:0".to_owned(), format!(":{TOPIC}:0"), format!("g:{TOPIC}:x")]
    {
        assert_eq!(ShareKey::parse(&text), None, "{text}");
    }
}

fn state(checkpoint: Option<Checkpoint>) -> ShareState {
    let batches = Vec::from_iter(batch("4-5:3#6"));
    ShareState {
        snapshot_epoch: 1,
        state_epoch: 2,
        leader_epoch: LeaderEpoch(3),
        created: Timestamp(8),
        written: Timestamp(9),
        progress: Progress {
            start_offset: Some(Offset(4)),
            complete_count: 7,
            batches,
            checkpoint,
        },
    }
}

#[test]
fn the_stored_format_does_not_change() {
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    let (key, value) = Record(key("g", 3), Some(state(None))).encode();
    let expected_key = "0000 0001 67 00000000000000000000000000000007 00000003";
    let expected_value = "0000 00000001 00000002 00000003 \
        0000000000000004 0000000000000008 0000000000000009 \
        02 0000000000000004 0000000000000005 03 0006 00 \
        01 00 04 00000007";
    assert_eq!(hex(&key), expected_key.replace(' ', ""));
    assert_eq!(hex(&value.unwrap()), expected_value.replace(' ', ""));
}

#[test]
fn a_checkpoint_is_stored_and_a_record_that_is_cut_short_is_refused() {
    let schedule = StoredSchedule { cursor_time: -1, cursor_offset: 2, first_offset: 3, count: 4 };
    let counts = QueueCounts { in_flight: 5, dead_letters: 6, ..Default::default() };
    let state = state(Some(Checkpoint { sequence: u64::MAX, schedule: Some(schedule), counts }));
    let (key, value) = Record(key("g", 3), Some(state.clone())).encode();
    let value = value.unwrap();
    assert_eq!(Record::decode(&key, Some(&value)).unwrap().1, Some(state));
    assert!((0..key.len()).all(|length| Record::decode(&key[..length], None).is_err()));
    assert!((0..value.len()).all(|length| Record::decode(&key, Some(&value[..length])).is_err()));
}
