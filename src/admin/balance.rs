//! What the balancer reports, and the calls that take a broker out of a cluster.

use kafka_protocol::messages::{ListPartitionReassignmentsRequest, UnregisterBrokerRequest};
use prost::Message;
use serde::Serialize;

use super::{Admin, Error, Result, check};
use crate::cluster::controller::balance::{BrokerReport, Liveness, MoveReport, Pause, Report};
use crate::config::DRAIN;
use crate::protocol::extensions::REPORT_TAG;

#[derive(Serialize)]
pub(crate) struct Balance {
    pub(crate) brokers: Vec<BrokerLoad>,
    pub(crate) moving: Vec<ReplicaMove>,
    /// The first of them, if there are many.
    pub(crate) planned: Vec<ReplicaMove>,
    pub(crate) planned_count: u32,
    /// Why levelling waits.
    pub(crate) pause: Option<String>,
}

/// What one broker holds, now and once the plan is carried out.
#[derive(Clone, Serialize)]
pub(crate) struct BrokerLoad {
    pub(crate) id: i32,
    pub(crate) rack: Option<String>,
    /// `up`, `down`, `dead` or `unregistered`.
    pub(crate) state: &'static str,
    pub(crate) draining: bool,
    pub(crate) replicas: u32,
    pub(crate) leaders: u32,
    pub(crate) planned_replicas: u32,
    pub(crate) planned_leaders: u32,
}

#[derive(Serialize)]
pub(crate) struct ReplicaMove {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) from: Vec<i32>,
    pub(crate) to: Vec<i32>,
    /// Known only until the move starts.
    pub(crate) reason: Option<String>,
}

impl Balance {
    pub(crate) fn is_switched_off(&self) -> bool {
        self.pause == Some(Pause::Disabled.to_string())
    }

    /// Of a registered broker.
    pub(crate) fn share(&self, id: i32) -> Result<&BrokerLoad> {
        let share = self.brokers.iter().find(|it| it.id == id && it.state != "unregistered");
        share.ok_or_else(|| Error::NotFound(format!("broker {id} is not registered")))
    }
}

impl From<BrokerReport> for BrokerLoad {
    fn from(it: BrokerReport) -> Self {
        Self {
            id: it.id,
            state: match it.standing() {
                Liveness::Up => "up",
                Liveness::Down => "down",
                Liveness::Dead => "dead",
                Liveness::Unregistered => "unregistered",
            },
            rack: it.rack,
            draining: it.is_draining,
            replicas: it.replicas,
            leaders: it.leaders,
            planned_replicas: it.planned_replicas,
            planned_leaders: it.planned_leaders,
        }
    }
}

impl From<MoveReport> for ReplicaMove {
    fn from(it: MoveReport) -> Self {
        let reason = it.reason.map(|_| format!("{:?}", it.reason()).to_lowercase());
        Self { topic: it.topic, partition: it.partition, from: it.from, to: it.to, reason }
    }
}

impl Admin {
    pub(crate) async fn balance(&self) -> Result<Balance> {
        let request = ListPartitionReassignmentsRequest::default()
            .with_timeout_ms(self.timeout_ms())
            .with_topics(Some(Vec::new()))
            .with_unknown_tagged_field(REPORT_TAG, Default::default());
        self.retry_any(&request, |mut reply| {
            check(reply.error_code, reply.error_message.as_ref())?;
            let report = reply.unknown_tagged_fields.remove(&REPORT_TAG);
            let report = report.and_then(|bytes| Report::decode(bytes).ok());
            let report = report.ok_or(Error::Invalid("this cluster has no balancer".to_owned()))?;
            Ok(Balance {
                brokers: report.brokers.into_iter().map(BrokerLoad::from).collect(),
                moving: report.moving.into_iter().map(ReplicaMove::from).collect(),
                planned: report.planned.into_iter().map(ReplicaMove::from).collect(),
                planned_count: report.planned_count,
                pause: report.pause,
            })
        })
        .await
    }

    pub(crate) async fn set_draining(&self, broker: i32, drains: bool) -> Result<()> {
        self.change_broker_setting(broker, DRAIN, drains.then(|| "true".to_owned())).await
    }

    pub(crate) async fn unregister(&self, broker: i32) -> Result<()> {
        let request = UnregisterBrokerRequest::default().with_broker_id(broker.into());
        self.retry_any(&request, |reply| check(reply.error_code, reply.error_message.as_ref()))
            .await
    }

    pub(crate) async fn is_voter(&self, node: i32) -> Result<bool> {
        let voters = self.retry(|| self.ask_for_quorum()).await?.voters;
        Ok(voters.iter().any(|voter| voter.id == node))
    }
}
