//! One written history for each anomaly, and legal ones that look alike.

use std::time::Duration;

use super::Anomaly::{self, *};
use crate::base::types::{BrokerId, LeaderEpoch, Offset, PartitionId, TopicId};
use crate::testing::sim::history::{
    Delivery, Entry, Event, QueueRules, Records, Txn, Value, Verdict,
};

const PARTITION: PartitionId = PartitionId { topic: TopicId(uuid::Uuid::nil()), index: 0 };
/// Every history begins so. Values are letters, and only the small ones are idempotent.
const PROLOGUE: &str = "sent a b c; sent X Y; acked 0=a";

#[track_caller]
fn check(script: &str, expected: &[Anomaly]) {
    assert_eq!(judge(&format!("{PROLOGUE}; {script}")), expected);
}

fn judge(script: &str) -> Vec<Anomaly> {
    let mut at = Duration::ZERO;
    let entry = |(place, line)| {
        at = seconds_after("@", line).unwrap_or(at);
        Entry { at, event: event(place, at, line) }
    };
    let history: Vec<_> = script.split(';').enumerate().map(entry).collect();
    super::check(&history).0.into_keys().collect()
}

fn number_after(prefix: &str, line: &str) -> Option<u32> {
    line.split_whitespace().find_map(|word| word.strip_prefix(prefix)?.parse().ok())
}

fn seconds_after(prefix: &str, line: &str) -> Option<Duration> {
    number_after(prefix, line).map(|seconds| Duration::from_secs(seconds.into()))
}

/// `e2` is leader epoch 2, and `overlapping` a call that began before the previous event. `@3` moves
/// the time to 3 s. `m2` is member 2 of a share group, and `#2` a second delivery.
fn event(place: usize, at: Duration, line: &str) -> Event {
    let words: Vec<_> = line.split_whitespace().collect();
    let value = |letter: &str| {
        let letter = letter.chars().next().unwrap();
        Value { producer: letter.is_lowercase().into(), number: letter.into() }
    };
    let values = || words[1..].iter().map(|letter| value(letter)).collect::<Vec<_>>();
    let pairs = words.iter().filter_map(|word| word.split_once('='));
    let records: Records = pairs.map(|(at, it)| (Offset(at.parse().unwrap()), value(it))).collect();
    let number = words.iter().find_map(|word| word.parse::<i64>().ok());
    let offset = Offset(number.unwrap_or(0));
    let epoch = words.iter().find_map(|word| word.strip_prefix('e')?.parse().ok());
    let (partition, epoch) = (PARTITION, LeaderEpoch(epoch.unwrap_or(0)));
    let asked = place - usize::from(words.contains(&"overlapping"));
    let (transaction, group) = (Txn(offset.0 as u32), String::new());
    let member = number_after("m", line).unwrap_or(1);
    let acknowledging =
        |verdict| Event::Acknowledging { member, verdicts: vec![(offset, verdict)] };
    match words[0] {
        "planned" => Event::Planned { faults: offset.0 as usize },
        "fault" => Event::Fault(String::new()),
        "sent" => {
            Event::Sent { partition, idempotent: values()[0].producer == 1, values: values() }
        }
        "acked" => Event::Acked { partition, records },
        "refused" => Event::Refused { values: values() },
        "read" => Event::Read { partition, epoch, from: offset, records },
        "out-of-range" => Event::OutOfRange { partition, offset },
        "latest" => Event::Latest { partition, epoch, offset, asked },
        "committed" => Event::Committed { offset, epoch },
        "fetched" => Event::CommitFetched { offset: number.map(Offset), epoch, asked },
        "deleting" => Event::Deleting(partition.topic),
        "trimming" => Event::Trimming { partition, before: offset },
        "table" => Event::Table { partition, broker: BrokerId(1), records },
        "final" => Event::FinalLog { partition, records },
        "replica" => {
            let batches = records.iter().map(|&(at, value)| (at, epoch, value.number)).collect();
            Event::Replica { partition, broker: BrokerId(place as i32), batches }
        }
        "enlisted" => Event::Enlisted { transaction, partition, values: values()[1..].to_vec() },
        "staged" => Event::Staged { transaction, group },
        "committing" => Event::Committing(transaction),
        "agreed" | "denied" => Event::Ended { transaction, is_committed: words[0] == "agreed" },
        "stable" => Event::ReadCommitted { records },
        "offset" => {
            Event::StableOffset { group, transaction: number.map(|_| transaction), is_final: true }
        }
        "view" | "compacted" => {
            Event::FinalView { partition, records, is_compacted: words[0] == "compacted" }
        }
        "queue" => {
            let rules = QueueRules {
                delivery_limit: 3,
                lock_duration: Duration::from_secs(10),
                backoff: seconds_after("backoff:", line).unwrap_or_default(),
                are_leaders_fixed: !words.contains(&"balanced"),
            };
            Event::Queue { partition, rules }
        }
        "delivered" => {
            let delivery = Delivery {
                member,
                count: number_after("#", line).unwrap_or(1) as i16,
                asked: seconds_after("asked:", line).unwrap_or(at),
                due: seconds_after("due:", line).unwrap_or_default(),
            };
            Event::Delivered { partition, offset, value: value("a"), delivery }
        }
        "accept" => acknowledging(Verdict::Accept),
        "release" => acknowledging(Verdict::Release),
        "reject" => acknowledging(Verdict::Reject),
        "renew" => acknowledging(Verdict::Renew),
        "yes" | "no" => Event::Answered { member, is_confirmed: words[0] == "yes" },
        "left" => Event::Left { member },
        "clock-ahead" => Event::ClockAhead(Duration::from_secs(offset.0 as u64)),
        "drained" => Event::Drained { dead_letters: Vec::from_iter(number.map(Offset)) },
        "stuck" => Event::Stuck(String::new()),
        "stalled" => Event::Stalled(String::new()),
        "failed" => Event::Failed(String::new()),
        other => panic!("no such event: {other}"),
    }
}

#[test]
fn a_write_that_was_never_answered_may_appear_or_not() {
    check("final 0=a", &[]);
    check("read 0 0=a 1=b; final 0=a 1=b 2=c", &[]);
}

#[test]
fn lost_write() {
    check("acked 1=b; final 0=a 2=c", &[LostWrite, Skip]);
    check("read 1 1=X; final 0=a", &[LostWrite]);
}

#[test]
fn unseen_write() {
    check("acked 1=b; final 0=a", &[UnseenWrite]);
    check("read 0 0=a", &[UnseenWrite]);
    check("acked 1=b; deleting", &[]);
}

#[test]
fn duplicate() {
    check("final 0=a 1=b 2=a", &[Duplicate]);
}

#[test]
fn inconsistent_offset() {
    check("read 1 1=b; read 1 1=X; deleting", &[InconsistentOffset]);
    check("acked 1=b; final 0=a 1=X", &[LostWrite, InconsistentOffset]);
}

#[test]
fn reorder() {
    check("final 0=a 1=c 2=b", &[Reorder]);
    check("final 0=a 1=Y 2=X", &[]);
}

#[test]
fn phantom() {
    check("final 0=a 1=z", &[Phantom]);
    check("refused X; final 0=a 1=X", &[Phantom]);
}

#[test]
fn skip() {
    check("read 0 0=a 2=c; final 0=a 1=b 2=c", &[Skip]);
    check("read 0 0=a 2=c; final 0=a 2=c", &[]);
}

#[test]
fn rewind() {
    check("read 1 1=b 1=b; final 0=a 1=b", &[Rewind]);
    check("read 0 0=a; out-of-range 1; final 0=a", &[Rewind]);
}

#[test]
fn regression_of_the_latest_offset() {
    check("latest 1 e1; latest 0 e2; final 0=a", &[Regression]);
    check("read 0 0=a e1; latest 0 e1; final 0=a", &[Regression]);
    check("latest 1 e2; latest 0 e1; final 0=a", &[]);
    check("latest 1 e1; latest 0 e1 overlapping; final 0=a", &[]);
}

#[test]
fn regression_of_a_committed_offset() {
    check("committed 1; committed 2; fetched 1; final 0=a", &[Regression]);
    check("committed 1; fetched; final 0=a", &[Regression]);
    check("committed 1; fetched 2; fetched 1; final 0=a", &[Regression]);
    check("committed 1 e1; committed 2 e2; fetched 1 e1; final 0=a", &[]);
    check("committed 2; fetched 1; final 0=a", &[]);
}

#[test]
fn divergence() {
    check("replica 0=a; replica 0=a 1=b; replica 0=a 1=c; final 0=a", &[Divergence]);
    check("replica 0=a e1; replica 0=a e2; final 0=a", &[Divergence]);
    check("replica 0=a 1=b; replica 0=a; final 0=a", &[]);
}

#[test]
fn stall() {
    check("stalled; final 0=a", &[Stall]);
}

#[test]
fn node_failure() {
    check("failed; final 0=a", &[NodeFailure]);
}

#[test]
fn vacuous() {
    assert_eq!(judge("sent a; final 0=a"), [Vacuous]);
    check("planned 2; fault; final 0=a", &[Vacuous]);
    check("planned 1; fault; final 0=a", &[]);
}

#[test]
fn only_what_a_client_deleted_may_be_gone() {
    check("acked 1=b; trimming 1; out-of-range 0; final 1=b", &[]);
    check("acked 1=b 2=c; trimming 1; final 2=c", &[LostWrite, Skip]);
    check("acked 1=b; trimming 1; out-of-range 1; final 1=b", &[Rewind]);
}

/// As keys and values, `a` and `c` are the same key, and `c` deletes it. `b` is another.
#[test]
fn resurrection() {
    check("acked 1=b 2=c; table 1=b 2=c; table 1=b; table 0=a 1=b 2=c", &[]);
    check("acked 1=b 2=c; table 0=a 1=b", &[Resurrection]);
    check("acked 1=b 2=c; table 2=c", &[LostWrite]);
}

/// Transaction 1 has `X`, `Y` and an offset.
#[track_caller]
fn check_transaction(script: &str, expected: &[Anomaly]) {
    let written = "enlisted 1 X Y; staged 1; acked 1=X 2=Y; final 0=a 1=X 2=Y";
    check(&format!("{written}; {script}"), expected);
}

#[test]
fn a_commit_that_was_never_answered_may_take_effect_or_not() {
    check_transaction("committing 1; view 0=a; offset", &[]);
    check_transaction("committing 1; view 0=a 1=X 2=Y; offset 1", &[]);
}

#[test]
fn aborted_read() {
    check_transaction("view 0=a 1=X 2=Y", &[AbortedRead]);
    check_transaction("offset 1", &[AbortedRead]);
    check_transaction("stable 1=X; committing 1; agreed 1; view 1=X 2=Y", &[AbortedRead]);
    check_transaction("committing 1; stable 1=X; denied 1; view 0=a", &[AbortedRead]);
}

#[test]
fn torn_transaction() {
    check_transaction("committing 1; view 1=X; offset 1", &[TornTransaction]);
    check_transaction("committing 1; view 1=X 2=Y; offset", &[TornTransaction]);
    check_transaction("committing 1; view 1=X 2=Y; view 0=a", &[TornTransaction]);
    check_transaction("committing 1; trimming 2; view 2=Y; offset 1", &[]);
}

#[test]
fn lost_commit() {
    check_transaction("committing 1; agreed 1; view 0=a; offset", &[LostCommit]);
    check_transaction("committing 1; denied 1; view 0=a; offset", &[]);
}

#[test]
fn only_a_record_that_may_be_committed_replaces_another() {
    let both = "enlisted 1 a; committing 1; agreed 1; enlisted 2 c; acked 1=c; final 0=a 1=c";
    check(&format!("{both}; compacted"), &[LostCommit]);
    check(&format!("{both}; committing 2; compacted"), &[]);
    check(&format!("{both}; committing 2; agreed 2; compacted 0=a"), &[Resurrection]);
}

#[test]
fn stuck_transaction() {
    check("stuck; final 0=a", &[StuckTransaction]);
}

/// The queue has one record, at offset 0. `drained 0` gives it a dead letter.
#[track_caller]
fn check_queue(script: &str, expected: &[Anomaly]) {
    check(&format!("{script}; final 0=a"), expected);
}

#[test]
fn lost_record() {
    check_queue("queue; drained", &[LostRecord]);
    check_queue("queue; delivered; release; yes; drained", &[LostRecord]);
    check_queue("queue; delivered; accept; no; drained", &[LostRecord]);
    check_queue("queue; delivered; accept; drained", &[]);
    check_queue("queue; drained 0", &[]);
}

#[test]
fn missing_dead_letter() {
    check_queue("queue; delivered; reject; yes; drained", &[MissingDeadLetter]);
    check_queue("queue; delivered #3; left; drained", &[MissingDeadLetter]);
    check_queue("queue; delivered; reject; yes; drained 0", &[]);
    check_queue("queue; delivered; delivered m2 #2 @11; accept m2; reject; yes; drained", &[]);
}

#[test]
fn delivery_after_an_acknowledgement() {
    check_queue("queue; delivered; accept; yes; delivered m2 #2", &[DeliveryAfterAck]);
    check_queue("queue; delivered; reject; yes; delivered m2 #2", &[DeliveryAfterAck]);
    check_queue("queue; delivered; accept; delivered m2 #2", &[]);
    check_queue("queue; delivered; release; yes; delivered m2 #2", &[]);
    check_queue("queue; delivered #2 @11; accept; yes; delivered m2 asked:0", &[]);
}

#[test]
fn two_holders_of_one_delivery() {
    check_queue("queue; delivered; delivered m2 @20", &[TwoHolders]);
    check_queue("queue; delivered #2; fault; delivered m2 #2 @20", &[TwoHolders]);
    check_queue("queue; delivered; fault; delivered m2 @20", &[]);
    check_queue("queue; delivered #3; fault; delivered m2 #3", &[]);
}

#[test]
fn a_lock_that_ends_too_soon() {
    check_queue("queue; delivered; delivered m2 #2 @9", &[TwoHolders]);
    check_queue("queue; delivered; renew @5; yes; delivered m2 #2 @14", &[TwoHolders]);
    check_queue("queue; delivered; renew @5; delivered m2 #2 @10", &[]);
    check_queue("queue; delivered; left; delivered m2 #2", &[]);
    check_queue("queue; delivered; fault; delivered m2 #2", &[]);
    check_queue("queue balanced; delivered; delivered m2 #2", &[]);
}

#[test]
fn a_lock_that_outlives_the_next() {
    let twice = |rest| format!("queue; delivered; delivered m2 #2 @10; {rest}");
    check_queue(&twice("accept; yes; drained"), &[TwoHolders]);
    check_queue(&twice("accept; no; accept m2; drained"), &[]);
    check_queue(&twice("accept; accept m2; yes; drained"), &[]);
    check_queue(&twice("accept; yes; drained 0"), &[]);
}

#[test]
fn early_delivery() {
    check_queue("queue; delivered due:5 @4", &[EarlyDelivery]);
    check_queue("queue; delivered due:5 asked:4 @5", &[]);
    check_queue("queue; clock-ahead 2; clock-ahead 0; delivered due:5 @3", &[]);
    check_queue("queue; clock-ahead 2; delivered due:5 @2", &[EarlyDelivery]);
    check_queue("queue backoff:2; delivered #2; release; delivered #3 @3", &[EarlyDelivery]);
    check_queue("queue backoff:2; delivered #2; release; delivered #3 @4", &[]);
}
