//! The state of Raft, for metrics, DescribeQuorum and DescribeCluster.

use std::collections::BTreeMap;
use std::time::Duration;

use openraft::rt::{Instant as _, WatchReceiver};
use uuid::Uuid;

use super::{Quorum, Voter};
use crate::base::types::{Address, BrokerId};
use crate::cluster::metadata::Broker;

/// What any controller knows of itself.
pub(crate) struct RaftStatus {
    pub(crate) is_active: bool,
    pub(crate) term: u64,
    pub(crate) voters: usize,
    pub(crate) last_index: u64,
    pub(crate) applied_index: u64,
}

/// What the Raft leader knows of all members and observers.
pub(crate) struct QuorumState {
    pub(crate) leader: BrokerId,
    pub(crate) term: u64,
    /// The index after the last committed entry, which Kafka calls the high watermark.
    pub(crate) committed_end: u64,
    pub(crate) members: Vec<VoterState>,
    pub(crate) observers: Vec<Observer>,
}

/// An unfenced broker that is not in the quorum. It follows the metadata through its heartbeats.
pub(crate) struct Observer {
    pub(crate) node: BrokerId,
    pub(crate) directory: Uuid,
    pub(crate) log_end: u64,
    pub(crate) silence: Duration,
}

pub(crate) struct VoterState {
    pub(crate) node: BrokerId,
    pub(super) raft_id: u64,
    pub(crate) address: Address,
    /// False for a learner, which is still catching up.
    pub(crate) is_voter: bool,
    pub(crate) log_end: Option<u64>,
    /// How long ago it last answered.
    pub(crate) silence: Option<Duration>,
}

impl VoterState {
    /// Kafka's tools identify a voter by its directory id. The Raft id serves the same purpose, so
    /// it stands in.
    pub(crate) fn directory(&self) -> Uuid {
        Uuid::from_u64_pair(u64::from_be_bytes(*b"klamm-id"), self.raft_id)
    }
}

impl Quorum {
    pub(crate) fn status(&self) -> RaftStatus {
        let metrics = self.raft.metrics().borrow_watched().clone();
        RaftStatus {
            is_active: *self.is_active.borrow(),
            term: metrics.current_term,
            voters: metrics.membership_config.membership().voter_ids().count(),
            last_index: metrics.last_log_index.unwrap_or(0),
            applied_index: metrics.last_applied.map_or(0, |id| id.index),
        }
    }

    /// The voters, each with the address of its controller listener.
    pub(crate) fn voter_addresses(&self) -> BTreeMap<BrokerId, Address> {
        let members = self.membership();
        let voters = members.voter_ids().filter_map(|raft_id| members.get_node(&raft_id));
        voters.map(|voter| (voter.node, voter.address(&self.config))).collect()
    }

    /// The node that this one takes for the Raft leader.
    pub(crate) fn leader(&self) -> Option<BrokerId> {
        let raft_id = self.raft.server_metrics().borrow_watched().current_leader?;
        Some(self.membership().get_node(&raft_id)?.node)
    }

    /// `None` unless this node is the Raft leader.
    pub(crate) fn describe(&self) -> Option<QuorumState> {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let matched = metrics.replication?;
        let heard = metrics.heartbeat?;
        let membership = metrics.membership_config.membership();
        let describe = |(&raft_id, voter): (&u64, &Voter)| VoterState {
            node: voter.node,
            raft_id,
            address: voter.announced.clone(),
            is_voter: membership.voter_ids().any(|id| id == raft_id),
            log_end: matched.get(&raft_id).copied().flatten().map(|id| id.index + 1),
            silence: if raft_id == self.raft_id {
                Some(Duration::ZERO)
            } else {
                heard.get(&raft_id).copied().flatten().map(|at| at.elapsed())
            },
        };
        let mut members: Vec<_> = membership.nodes().map(describe).collect();
        members.sort_by_key(|member| member.node);
        let committed_end = metrics.local_committed.map_or(0, |id| id.index + 1);
        let image = self.image();
        let observe = |broker: &Broker| {
            let (heard, version) = self.sessions.lock().last_heartbeat(broker.id)?;
            Some(Observer {
                node: broker.id,
                directory: broker.directories.first().map(|id| id.0).unwrap_or_default(),
                // Entries that leave the image unchanged are not sent to brokers, so a broker with
                // the current image counts as having them.
                log_end: if version >= image.version { committed_end } else { version + 1 },
                silence: heard.elapsed(),
            })
        };
        let others =
            image.live_brokers().filter(|broker| members.iter().all(|it| it.node != broker.id));
        Some(QuorumState {
            observers: others.filter_map(observe).collect(),
            leader: self.config.node_id,
            term: metrics.current_term,
            committed_end,
            members,
        })
    }
}
