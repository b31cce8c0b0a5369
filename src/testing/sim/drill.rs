//! A restore drill: a backup of the cluster runs on other machines, beside the original.

use std::sync::Arc;

use super::cluster::Cluster;
use super::layout::{CLIENT_PORT, REPLICA_PORT, host};
use crate::base::env::fake::{Host, Process};
use crate::base::types::BrokerId;
use crate::node::Node;
use crate::storage::store::memory::MemoryDisk;

/// The copy of node N runs on the machine with this number plus N.
const FIRST_HOST: u8 = 50;

/// What the operator has done about `advertised.listeners` in the copy's settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Advertised {
    OwnAddresses,
    /// Left them as they were, so the copy's brokers call the original's.
    OriginalAddresses,
}

pub(super) struct Backup(Vec<(BrokerId, MemoryDisk)>);

/// The running copy. Dropping this kills it.
pub(super) struct Drill<'a> {
    cluster: &'a Cluster,
    processes: Vec<Arc<Process>>,
}

fn host_of_copy(node: BrokerId) -> Host {
    Host(FIRST_HOST + host(node).0)
}

impl Backup {
    pub(super) fn of(cluster: &Cluster, nodes: &[BrokerId]) -> Self {
        Self(nodes.iter().map(|&node| (node, cluster.back_up(node))).collect())
    }

    /// The copy need not work, so its failures are no part of the history.
    pub(super) fn restore(self, cluster: &Cluster, advertised: Advertised) -> Drill<'_> {
        let mut processes = Vec::new();
        for (node, disk) in self.0 {
            let mut settings = Vec::new();
            if advertised == Advertised::OriginalAddresses && cluster.layout.brokers.contains(&node)
            {
                let [clients, replicas] =
                    [CLIENT_PORT, REPLICA_PORT].map(|port| host(node).at(port));
                settings.push(format!(
                    "advertised.listeners=PLAINTEXT://{clients},REPLICAS://{replicas}"
                ));
            }
            let config = Arc::new(cluster.layout.config_on(node, host_of_copy, &settings));
            let process = Process::start(&cluster.world.network, host_of_copy(node));
            let start = Node::start(process.clone(), Arc::new(disk), config, Default::default());
            process.spawn(async move {
                let _running = start.await;
                std::future::pending::<()>().await;
            });
            processes.push(process);
        }
        Drill { cluster, processes }
    }
}

impl Drop for Drill<'_> {
    fn drop(&mut self) {
        for process in &self.processes {
            process.end();
            self.cluster.world.network.close_sockets(process.host);
        }
    }
}
