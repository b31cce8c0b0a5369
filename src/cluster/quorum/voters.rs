//! Adds, replaces and removes voters (KIP-853). Only the active controller does this.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use openraft::rt::WatchReceiver;
use openraft::{ChangeMembers, Membership, RaftMetrics};
use tokio::time::sleep;
use uuid::Uuid;

use super::calls::{JoinQuorum, Member, Refusal};
use super::joining::probe;
use super::{Quorum, Types, Voter};
use crate::base::types::{Address, BrokerId};
use crate::cluster::metadata::METADATA_LEVEL;

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(20);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum VoterError {
    #[error("Node {0} is a voter already.")]
    Exists(BrokerId),
    #[error("No voter has this node id and directory id.")]
    NotFound,
    #[error("The last voter cannot be removed.")]
    Last,
    #[error("No controller with node id {0} answers at {1}.")]
    Unreachable(BrokerId, Address),
    #[error("Controller {0} is a voter; remove it from the quorum first.")]
    StillVotes(BrokerId),
    #[error("Controller ID {0} is not currently registered.")]
    NotRegistered(BrokerId),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl Quorum {
    pub(super) fn membership(&self) -> Membership<u64, Voter> {
        self.raft.server_metrics().borrow_watched().membership_config.membership().clone()
    }

    pub(super) fn voters(&self) -> Vec<Member> {
        let members = self.membership();
        let describe = |raft_id| {
            let voter = members.get_node(&raft_id)?;
            Some(Member { node: voter.node.0, raft_id, address: voter.announced.to_string() })
        };
        members.voter_ids().filter_map(describe).collect()
    }

    /// Records a controller's address, and makes it a voter if it asks for that.
    ///
    /// A member with the same node id and another Raft id is the same node with an earlier disk.
    /// The newcomer replaces it, unless it still answers.
    pub(super) async fn admit_member(&self, request: JoinQuorum) -> Result<(), Refusal> {
        let JoinQuorum { member, wants_vote } = request;
        let raft_id = member.raft_id;
        let announced = member.address.parse().map_err(|_| Refusal::Malformed)?;
        let voter = Voter { node: BrokerId(member.node), announced };
        let is_voter_in =
            |members: &Membership<u64, Voter>| members.voter_ids().any(|id| id == raft_id);
        let members = self.membership();
        if is_voter_in(&members) && members.get_node(&raft_id) == Some(&voter) {
            return Ok(());
        }

        let _guard = self.voter_change_lock.lock().await;
        let members = self.membership();
        let mut replaced = BTreeSet::new();
        for (&other_id, other) in members.nodes() {
            if other.node == voter.node && other_id != raft_id {
                if self.is_reachable(other_id, other).await {
                    return Err(Refusal::Duplicate);
                }
                replaced.insert(other_id);
            }
        }
        let is_voter = is_voter_in(&members);
        if !is_voter && !wants_vote {
            return Ok(());
        }
        if !self.is_reachable(raft_id, &voter).await {
            return Err(Refusal::Unavailable);
        }
        // This updates a voter's address, or adds a newcomer as a learner, which has no vote yet.
        self.change_membership(ChangeMembers::SetNodes(BTreeMap::from([(raft_id, voter)]))).await?;
        if is_voter {
            return Ok(());
        }

        self.await_catch_up(raft_id).await?;
        let voters = members.voter_ids().filter(|id| !replaced.contains(id)).chain([raft_id]);
        self.change_membership(ChangeMembers::ReplaceAllVoters(voters.collect())).await?;
        tracing::info!(
            node = member.node,
            replaces_a_disk = !replaced.is_empty(),
            "a voter has joined"
        );
        Ok(())
    }

    /// Waits until a learner has the log as it is now. As a voter that is far behind, it would only
    /// make a majority harder to reach.
    async fn await_catch_up(&self, raft_id: u64) -> Result<(), Refusal> {
        let last_index = self.raft.metrics().borrow_watched().last_log_index;
        let has_caught_up = |metrics: &RaftMetrics<Types>| {
            let matched = metrics.replication.as_ref().and_then(|all| *all.get(&raft_id)?);
            matched.map(|log_id| log_id.index) >= last_index
        };
        let wait = self.raft.wait(Some(CATCH_UP_TIMEOUT));
        wait.metrics(has_caught_up, "a new voter").await.map_err(|_| Refusal::Unavailable)?;
        Ok(())
    }

    pub(crate) async fn add_voter(
        &self,
        node: BrokerId,
        address: Address,
    ) -> Result<(), VoterError> {
        if self.is_voter(node) {
            return Err(VoterError::Exists(node));
        }
        let raft_id = match probe(&self.env, &address).await {
            Some(response) if response.node == node.0 => response.raft_id,
            _ => return Err(VoterError::Unreachable(node, address)),
        };
        let member = Member { node: node.0, raft_id, address: address.to_string() };
        Ok(self.admit_member(JoinQuorum { member, wants_vote: true }).await?)
    }

    pub(crate) async fn remove_voter(
        &self,
        node: BrokerId,
        directory: Uuid,
    ) -> Result<(), VoterError> {
        let _guard = self.voter_change_lock.lock().await;
        let mut voters = self.describe().ok_or(Refusal::Unavailable)?.members;
        voters.retain(|member| member.is_voter);
        let found =
            voters.iter().find(|voter| voter.node == node && voter.directory() == directory);
        let id = found.ok_or(VoterError::NotFound)?.raft_id;
        if voters.len() == 1 {
            return Err(VoterError::Last);
        }
        // This comes first, since a controller that has removed itself can commit nothing more.
        self.propose(|delta| delta.add_former_voter(node)).await?;
        Ok(self.change_membership(ChangeMembers::RemoveVoters(BTreeSet::from([id]))).await?)
    }

    /// Forgets a controller that has been removed from the quorum.
    pub(crate) async fn unregister_controller(&self, node: BrokerId) -> Result<(), VoterError> {
        let _guard = self.voter_change_lock.lock().await;
        if self.is_voter(node) {
            return Err(VoterError::StillVotes(node));
        }
        let was_known = self.propose(|delta| delta.remove_former_voter(node)).await?;
        if was_known { Ok(()) } else { Err(VoterError::NotRegistered(node)) }
    }

    fn is_voter(&self, node: BrokerId) -> bool {
        self.voters().iter().any(|voter| voter.node == node.0)
    }

    /// A change of voters takes several commits, and the controller can fail between them. This
    /// completes a change that has reached joint consensus, and removes a learner that never became
    /// a voter.
    pub(super) async fn finish_voter_changes(&self) -> Infallible {
        loop {
            sleep(CHECK_INTERVAL).await;
            let _guard = self.voter_change_lock.lock().await;
            let members = self.membership();
            let learners = BTreeSet::from_iter(members.non_write_voter_ids());
            let _retried_next_time = match &members.get_joint_config()[..] {
                [_, new] => {
                    self.change_membership(ChangeMembers::ReplaceAllVoters(new.clone())).await
                }
                _ if !learners.is_empty() => {
                    self.change_membership(ChangeMembers::RemoveNodes(learners)).await
                }
                _ => Ok(()),
            };
        }
    }

    /// The metadata level that every member of the quorum knows. A member that does not answer
    /// counts as level 0.
    pub(super) async fn lowest_level_of_members(&self) -> u32 {
        let members = self.membership();
        let mut lowest = METADATA_LEVEL;
        for (_, voter) in members.nodes().filter(|&(&raft_id, _)| raft_id != self.raft_id) {
            let response = probe(&self.env, &voter.address(&self.config)).await;
            lowest = lowest.min(response.map_or(0, |response| response.level));
        }
        lowest
    }

    /// Whether the node at the voter's address answers, and still has this Raft id.
    async fn is_reachable(&self, raft_id: u64, voter: &Voter) -> bool {
        raft_id == self.raft_id
            || probe(&self.env, &voter.address(&self.config))
                .await
                .is_some_and(|response| response.raft_id == raft_id)
    }

    async fn change_membership(&self, change: ChangeMembers<u64, Voter>) -> Result<(), Refusal> {
        self.raft.change_membership(change, false).await.map_err(|_| Refusal::Unavailable)?;
        Ok(())
    }
}
