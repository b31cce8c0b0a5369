//! Where new replicas go when disks differ.

use super::*;

/// Broker `id` reports `spare_bytes` of room, and leads the partitions of `sizes`.
pub(in crate::cluster::controller) fn report_disk(
    delta: &mut MetadataDelta,
    id: i32,
    spare_bytes: u64,
    sizes: &[(PartitionId, u64)],
) {
    let sizes = sizes.iter().map(|&(id, bytes)| ReplicaSize {
        partition: id.into(),
        bytes,
        bytes_per_second: 0,
    });
    let report = DiskReport {
        broker: id,
        broker_epoch: 1,
        room_bytes: spare_bytes,
        spare_bytes,
        is_full_everywhere: spare_bytes == 0,
        full_replicas: Vec::new(),
        sizes: sizes.collect(),
        ..DiskReport::default()
    };
    delta.push(Record::Level(METADATA_LEVEL));
    delta.disks.note(&report, &delta.image);
    delta.note_full_directories(&report);
}

#[test]
fn a_broker_that_is_full_or_short_of_space_gets_a_replica_only_if_it_must() {
    for spare_bytes in [0, 10] {
        let mut delta = cluster("---");
        let topic = create(&mut delta, "large", counts(1, 1)).unwrap();
        report_disk(&mut delta, 1, 1 << 30, &[(PartitionId { topic, index: 0 }, 1000)]);
        report_disk(&mut delta, 2, spare_bytes, &[]);
        for factor in [2, 3] {
            let id = create(&mut delta, &format!("t{factor}"), counts(6, factor)).unwrap();
            for state in &delta.image.topics[&id].partitions {
                assert_eq!(state.replicas.contains(&BrokerId(2)), factor == 3);
                assert_ne!(state.leader, Some(BrokerId(2)));
            }
        }
    }
}

#[test]
fn a_topic_can_be_created_while_every_disk_is_full() {
    let mut delta = cluster("--");
    for id in 1..=2 {
        report_disk(&mut delta, id, 0, &[]);
    }
    let id = create(&mut delta, "t", counts(1, 2)).unwrap();
    assert_eq!(delta.image.topics[&id].partitions[0].isr.len(), 2);
}
