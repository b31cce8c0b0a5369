//! What the Raft leader does of its own accord: fencing, recovery, preferred leaders and the
//! metadata level. It also runs the balancer, and ends changes of voters that were cut short.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use openraft::ServerState;
use openraft::rt::WatchReceiver;
use tokio::time::{Instant, sleep, timeout};

use super::Quorum;
use super::calls::Refusal;
use super::clocks::Clocks;
use super::sessions::{Due, RECONNECT_GRACE, Sessions};
use crate::base::types::ClusterId;
use crate::cluster::metadata::{BrokerState, LEVEL};
use crate::security::scram::{Credential, Hash};

const TICK: Duration = Duration::from_millis(100);
/// A leader that has lost its majority must send its brokers away before the next one misses them.
const CONFIRM_EVERY: Duration = Duration::from_millis(500);
const CHECK_LEVELS_EVERY: Duration = Duration::from_secs(2);
const CONFIRM_WITHIN: Duration = Duration::from_secs(1);

impl Quorum {
    pub(super) async fn control(self: Arc<Self>) -> anyhow::Result<()> {
        let mut server = self.raft.server_metrics();
        loop {
            let vote = server.wait_until(|now| now.state == ServerState::Leader).await?.vote;
            tokio::select! {
                biased;
                _ = server.wait_until(|now| now.state != ServerState::Leader || now.vote != vote) => {}
                _ = self.lead() => {}
            }
            if self.is_active.send_replace(false) {
                tracing::info!("this node is no longer the active controller");
            }
            sleep(TICK / 10).await;
        }
    }

    async fn lead(&self) -> Result<Infallible, Refusal> {
        self.confirm().await?;
        let cluster = ClusterId(self.env.random_id());
        let users = self.initial_users().await;
        self.propose(|delta| {
            delta.form_cluster(cluster);
            for (user, hash, credential) in users {
                if let Err(error) = delta.set_credential(&user, hash, Some(credential)) {
                    tracing::warn!(%error, "one of sasl.scram.initial.users is not created");
                }
            }
            delta.settle();
        })
        .await?;
        *self.sessions.lock() = self.first_sessions();
        *self.clocks.lock() = Clocks::new(Instant::now());
        *self.disks.lock() = Default::default();
        self.is_active.send_replace(true);
        if self.voters().len() > 1 {
            tracing::info!("this node is the active controller");
        }
        tokio::select! {
            biased;
            lost = self.keep_confirming() => lost,
            lost = self.watch_brokers() => lost,
            lost = self.balance_leaders() => lost,
            lost = self.balance() => lost,
            lost = self.raise_level() => lost,
            never = self.finish_voter_changes() => Ok(never),
        }
    }

    /// Empty once the cluster has had a user, so that a later change or deletion holds.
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

    /// The node that led before us has been dead or silent for a while. Its broker is too.
    fn first_sessions(&self) -> Sessions {
        let session_timeout = self.config.cluster.session_timeout;
        let mut sessions = Sessions::new(session_timeout);
        if let Some(former) = self.former_leader.lock().take()
            && let Some(broker) = self.image().brokers.get(&former.node)
        {
            let left = if former.is_dead {
                RECONNECT_GRACE
            } else {
                session_timeout.saturating_sub(Duration::from_secs(2)).max(Duration::from_secs(1))
            };
            sessions.shorten(broker, Instant::now(), left);
        }
        sessions
    }

    async fn keep_confirming(&self) -> Result<Infallible, Refusal> {
        loop {
            sleep(CONFIRM_EVERY).await;
            if self.voters().len() > 1 {
                timeout(CONFIRM_WITHIN, self.confirm())
                    .await
                    .unwrap_or(Err(Refusal::Unavailable))?;
            }
        }
    }

    async fn watch_brokers(&self) -> Result<Infallible, Refusal> {
        loop {
            let planned = Instant::now() + TICK;
            sleep(TICK).await;
            if planned.elapsed() > TICK {
                self.sessions.lock().excuse(planned.elapsed());
            }
            let decision = self.propose(|delta| {
                let mut sessions = self.sessions.lock();
                let due = sessions.due(delta.image(), self.config.node_id, Instant::now());
                delta.set_status(&due.fence, BrokerState::Fenced);
                delta.set_status(&due.unfence, BrokerState::Active);
                delta.recover(&sessions.log_ends(delta.image()));
                due
            });
            let Due { fence, unfence } = decision.await?;
            fence.iter().for_each(
                |(broker, _)| tracing::warn!(%broker, "a broker is silent or gone, and is fenced"),
            );
            unfence
                .iter()
                .for_each(|(broker, _)| tracing::info!(%broker, "a fenced broker is back"));
        }
    }

    async fn raise_level(&self) -> Result<Infallible, Refusal> {
        while let earlier @ ..LEVEL = self.image().level {
            let known = self.level_of_members().await;
            self.propose(|delta| {
                delta.raise_level(known);
                delta.ensure_decoy_key(self.env.random());
            })
            .await?;
            let level = self.image().level;
            if level > earlier && self.voters().len() > 1 {
                tracing::info!(level, "every node knows this metadata level, which now holds");
            }
            sleep(CHECK_LEVELS_EVERY).await;
        }
        std::future::pending().await
    }

    async fn balance_leaders(&self) -> Result<Infallible, Refusal> {
        let Some(interval) = self.config.cluster.leader_balance_interval else {
            return std::future::pending().await;
        };
        loop {
            sleep(interval).await;
            self.propose(|delta| delta.restore_preferred_leaders()).await?;
        }
    }
}
