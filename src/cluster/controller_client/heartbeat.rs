//! Finds the active controller, sends it heartbeats, and applies the metadata in its replies.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Attached, ControllerClient, IDLE_CONNECTIONS, RETRY_AFTER, Target};
use crate::base::clock::Consensus;
use crate::base::types::BrokerId;
use crate::cluster::client::{Connection, ConnectionPool};
use crate::cluster::metadata::Image;
use crate::cluster::quorum::calls::{
    Answer, Ask, Call, ClockComparison, Member, Refusal, Reply, STANDBY_WAIT,
};

/// Once a reply is this late, other controllers are asked as well.
const LATE_AFTER: Duration = Duration::from_millis(500);
const REPORT_EVERY: Duration = Duration::from_secs(10);

/// A controller that has answered as the active one, and what it said.
struct Contact {
    target: Target,
    connection: Connection,
    reply: Reply,
}

impl ControllerClient {
    pub(super) async fn keep_up(self: Arc<Self>) -> anyhow::Result<()> {
        let interval = self.config.cluster.heartbeat_interval;
        let mut voters = Vec::new();
        let mut doubts_clock = false;
        let mut contact = self.find_controller(&mut voters).await;
        loop {
            let Contact { target, connection, reply } = contact;
            self.active.send_if_modified(|active| {
                let is_new = active.as_ref().is_none_or(|active| active.target != target);
                if is_new {
                    let connections = Arc::new(ConnectionPool::new(IDLE_CONNECTIONS));
                    *active = Some(Attached { target: target.clone(), connections });
                }
                is_new
            });
            voters = reply.voters;
            self.check_clock(reply.clocks, &mut doubts_clock);
            self.apply(reply.answer)?;

            // The controller takes a closed connection for our death. So a late one stays open
            // until another has taken its place.
            let mut next = Box::pin(self.beat(target, connection, interval, Duration::MAX));
            let is_pending = tokio::select! {
                biased;
                next = &mut next => match next.filter(|next| next.reply.refusal.is_none()) {
                    Some(next) => {
                        contact = next;
                        continue;
                    }
                    None => false,
                },
                () = sleep(interval + LATE_AFTER) => true,
            };
            if !is_pending {
                self.active.send_replace(None);
            }
            let give_up = async {
                sleep(STANDBY_WAIT).await;
                self.active.send_replace(None);
                std::future::pending().await
            };
            contact = tokio::select! {
                biased;
                Some(late) = async { next.await.filter(|late| late.reply.refusal.is_none()) }, if is_pending => late,
                found = self.find_controller(&mut voters) => {
                    // Calls that are under way may be stuck as the heartbeat was.
                    self.active.send_replace(None);
                    found
                }
                never = give_up => never,
            };
        }
    }

    /// Asks all known controllers at once, again and again, until one of them is active.
    async fn find_controller(&self, voters: &mut Vec<Member>) -> Contact {
        let mut next_report = Instant::now() + REPORT_EVERY / 2;
        loop {
            let began = Instant::now();
            let ask = async |target: Target| {
                let connection = self.dial(&target).await.ok()?;
                self.beat(target, connection, Duration::ZERO, STANDBY_WAIT + LATE_AFTER).await
            };
            let mut contacts: FuturesUnordered<_> =
                self.targets(voters).into_iter().map(ask).collect();
            while let Some(contact) = contacts.next().await {
                let Some(contact) = contact else { continue };
                match contact.reply.refused() {
                    None => return contact,
                    Some(Refusal::Unavailable) => {
                        let new: Vec<_> = contact
                            .reply
                            .voters
                            .into_iter()
                            .filter(|voter| !voters.contains(voter))
                            .collect();
                        voters.extend(new);
                    }
                    Some(_) => {}
                }
            }
            if began >= next_report {
                tracing::warn!(
                    "no controller is active; leaders and topics cannot change until a majority of the voters runs"
                );
                next_report = began + REPORT_EVERY;
            }
            sleep_until(began + RETRY_AFTER).await;
        }
    }

    fn targets(&self, voters: &[Member]) -> Vec<Target> {
        let (cluster, own) = (&self.config.cluster, self.config.node_id);
        let bootstrap_controllers = cluster
            .bootstrap_controllers
            .iter()
            .filter(|seed| seed.node != Some(own))
            .map(|seed| seed.address.clone());
        let unlisted = voters.iter().filter(|voter| {
            voter.node != own.0 && cluster.address_of(BrokerId(voter.node)).is_none()
        });
        let mut targets = Vec::from_iter(self.own_controller.as_ref().map(|_| Target::Own));
        for target in bootstrap_controllers
            .chain(unlisted.filter_map(|voter| voter.address.parse().ok()))
            .map(Target::Remote)
        {
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
        targets
    }

    async fn beat(
        &self,
        target: Target,
        mut connection: Connection,
        wait: Duration,
        patience: Duration,
    ) -> Option<Contact> {
        let call = Call::new(self.cluster(), Ask::Heartbeat(self.heartbeat(wait)));
        let reply = call.send(&mut connection, patience).await.ok()?;
        Some(Contact { target, connection, reply })
    }

    /// Passes on what the controller says of the time, and logs a change in `is_doubted`.
    fn check_clock(&self, comparison: Option<ClockComparison>, is_doubted: &mut bool) {
        let consensus = match comparison {
            Some(comparison) => comparison.consensus(),
            // A controller of an older release compares no clocks, which leaves this node alone.
            None => Some(Consensus::Agreed(self.env.wall_clock())),
        };
        if let Some(consensus) = consensus {
            self.clock.note(consensus);
        }
        let was_doubted = std::mem::replace(is_doubted, self.clock.is_doubted());
        if *is_doubted && !was_doubted {
            tracing::error!(
                seconds_ahead = self.clock.skew_ms().map(|millis| millis / 1000),
                "this node's clock has jumped, or disagrees with the other nodes'; \
                 nothing is deleted by age here until that ends"
            );
        } else if was_doubted && !*is_doubted {
            tracing::info!("this node's clock is trusted again");
        }
    }

    fn apply(&self, answer: Option<Answer>) -> anyhow::Result<()> {
        let Some(Answer::Update(update)) = answer else { return Ok(()) };
        let mut image =
            if update.is_whole { Image::default() } else { Image::clone(&self.image()) };
        for changes in update.changes {
            image = changes.apply_to(image, update.version)?;
        }
        self.image.send_replace(Arc::new(image));
        Ok(())
    }
}
