use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use uuid::Uuid;

use super::*;
use crate::metadata::{Broker, Changes, LEVEL, PartitionState, Status};
use crate::types::{BrokerId, ClusterId, DirectoryId, OFFSETS_TOPIC, PartitionId, TopicId};

pub(super) fn broker(id: i32) -> Broker {
    Broker {
        id: BrokerId(id),
        epoch: 1,
        incarnation: 5,
        endpoints: vec![("PLAINTEXT".into(), "host:9092".parse().unwrap())],
        host: "name".into(),
        directories: vec![DirectoryId(Uuid::from_u128(9))],
        min_isr: 1,
        offsets_replicas: 3,
        transactions_replicas: 3,
        ..Broker::default()
    }
}

/// Each letter is a broker's rack, and a dash stands for none.
pub(super) fn cluster(racks: &str) -> Draft {
    let mut draft =
        Draft::new(Image::default(), ReplicaPolicy { min_isr: 1, allows_unclean: false });
    draft.form_cluster(ClusterId(Uuid::from_u128(1)));
    for (id, rack) in (1..).zip(racks.chars()) {
        let rack = (rack != '-').then(|| rack.to_string());
        draft.register_broker(Broker { rack, ..broker(id) }, &BTreeSet::new()).unwrap();
    }
    draft
}

pub(super) fn create(draft: &mut Draft, name: &str, layout: Layout) -> Result<TopicId, TopicError> {
    let id = TopicId(Uuid::from_u128(100 + draft.records.len() as u128));
    let settings = vec![("flush.messages".into(), Some(" +5".into()))];
    draft.create_topic(NewTopic { id, name: name.into(), layout, settings }).map(|topic| topic.id)
}

pub(super) fn counts(partitions: i32, replication_factor: i16) -> Layout {
    Layout::Counts { partitions, replication_factor }
}

pub(super) fn set(name: &str, value: &str) -> Edits {
    let edit = Edit { name: name.into(), kind: EditKind::Set, value: Some(value.into()) };
    Edits { list: vec![edit], resets_others: false }
}

/// Brokers are digits.
pub(super) fn ids(digits: &str) -> Vec<BrokerId> {
    digits.chars().map(|digit| BrokerId(digit.to_digit(10).unwrap() as i32)).collect()
}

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
    text
}

/// Runs a script on one partition, which starts on brokers 1, 2 and 3 of five. After an arrow comes
/// the leader and its epoch, the lists that are not empty, and the replicas if they have changed.
#[track_caller]
fn check(script: &str) {
    let mut draft = cluster("-----");
    let topic = create(&mut draft, "t", Layout::Assigned(vec![(0, ids("123"))])).unwrap();
    let id = PartitionId { topic, index: 0 };
    for line in script.lines().map(str::trim) {
        let (command, expected) = line.split_once(" -> ").unzip();
        let words: Vec<_> = command.unwrap_or(line).split(' ').collect();
        let outcome = run(&mut draft, id, &words);
        let shown = outcome.map_or_else(
            |error| format!("{error:?}"),
            |()| show(draft.image.partition(id).unwrap()),
        );
        assert_eq!(shown.split('(').next(), expected.or(Some(&shown)), "{line}");
    }
}

fn run(draft: &mut Draft, id: PartitionId, words: &[&str]) -> Result<(), TopicError> {
    let state = draft.image.partition(id).unwrap().clone();
    let image = draft.image.clone();
    let with_epochs =
        |digits| Vec::from_iter(ids(digits).into_iter().map(|id| (id, image.brokers[&id].epoch)));
    let proposal = IsrProposal {
        partition: id.into(),
        partition_epoch: state.partition_epoch,
        ..Default::default()
    };
    match *words {
        ["set", name, value] => draft.edit_topic("t", set(name, value))?,
        ["default", name, value] => draft.edit_broker(None, set(name, value))?,
        ["offline", broker] => {
            with_epochs(broker)
                .into_iter()
                .for_each(|(it, epoch)| draft.take_offline(it, epoch, &[id]));
        }
        ["fence", brokers] => draft.set_status(&with_epochs(brokers), Status::Fenced),
        ["stop", brokers] => draft.set_status(&with_epochs(brokers), Status::Stopping),
        ["unfence", brokers] => draft.set_status(&with_epochs(brokers), Status::Active),
        [how @ ("restart" | "wipe"), which] => {
            let (broker_id, epoch) = with_epochs(which)[0];
            let lossy = BTreeSet::from_iter((how == "wipe").then_some(id));
            draft
                .register_broker(Broker { epoch: epoch + 1, ..broker(broker_id.0) }, &lossy)
                .unwrap();
        }
        [how @ ("add" | "add-stale"), brokers] => {
            let added = with_epochs(brokers)
                .into_iter()
                .map(|(id, epoch)| (id.0, epoch - u64::from(how != "add")));
            draft.change_isr(
                state.leader.unwrap(),
                &IsrProposal { added: added.collect(), ..proposal },
            );
            assert_eq!(
                draft.image.partition(id).unwrap().partition_epoch,
                state.partition_epoch + 1
            );
        }
        ["drop", brokers] => {
            let removed = ids(brokers).iter().map(|id| id.0).collect();
            draft.change_isr(state.leader.unwrap(), &IsrProposal { removed, ..proposal });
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
            draft.recover(&Vec::from_iter(logs.iter().map(report)));
        }
        ["elect", "preferred"] => draft.elect_leader("t", 0, Election::Preferred)?,
        ["elect", "unclean"] => draft.elect_leader("t", 0, Election::Unclean)?,
        ["move", target] => draft.reassign("t", 0, ids(target), true)?,
        ["cancel"] => draft.cancel_reassignment("t", 0)?,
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
         report 1:0:9 2:1:7 3:1:6 -> 2@2 isr=2",
    );
}

#[test]
fn an_empty_log_does_not_lead_while_another_is_away() {
    check(
        "fence 23
         wipe 1 -> none@1 last=1
         report 1:0:0 -> none@1 last=1
         restart 3
         report 1:0:0 3:0:5 -> 3@2 isr=3",
    );
}

#[test]
fn an_unclean_election_needs_the_setting_or_the_operator() {
    let offline = "fence 23\n elect unclean -> ElectionNotNeeded\n fence 1\n elect unclean -> NoReplicaAvailable\n unfence 3 -> none@1 elr=1";
    check(&format!("{offline}\n elect unclean -> 3@2 isr=3"));
    check(&format!("{offline}\n set unclean.leader.election.enable true -> 3@2 isr=3"));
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
fn leaders_and_replicas_are_even_and_racks_differ() {
    for (racks, factor) in [("-----", 3), ("aabbcc", 3), ("aabb", 2), ("aaabbb", 3), ("-", 1)] {
        let mut draft = cluster(racks);
        for number in 0..racks.len() * 5 {
            create(&mut draft, &format!("t{number}"), counts(4, factor)).unwrap();
        }
        let (mut leaders, mut replicas) = (BTreeMap::new(), BTreeMap::new());
        for (_, state) in draft.image.partitions() {
            *leaders.entry(state.leader).or_insert(0) += 1;
            state.replicas.iter().for_each(|&id| *replicas.entry(id).or_insert(0) += 1);
            let used =
                BTreeSet::from_iter(state.replicas.iter().map(|id| &draft.image.brokers[id].rack));
            assert_eq!(used.len(), BTreeSet::from_iter(racks.chars()).len().min(factor as usize));
        }
        assert!(leaders.values().all(|&count| count == 20), "{racks}: {leaders:?}");
        assert!(replicas.values().all(|&count| count == 20 * factor), "{racks}: {replicas:?}");
    }
}

#[test]
fn a_broker_that_is_down_gets_a_replica_only_if_it_must() {
    let mut draft = cluster("---");
    draft.set_status(&[(BrokerId(2), 1)], Status::Fenced);
    for factor in [2, 3] {
        let id = create(&mut draft, &format!("t{factor}"), counts(6, factor)).unwrap();
        for state in &draft.image.topics[&id].partitions {
            assert_eq!((state.replicas.contains(&BrokerId(2)), state.isr.len()), (factor == 3, 2));
        }
    }
}

#[test]
fn the_offsets_topic_grows_to_three_replicas() {
    let mut draft = cluster("-");
    let id = create(&mut draft, OFFSETS_TOPIC, counts(1, 1)).unwrap();
    (2..=4).for_each(|id| draft.register_broker(broker(id), &BTreeSet::new()).unwrap());
    assert_eq!(draft.image.topics[&id].partitions[0].target(), ids("123"));
}

#[test]
fn a_registration_counts_once_and_never_over_a_later_one() {
    let mut draft = cluster("-");
    let (records, none) = (draft.records.len(), BTreeSet::new());
    assert_eq!(draft.register_broker(broker(1), &none), Ok(()));
    let stale = draft.register_broker(Broker { incarnation: 6, ..broker(1) }, &none);
    assert_eq!((stale, draft.records.len()), (Err(BrokerError::StaleEpoch(BrokerId(1))), records));
}

#[test]
fn a_refusal_adds_no_record() {
    let mut draft = cluster("-");
    create(&mut draft, "a.b", counts(2, 1)).unwrap();
    let records = draft.records.len();
    let assigned = |index, broker| Layout::Assigned(vec![(index, vec![BrokerId(broker)])]);

    assert!(matches!(create(&mut draft, "a.b", counts(1, 1)), Err(TopicError::Exists(_))));
    assert!(matches!(create(&mut draft, "a_b", counts(1, 1)), Err(TopicError::Name(_))));
    assert!(matches!(create(&mut draft, "a/b", counts(1, 1)), Err(TopicError::Name(_))));
    assert_eq!(create(&mut draft, "c", counts(0, 1)), Err(TopicError::Partitions(0)));
    assert_eq!(create(&mut draft, "c", counts(1, 2)), Err(TopicError::ReplicationFactor(1)));
    assert_eq!(create(&mut draft, "c", counts(i32::MAX, 1)), Err(TopicError::TooManyPartitions));
    assert!(matches!(create(&mut draft, "c", assigned(1, 1)), Err(TopicError::Assignment(_))));
    assert!(matches!(create(&mut draft, "c", assigned(0, 2)), Err(TopicError::Assignment(_))));
    assert_eq!(draft.grow_topic("a.b", 2, None), Err(TopicError::Partitions(2)));
    assert!(matches!(
        draft.edit_topic("a.b", set("flush.messages", "0")),
        Err(TopicError::Setting(_))
    ));
    assert!(matches!(
        draft.edit_broker(None, set("node.id", "4")),
        Err(TopicError::BrokerSetting(_))
    ));
    assert_eq!(draft.unregister_broker(BrokerId(1)), Err(BrokerError::Running(BrokerId(1))));
    assert_eq!(draft.records.len(), records);
}

#[test]
fn an_image_survives_storage() {
    let mut draft = cluster("ab-c");
    let doomed = create(&mut draft, "a", counts(2, 1)).unwrap();
    draft.delete_topic(doomed).unwrap();
    create(&mut draft, "a", counts(3, 2)).unwrap();
    draft.grow_topic("a", 5, None).unwrap();
    draft.edit_topic("a", set("min.insync.replicas", "2")).unwrap();
    draft.edit_broker(Some(BrokerId(2)), set("leader.replication.throttled.rate", "7")).unwrap();
    let config = crate::config::Config::with(&[]).unwrap();
    draft.edit_group("g", set("consumer.session.timeout.ms", "50000"), &config).unwrap();
    draft.take_offline(
        BrokerId(3),
        1,
        &[PartitionId { topic: draft.image.topic("a").unwrap().id, index: 1 }],
    );
    draft.reassign("a", 0, ids("34"), true).unwrap();
    draft.set_status(&[(BrokerId(1), 1), (BrokerId(2), 1)], Status::Fenced);
    draft.unregister_broker(BrokerId(1)).unwrap();
    assert_eq!(
        (draft.allocate_producer_ids(), draft.allocate_producer_ids()),
        (0..1000, 1000..2000)
    );

    for changes in [Changes::whole(&draft.image), Changes::new(draft.records.clone(), 0)] {
        let loaded =
            Changes::decode(&changes.encode_to_vec()[..]).unwrap().apply_to(Image::default(), 0);
        assert_eq!(loaded.unwrap(), draft.image);
    }
    assert_eq!(draft.image.topic("a").unwrap().overrides["flush.messages"], "5");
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
fn the_level_rises_once_every_node_knows_it_and_an_older_release_stops_at_it() {
    let mut draft = cluster("--");
    let upgrade = |draft: &mut Draft, id| {
        let upgraded = Broker { level: LEVEL, epoch: 2, ..broker(id) };
        draft.register_broker(upgraded, &BTreeSet::new()).unwrap();
    };
    upgrade(&mut draft, 1);
    draft.set_status(&[(BrokerId(2), 1)], Status::Fenced);
    draft.raise_level(LEVEL);
    assert_eq!(draft.image().level, 0);
    upgrade(&mut draft, 2);
    for (known_to_voters, expected) in [(0, 0), (LEVEL, LEVEL), (0, LEVEL)] {
        draft.raise_level(known_to_voters);
        assert_eq!(draft.image().level, expected);
    }
    let copy = Changes::whole(draft.image()).apply_to(Image::default(), 0).unwrap();
    assert_eq!(&copy, draft.image());

    let newer = Changes::new(vec![Record::Level(LEVEL + 1)], 0).apply_to(copy, 1);
    assert!(newer.unwrap_err().to_string().contains("run a newer klamm"));
}
