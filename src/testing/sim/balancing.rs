//! A broker leaves and joins again while the faults run, and the balancer has to level out.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::client::Client;
use super::cluster::{Cluster, Death};
use super::faults::Fault;
use super::history::Event;
use super::random::Plan;
use crate::base::types::BrokerId;
use crate::cluster::controller::balance::{BrokerReport, Liveness};

const BETWEEN_LOOKS: Duration = Duration::from_millis(400);
/// A drain cannot end where the other brokers are too few.
const GIVE_UP_AFTER: Duration = Duration::from_secs(8);

impl Cluster {
    pub(super) async fn retire_a_broker(self: &Arc<Self>, plan: &Plan, operator: &Client) {
        if !plan.balances {
            return;
        }
        let dice = &self.world.dice;
        let broker = dice.pick(&self.layout.brokers);
        sleep(dice.millis(0..3000)).await;
        operator.set_draining(broker, true).await;
        let is_empty = wait_for(operator, broker, |it| it.is_draining && it.replicas == 0).await;
        // An operator could give it a replica at any time, and a voter's disk holds votes.
        let may_refill =
            [Fault::Reassign, Fault::RecreateTopic].iter().any(|it| plan.faults.contains(it));
        if !is_empty || may_refill || self.layout.controllers.contains(&broker) {
            return operator.set_draining(broker, false).await;
        }
        self.world.history.record(Event::Decommissioned);
        self.kill(broker, Death::Crash);
        self.wipe(broker);
        wait_for(operator, broker, |it| it.liveness() != Liveness::Up).await;
        operator.unregister(broker).await;
        sleep(dice.millis(0..2000)).await;
        self.start(broker);
    }

    /// Returns once nothing moves, and the brokers that stay differ by one replica at most.
    pub(super) async fn level_out(&self, operator: &Client) {
        loop {
            if let Ok(topology) = self.is_whole(operator).await
                && let Some(report) = operator.balance_report().await
                && (report.planned_count, report.moving.len()) == (0, 0)
            {
                let held = || topology.partitions.iter().flat_map(|it| &it.replicas);
                let staying = report.brokers.iter().filter(|broker| !broker.is_draining);
                let counts = staying.map(|broker| held().filter(|it| it.0 == broker.id).count());
                if counts.clone().max() <= counts.min().map(|least| least + 1) {
                    return;
                }
            }
            sleep(BETWEEN_LOOKS).await;
        }
    }
}

async fn wait_for(
    operator: &Client,
    broker: BrokerId,
    is_there: fn(&BrokerReport) -> bool,
) -> bool {
    let looks = async {
        loop {
            sleep(BETWEEN_LOOKS).await;
            let rows = operator.balance_report().await.unwrap_or_default().brokers;
            if rows.iter().any(|row| row.id == broker.0 && is_there(row)) {
                return;
            }
        }
    };
    timeout(GIVE_UP_AFTER, looks).await.is_ok()
}
