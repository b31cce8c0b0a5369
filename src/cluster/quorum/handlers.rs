//! Answers the calls of other nodes.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::Quorum;
use super::calls::{
    Answer, Ask, Call, ChangeIsr, ClockComparison, Forward, Heartbeat, ProducerIds, Refusal,
    Register, Reply, STANDBY_WAIT,
};
use crate::base::types::BrokerId;
use crate::cluster::controller::DiskReport;
use crate::cluster::metadata::{Broker, BrokerState, Image, Record};

type Outcome = Result<Option<Answer>, Refusal>;

impl Quorum {
    /// `closed` is cancelled when the caller's connection ends. `admin` runs a client's request.
    pub(crate) async fn answer<F: Future<Output = Outcome>>(
        &self,
        call: Call,
        closed: &CancellationToken,
        admin: impl FnOnce(Forward) -> F,
    ) -> Reply {
        let is_heartbeat = matches!(call.ask, Some(Ask::Heartbeat(_)));
        let outcome = match call.ask {
            None => Err(Refusal::Malformed),
            Some(Ask::Probe(())) => {
                self.identify().await.map(|probed| Some(Answer::Probed(probed)))
            }
            Some(ask) => self.answer_if_active(call.cluster, ask, closed, admin).await,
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

    /// One clock alone decides only in a cluster of one, or while older releases send none.
    fn compare_clocks(&self, image: &Image) -> ClockComparison {
        let (clocks, now) = (self.clocks.lock(), Instant::now());
        let may_be_heard = |broker: &Broker| {
            broker.id != self.config.node_id
                && (broker.status != BrokerState::Fenced || clocks.awaits_fenced_brokers(now))
        };
        let has_others = self.voters().len() > 1 || image.brokers.values().any(may_be_heard);
        let least_nodes = if has_others && image.level >= 2 { 2 } else { 1 };
        ClockComparison::new(clocks.consensus(least_nodes, now))
    }

    async fn answer_if_active<F: Future<Output = Outcome>>(
        &self,
        cluster: Option<String>,
        ask: Ask,
        closed: &CancellationToken,
        admin: impl FnOnce(Forward) -> F,
    ) -> Outcome {
        let mut is_active = self.is_active.subscribe();
        // A broker that is attached to us asks to wait, and must hear at once that we stood down.
        if matches!(ask, Ask::Heartbeat(Heartbeat { wait_ms: 0, .. })) {
            let _ = timeout(STANDBY_WAIT, is_active.wait_for(|&is_active| is_active)).await;
        }
        let work = async {
            if cluster.is_some() && cluster != self.image().cluster.map(|id| id.to_string()) {
                return Err(Refusal::Foreign);
            }
            match ask {
                Ask::Probe(()) => Err(Refusal::Malformed),
                Ask::Join(join) => self.admit(join).await.map(|()| None),
                Ask::Register(register) => self.register(register).await.map(|()| None),
                Ask::Heartbeat(beat) => self.heartbeat(beat, closed).await,
                Ask::ChangeIsr(ChangeIsr { leader, proposals }) => {
                    let decision = self.propose(|delta| {
                        proposals
                            .iter()
                            .for_each(|proposal| delta.change_isr(BrokerId(leader), proposal));
                    });
                    decision.await.map(|()| None)
                }
                Ask::ProducerIds(()) => {
                    let ids = self.propose(|delta| delta.allocate_producer_ids()).await?;
                    Ok(Some(Answer::ProducerIds(ProducerIds { start: ids.start, end: ids.end })))
                }
                Ask::ReportDisks(report) => self.note_disks(report).await.map(|()| None),
                Ask::Forward(request) => {
                    self.confirm().await?;
                    admin(request).await
                }
            }
        };
        tokio::select! {
            biased;
            _ = is_active.wait_for(|&is_active| !is_active) => Err(Refusal::Unavailable),
            outcome = work => outcome,
        }
    }

    async fn register(&self, Register { broker, incomplete }: Register) -> Result<(), Refusal> {
        let Ok(Record::Broker(broker)) = broker.try_into() else { return Err(Refusal::Malformed) };
        let incomplete = incomplete.into_iter().map(Into::into).collect();
        let decision = self.propose(|delta| {
            let mut sessions = self.sessions.lock();
            sessions.check_addresses(delta.image(), &broker)?;
            if let Some(known) = delta.image().brokers.get(&broker.id) {
                sessions.admit(known, &broker, Instant::now())?;
            }
            sessions.note_registration(&broker);
            delta.register_broker(broker, &incomplete).map_err(|_| Refusal::Stale)
        });
        decision.await?
    }

    async fn note_disks(&self, report: DiskReport) -> Result<(), Refusal> {
        self.disks.lock().note(&report, &self.image());
        self.propose(|delta| delta.note_full_directories(&report)).await
    }

    async fn heartbeat(&self, beat: Heartbeat, closed: &CancellationToken) -> Outcome {
        if let Some(reading) = beat.clock {
            self.clocks.lock().hear(reading, Instant::now());
        }
        let image = self.image();
        let sender = beat.sender.and_then(|sender| {
            let known = image.brokers.get(&BrokerId(sender.broker));
            known.filter(|known| (known.epoch, known.incarnation) == (sender.epoch, sender.nonce))
        });
        if let Some(broker) = sender.filter(|_| !closed.is_cancelled()) {
            self.sessions.lock().hear(broker, &beat, closed, image.version, Instant::now());
            if beat.wish() > broker.status {
                let decision = self.propose(|delta| {
                    if beat.wish() > delta.image().status(broker.id) {
                        delta.set_status(&[(broker.id, broker.epoch)], beat.wish());
                    }
                });
                decision.await?;
            }
            if !beat.offline.is_empty() {
                let offline: Vec<_> = beat.offline.iter().map(|&key| key.into()).collect();
                self.propose(|delta| delta.take_offline(broker.id, broker.epoch, &offline)).await?;
            }
        }

        if !beat.losses.is_empty() && image.level >= 2 {
            let decision = self.propose(|delta| {
                for &partition in &beat.losses {
                    delta.report_loss(partition.into());
                }
            });
            decision.await?;
        }

        match beat.version {
            // A starting broker checks its directories against this image.
            None => self.confirm().await?,
            Some(version) => {
                let wait = Duration::from_millis(beat.wait_ms.into())
                    .min(self.config.cluster.session_timeout / 2);
                let mut applied = self.applied.clone();
                let _ = timeout(wait, applied.wait_for(|applied| applied.image.version > version))
                    .await;
            }
        }
        let applied = self.applied.borrow().clone();
        Ok(applied.update_from(beat.version).map(Answer::Update))
    }
}
