//! Which changes of a remote tier the controller accepts.

use super::*;
use crate::base::types::Offset;
use crate::cluster::metadata::RemoteLogChange;
use crate::storage::remote::{Folder, ObjectId, Segment};

const FOLDER: Folder = Folder(7);

struct Tiered {
    delta: MetadataDelta,
    id: PartitionId,
}

impl Tiered {
    fn new() -> Self {
        let mut delta = cluster("");
        for id in [1, 2] {
            let broker = Broker { has_remote_storage: true, level: METADATA_LEVEL, ..broker(id) };
            delta.register_broker(broker, &BTreeSet::new()).unwrap();
        }
        delta.push(Record::Level(METADATA_LEVEL));
        let topic = create(&mut delta, "a", Layout::Assigned(vec![(0, ids("12"))])).unwrap();
        delta.edit_topic("a", set("remote.storage.enable", "true")).unwrap();
        let mut tiered = Self { delta, id: PartitionId { topic, index: 0 } };
        tiered.snapshot(None, 0);
        tiered
    }

    fn snapshot(&mut self, known_folder: Option<u64>, fenced_before: u64) {
        let nonce = self.delta.records.len() as u64;
        let new = NewSnapshot { known_folder, folder: FOLDER.0, nonce, fenced_before };
        self.delta.decide_on_tiers(TierRequest::BeginSnapshot(new), self.id.topic).unwrap();
    }

    /// An object is named by its nonce. Returns the segments afterwards, each as its object and end.
    fn propose(
        &mut self,
        (leader, leader_epoch): (i32, i32),
        new: Segment,
        replaces: &[u64],
    ) -> Vec<(ObjectId, i64)> {
        let change = RemoteLogChange {
            segments: vec![new],
            ..RemoteLogChange::starting_at(self.id, Offset(0))
        };
        let replaces = replaces.iter().map(|&nonce| object(nonce)).collect();
        let proposals = vec![TierProposal { leader_epoch, change, replaces }];
        let request = TierRequest::Propose(TierProposals { leader, proposals });
        self.delta.decide_on_tiers(request, self.id.topic).unwrap();
        self.delta.image.tiers.segments().map(|it| (it.object, it.offsets().end.0)).collect()
    }
}

const LEADER: (i32, i32) = (1, 0);

fn object(nonce: u64) -> ObjectId {
    ObjectId::new(FOLDER, 0, nonce)
}

fn segment(nonce: u64, start: i64, end: i64) -> Segment {
    Segment::spanning(object(nonce), Offset(start)..Offset(end))
}

#[test]
fn only_the_leader_adds_segments_and_only_at_the_end() {
    let mut tiered = Tiered::new();
    let first = vec![(object(1), 10)];
    assert_eq!(tiered.propose(LEADER, segment(1, 0, 10), &[]), first);
    for (sender, start) in [((2, 0), 10), ((1, 1), 10), (LEADER, 11), (LEADER, 9), (LEADER, 0)] {
        assert_eq!(tiered.propose(sender, segment(2, start, 20), &[]), first);
    }
    assert_eq!(tiered.propose(LEADER, segment(2, 10, 20), &[]).len(), 2);
}

#[test]
fn a_late_copy_of_a_rewrite_does_not_undo_the_next() {
    let mut tiered = Tiered::new();
    tiered.propose(LEADER, segment(1, 0, 10), &[]);
    tiered.propose(LEADER, segment(2, 10, 20), &[]);
    assert_eq!(tiered.propose(LEADER, segment(3, 0, 15), &[1, 2]).len(), 2);
    assert_eq!(tiered.propose(LEADER, segment(3, 0, 20), &[1, 2]), [(object(3), 20)]);
    assert_eq!(tiered.propose(LEADER, segment(4, 0, 20), &[3]), [(object(4), 20)]);
    assert_eq!(tiered.propose(LEADER, segment(3, 0, 20), &[1, 2]), [(object(4), 20)]);
    assert_eq!(tiered.delta.image.tiers.segment_count, 1);
}

#[test]
fn an_object_that_is_fenced_or_in_another_folder_is_refused() {
    let mut tiered = Tiered::new();
    let foreign = Segment::spanning(ObjectId::new(Folder(8), 0, 1), Offset(0)..Offset(10));
    assert_eq!(tiered.propose(LEADER, foreign, &[]), []);
    tiered.snapshot(Some(FOLDER.0), 1);
    assert_eq!(tiered.propose(LEADER, segment(1, 0, 10), &[]), []);
}

#[test]
fn a_snapshot_of_the_image_has_the_tiers() {
    let mut tiered = Tiered::new();
    tiered.propose(LEADER, segment(1, 5, 10), &[]);
    let image = &tiered.delta.image;
    let copy = Changes::decode(&Changes::snapshot_of(image).encode_to_vec()[..]).unwrap();
    assert_eq!(copy.apply_to(Image::default(), 0).unwrap().tiers, image.tiers);
}
