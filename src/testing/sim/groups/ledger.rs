//! What each member believes that it owns. A breach of the protocol goes into the history.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::coordinator::group::Partitions;
use crate::testing::sim::history::{Event, History};

pub(super) struct Ledger {
    history: History,
    owned: Mutex<BTreeMap<usize, Partitions>>,
}

impl Ledger {
    pub(super) fn new(history: History) -> Self {
        Self { history, owned: Mutex::default() }
    }

    pub(super) fn complain(&self, member: usize, what: String) {
        self.history.record(Event::Failed(format!("member {member} {what}")));
    }

    pub(super) fn own(&self, member: usize, partitions: &Partitions) {
        let mut owned = self.owned.lock();
        owned.remove(&member);
        for (other, _) in owned.iter().filter(|(_, others)| !others.is_disjoint(partitions)) {
            self.complain(member, format!("shares a partition with member {other}"));
        }
        owned.insert(member, partitions.clone());
    }

    pub(super) fn forget(&self, member: usize) {
        self.owned.lock().remove(&member);
    }

    pub(super) fn is_shared_evenly(&self, partitions: usize, members: usize) -> bool {
        let sizes = Vec::from_iter(self.owned.lock().values().map(Partitions::len));
        let even = partitions / members..=partitions.div_ceil(members);
        sizes.len() == members
            && sizes.iter().sum::<usize>() == partitions
            && sizes.iter().all(|size| even.contains(size))
    }
}

#[test]
fn a_second_owner_is_noticed() {
    use crate::base::types::{PartitionId, TopicId};

    let (history, topic) = (History::new(), TopicId(uuid::Uuid::nil()));
    let ledger = Ledger::new(history.clone());
    let partitions = Partitions::from([PartitionId { topic, index: 0 }]);
    ledger.own(1, &partitions);
    ledger.own(1, &partitions);
    assert_eq!(history.len(), 0);
    ledger.own(2, &partitions);
    assert_eq!(history.len(), 1);
}
