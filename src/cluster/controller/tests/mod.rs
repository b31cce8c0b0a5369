//! Small clusters to decide on, and the decisions that concern more than one partition.

pub(super) mod disks;
mod partition;
mod tiers;

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use uuid::Uuid;

use super::*;
use crate::base::internal_topics::OFFSETS_TOPIC;
use crate::base::types::{BrokerId, ClusterId, DirectoryId, PartitionId, TopicId};
use crate::cluster::metadata::{Broker, BrokerState, Changes, METADATA_LEVEL, PartitionState};

pub(super) fn broker(id: i32) -> Broker {
    Broker {
        id: BrokerId(id),
        epoch: 1,
        incarnation: 5,
        endpoints: vec![("PLAINTEXT".into(), "host:9092".parse().unwrap())],
        host: "name".into(),
        directories: vec![DirectoryId(Uuid::from_u128(9))],
        offsets_replicas: 3,
        transactions_replicas: 3,
        ..Broker::default()
    }
}

/// Each letter is a broker's rack, and a dash stands for none.
pub(super) fn cluster(racks: &str) -> MetadataDelta {
    let mut delta = MetadataDelta::new(
        Image::default(),
        ReplicaPolicy { min_isr: None, allows_unclean: false },
        DiskUsage::default(),
    );
    delta.form_cluster(ClusterId(Uuid::from_u128(1)));
    for (id, rack) in (1..).zip(racks.chars()) {
        let rack = (rack != '-').then(|| rack.to_string());
        delta.register_broker(Broker { rack, ..broker(id) }, &BTreeSet::new()).unwrap();
    }
    delta
}

pub(super) fn create(
    delta: &mut MetadataDelta,
    name: &str,
    layout: Layout,
) -> Result<TopicId, TopicError> {
    let id = TopicId(Uuid::from_u128(100 + delta.records.len() as u128));
    let settings = vec![("flush.messages".into(), Some(" +5".into()))];
    delta.create_topic(NewTopic { id, name: name.into(), layout, settings }).map(|topic| topic.id)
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

#[test]
fn leaders_and_replicas_are_even_and_racks_differ() {
    for (racks, factor) in [("-----", 3), ("aabbcc", 3), ("aabb", 2), ("aaabbb", 3), ("-", 1)] {
        let mut delta = cluster(racks);
        for number in 0..racks.len() * 5 {
            create(&mut delta, &format!("t{number}"), counts(4, factor)).unwrap();
        }
        let mut leaders = BTreeMap::new();
        let mut replicas = BTreeMap::new();
        for (_, state) in delta.image.partitions() {
            *leaders.entry(state.leader).or_insert(0) += 1;
            for &id in &state.replicas {
                *replicas.entry(id).or_insert(0) += 1;
            }
            let used =
                BTreeSet::from_iter(state.replicas.iter().map(|id| &delta.image.brokers[id].rack));
            assert_eq!(used.len(), BTreeSet::from_iter(racks.chars()).len().min(factor as usize));
        }
        assert!(leaders.values().all(|&count| count == 20), "{racks}: {leaders:?}");
        assert!(replicas.values().all(|&count| count == 20 * factor), "{racks}: {replicas:?}");
    }
}

#[test]
fn a_broker_that_is_down_gets_a_replica_only_if_it_must() {
    let mut delta = cluster("---");
    delta.set_broker_state(&[(BrokerId(2), 1)], BrokerState::Fenced);
    for factor in [2, 3] {
        let id = create(&mut delta, &format!("t{factor}"), counts(6, factor)).unwrap();
        for state in &delta.image.topics[&id].partitions {
            assert_eq!((state.replicas.contains(&BrokerId(2)), state.isr.len()), (factor == 3, 2));
        }
    }
}

#[test]
fn the_offsets_topic_grows_to_three_replicas() {
    let mut delta = cluster("-");
    let id = create(&mut delta, OFFSETS_TOPIC, counts(1, 1)).unwrap();
    for id in 2..=4 {
        delta.register_broker(broker(id), &BTreeSet::new()).unwrap();
    }
    assert_eq!(delta.image.topics[&id].partitions[0].target(), ids("123"));
}

#[test]
fn the_default_minimum_isr_yields_only_where_every_broker_sets_a_lower_one() {
    let min_isr = |of_brokers: [Option<usize>; 3]| {
        let mut delta = cluster("");
        for (min_isr, id) in of_brokers.into_iter().zip(1..) {
            delta.register_broker(Broker { min_isr, ..broker(id) }, &BTreeSet::new()).unwrap();
        }
        let id = create(&mut delta, OFFSETS_TOPIC, counts(1, 3)).unwrap();
        delta.image.topics[&id].partitions[0].min_isr
    };
    assert_eq!(min_isr([None; 3]), 2);
    assert_eq!(min_isr([Some(1); 3]), 1);
    assert_eq!(min_isr([Some(1), Some(1), None]), 2);
    assert_eq!(min_isr([Some(3), None, None]), 3);
}

#[test]
fn a_decommissioned_broker_comes_back_drained_unless_its_disk_is_new() {
    for (directory, stays_drained) in [(9, true), (10, false)] {
        let mut delta = cluster("--");
        delta.push(Record::Level(METADATA_LEVEL));
        delta.edit_broker(Some(BrokerId(2)), set(crate::config::DRAIN, "true")).unwrap();
        delta.set_broker_state(&[(BrokerId(2), 1)], BrokerState::Fenced);
        delta.unregister_broker(BrokerId(2)).unwrap();
        let offsets = create(&mut delta, OFFSETS_TOPIC, counts(1, 1)).unwrap();

        let directories = vec![DirectoryId(Uuid::from_u128(directory))];
        delta.register_broker(Broker { directories, ..broker(2) }, &BTreeSet::new()).unwrap();
        assert_eq!(delta.image.is_draining(BrokerId(2)), stays_drained);
        let replicas = &delta.image.topics[&offsets].partitions[0].replicas;
        assert_eq!(replicas.contains(&BrokerId(2)), !stays_drained);

        delta.edit_broker(Some(BrokerId(2)), set(crate::config::DRAIN, "false")).unwrap();
        assert_eq!(delta.image.topics[&offsets].partitions[0].target(), ids("12"));
    }
}

#[test]
fn a_registration_counts_once_and_never_over_a_later_one() {
    let mut delta = cluster("-");
    let records = delta.records.len();
    let none = BTreeSet::new();
    assert_eq!(delta.register_broker(broker(1), &none), Ok(()));
    let stale = delta.register_broker(Broker { incarnation: 6, ..broker(1) }, &none);
    assert_eq!((stale, delta.records.len()), (Err(BrokerError::StaleEpoch(BrokerId(1))), records));
}

#[test]
fn a_refusal_adds_no_record() {
    let mut delta = cluster("-");
    create(&mut delta, "a.b", counts(2, 1)).unwrap();
    let records = delta.records.len();
    let assigned = |index, broker| Layout::Assigned(vec![(index, vec![BrokerId(broker)])]);

    assert!(matches!(create(&mut delta, "a.b", counts(1, 1)), Err(TopicError::Exists(_))));
    assert!(matches!(create(&mut delta, "a_b", counts(1, 1)), Err(TopicError::Name(_))));
    assert!(matches!(create(&mut delta, "a/b", counts(1, 1)), Err(TopicError::Name(_))));
    assert_eq!(create(&mut delta, "c", counts(0, 1)), Err(TopicError::Partitions(0)));
    assert_eq!(create(&mut delta, "c", counts(1, 2)), Err(TopicError::ReplicationFactor(1)));
    assert_eq!(create(&mut delta, "c", counts(i32::MAX, 1)), Err(TopicError::TooManyPartitions));
    assert!(matches!(create(&mut delta, "c", assigned(1, 1)), Err(TopicError::Assignment(_))));
    assert!(matches!(create(&mut delta, "c", assigned(0, 2)), Err(TopicError::Assignment(_))));
    assert_eq!(delta.grow_topic("a.b", 2, None), Err(TopicError::Partitions(2)));
    assert!(matches!(
        delta.edit_topic("a.b", set("flush.messages", "0")),
        Err(TopicError::Setting(_))
    ));
    assert!(matches!(
        delta.edit_broker(None, set("node.id", "4")),
        Err(TopicError::BrokerSetting(_))
    ));
    assert_eq!(delta.unregister_broker(BrokerId(1)), Err(BrokerError::Running(BrokerId(1))));
    assert_eq!(delta.records.len(), records);
}

#[test]
fn an_image_survives_storage() {
    let mut delta = cluster("ab-c");
    let doomed = create(&mut delta, "a", counts(2, 1)).unwrap();
    delta.delete_topic(doomed).unwrap();
    create(&mut delta, "a", counts(3, 2)).unwrap();
    delta.grow_topic("a", 5, None).unwrap();
    delta.edit_topic("a", set("min.insync.replicas", "2")).unwrap();
    delta.edit_broker(Some(BrokerId(2)), set("leader.replication.throttled.rate", "7")).unwrap();
    let config = crate::config::Config::with(&[]).unwrap();
    delta.edit_group("g", set("consumer.session.timeout.ms", "50000"), &config).unwrap();
    delta.take_offline(
        BrokerId(3),
        1,
        &[PartitionId { topic: delta.image.topic("a").unwrap().id, index: 1 }],
    );
    delta.reassign("a", 0, ids("34"), true).unwrap();
    delta.set_broker_state(&[(BrokerId(1), 1), (BrokerId(2), 1)], BrokerState::Fenced);
    disks::report_disk(&mut delta, 4, 0, &[]);
    delta.report_loss(PartitionId { topic: delta.image.topic("a").unwrap().id, index: 2 });
    delta.edit_broker(Some(BrokerId(1)), set(crate::config::DRAIN, "true")).unwrap();
    delta.unregister_broker(BrokerId(1)).unwrap();
    assert_eq!(
        (delta.allocate_producer_ids(), delta.allocate_producer_ids()),
        (0..1000, 1000..2000)
    );

    for changes in [Changes::snapshot_of(&delta.image), Changes::new(delta.records.clone(), 0)] {
        let loaded =
            Changes::decode(&changes.encode_to_vec()[..]).unwrap().apply_to(Image::default(), 0);
        assert_eq!(loaded.unwrap(), delta.image);
    }
    assert_eq!(delta.image.topic("a").unwrap().overrides["flush.messages"], "5");
}

#[test]
fn the_level_rises_once_every_node_knows_it_and_an_older_release_stops_at_it() {
    let mut delta = cluster("--");
    let upgrade = |delta: &mut MetadataDelta, id| {
        let upgraded = Broker { level: METADATA_LEVEL, epoch: 2, ..broker(id) };
        delta.register_broker(upgraded, &BTreeSet::new()).unwrap();
    };
    upgrade(&mut delta, 1);
    delta.set_broker_state(&[(BrokerId(2), 1)], BrokerState::Fenced);
    delta.raise_level(METADATA_LEVEL);
    assert_eq!(delta.image().level, 0);
    upgrade(&mut delta, 2);
    for (known_to_voters, expected) in
        [(0, 0), (METADATA_LEVEL, METADATA_LEVEL), (0, METADATA_LEVEL)]
    {
        delta.raise_level(known_to_voters);
        assert_eq!(delta.image().level, expected);
    }
    let copy = Changes::snapshot_of(delta.image()).apply_to(Image::default(), 0).unwrap();
    assert_eq!(&copy, delta.image());

    let newer = Changes::new(vec![Record::Level(METADATA_LEVEL + 1)], 0).apply_to(copy, 1);
    assert!(newer.unwrap_err().to_string().contains("run a newer klamm"));
}
