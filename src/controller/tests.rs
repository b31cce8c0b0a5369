use prost::Message;
use uuid::Uuid;

use super::*;
use crate::metadata::Broker;
use crate::metadata::stored::StoredRecord;
use crate::types::{BrokerId, ClusterId, DirectoryId, LeaderEpoch, TopicId};

fn broker(id: i32) -> Broker {
    Broker {
        id: BrokerId(id),
        epoch: 0,
        rack: Some("rack".into()),
        endpoints: vec![("PLAINTEXT".into(), "host:9092".parse().unwrap())],
        directories: vec![DirectoryId(Uuid::from_u128(9))],
    }
}

fn cluster(brokers: i32) -> Draft {
    let mut draft = Draft::new(Image::default());
    draft.form_cluster(ClusterId(Uuid::from_u128(1)));
    (1..=brokers).for_each(|id| draft.register_broker(broker(id)));
    Draft::new(draft.image)
}

fn create(draft: &mut Draft, name: &str, layout: Layout) -> Result<TopicId, TopicError> {
    let id = TopicId(Uuid::from_u128(100 + draft.records.len() as u128));
    let settings = vec![("flush.messages".into(), Some(" +5".into()))];
    draft.create_topic(NewTopic { id, name: name.into(), layout, settings }).map(|topic| topic.id)
}

fn counts(partitions: i32, replication_factor: i16) -> Layout {
    Layout::Counts { partitions, replication_factor }
}

#[test]
fn a_refusal_adds_no_record() {
    let mut draft = cluster(1);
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
    assert_eq!(draft.records.len(), records);
}

#[test]
fn a_restart_bumps_the_epoch_of_what_that_broker_leads() {
    let mut draft = cluster(2);
    let id = create(&mut draft, "t", counts(2, 2)).unwrap();
    draft.register_broker(broker(2));
    let states =
        draft.image.topics[&id].partitions.iter().map(|state| (state.leader, state.leader_epoch));
    assert!(states.eq([(Some(BrokerId(1)), LeaderEpoch(0)), (Some(BrokerId(2)), LeaderEpoch(1))]));
    assert_eq!(draft.image.brokers[&BrokerId(2)].epoch, 1);
}

#[test]
fn an_image_survives_storage() {
    let mut draft = cluster(3);
    let doomed = create(&mut draft, "a", counts(2, 1)).unwrap();
    draft.delete_topic(doomed).unwrap();
    create(&mut draft, "a", counts(3, 2)).unwrap();
    draft.grow_topic("a", 5, None).unwrap();
    draft.register_broker(broker(1));
    assert_eq!(
        (draft.allocate_producer_ids(), draft.allocate_producer_ids()),
        (0..1000, 1000..2000)
    );

    let mut loaded = Image::default();
    for record in draft.image.to_records() {
        let bytes = StoredRecord::from(record).encode_to_vec();
        loaded.apply(StoredRecord::decode(&bytes[..]).unwrap().try_into().unwrap()).unwrap();
    }
    assert_eq!(loaded, draft.image);
    assert_eq!(loaded.topic("a").unwrap().overrides["flush.messages"], "5");
}
