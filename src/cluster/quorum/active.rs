//! The work that the active controller does of its own accord.
//!
//! It fences and unfences brokers, holds unclean recoveries, restores preferred leaders, raises the
//! metadata level, deletes expired delegation tokens, runs the balancer and finishes interrupted
//! changes of voters. Each of these is a loop that returns only when a commit fails, and all end
//! when this node stops leading.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use openraft::ServerState;
use openraft::rt::WatchReceiver;
use tokio::time::{Instant, sleep, timeout};

use super::calls::Refusal;
use super::clocks::NodeClocks;
use super::sessions::{BrokerSessions, DueChanges, RECONNECT_GRACE};
use super::{Quorum, SILENCE_BEFORE_ELECTION};
use crate::base::types::ClusterId;
use crate::cluster::metadata::{BrokerState, METADATA_LEVEL};
use crate::security::scram::{Credential, Hash};

const SESSION_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A leader that has lost its majority must notice soon and refuse heartbeats. Its brokers then
/// find the next controller before their sessions there expire.
const CONFIRM_INTERVAL: Duration = Duration::from_millis(500);
const LEVEL_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(1);
/// The pause before a node that is still the Raft leader tries to become active again.
const RESTART_BACKOFF: Duration = Duration::from_millis(10);

impl Quorum {
    /// Acts as the controller whenever this node is the Raft leader.
    pub(super) async fn run_controller(self: Arc<Self>) -> anyhow::Result<()> {
        let mut server = self.raft.server_metrics();
        loop {
            let vote = server.wait_until(|now| now.state == ServerState::Leader).await?.vote;
            tokio::select! {
                biased;
                _ = server.wait_until(|now| now.state != ServerState::Leader || now.vote != vote) => {}
                _ = self.act_as_controller() => {}
            }
            // A lone voter loses the role only by stopping, which is not worth a line of its own.
            let was_active = self.is_active.send_replace(false);
            if was_active && self.voters().len() > 1 {
                tracing::info!("this node is no longer the active controller");
            }
            sleep(RESTART_BACKOFF).await;
        }
    }

    async fn act_as_controller(&self) -> Result<Infallible, Refusal> {
        self.confirm_leadership().await?;
        let cluster = self.config.cluster.given_id.unwrap_or(ClusterId(self.env.random_id()));
        let users = self.initial_users().await;
        self.propose(|delta| {
            delta.form_cluster(cluster);
            for (user, hash, credential) in users {
                if let Err(error) = delta.set_credential(&user, hash, Some(credential)) {
                    tracing::warn!(%error, "one of sasl.scram.initial.users is not created");
                }
            }
            delta.reevaluate_partitions();
        })
        .await?;
        *self.sessions.lock() = self.initial_sessions();
        *self.clocks.lock() = NodeClocks::new(Instant::now());
        *self.disks.lock() = Default::default();
        self.is_active.send_replace(true);
        if self.voters().len() > 1 {
            tracing::info!("this node is the active controller");
        }
        tokio::select! {
            biased;
            failed = self.keep_confirming_leadership() => failed,
            failed = self.check_sessions() => failed,
            failed = self.restore_preferred_leaders() => failed,
            failed = self.run_balancer() => failed,
            failed = self.raise_level() => failed,
            failed = self.delete_expired_tokens() => failed,
            never = self.finish_voter_changes() => Ok(never),
        }
    }

    /// The credentials of `sasl.scram.initial.users`. There are none once the cluster has had any
    /// user, so that a restart does not undo a change or a deletion.
    async fn initial_users(&self) -> Vec<(String, Hash, Credential)> {
        let users = self.config.security.initial_users.clone();
        if users.is_empty() || self.image().security.users.has_begun() {
            return Vec::new();
        }
        tracing::info!(count = users.len(), "creating the users of sasl.scram.initial.users");
        let derive = |(user, password): (String, _)| {
            Hash::ALL.map(|hash| (user.clone(), hash, Credential::from_password(hash, &password)))
        };
        self.env.side_job(move || users.into_iter().flat_map(derive).collect()).await
    }

    /// Every broker gets a full session in which to find the new controller, except the one on the
    /// former Raft leader's node. That node is dead, or has been silent for as long as an election
    /// takes, and its partitions should not wait for a second timeout.
    fn initial_sessions(&self) -> BrokerSessions {
        let session_timeout = self.config.cluster.session_timeout;
        let mut sessions = BrokerSessions::new(session_timeout);
        if let Some(former) = self.former_leader.lock().take()
            && let Some(broker) = self.image().brokers.get(&former.node)
        {
            let remaining = if former.is_dead {
                RECONNECT_GRACE
            } else {
                session_timeout.saturating_sub(SILENCE_BEFORE_ELECTION).max(RECONNECT_GRACE)
            };
            sessions.shorten(broker, Instant::now(), remaining);
        }
        sessions
    }

    async fn keep_confirming_leadership(&self) -> Result<Infallible, Refusal> {
        loop {
            sleep(CONFIRM_INTERVAL).await;
            if self.voters().len() > 1 {
                timeout(CONFIRM_TIMEOUT, self.confirm_leadership())
                    .await
                    .unwrap_or(Err(Refusal::Unavailable))?;
            }
        }
    }

    /// Fences the brokers whose sessions have expired, unfences those that are back, and elects
    /// leaders for the partitions that wait for an unclean recovery.
    async fn check_sessions(&self) -> Result<Infallible, Refusal> {
        loop {
            let planned = Instant::now() + SESSION_CHECK_INTERVAL;
            sleep(SESSION_CHECK_INTERVAL).await;
            // If this process was paused, the silence is not the brokers' fault.
            if planned.elapsed() > SESSION_CHECK_INTERVAL {
                self.sessions.lock().extend_all(planned.elapsed());
            }
            let decision = self.propose(|delta| {
                let mut sessions = self.sessions.lock();
                let due = sessions.due_changes(delta.image(), self.config.node_id, Instant::now());
                delta.set_broker_state(&due.fence, BrokerState::Fenced);
                delta.set_broker_state(&due.unfence, BrokerState::Active);
                delta.elect_longest_logs(&sessions.log_ends(delta.image()));
                due
            });
            let DueChanges { fence, unfence } = decision.await?;
            for (broker, _epoch) in fence {
                tracing::warn!(%broker, "a broker is silent or gone, and is fenced");
            }
            for (broker, _epoch) in unfence {
                tracing::info!(%broker, "a fenced broker is back");
            }
        }
    }

    /// Raises the metadata level as nodes are upgraded, until it is that of this release.
    async fn raise_level(&self) -> Result<Infallible, Refusal> {
        while self.image().level < METADATA_LEVEL {
            let earlier = self.image().level;
            let known = self.lowest_level_of_members().await;
            self.propose(|delta| {
                delta.raise_level(known);
                delta.ensure_decoy_key(self.env.random());
            })
            .await?;
            let level = self.image().level;
            if level > earlier && self.voters().len() > 1 {
                tracing::info!(level, "every node knows this metadata level, which now holds");
            }
            sleep(LEVEL_CHECK_INTERVAL).await;
        }
        std::future::pending().await
    }

    async fn delete_expired_tokens(&self) -> Result<Infallible, Refusal> {
        loop {
            sleep(self.config.security.delegation.expiry_check_interval).await;
            self.propose(|delta| delta.delete_expired_tokens(self.env.wall_clock())).await?;
        }
    }

    /// What `auto.leader.rebalance.enable` turns on.
    async fn restore_preferred_leaders(&self) -> Result<Infallible, Refusal> {
        let Some(interval) = self.config.cluster.leader_balance_interval else {
            return std::future::pending().await;
        };
        loop {
            sleep(interval).await;
            self.propose(|delta| delta.restore_preferred_leaders()).await?;
        }
    }
}
