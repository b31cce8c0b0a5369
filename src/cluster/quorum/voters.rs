//! Who votes: adding, replacing and removing voters. Only the Raft leader does this.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use openraft::rt::WatchReceiver;
use openraft::{ChangeMembers, Membership};
use tokio::time::sleep;
use uuid::Uuid;

use super::calls::{Join, Member, Refusal};
use super::joining::probe;
use super::{Quorum, Voter};
use crate::base::types::{Address, BrokerId};
use crate::cluster::metadata::LEVEL;

const CATCH_UP_WITHIN: Duration = Duration::from_secs(20);
const CHECK_EVERY: Duration = Duration::from_secs(1);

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

    /// Notes a controller's address, and gives it a vote if it wants one. It takes the place of an
    /// earlier voter with its node id, unless that one still answers.
    pub(super) async fn admit(&self, Join { member, wants_vote }: Join) -> Result<(), Refusal> {
        let announced = member.address.parse().map_err(|_| Refusal::Malformed)?;
        let (id, voter) = (member.raft_id, Voter { node: BrokerId(member.node), announced });
        let is_settled = |members: &Membership<u64, Voter>| {
            members.get_node(&id) == Some(&voter) && members.voter_ids().any(|each| each == id)
        };
        if is_settled(&self.membership()) {
            return Ok(());
        }
        let _turn = self.changing_voters.lock().await;
        let members = self.membership();
        let namesakes =
            members.nodes().filter(|&(&other, known)| known.node == voter.node && other != id);
        let mut replaced = BTreeSet::new();
        for (&other, known) in namesakes {
            if self.answers(other, known).await {
                return Err(Refusal::Duplicate);
            }
            replaced.insert(other);
        }
        let is_voter = members.voter_ids().any(|each| each == id);
        if !is_voter && !wants_vote {
            return Ok(());
        }
        if !self.answers(id, &voter).await {
            return Err(Refusal::Unavailable);
        }
        self.change(ChangeMembers::SetNodes(BTreeMap::from([(id, voter)]))).await?;
        if is_voter {
            return Ok(());
        }

        // A voter that is far behind would only make the majority harder to reach.
        let needed = self.raft.metrics().borrow_watched().last_log_index;
        let wait = self.raft.wait(Some(CATCH_UP_WITHIN));
        let caught_up = wait.metrics(
            |now| {
                now.replication.as_ref().and_then(|all| Some(all.get(&id)?.as_ref()?.index))
                    >= needed
            },
            "a new voter",
        );
        caught_up.await.map_err(|_| Refusal::Unavailable)?;
        let voters = members.voter_ids().filter(|each| !replaced.contains(each)).chain([id]);
        self.change(ChangeMembers::ReplaceAllVoters(voters.collect())).await?;
        tracing::info!(
            node = member.node,
            replaces_a_disk = !replaced.is_empty(),
            "a voter has joined"
        );
        Ok(())
    }

    pub(crate) async fn add_voter(
        &self,
        node: BrokerId,
        address: Address,
    ) -> Result<(), VoterError> {
        if self.voters().iter().any(|voter| voter.node == node.0) {
            return Err(VoterError::Exists(node));
        }
        let probed = probe(&self.env, &address).await.filter(|probed| probed.node == node.0);
        let raft_id = probed.ok_or_else(|| VoterError::Unreachable(node, address.clone()))?.raft_id;
        let member = Member { node: node.0, raft_id, address: address.to_string() };
        Ok(self.admit(Join { member, wants_vote: true }).await?)
    }

    pub(crate) async fn remove_voter(
        &self,
        node: BrokerId,
        directory: Uuid,
    ) -> Result<(), VoterError> {
        let _turn = self.changing_voters.lock().await;
        let mut voters = self.describe().ok_or(Refusal::Unavailable)?.members;
        voters.retain(|member| member.is_voter);
        let found =
            voters.iter().find(|voter| voter.node == node && voter.directory() == directory);
        let id = found.ok_or(VoterError::NotFound)?.raft_id;
        if voters.len() == 1 {
            return Err(VoterError::Last);
        }
        Ok(self.change(ChangeMembers::RemoveVoters(BTreeSet::from([id]))).await?)
    }

    /// A change of voters takes several commits. This ends one that was cut short between them.
    pub(super) async fn finish_voter_changes(&self) -> Infallible {
        loop {
            sleep(CHECK_EVERY).await;
            let _turn = self.changing_voters.lock().await;
            let members = self.membership();
            let learners = BTreeSet::from_iter(members.non_write_voter_ids());
            let _tried_again = match &members.get_joint_config()[..] {
                [_, new] => self.change(ChangeMembers::ReplaceAllVoters(new.clone())).await,
                _ if !learners.is_empty() => {
                    self.change(ChangeMembers::RemoveNodes(learners)).await
                }
                _ => Ok(()),
            };
        }
    }

    /// The metadata level that every member knows. One that does not answer counts as 0.
    pub(super) async fn level_of_members(&self) -> u32 {
        let (members, mut lowest) = (self.membership(), LEVEL);
        for (_, voter) in members.nodes().filter(|&(&raft_id, _)| raft_id != self.raft_id) {
            let probed = probe(&self.env, &voter.address(&self.config)).await;
            lowest = lowest.min(probed.map_or(0, |probed| probed.level));
        }
        lowest
    }

    async fn answers(&self, raft_id: u64, voter: &Voter) -> bool {
        raft_id == self.raft_id
            || probe(&self.env, &voter.address(&self.config))
                .await
                .is_some_and(|probed| probed.raft_id == raft_id)
    }

    async fn change(&self, change: ChangeMembers<u64, Voter>) -> Result<(), Refusal> {
        self.raft.change_membership(change, false).await.map(drop).map_err(|_| Refusal::Unavailable)
    }
}
