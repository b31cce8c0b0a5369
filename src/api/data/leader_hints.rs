//! Tells a client that has asked the wrong broker who the leader is now, which saves it a Metadata
//! request (KIP-951).

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::Peer;
use crate::base::types::{Address, BrokerId, LeaderEpoch};
use crate::cluster::metadata::{Broker, Image};
use crate::partition::{PartitionError, TopicRef};

/// Collects the leaders that one reply names.
pub(in crate::api) struct LeaderHints<'a> {
    image: Arc<Image>,
    peer: &'a Peer,
    named: BTreeMap<BrokerId, (Address, Option<String>)>,
}

impl<'a> LeaderHints<'a> {
    pub(in crate::api) fn new(image: Arc<Image>, peer: &'a Peer) -> Self {
        Self { image, peer, named: BTreeMap::new() }
    }

    /// The current leader and its epoch, if `error` means that the leader has changed.
    pub(in crate::api) fn leader(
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
        let address = self.peer.address_of(&self.image, leader)?;
        self.named.insert(leader.id, (address, leader.rack.clone()));
        Some((leader.id, state.leader_epoch))
    }

    /// The address and rack of each leader that [`Self::leader`] has returned.
    pub(in crate::api) fn endpoints(
        self,
    ) -> impl Iterator<Item = (BrokerId, (Address, Option<String>))> {
        self.named.into_iter()
    }
}
