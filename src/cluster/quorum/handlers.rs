//! Handles the calls that brokers and other controllers make to this controller.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::Quorum;
use super::calls::{
    AlterPartition, Answer, BrokerRegistration, Call, ClockComparison, Forward, Heartbeat,
    ProducerIds, Refusal, Reply, Request, STANDBY_WAIT,
};
use crate::base::types::{BrokerId, TopicId};
use crate::cluster::controller::DiskReport;
use crate::cluster::metadata::{Broker, BrokerState, Image, Record};

type Outcome = Result<Option<Answer>, Refusal>;

impl Quorum {
    /// `closed` is cancelled when the caller's connection ends. `handle_forwarded` runs a client's
    /// admin request, whose handler lives in the API layer above.
    pub(crate) async fn answer<F: Future<Output = Outcome>>(
        &self,
        call: Call,
        closed: &CancellationToken,
        handle_forwarded: impl FnOnce(Forward) -> F,
    ) -> Reply {
        let is_heartbeat = matches!(call.request, Some(Request::Heartbeat(_)));
        let outcome = match call.request {
            None => Err(Refusal::Malformed),
            Some(Request::Probe(())) => self.identify().await.map(Answer::Probe).map(Some),
            Some(request) => {
                self.answer_if_active(call.cluster, request, closed, handle_forwarded).await
            }
        };
        let image = self.image();
        Reply {
            refusal: outcome.as_ref().err().map(|&refusal| refusal.into()),
            cluster: image.cluster.map(|id| id.to_string()),
            version: image.version,
            voters: self.voters(),
            clocks: is_heartbeat.then(|| self.compare_clocks(&image)),
            answer: outcome.ok().flatten(),
        }
    }

    /// A single clock is trusted only if no other node can be expected to report one: in a cluster
    /// of one, or while nodes of older releases may be running.
    fn compare_clocks(&self, image: &Image) -> ClockComparison {
        let clocks = self.clocks.lock();
        let now = Instant::now();
        let may_be_heard = |broker: &Broker| {
            broker.id != self.config.node_id
                && (broker.status != BrokerState::Fenced || clocks.awaits_fenced_brokers(now))
        };
        let has_others = self.voters().len() > 1 || image.brokers.values().any(may_be_heard);
        let min_nodes = if has_others && image.level >= 2 { 2 } else { 1 };
        ClockComparison::new(clocks.consensus(min_nodes, now))
    }

    async fn answer_if_active<F: Future<Output = Outcome>>(
        &self,
        cluster: Option<String>,
        request: Request,
        closed: &CancellationToken,
        handle_forwarded: impl FnOnce(Forward) -> F,
    ) -> Outcome {
        // A heartbeat without a wait comes from a broker that is searching for the controller. It
        // is held for a moment, in case this node is about to win an election. Any other heartbeat
        // comes from a broker that takes this node for active, and must hear at once if it is not.
        if matches!(request, Request::Heartbeat(Heartbeat { wait_ms: 0, .. })) {
            let mut is_active = self.is_active.subscribe();
            let _ = timeout(STANDBY_WAIT, is_active.wait_for(|&is_active| is_active)).await;
        }
        let work = async {
            if cluster.is_some() && cluster != self.image().cluster.map(|id| id.to_string()) {
                return Err(Refusal::Foreign);
            }
            match request {
                Request::Probe(()) => Err(Refusal::Malformed),
                Request::JoinQuorum(join) => self.admit_member(join).await.map(|()| None),
                Request::BrokerRegistration(registration) => {
                    self.handle_registration(registration).await.map(|()| None)
                }
                Request::Heartbeat(heartbeat) => self.handle_heartbeat(heartbeat, closed).await,
                Request::AlterPartition(AlterPartition { leader, proposals }) => {
                    let decision = self.propose(|delta| {
                        for proposal in &proposals {
                            delta.alter_partition(BrokerId(leader), proposal);
                        }
                    });
                    decision.await.map(|()| None)
                }
                Request::AllocateProducerIds(()) => {
                    let ids = self.propose(|delta| delta.allocate_producer_ids()).await?;
                    Ok(Some(Answer::ProducerIds(ProducerIds { start: ids.start, end: ids.end })))
                }
                Request::ReportDisks(report) => {
                    self.handle_disk_report(report).await.map(|()| None)
                }
                Request::Tiers(call) => {
                    let request = call.request.ok_or(Refusal::Malformed)?;
                    let new_id = TopicId(self.env.random_id());
                    // A refusal commits nothing, and must not rest on a stale image.
                    self.confirm_leadership().await?;
                    let decision = self.propose(|delta| delta.decide_on_tiers(request, new_id));
                    Ok(decision.await?.err().map(|error| Answer::Objection(error.to_string())))
                }
                Request::Forward(request) => {
                    // A deposed controller must not answer a client from a stale image.
                    self.confirm_leadership().await?;
                    handle_forwarded(request).await
                }
            }
        };
        self.while_active(work).await
    }

    async fn handle_registration(&self, registration: BrokerRegistration) -> Result<(), Refusal> {
        let Ok(Record::Broker(broker)) = registration.broker.try_into() else {
            return Err(Refusal::Malformed);
        };
        let incomplete = registration.incomplete.into_iter().map(Into::into).collect();
        let decision = self.propose(|delta| {
            let mut sessions = self.sessions.lock();
            sessions.check_addresses(delta.image(), &broker)?;
            if let Some(known) = delta.image().brokers.get(&broker.id) {
                sessions.check_takeover(known, &broker, Instant::now())?;
            }
            sessions.record_registration(&broker);
            delta.register_broker(broker, &incomplete).map_err(|_| Refusal::Stale)
        });
        decision.await?
    }

    async fn handle_disk_report(&self, report: DiskReport) -> Result<(), Refusal> {
        self.disks.lock().note(&report, &self.image());
        self.propose(|delta| delta.note_full_directories(&report)).await
    }

    /// Renews the sender's session, acts on what it reports, and returns the metadata that it
    /// lacks.
    async fn handle_heartbeat(&self, heartbeat: Heartbeat, closed: &CancellationToken) -> Outcome {
        if let Some(reading) = heartbeat.clock {
            self.clocks.lock().record(reading, Instant::now());
        }
        let image = self.image();
        // Only the registered process of a broker has a session. Anyone else just follows the
        // metadata: a broker that has yet to register, a process that has been replaced, or a node
        // that is only a controller.
        if let Some(sender) = heartbeat.sender
            && let Some(broker) = image.brokers.get(&BrokerId(sender.broker))
            && broker.epoch == sender.epoch
            && broker.incarnation == sender.incarnation
            && !closed.is_cancelled()
        {
            let now = Instant::now();
            self.sessions.lock().record_heartbeat(broker, &heartbeat, closed, image.version, now);
            self.advance_shutdown(broker, heartbeat.desired_state()).await?;
            if !heartbeat.offline.is_empty() {
                let offline: Vec<_> = heartbeat.offline.iter().map(|&key| key.into()).collect();
                self.propose(|delta| delta.take_offline(broker.id, broker.epoch, &offline)).await?;
            }
        }

        if !heartbeat.losses.is_empty() && image.level >= 2 {
            let decision = self.propose(|delta| {
                for &partition in &heartbeat.losses {
                    delta.report_loss(partition.into());
                }
            });
            decision.await?;
        }

        match heartbeat.version {
            // A starting broker checks its directories against its first image, so that image must
            // not be stale.
            None => self.confirm_leadership().await?,
            // Hold the response until there is newer metadata. The broker's next heartbeat must
            // still come well within its session.
            Some(version) => {
                let max_wait = Duration::from_millis(heartbeat.wait_ms.into())
                    .min(self.config.cluster.session_timeout / 2);
                let mut applied = self.applied.clone();
                let has_news = applied.wait_for(|applied| applied.image.version > version);
                let _ = timeout(max_wait, has_news).await;
            }
        }
        let applied = self.applied.borrow().clone();
        Ok(applied.update_from(heartbeat.version).map(Answer::Metadata))
    }

    /// Grants a broker's wish to go from `Active` toward `Stopping` and `Fenced`. The way back is
    /// up to the broker's session.
    async fn advance_shutdown(&self, broker: &Broker, desired: BrokerState) -> Result<(), Refusal> {
        if desired <= broker.status {
            return Ok(());
        }
        let decision = self.propose(|delta| {
            if desired > delta.image().status(broker.id) {
                delta.set_broker_state(&[(broker.id, broker.epoch)], desired);
            }
        });
        decision.await
    }
}
