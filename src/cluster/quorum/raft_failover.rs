//! Replaces a Raft leader without waiting for a timeout, when it stops or its process dies.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use openraft::raft::TransferLeaderRequest;
use openraft::rt::WatchReceiver;
use tokio::time::sleep;

use super::{Quorum, Voter};
use crate::base::types::BrokerId;
use crate::cluster::client::Connection;

/// Voters stand one after another, so that they do not split the vote.
const TURN: Duration = Duration::from_millis(150);
const REDIAL_AFTER: Duration = Duration::from_millis(500);
/// A dying process closes its listener a moment after its connections.
const REDIAL_AFTER_CLOSE: Duration = Duration::from_millis(10);
const HANDOVER_WITHIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) struct FormerLeader {
    pub(super) node: BrokerId,
    pub(super) is_dead: bool,
}

impl Quorum {
    pub(super) async fn watch_leader(self: Arc<Self>) -> anyhow::Result<()> {
        let mut server = self.raft.server_metrics();
        loop {
            let seen = server.borrow_watched().clone();
            let members = seen.membership_config.membership();
            let succeed = async {
                let leader_id = seen.current_leader.filter(|&leader| leader != self.raft_id)?;
                // Of two candidates in one term the greater id wins, so the greater stands later.
                let turn = members
                    .voter_ids()
                    .filter(|&id| id != leader_id)
                    .position(|id| id == self.raft_id)?;
                self.await_death(members.get_node(&leader_id)?).await;
                sleep(TURN * turn as u32).await;
                // A transfer skips the leader's lease. No read of ours relies on that lease.
                let transfer = TransferLeaderRequest::new(seen.vote, self.raft_id, None);
                self.raft.handle_transfer_leader(transfer).await.ok()
            };
            tokio::select! {
                biased;
                changed = server.wait_until(|now| *now != seen) => drop(changed?),
                () = async { succeed.await; std::future::pending().await } => {}
            }
        }
    }

    /// A port that took connections and now refuses them has lost its process.
    async fn await_death(&self, leader: &Voter) {
        let note = |is_dead| {
            *self.former_leader.lock() = Some(FormerLeader { node: leader.node, is_dead })
        };
        let mut was_up = false;
        loop {
            match Connection::open(&self.env, &leader.address(&self.config)).await {
                Ok(mut connection) => {
                    was_up = true;
                    note(false);
                    connection.readable().await;
                    sleep(REDIAL_AFTER_CLOSE).await;
                }
                Err(error) if was_up && error.kind() == ErrorKind::ConnectionRefused => {
                    return note(true);
                }
                Err(error) if error.kind() == ErrorKind::ConnectionReset => {
                    sleep(REDIAL_AFTER_CLOSE).await
                }
                Err(_) => sleep(REDIAL_AFTER).await,
            }
        }
    }

    /// If this node leads, makes the voter that is furthest along the next leader.
    pub(crate) async fn hand_over(&self) {
        let Some(state) = self.describe() else { return };
        let others =
            state.members.iter().filter(|member| member.is_voter && member.raft_id != self.raft_id);
        let answering =
            others.filter(|member| member.silence.is_some_and(|silence| silence < HANDOVER_WITHIN));
        if let Some(next) =
            answering.max_by_key(|member| (member.log_end, std::cmp::Reverse(member.silence)))
            && self.raft.trigger().transfer_leader(next.raft_id).await.is_ok()
        {
            let wait = self.raft.wait(Some(HANDOVER_WITHIN));
            let _ = wait
                .metrics(
                    |now| now.current_leader.is_some_and(|id| id != self.raft_id),
                    "a new leader",
                )
                .await;
        }
    }
}
