//! Reports on Raft: what any controller knows of itself, and what the leader knows of all.

use std::time::Duration;

use openraft::rt::{Instant as _, WatchReceiver};
use uuid::Uuid;

use super::{Quorum, Voter};
use crate::base::types::{Address, BrokerId};
use crate::cluster::metadata::Broker;

pub(crate) struct RaftStatus {
    pub(crate) is_active: bool,
    pub(crate) term: u64,
    pub(crate) voters: usize,
    pub(crate) last_index: u64,
    pub(crate) applied_index: u64,
}

pub(crate) struct QuorumState {
    pub(crate) leader: BrokerId,
    pub(crate) term: u64,
    pub(crate) committed_end: u64,
    pub(crate) members: Vec<VoterState>,
    pub(crate) observers: Vec<Observer>,
}

/// A running broker that is no member. It follows the metadata by its heartbeats.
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
    /// False while it catches up.
    pub(crate) is_voter: bool,
    pub(crate) log_end: Option<u64>,
    /// How long ago it last answered.
    pub(crate) silence: Option<Duration>,
}

impl VoterState {
    /// Kafka's tools know a voter by its directory, which here is its Raft id.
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

    /// `None` unless this node leads.
    pub(crate) fn describe(&self) -> Option<QuorumState> {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let (matched, heard) = (metrics.replication?, metrics.heartbeat?);
        let membership = metrics.membership_config.membership();
        let describe = |(&raft_id, voter): (&u64, &Voter)| VoterState {
            node: voter.node,
            raft_id,
            address: voter.announced.clone(),
            is_voter: membership.voter_ids().any(|id| id == raft_id),
            log_end: matched.get(&raft_id).copied().flatten().map(|id| id.index + 1),
            silence: match raft_id == self.raft_id {
                true => Some(Duration::ZERO),
                false => heard.get(&raft_id).copied().flatten().map(|at| at.elapsed()),
            },
        };
        let mut members: Vec<_> = membership.nodes().map(describe).collect();
        members.sort_by_key(|member| member.node);
        let committed_end = metrics.local_committed.map_or(0, |id| id.index + 1);
        let image = self.image();
        let observe = |broker: &Broker| {
            let (heard, version) = self.sessions.lock().last_heard(broker.id)?;
            Some(Observer {
                node: broker.id,
                directory: broker.directories.first().map(|id| id.0).unwrap_or_default(),
                // Entries that leave the image as it is are not sent to brokers.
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
