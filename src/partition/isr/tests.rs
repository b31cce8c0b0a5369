//! Scripts of fetches and waits, with the high watermark limit and the proposals that they cause.

use super::*;
use crate::base::types::TopicId;

const MAX_LAG: Duration = Duration::from_secs(10);

/// Broker 1 leads brokers 2 and 3, in an epoch that began at offset 10. Brokers are digits.
/// After an arrow come the high watermark limit and the pending proposal.
#[track_caller]
fn check(script: &str) {
    let ids = |digits: &str| digits.bytes().map(|it| BrokerId((it - b'0').into())).collect();
    let mut state = PartitionState {
        replicas: ids("123"),
        isr: ids("123"),
        leader: Some(BrokerId(1)),
        min_isr: 2,
        ..Default::default()
    };
    let mut now = Instant::now();
    let mut end = Offset(10);
    let mut high_watermark = Offset(0);
    let partition = PartitionId { topic: TopicId(Default::default()), index: 0 };
    let mut isr = Isr::new(partition, &state, end, now);
    for line in script.lines().map(str::trim) {
        let (command, expected) = line.split_once(" -> ").unzip();
        match command.unwrap_or(line).split(' ').collect::<Vec<_>>()[..] {
            ["append", to] => end = Offset(to.parse().unwrap()),
            ["isr", members] => {
                state.isr = ids(members);
                state.partition_epoch += 1;
                isr.update(&state, now);
            }
            ["wait", seconds] => {
                for _ in 0..seconds.parse::<u32>().unwrap() {
                    now += Duration::from_secs(1);
                    isr.maybe_shrink(end, MAX_LAG, now);
                }
            }
            ["fetch", broker, offset, ref flags @ ..] => {
                let fetch = FollowerFetch {
                    broker: BrokerId(broker.parse().unwrap()),
                    broker_epoch: flags.contains(&"restarted").into(),
                    fetch_offset: Offset(offset.parse().unwrap()),
                    cleanup: CleanupOffsets::default(),
                    is_isr_eligible: !flags.contains(&"fenced"),
                };
                isr.record_fetch(&fetch, high_watermark, end);
                high_watermark =
                    isr.high_watermark_limit().unwrap_or_default().min(end).max(high_watermark);
                isr.maybe_expand(high_watermark, now);
            }
            _ => panic!("no such command: {line}"),
        }
        let mut shown = isr.high_watermark_limit().map_or("frozen".to_owned(), |it| it.to_string());
        if let Some(pending) = isr.pending_proposal() {
            shown.extend(pending.added.keys().map(|id| format!(" +{id}")));
            shown.extend(pending.removed.iter().map(|id| format!(" -{id}")));
        }
        assert_eq!(expected.unwrap_or(&shown), shown, "{line}");
    }
}

#[test]
fn the_slowest_member_limits_the_high_watermark_and_only_a_restart_lowers_the_limit() {
    check(
        "fetch 2 10 -> 0
         fetch 3 7 -> 7
         fetch 3 5 -> 7
         fetch 3 5 restarted -> 5",
    );
}

#[test]
fn a_laggard_counts_until_the_controller_has_dropped_it() {
    check(
        "fetch 2 10
         fetch 3 10
         wait 60 -> 10
         append 20
         fetch 2 20
         wait 11 -> 10
         wait 1 -> 10 -3
         isr 12 -> 20
         isr 1 -> frozen",
    );
}

#[test]
fn a_follower_joins_from_the_start_of_the_epoch_and_counts_from_its_proposal() {
    check(
        "isr 12
         fetch 2 5
         fetch 3 5 -> 5
         fetch 3 10 fenced -> 5
         fetch 3 10 -> 5 +3
         append 20
         fetch 2 20
         wait 30 -> 10 +3
         isr 12 -> 20",
    );
}
