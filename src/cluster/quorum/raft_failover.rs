//! Replaces the Raft leader without waiting for an election timeout.
//!
//! A leader that shuts down hands over to a successor. For one whose process dies, each other voter
//! keeps an idle connection to it. When that closes and the port refuses a new one, the voter
//! stands for election at once. A leader that merely falls silent is left to Raft's own timeout.

use std::cmp::Reverse;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use openraft::raft::TransferLeaderRequest;
use openraft::rt::WatchReceiver;
use tokio::time::sleep;

use super::{Quorum, Voter};
use crate::base::types::BrokerId;
use crate::cluster::client::Connection;

/// Voters stand for election this long after one another, so that they do not split the vote.
const CANDIDATE_DELAY: Duration = Duration::from_millis(150);
const RECONNECT_BACKOFF: Duration = Duration::from_millis(500);
/// A dying process closes its listener a moment after its connections.
const RECONNECT_BACKOFF_AFTER_CLOSE: Duration = Duration::from_millis(10);
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(1);

/// What this node knows of the Raft leader that it last followed.
#[derive(Clone, Copy)]
pub(super) struct FormerLeader {
    pub(super) node: BrokerId,
    /// Its process is known to be gone, and not only silent.
    pub(super) is_dead: bool,
}

impl Quorum {
    pub(super) async fn watch_raft_leader(self: Arc<Self>) -> anyhow::Result<()> {
        let mut server = self.raft.server_metrics();
        loop {
            let seen = server.borrow_watched().clone();
            let members = seen.membership_config.membership();
            let take_over_if_it_dies = async {
                let leader_id = seen.current_leader.filter(|&leader| leader != self.raft_id)?;
                // In openraft, of two candidates in one term the one with the greater id wins. That
                // one stands later, so that it still wins if the first has failed to.
                let rank = members
                    .voter_ids()
                    .filter(|&id| id != leader_id)
                    .position(|id| id == self.raft_id)?;
                self.await_death(members.get_node(&leader_id)?).await;
                sleep(CANDIDATE_DELAY * rank as u32).await;
                // Pretend that the leader has handed over to this node, since voters then do not
                // wait for its lease to expire. That is safe because no read relies on the lease.
                let transfer = TransferLeaderRequest::new(seen.vote, self.raft_id, None);
                self.raft.handle_transfer_leader(transfer).await.ok()
            };
            tokio::select! {
                biased;
                changed = server.wait_until(|now| *now != seen) => {
                    changed?;
                }
                () = async {
                    take_over_if_it_dies.await;
                    std::future::pending().await
                } => {}
            }
        }
    }

    /// Returns once the leader's port, having accepted a connection before, refuses one.
    async fn await_death(&self, leader: &Voter) {
        let remember = |is_dead| {
            *self.former_leader.lock() = Some(FormerLeader { node: leader.node, is_dead })
        };
        let mut was_up = false;
        loop {
            match Connection::open(&self.env, &leader.address(&self.config)).await {
                Ok(mut connection) => {
                    was_up = true;
                    remember(false);
                    connection.readable().await;
                    sleep(RECONNECT_BACKOFF_AFTER_CLOSE).await;
                }
                Err(error) if was_up && error.kind() == ErrorKind::ConnectionRefused => {
                    remember(true);
                    return;
                }
                Err(error) if error.kind() == ErrorKind::ConnectionReset => {
                    sleep(RECONNECT_BACKOFF_AFTER_CLOSE).await
                }
                Err(_) => sleep(RECONNECT_BACKOFF).await,
            }
        }
    }

    /// If this node is the Raft leader, hands over to the responsive voter with the longest log.
    pub(crate) async fn hand_over(&self) {
        let Some(state) = self.describe() else { return };
        let successor = state
            .members
            .iter()
            .filter(|member| member.is_voter && member.raft_id != self.raft_id)
            .filter(|member| member.silence.is_some_and(|silence| silence < HANDOVER_TIMEOUT))
            .max_by_key(|member| (member.log_end, Reverse(member.silence)));
        if let Some(successor) = successor
            && self.raft.trigger().transfer_leader(successor.raft_id).await.is_ok()
        {
            let wait = self.raft.wait(Some(HANDOVER_TIMEOUT));
            let has_new_leader = wait.metrics(
                |now| now.current_leader.is_some_and(|id| id != self.raft_id),
                "a new leader",
            );
            // If the handover fails, an ordinary election follows the shutdown.
            let _ = has_new_leader.await;
        }
    }
}
