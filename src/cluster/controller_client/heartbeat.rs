//! Finds the active controller, sends it heartbeats, and applies the metadata in its responses.
//!
//! A heartbeat is a long poll. The controller holds it for up to `broker.heartbeat.interval.ms`, or
//! until the metadata changes, and the next one follows at once on the same connection.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, sleep_until};

use super::topic_history::UpdatedImage;
use super::{
    ActiveController, ControllerAddress, ControllerClient, MAX_IDLE_CONNECTIONS, RETRY_BACKOFF,
};
use crate::base::clock::Consensus;
use crate::base::types::BrokerId;
use crate::cluster::client::{Connection, ConnectionPool};
use crate::cluster::quorum::calls::{
    Answer, Call, ClockComparison, Member, MetadataUpdate, Refusal, Reply, Request, STANDBY_WAIT,
};

/// Once a response is this late, the other controllers are asked as well.
const LATE_AFTER: Duration = Duration::from_millis(500);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// A heartbeat that was answered, with its connection, on which the next one goes out.
struct Answered {
    controller: ControllerAddress,
    connection: Connection,
    reply: Reply,
}

impl ControllerClient {
    pub(super) async fn run_heartbeats(self: Arc<Self>) -> anyhow::Result<()> {
        let mut was_clock_doubted = false;
        let mut answered = self.find_controller(Vec::new()).await;
        loop {
            let Answered { controller, connection, reply } = answered;
            self.set_active(&controller);
            was_clock_doubted = self.check_clock(reply.clocks, was_clock_doubted);
            if let Some(Answer::Metadata(update)) = reply.answer {
                self.apply_update(update)?;
            }
            answered = self.heartbeat_again(controller, connection, reply.voters).await;
        }
    }

    fn set_active(&self, address: &ControllerAddress) {
        self.active.send_if_modified(|active| {
            let is_new = active.as_ref().is_none_or(|active| active.address != *address);
            if is_new {
                let connections = Arc::new(ConnectionPool::new(MAX_IDLE_CONNECTIONS));
                *active = Some(ActiveController { address: address.clone(), connections });
            }
            is_new
        });
    }

    /// Sends the next heartbeat, and returns once some active controller has accepted one. That is
    /// `controller`, unless it refuses, fails or is late.
    async fn heartbeat_again(
        &self,
        controller: ControllerAddress,
        connection: Connection,
        voters: Vec<Member>,
    ) -> Answered {
        let interval = self.config.cluster.heartbeat_interval;
        let mut accepted = Box::pin(async {
            let answered = self.send_heartbeat(controller, connection, interval, Duration::MAX);
            answered.await.filter(|answered| answered.reply.refusal.is_none())
        });
        let is_late = tokio::select! {
            biased;
            outcome = &mut accepted => match outcome {
                Some(answered) => return answered,
                None => false,
            },
            () = sleep(interval + LATE_AFTER) => true,
        };
        if !is_late {
            self.active.send_replace(None);
        }

        // A late heartbeat stays open during the search. The controller may only be slow, and it
        // would take a closed connection for this broker's death. Other calls stop waiting for it
        // after a while.
        let stop_calling_it = async {
            sleep(STANDBY_WAIT).await;
            self.active.send_replace(None);
            std::future::pending().await
        };
        tokio::select! {
            biased;
            Some(answered) = accepted, if is_late => answered,
            found = self.find_controller(voters) => {
                // Calls in flight may be stuck as the heartbeat was. This makes them start again
                // on new connections, even if the controller is the same.
                self.active.send_replace(None);
                found
            }
            never = stop_calling_it => never,
        }
    }

    /// Sends heartbeats to all known controllers, again and again, until one of them is active.
    /// `voters` are those that the last response named.
    ///
    /// Each controller is retried by itself. Waiting for a dead one could take longer than the
    /// session that a new controller gives this broker.
    async fn find_controller(&self, mut voters: Vec<Member>) -> Answered {
        let try_controller = async |controller: ControllerAddress, not_before: Instant| {
            // Even a timer that is due takes a millisecond, which a node's start would show.
            if not_before > Instant::now() {
                sleep_until(not_before).await;
            }
            let retry_at = Instant::now() + RETRY_BACKOFF;
            let answered = async {
                let connection = self.connect(&controller).await.ok()?;
                let stall_timeout = STANDBY_WAIT + LATE_AFTER;
                self.send_heartbeat(controller.clone(), connection, Duration::ZERO, stall_timeout)
                    .await
            };
            (answered.await, controller, retry_at)
        };
        let mut next_warning = Instant::now() + WARNING_INTERVAL / 2;
        let mut tried = Vec::new();
        let mut attempts = FuturesUnordered::new();
        loop {
            for controller in self.known_controllers(&voters) {
                if !tried.contains(&controller) {
                    tried.push(controller.clone());
                    attempts.push(try_controller(controller, Instant::now()));
                }
            }
            let (answered, controller, retry_at) =
                attempts.next().await.expect("a node knows at least one controller");
            attempts.push(try_controller(controller, retry_at));
            if let Some(answered) = answered {
                match answered.reply.refused() {
                    None => return answered,
                    // A standby controller may know of voters that this node does not.
                    Some(Refusal::Unavailable) => {
                        let mut named = answered.reply.voters;
                        named.retain(|voter| !voters.contains(voter));
                        voters.extend(named);
                    }
                    Some(_) => {}
                }
            }
            if Instant::now() >= next_warning {
                tracing::warn!(
                    "no controller is active; leaders and topics cannot change until a majority of the voters runs"
                );
                next_warning = Instant::now() + WARNING_INTERVAL;
            }
        }
    }

    /// This node's own controller, those in the settings, and the `voters` that the settings lack.
    fn known_controllers(&self, voters: &[Member]) -> Vec<ControllerAddress> {
        let cluster = &self.config.cluster;
        let own_id = self.config.node_id;
        let configured = cluster
            .bootstrap_controllers
            .iter()
            .filter(|controller| controller.node != Some(own_id))
            .map(|controller| controller.address.clone());
        let discovered = voters
            .iter()
            .filter(|voter| {
                voter.node != own_id.0 && cluster.address_of(BrokerId(voter.node)).is_none()
            })
            .filter_map(|voter| voter.address.parse().ok());

        let mut controllers = Vec::new();
        if self.own_controller.is_some() {
            controllers.push(ControllerAddress::InProcess);
        }
        for remote in configured.chain(discovered).map(ControllerAddress::Remote) {
            if !controllers.contains(&remote) {
                controllers.push(remote);
            }
        }
        controllers
    }

    /// `None` if the connection fails.
    async fn send_heartbeat(
        &self,
        controller: ControllerAddress,
        mut connection: Connection,
        max_wait: Duration,
        stall_timeout: Duration,
    ) -> Option<Answered> {
        let call = Call::new(self.cluster_id(), Request::Heartbeat(self.build_heartbeat(max_wait)));
        let reply = call.send(&mut connection, stall_timeout).await.ok()?;
        Some(Answered { controller, connection, reply })
    }

    /// Tells this node's clock what time the nodes agree on. Returns whether the clock is now in
    /// doubt, and logs a change in that.
    fn check_clock(&self, comparison: Option<ClockComparison>, was_doubted: bool) -> bool {
        let consensus = match comparison {
            Some(comparison) => comparison.consensus(),
            // A controller of an older release compares no clocks, so this node's own must do.
            None => Some(Consensus::Agreed(self.env.wall_clock())),
        };
        if let Some(consensus) = consensus {
            self.clock.note(consensus);
        }
        let is_doubted = self.clock.is_doubted();
        if is_doubted && !was_doubted {
            tracing::error!(
                seconds_ahead = self.clock.skew_ms().map(|millis| millis / 1000),
                "this node's clock has jumped, or disagrees with the other nodes'; \
                 nothing is deleted by age here until that ends"
            );
        } else if was_doubted && !is_doubted {
            tracing::info!("this node's clock is trusted again");
        }
        is_doubted
    }

    /// Applies new metadata records, and publishes the image that results.
    fn apply_update(&self, update: MetadataUpdate) -> anyhow::Result<()> {
        let updated = UpdatedImage::new(&self.image(), update)?;
        // The history comes first, so that it covers every image that a reader can have.
        self.topic_history.lock().record(&updated);
        self.image.send_replace(Arc::new(updated.image));
        Ok(())
    }
}
