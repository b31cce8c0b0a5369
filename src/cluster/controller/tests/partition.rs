//! Scripts of what happens to one partition: its leader, its ISR and its moves.

use super::*;

fn show(state: &PartitionState) -> String {
    let digits = |brokers: &[BrokerId]| brokers.iter().map(ToString::to_string).collect::<String>();
    let mut text = format!(
        "{}@{}",
        state.leader.map_or("none".into(), |id| id.to_string()),
        state.leader_epoch
    );
    let replicas = if state.replicas == ids("123") { &[][..] } else { &state.replicas };
    for (name, list) in [
        ("isr", &state.isr[..]),
        ("elr", &state.eligible),
        ("last", &state.last_known),
        ("on", replicas),
    ] {
        if !list.is_empty() {
            text += &format!(" {name}={}", digits(list));
        }
    }
    if state.loss.is_some() {
        text += " loss";
    }
    text
}

/// Runs a script on one partition, which starts on brokers 1, 2 and 3 of five. After an arrow comes
/// the leader and its epoch, the lists that are not empty, the replicas if they have changed, and
/// whether a loss is marked. `min.insync.replicas` starts at 1.
#[track_caller]
fn check(script: &str) {
    check_by_default(&format!("default min.insync.replicas 1\n{script}"));
}

/// The same with default settings.
#[track_caller]
fn check_by_default(script: &str) {
    let mut delta = cluster("-----");
    delta.push(Record::Level(METADATA_LEVEL));
    let topic = create(&mut delta, "t", Layout::Assigned(vec![(0, ids("123"))])).unwrap();
    let id = PartitionId { topic, index: 0 };
    for line in script.lines().map(str::trim) {
        let (command, expected) = line.split_once(" -> ").unzip();
        let words: Vec<_> = command.unwrap_or(line).split(' ').collect();
        let outcome = run(&mut delta, id, &words);
        assert!(expected.is_some() || outcome.is_ok(), "{line}: {outcome:?}");
        let shown = outcome.map_or_else(
            |error| format!("{error:?}"),
            |()| show(delta.image.partition(id).unwrap()),
        );
        if expected.is_some() {
            assert_eq!(shown.split('(').next(), expected, "{line}");
        }
    }
}

fn run(delta: &mut MetadataDelta, id: PartitionId, words: &[&str]) -> Result<(), TopicError> {
    let state = delta.image.partition(id).unwrap().clone();
    let image = delta.image.clone();
    let with_epochs =
        |digits| Vec::from_iter(ids(digits).into_iter().map(|id| (id, image.brokers[&id].epoch)));
    let proposal = IsrProposal {
        partition: id.into(),
        partition_epoch: state.partition_epoch,
        ..Default::default()
    };
    match *words {
        ["set", name, value] => delta.edit_topic("t", set(name, value))?,
        ["default", name, value] => delta.edit_broker(None, set(name, value))?,
        ["offline", broker] => {
            for (broker, epoch) in with_epochs(broker) {
                delta.take_offline(broker, epoch, &[id]);
            }
        }
        [how @ ("fill" | "free"), brokers] => {
            for (broker, broker_epoch) in with_epochs(brokers) {
                let is_full_everywhere = how == "fill";
                let report = DiskReport {
                    broker: broker.0,
                    broker_epoch,
                    is_full_everywhere,
                    ..Default::default()
                };
                delta.note_full_directories(&report);
            }
        }
        ["commit"] => delta.image.version += 1,
        ["acknowledge"] => delta.acknowledge_losses(delta.image.version),
        ["fence", brokers] => delta.set_broker_state(&with_epochs(brokers), BrokerState::Fenced),
        ["stop", brokers] => delta.set_broker_state(&with_epochs(brokers), BrokerState::Stopping),
        ["unfence", brokers] => delta.set_broker_state(&with_epochs(brokers), BrokerState::Active),
        [how @ ("restart" | "wipe"), which] => {
            let (broker_id, epoch) = with_epochs(which)[0];
            let incomplete = BTreeSet::from_iter((how == "wipe").then_some(id));
            delta
                .register_broker(Broker { epoch: epoch + 1, ..broker(broker_id.0) }, &incomplete)
                .unwrap();
        }
        [how @ ("add" | "add-stale"), brokers] => {
            let added = with_epochs(brokers)
                .into_iter()
                .map(|(id, epoch)| (id.0, epoch - u64::from(how != "add")));
            delta.alter_partition(
                state.leader.unwrap(),
                &IsrProposal { added: added.collect(), ..proposal },
            );
            assert_eq!(
                delta.image.partition(id).unwrap().partition_epoch,
                state.partition_epoch + 1
            );
        }
        ["drop", brokers] => {
            let removed = ids(brokers).iter().map(|id| id.0).collect();
            delta.alter_partition(state.leader.unwrap(), &IsrProposal { removed, ..proposal });
        }
        // Each report is BROKER:EPOCH:END.
        ["report", ref logs @ ..] => {
            let report = |log: &&str| {
                let [broker, epoch, end] =
                    log.split(':').map(|n| n.parse().unwrap()).collect::<Vec<i32>>()[..]
                else {
                    panic!()
                };
                let last_epoch = (end > 0).then_some(epoch);
                (
                    BrokerId(broker),
                    LogEnd {
                        partition: id.into(),
                        leader_epoch: state.leader_epoch.0,
                        last_epoch,
                        end: end.into(),
                    },
                )
            };
            delta.elect_longest_logs(&Vec::from_iter(logs.iter().map(report)));
        }
        ["elect", "preferred"] => delta.elect_leader("t", 0, Election::Preferred)?,
        ["elect", "unclean"] => delta.elect_leader("t", 0, Election::Unclean)?,
        ["move", target] => delta.reassign("t", 0, ids(target), true)?,
        ["cancel"] => delta.cancel_reassignment("t", 0)?,
        _ => panic!("unknown command {words:?}"),
    }
    Ok(())
}

#[test]
fn only_a_replica_that_was_in_sync_last_may_lead() {
    check(
        "fence 1 -> 2@1 isr=23
         fence 3 -> 2@1 isr=2
         fence 2 -> none@2 elr=2
         unfence 13 -> none@2 elr=2
         restart 2 -> 2@3 isr=2
         elect preferred -> PreferredLeaderUnavailable
         add 13 -> 2@3 isr=213
         elect preferred -> 1@4 isr=213
         elect preferred -> ElectionNotNeeded",
    );
}

#[test]
fn brokers_that_fail_together_all_stay_eligible() {
    check(
        "fence 123 -> none@1 elr=123
         restart 3 -> 3@2 isr=3",
    );
}

#[test]
fn a_restart_that_lost_nothing_costs_only_an_epoch() {
    check(
        "restart 2 -> 1@0 isr=123
         restart 1 -> 1@1 isr=123
         wipe 1 -> 2@2 isr=23",
    );
}

#[test]
fn replicas_that_leave_below_the_minimum_stay_eligible() {
    check(
        "set min.insync.replicas 2
         drop 3 -> 1@0 isr=12
         drop 2 -> 1@0 isr=1 elr=2
         wipe 1 -> 2@1 isr=2 last=1
         add 3 -> 2@1 isr=23
         drop 3 -> 2@1 isr=2 elr=3
         set min.insync.replicas 1 -> 2@1 isr=2",
    );
}

#[test]
fn the_isr_takes_no_broker_that_is_fenced_or_has_restarted() {
    check(
        "fence 3
         add 3 -> 1@0 isr=12
         wipe 3
         add-stale 3 -> 1@0 isr=12
         add 4 -> 1@0 isr=12
         add 3 -> 1@0 isr=123",
    );
}

#[test]
fn recovery_waits_for_every_log_that_could_be_longest() {
    check(
        "fence 123
         wipe 1 -> none@1 elr=23 last=1
         wipe 2
         wipe 3 -> none@1 last=123
         report 1:0:9 2:0:7 -> none@1 last=123
         report 1:0:9 2:1:7 3:1:6 -> 2@2 isr=2 loss",
    );
}

#[test]
fn an_empty_log_does_not_lead_while_another_is_away() {
    check(
        "fence 23
         wipe 1 -> none@1 last=1
         report 1:0:0 -> none@1 last=1
         restart 3
         report 1:0:0 3:0:5 -> 3@2 isr=3 loss",
    );
}

#[test]
fn an_unclean_election_needs_the_setting_or_the_operator() {
    let offline = "fence 23\n elect unclean -> ElectionNotNeeded\n fence 1\n elect unclean -> NoReplicaAvailable\n unfence 3 -> none@1 elr=1";
    check(&format!("{offline}\n elect unclean -> 3@2 isr=3 loss"));
    check(&format!("{offline}\n set unclean.leader.election.enable true -> 3@2 isr=3 loss"));
}

#[test]
fn a_stopping_broker_keeps_only_what_nobody_can_take() {
    check(
        "stop 1 -> 2@1 isr=23
         stop 23 -> 2@1 isr=23
         fence 2 -> 3@2 isr=3",
    );
}

#[test]
fn a_move_ends_once_its_new_replicas_are_in_sync() {
    check(
        "move 453 -> 1@0 isr=123 on=45312
         add 4 -> 1@0 isr=1234 on=45312
         add 5 -> 4@1 isr=345 on=453
         cancel -> NotReassigning
         move 354 -> 4@1 isr=345 on=354
         drop 5
         move 35 -> 4@1 isr=34 on=354
         add 5 -> 3@2 isr=35 on=35
         move 66 -> Assignment",
    );
}

#[test]
fn a_move_is_cancelled_only_while_an_old_replica_is_complete() {
    check(
        "move 145
         add 4
         move 15 -> 1@0 isr=1234 on=15423
         cancel -> 1@1 isr=123
         move 45
         add 4
         fence 123 -> 4@2 isr=4 on=45123
         cancel -> Assignment",
    );
}

#[test]
fn a_replica_in_a_failed_directory_neither_leads_nor_rejoins_until_its_broker_restarts() {
    check(
        "offline 1 -> 2@1 isr=23
         add 1 -> 2@1 isr=23
         offline 23 -> none@3 elr=3
         restart 3 -> 3@4 isr=3",
    );
}

#[test]
fn the_minimum_for_all_brokers_applies_unless_the_topic_has_its_own() {
    check(
        "default min.insync.replicas 3
         fence 3 -> 1@0 isr=12 elr=3
         set min.insync.replicas 2 -> 1@0 isr=12",
    );
}

#[test]
fn a_replica_that_is_taken_off_a_failed_directory_may_return_to_its_broker() {
    check(
        "offline 3
         move 12 -> 1@1 isr=12 on=12
         move 123
         add 3 -> 1@1 isr=123",
    );
}

#[test]
fn by_default_three_replicas_outlive_a_lost_disk_while_two_brokers_are_down() {
    check_by_default(
        "fence 3 -> 1@0 isr=12
         fence 2 -> 1@0 isr=1 elr=2
         wipe 1 -> none@1 elr=2 last=1
         restart 2 -> 2@2 isr=2 last=1",
    );
}

#[test]
fn by_default_two_replicas_go_on_with_one() {
    check_by_default(
        "move 12 -> 1@1 isr=12 on=12
         fence 2 -> 1@1 isr=1 on=12",
    );
}

#[test]
fn a_loss_stays_marked_until_an_operator_has_seen_and_acknowledged_it() {
    check(
        "move 1
         wipe 1 -> 1@2 isr=1 on=1 loss
         acknowledge -> 1@2 isr=1 on=1 loss
         commit
         restart 1 -> 1@3 isr=1 on=1 loss
         acknowledge -> 1@3 isr=1 on=1",
    );
}

#[test]
fn a_full_replica_neither_leads_nor_holds_up_writes() {
    check_by_default(
        "fill 1 -> 2@1 isr=23
         add 1 -> 2@1 isr=23
         free 1
         add 1 -> 2@1 isr=231
         elect preferred -> 1@2 isr=231",
    );
}

#[test]
fn full_replicas_stay_in_sync_while_the_isr_needs_them() {
    check_by_default(
        "fill 12 -> 3@2 isr=23
         fill 3 -> 3@2 isr=23
         free 2 -> 2@3 isr=23
         fence 3 -> 2@3 isr=2 elr=3
         add 1 -> 2@3 isr=21
         elect preferred -> PreferredLeaderUnavailable",
    );
}
