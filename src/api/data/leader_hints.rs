//! Tells a client that asked the wrong broker who leads now, which saves it a round trip (KIP-951).

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::Peer;
use crate::base::types::{Address, BrokerId, LeaderEpoch};
use crate::cluster::metadata::{Broker, Image};
use crate::partition::{PartitionError, TopicRef};

pub(super) struct LeaderHints<'a> {
    image: Arc<Image>,
    peer: &'a Peer,
    named: BTreeMap<BrokerId, (Address, Option<String>)>,
}

impl<'a> LeaderHints<'a> {
    pub(super) fn new(image: Arc<Image>, peer: &'a Peer) -> Self {
        Self { image, peer, named: BTreeMap::new() }
    }

    pub(super) fn leader(
        &mut self,
        topic: &TopicRef,
        index: i32,
        error: PartitionError,
    ) -> Option<(BrokerId, LeaderEpoch)> {
        if !error.means_another_leader() {
            return None;
        }
        let state = topic.find_in(&self.image).ok()?.partition(index)?;
        let leader: &Broker = self.image.brokers.get(&state.leader?)?;
        self.named
            .insert(leader.id, (self.peer.address_of(&self.image, leader)?, leader.rack.clone()));
        Some((leader.id, state.leader_epoch))
    }

    /// The address and rack of each leader that was named.
    pub(super) fn endpoints(self) -> impl Iterator<Item = (BrokerId, (Address, Option<String>))> {
        self.named.into_iter()
    }
}
