//! The balancer's view and plan, in the form in which `klamm balance` gets them. Add fields; never
//! reuse a tag.

use std::collections::BTreeMap;

use prost::Message;

use super::planner::Planner;
use super::{Balancer, Move, Pause, Reason};
use crate::base::types::{BrokerId, PartitionId};
use crate::cluster::metadata::BrokerState;

const MAX_LISTED: usize = 10_000;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Report {
    #[prost(message, repeated, tag = "1")]
    pub(crate) brokers: Vec<BrokerReport>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) moving: Vec<MoveReport>,
    /// The list is cut short if there are very many, but `planned_count` counts them all.
    #[prost(message, repeated, tag = "3")]
    pub(crate) planned: Vec<MoveReport>,
    #[prost(uint32, tag = "4")]
    pub(crate) planned_count: u32,
    #[prost(string, optional, tag = "5")]
    pub(crate) pause: Option<String>,
    /// `balancer.enable` is false.
    #[prost(bool, tag = "6")]
    pub(crate) is_disabled: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct BrokerReport {
    #[prost(int32, tag = "1")]
    pub(crate) id: i32,
    #[prost(string, optional, tag = "2")]
    pub(crate) rack: Option<String>,
    #[prost(enumeration = "Liveness", tag = "3")]
    pub(crate) liveness: i32,
    #[prost(bool, tag = "4")]
    pub(crate) is_draining: bool,
    /// This includes the replicas that the broker is receiving or giving up.
    #[prost(uint32, tag = "5")]
    pub(crate) replicas: u32,
    #[prost(uint32, tag = "6")]
    pub(crate) leaders: u32,
    /// How many it will have once the whole plan is carried out.
    #[prost(uint32, tag = "7")]
    pub(crate) planned_replicas: u32,
    #[prost(uint32, tag = "8")]
    pub(crate) planned_leaders: u32,
    /// The size of its replicas, once the moves that are under way have ended.
    #[prost(uint64, tag = "9")]
    pub(crate) bytes: u64,
    /// The traffic of the partitions that it should lead.
    #[prost(uint64, tag = "10")]
    pub(crate) bytes_per_second: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum Liveness {
    Up = 0,
    Down = 1,
    /// Down for `balancer.rebuild.after.ms`.
    Dead = 2,
    Unregistered = 3,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct MoveReport {
    #[prost(string, tag = "1")]
    pub(crate) topic: String,
    #[prost(int32, tag = "2")]
    pub(crate) partition: i32,
    #[prost(int32, repeated, tag = "3")]
    pub(crate) from: Vec<i32>,
    #[prost(int32, repeated, tag = "4")]
    pub(crate) to: Vec<i32>,
    /// Known only until the move starts.
    #[prost(enumeration = "Reason", optional, tag = "5")]
    pub(crate) reason: Option<i32>,
}

impl Balancer<'_> {
    /// Reports the whole plan, including any part that is paused.
    pub(crate) fn report(&self) -> Report {
        let plan = self.plan(Reason::Leaders);
        let moving = self.image.partitions().filter(|(_, state)| state.is_reassigning());
        let moving = moving.map(|(id, it)| self.describe(id, [&it.original(), &it.target()], None));
        let planned =
            plan.iter().map(|it| self.describe(it.partition, [&it.from, &it.to], Some(it.reason)));
        Report {
            brokers: self.broker_reports(&plan),
            moving: moving.take(MAX_LISTED).collect(),
            planned: planned.take(MAX_LISTED).collect(),
            planned_count: plan.len() as u32,
            pause: self.pause().map(|pause| pause.to_string()),
            is_disabled: matches!(self.pause(), Some(Pause::Disabled)),
        }
    }

    /// The draining brokers that would keep replicas after every possible move, and how many.
    pub(crate) fn stuck_drains(&self) -> BTreeMap<i32, u32> {
        if self.image.staying_brokers().count() == self.image.brokers.len() {
            return BTreeMap::new();
        }
        let rows = self.broker_reports(&self.plan(Reason::Drain)).into_iter();
        let stuck = rows.filter(|row| row.is_draining && row.planned_replicas > 0);
        stuck.map(|row| (row.id, row.planned_replicas)).collect()
    }

    fn describe(
        &self,
        id: PartitionId,
        lists: [&[BrokerId]; 2],
        reason: Option<Reason>,
    ) -> MoveReport {
        let [from, to] = lists.map(|list| list.iter().map(|broker| broker.0).collect());
        let topic = self.image.topic_name(id.topic);
        MoveReport { topic, partition: id.index, from, to, reason: reason.map(i32::from) }
    }

    fn broker_reports(&self, plan: &[Move]) -> Vec<BrokerReport> {
        let holders = self.image.partitions().flat_map(|(_, state)| &state.replicas);
        let mut rows = BTreeMap::new();
        for &id in self.image.brokers.keys().chain(holders) {
            rows.entry(id).or_insert_with(|| self.blank_row(id));
        }
        let mut count = |brokers: &[BrokerId], field: fn(&mut BrokerReport) -> &mut u32| {
            for id in brokers {
                if let Some(row) = rows.get_mut(id) {
                    *field(row) += 1;
                }
            }
        };
        let targets: BTreeMap<_, _> = plan.iter().map(|it| (it.partition, &it.to)).collect();
        for (id, state) in self.image.partitions() {
            let target = targets.get(&id).map_or_else(|| state.target(), |to| to.to_vec());
            count(&state.replicas, |row| &mut row.replicas);
            count(state.leader.as_slice(), |row| &mut row.leaders);
            count(&target, |row| &mut row.planned_replicas);
            count(&target[..1], |row| &mut row.planned_leaders);
        }
        for (id, holdings) in Planner::new(self).holdings() {
            if let Some(row) = rows.get_mut(&id) {
                [row.bytes, row.bytes_per_second] = holdings.weight.map(|it| it as u64);
            }
        }
        rows.into_values().collect()
    }

    fn blank_row(&self, id: BrokerId) -> BrokerReport {
        let broker = self.image.brokers.get(&id);
        let liveness = match broker.map(|broker| broker.status) {
            None => Liveness::Unregistered,
            Some(BrokerState::Active | BrokerState::Stopping) => Liveness::Up,
            Some(BrokerState::Fenced) if self.is_dead(id) => Liveness::Dead,
            Some(BrokerState::Fenced) => Liveness::Down,
        };
        BrokerReport {
            id: id.0,
            rack: broker.and_then(|broker| broker.rack.clone()),
            liveness: liveness.into(),
            is_draining: self.image.is_draining(id),
            ..Default::default()
        }
    }
}
