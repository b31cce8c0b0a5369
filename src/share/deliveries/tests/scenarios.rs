//! Scenarios, one command a line. After `->` stands its result.
//!
//! `3-5#2` is the second delivery of the offsets 3 to 5. Times are in seconds. Locks last 30 s, and a
//! record has five deliveries. Memory holds eight scheduled records.

use std::ops::Range;
use std::time::Duration;

use super::rig::Rig;
use crate::base::types::{Offset, Timestamp};
use crate::share::AcknowledgeType::{Accept, Reject, Release, Renew};
use crate::share::deliveries::Acquired;

const DEAD_LETTERS: &str = "set errors.deadletterqueue.topic.name dlq.t";
const SCHEDULED: &str = "set share.scheduled.delivery.enable true";

#[track_caller]
fn check(script: &str) {
    let mut rig = Rig::new();
    for (line, number) in script.lines().zip(1..) {
        let (command, expected) = line.split_once("->").unwrap_or((line, ""));
        let result = run(&mut rig, &Vec::from_iter(command.split_whitespace()));
        assert_eq!(result, expected.trim(), "in line {number}, at `{}`", command.trim());
    }
}

fn number(word: &str) -> i64 {
    word.parse().unwrap()
}

fn offsets(word: &str) -> Range<Offset> {
    let (first, last) = word.split_once('-').unwrap_or((word, word));
    Offset(number(first))..Offset(number(last) + 1)
}

fn show(acquired: impl IntoIterator<Item = Acquired>) -> String {
    let show = |Acquired { offsets, delivery_count }| match (offsets.start.0, offsets.end.0 - 1) {
        (first, last) if first == last => format!("{first}#{delivery_count}"),
        (first, last) => format!("{first}-{last}#{delivery_count}"),
    };
    Vec::from_iter(acquired.into_iter().map(show)).join(" ")
}

fn run(rig: &mut Rig, words: &[&str]) -> String {
    match *words {
        ["set", name, value] => rig.set(name, value),
        ["append", count] => rig.append(&vec![None; number(count) as usize]),
        ["schedule", ref times @ ..] => {
            let time = |word: &&str| (*word != "-").then(|| Timestamp(number(word) * 1000));
            rig.append(&Vec::from_iter(times.iter().map(time)));
        }
        // Offsets that compaction has emptied.
        ["gap", count] => rig.log_end.0 += number(count),
        ["advance", seconds] => rig.advance(Duration::from_secs(number(seconds) as u64)),
        ["truncate", offset] => rig.truncate(Offset(number(offset))),
        ["lose-log-from", offset] => rig.log_end = Offset(number(offset)),
        ["failover"] => rig.fail_over(),
        ["scan"] => while rig.scan_once() {},
        ["leave", member] => rig.deliveries.release_member(member, rig.now),
        ["fetch", member] => return show(rig.fetch(member, 1000, false)),
        ["fetch", member, bound, count] => {
            return show(rig.fetch(member, number(count) as usize, bound == "exactly"));
        }
        ["fetch-unheard", member] => {
            let acquired = rig.fetch(member, 1000, false);
            rig.deliveries.unacquire(member, &acquired);
        }
        [verb @ ("accept" | "release" | "reject" | "renew"), member, ref list @ ..] => {
            let kinds = [("accept", Accept), ("release", Release), ("reject", Reject)];
            let kind = kinds.iter().find(|it| it.0 == verb).map_or(Renew, |it| it.1);
            let all = Vec::from_iter(list.iter().map(|word| (offsets(word), kind)));
            let result = rig.deliveries.acknowledge(member, &all, rig.now);
            return result.err().map_or(String::new(), |error| format!("{error:?}"));
        }
        ["dead-letters"] => {
            return show(rig.write_dead_letters().into_iter().map(|(offset, delivery_count)| {
                Acquired { offsets: offset..offset.next(), delivery_count }
            }));
        }
        ["progress"] => {
            let progress = rig.deliveries.progress(1);
            let (start, counts) = (progress.start_offset, progress.checkpoint.unwrap().counts);
            let (done, held, waiting) = (progress.complete_count, counts.in_flight, counts.waiting);
            return format!("from {}: {done} done, {held} held, {waiting} waiting", start.unwrap());
        }
        _ => panic!("unknown command {words:?}"),
    }
    String::new()
}

#[test]
fn members_share_a_partition() {
    check(
        "append 3
         append 3
         fetch a about 2 -> 0-2#1
         fetch b exactly 2 -> 3-4#1
         fetch c -> 5#1
         fetch c
         accept b 3-4
         progress -> from 0: 2 done, 4 held, 0 waiting
         accept a 0-2
         progress -> from 5: 0 done, 1 held, 0 waiting",
    );
}

#[test]
fn acknowledgements_count_all_or_not_at_all() {
    check(
        "append 4
         fetch a exactly 2 -> 0-1#1
         fetch b -> 2-3#1
         accept a 0 2 -> NotAcquired
         accept b 2-4 -> BeyondAcquired
         progress -> from 0: 0 done, 4 held, 0 waiting
         accept a 1
         accept a 1 -> NotAcquired
         accept a 0
         release a 0-1
         fetch a",
    );
}

#[test]
fn a_lock_ends_unless_it_is_renewed() {
    check(
        "append 2
         fetch a -> 0-1#1
         advance 29
         renew a 1
         fetch b
         advance 1
         fetch b -> 0#2
         accept a 0 -> NotAcquired
         set share.renew.acknowledge.enable false
         renew a 1 -> RenewDisabled
         advance 29
         fetch b -> 1#2",
    );
}

#[test]
fn a_closed_session_costs_a_delivery_and_an_unsent_reply_does_not() {
    check(
        "append 2
         fetch-unheard a
         fetch a exactly 1 -> 0#1
         fetch b -> 1#1
         leave a
         fetch c -> 0#2",
    );
}

#[test]
fn locks_are_limited_but_one_slow_record_stops_nothing() {
    check(
        "set share.partition.max.record.locks 100
         append 60
         append 60
         append 200
         append 1
         fetch a -> 0-119#1
         fetch b
         accept a 1-119
         fetch b -> 120-319#1
         accept b 120-319
         fetch b -> 320#1",
    );
}

#[test]
fn failing_records_go_out_in_smaller_numbers_and_are_given_up() {
    check(
        "append 4
         fetch a -> 0-3#1
         leave a
         fetch a -> 0-3#2
         leave a
         fetch a -> 0-3#3
         leave a
         fetch a -> 0-1#4
         leave a
         fetch a -> 0#5
         leave a
         dead-letters
         progress -> from 1: 0 done, 0 held, 0 waiting",
    );
}

#[test]
fn a_record_is_not_finished_before_its_dead_letter() {
    check(&format!(
        "{DEAD_LETTERS}
         set share.delivery.count.limit 2
         append 2
         fetch a -> 0-1#1
         reject a 0
         release a 1
         fetch a -> 1#2
         advance 30
         failover
         truncate 1
         fetch a
         progress -> from 0: 0 done, 0 held, 0 waiting
         dead-letters -> 0#1 1#2
         progress -> from 2: 0 done, 0 held, 0 waiting"
    ));
}

#[test]
fn backoff_doubles_up_to_its_maximum_and_holds_nothing_up() {
    check(
        "set share.retry.backoff.ms 2000
         set share.retry.backoff.max.ms 5000
         append 1
         fetch a -> 0#1
         release a 0
         append 1
         advance 1
         fetch a -> 1#1
         accept a 1
         progress -> from 0: 1 done, 0 held, 1 waiting
         advance 1
         fetch a -> 0#2
         release a 0
         advance 3
         fetch a
         advance 1
         fetch a -> 0#3
         advance 30
         advance 4
         fetch a
         advance 1
         fetch a -> 0#4",
    );
}

#[test]
fn a_failover_keeps_counts_and_acknowledgements_and_spares_the_last_delivery() {
    check(
        "set share.delivery.count.limit 2
         append 4
         fetch a exactly 3 -> 0-2#1
         accept a 1
         failover
         accept a 0 -> NotAcquired
         fetch b -> 0#2 2#2 3#1
         failover
         fetch c -> 0#2 2-3#2",
    );
}

#[test]
fn records_that_replace_lost_ones_are_delivered() {
    check(
        "append 4
         fetch a -> 0-3#1
         accept a 0-3
         lose-log-from 2
         failover
         append 2
         fetch a -> 2-3#1",
    );
}

#[test]
fn gaps_and_deleted_records_count_as_finished() {
    check(
        "append 2
         gap 5
         append 2
         fetch a -> 0-1#1 7-8#1
         truncate 1
         accept a 0-1
         progress -> from 7: 0 done, 2 held, 0 waiting
         append 3
         truncate 10
         leave a
         fetch b -> 10-11#1",
    );
}

#[test]
fn scheduled_records_wait_and_hold_nothing_up() {
    check(&format!(
        "{SCHEDULED}
         schedule 20 - 10 0
         fetch a -> 1#1 3#1
         accept a 1 3
         progress -> from 0: 2 done, 0 held, 2 waiting
         advance 9
         fetch a
         advance 1
         fetch a -> 2#1
         accept a 2
         failover
         scan
         fetch a
         advance 10
         fetch a -> 0#1
         accept a 0
         progress -> from 4: 0 done, 0 held, 0 waiting"
    ));
}

#[test]
fn scheduled_records_that_memory_cannot_hold_are_found_again() {
    check(&format!(
        "{SCHEDULED}
         schedule 12 11 10 9 8 7
         schedule 6 5 4 3 2 1
         fetch a
         progress -> from 0: 0 done, 0 held, 12 waiting
         advance 10
         fetch a -> 4-11#1
         scan
         fetch a -> 2-3#1
         progress -> from 0: 0 done, 10 held, 2 waiting
         truncate 1
         advance 2
         fetch a -> 1#1"
    ));
}

#[test]
fn schedules_count_only_while_the_setting_is_on() {
    check(&format!(
        "schedule 100
         fetch a -> 0#1
         {SCHEDULED}
         schedule 100
         fetch a
         set share.scheduled.delivery.enable false
         advance 0
         fetch a -> 1#1"
    ));
}
