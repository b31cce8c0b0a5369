//! What the balancer reports, and draining a broker.

use std::fmt;

use kafka_protocol::messages::ListPartitionReassignmentsRequest;
use prost::Message;
use serde::Serialize;

use super::{Admin, Error, Result, check_code};
use crate::cluster::controller::balance::{BrokerReport, Liveness, MoveReport, Reason, Report};
use crate::config::DRAIN;
use crate::protocol::extensions::REPORT_TAG;

/// The balancer's report.
#[derive(Serialize)]
pub(crate) struct Balance {
    pub(crate) brokers: Vec<BrokerLoad>,
    pub(crate) moving: Vec<ReplicaMove>,
    /// The moves that have not started. A long list is cut short, and `planned_count` is not.
    pub(crate) planned: Vec<ReplicaMove>,
    pub(crate) planned_count: u32,
    /// Why the balancer is not evening out replicas and leaders now, in words for an operator.
    pub(crate) pause: Option<String>,
    /// `balancer.enable` is false.
    #[serde(skip)]
    pub(crate) is_disabled: bool,
}

/// What one broker holds, now and once the plan is carried out.
#[derive(Clone, Serialize)]
pub(crate) struct BrokerLoad {
    pub(crate) id: i32,
    pub(crate) rack: Option<String>,
    pub(crate) state: BrokerLiveness,
    pub(crate) draining: bool,
    pub(crate) replicas: u32,
    pub(crate) leaders: u32,
    pub(crate) planned_replicas: u32,
    pub(crate) planned_leaders: u32,
    pub(crate) bytes: u64,
    pub(crate) bytes_per_second: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BrokerLiveness {
    Up,
    Down,
    /// Down for so long that the balancer rebuilds its replicas elsewhere.
    Dead,
    Unregistered,
}

/// The same word as in JSON.
impl fmt::Display for BrokerLiveness {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The reassignment of one partition.
#[derive(Serialize)]
pub(crate) struct ReplicaMove {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) from: Vec<i32>,
    pub(crate) to: Vec<i32>,
    /// Why the move is planned. This is no longer known once it has started.
    pub(crate) reason: Option<String>,
    /// The move takes a replica off a broker that is being drained.
    #[serde(skip)]
    pub(crate) is_drain: bool,
}

impl Balance {
    /// The load of a broker, which must be registered.
    pub(crate) fn load_of(&self, id: i32) -> Result<&BrokerLoad> {
        match self.brokers.iter().find(|broker| broker.id == id) {
            Some(load) if load.state != BrokerLiveness::Unregistered => Ok(load),
            _ => Err(Error::NotFound(format!("broker {id} is not registered"))),
        }
    }
}

impl From<BrokerReport> for BrokerLoad {
    fn from(it: BrokerReport) -> Self {
        Self {
            id: it.id,
            state: match it.liveness() {
                Liveness::Up => BrokerLiveness::Up,
                Liveness::Down => BrokerLiveness::Down,
                Liveness::Dead => BrokerLiveness::Dead,
                Liveness::Unregistered => BrokerLiveness::Unregistered,
            },
            rack: it.rack,
            draining: it.is_draining,
            replicas: it.replicas,
            leaders: it.leaders,
            planned_replicas: it.planned_replicas,
            planned_leaders: it.planned_leaders,
            bytes: it.bytes,
            bytes_per_second: it.bytes_per_second,
        }
    }
}

impl From<MoveReport> for ReplicaMove {
    fn from(it: MoveReport) -> Self {
        let reason = it.reason.is_some().then(|| it.reason());
        Self {
            topic: it.topic,
            partition: it.partition,
            from: it.from,
            to: it.to,
            reason: reason.map(|reason| format!("{reason:?}").to_lowercase()),
            is_drain: reason == Some(Reason::Drain),
        }
    }
}

impl Admin {
    pub(crate) async fn balance(&self) -> Result<Balance> {
        let request = ListPartitionReassignmentsRequest::default()
            .with_timeout_ms(self.timeout_ms())
            .with_topics(Some(Vec::new()))
            .with_unknown_tagged_field(REPORT_TAG, Default::default());
        self.retry_any(&request, |mut reply| {
            check_code(reply.error_code, reply.error_message.as_ref())?;
            let report = reply.unknown_tagged_fields.remove(&REPORT_TAG);
            let report = report.and_then(|bytes| Report::decode(bytes).ok());
            let report = report.ok_or(Error::Invalid("this cluster has no balancer".to_owned()))?;
            Ok(Balance {
                brokers: report.brokers.into_iter().map(BrokerLoad::from).collect(),
                moving: report.moving.into_iter().map(ReplicaMove::from).collect(),
                planned: report.planned.into_iter().map(ReplicaMove::from).collect(),
                planned_count: report.planned_count,
                pause: report.pause,
                is_disabled: report.is_disabled,
            })
        })
        .await
    }

    pub(crate) async fn set_draining(&self, broker: i32, is_draining: bool) -> Result<()> {
        self.change_broker_setting(broker, DRAIN, is_draining.then(|| "true".to_owned())).await
    }
}
