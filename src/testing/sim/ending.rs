//! Tells when a cluster is whole again, and collects the evidence with which every run ends.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::client::{Client, DEAD_LETTERS, PATIENCE, Placement, TABLE, Topology, records_of};
use super::cluster::{Cluster, Death};
use super::history::Event;
use super::layout::host;
use crate::base::internal_topics::{TRANSACTIONS_TOPIC, is_internal_topic};
use crate::base::types::{BrokerId, Offset, PartitionId};
use crate::protocol::batch::Batch;
use crate::storage::{Log, ReadLimit};

const BETWEEN_LOOKS: Duration = Duration::from_millis(400);

impl Cluster {
    /// Ends every cut, delay and pause, and starts every node that is down.
    pub(super) fn heal(self: &Arc<Self>) {
        self.world.network.mend_all();
        self.world.network.objects.set_faults(Default::default());
        for node in self.layout.nodes() {
            self.world.network.set_delay(host(node), Duration::ZERO);
            self.start(node);
            let process = self.process(node).unwrap();
            process.set_disk_delay(Duration::ZERO);
            process.resume();
        }
    }

    /// A leader whose clock is a minute behind would keep scheduled records for that long.
    pub(super) fn set_clocks_right(&self) {
        for process in self.layout.nodes().into_iter().filter_map(|node| self.process(node)) {
            process.set_clock_error(0);
        }
    }

    /// Succeeds if every node is ready, every voter and replica is in sync, and all brokers say so.
    pub(super) async fn is_whole(&self, client: &Client) -> Result<Topology, String> {
        if let Some(node) = self.layout.nodes().into_iter().find(|&node| self.dirs(node).is_none())
        {
            return Err(format!("node {node} is not ready"));
        }
        let views = join_all(self.layout.brokers.iter().map(|&broker| client.topology(broker)));
        let mut views = views.await;
        views.dedup();
        let [Some(view)] = &views[..] else { return Err(format!("brokers differ: {views:?}")) };
        let is_short = |it: &&Placement| it.leader.is_none() || it.isr.len() < it.replicas.len();
        if let Some(short) = view.partitions.iter().find(is_short) {
            return Err(format!("a partition is not in sync: {short:?}"));
        }
        if view.brokers.len() < self.layout.brokers.len() {
            return Err(format!("only brokers {:?} are live", view.brokers));
        }
        let quorum = client.quorum().await.ok_or("the quorum has no leader")?;
        let mut voters: Vec<_> = quorum.voters.iter().map(|&(node, _)| node).collect();
        voters.sort();
        if voters != self.layout.controllers || !quorum.is_level {
            return Err(format!("the voters {voters:?} are not complete and in sync"));
        }
        Ok(view.clone())
    }

    /// Records a stall if the cluster does not get there.
    pub(super) async fn become_whole(&self, client: &Client) -> Option<Topology> {
        let mut obstacle = String::new();
        let whole = timeout(PATIENCE, async {
            loop {
                match self.is_whole(client).await {
                    Ok(topology) => return topology,
                    Err(why) => obstacle = why,
                }
                sleep(BETWEEN_LOOKS).await;
            }
        });
        let whole = whole.await.ok();
        if whole.is_none() {
            self.world.history.record(Event::Stalled(obstacle));
        }
        whole
    }

    /// Reads every partition to its end, and every replica up to its high watermark.
    pub(super) async fn collect_evidence(self: &Arc<Self>, client: &Client) {
        let topology = match self.become_whole(client).await {
            Some(whole) => Some(whole),
            None => client.topology(self.layout.brokers[0]).await,
        };
        let partitions = topology.map_or(Vec::new(), |topology| topology.partitions);
        let has_transactions = partitions.iter().any(|it| it.topic == TRANSACTIONS_TOPIC);
        for partition in partitions {
            client.expect("the last writes to commit", self.commit_all(&partition)).await;
            let end = match partition.topic.as_str() {
                topic if is_internal_topic(topic) || topic == DEAD_LETTERS => None,
                TABLE => client.expect(TABLE, client.end_of(partition.clone())).await,
                topic => client.expect(topic, client.read_whole(partition.clone())).await,
            };
            for &broker in &partition.replicas {
                let what = format!("the replica of {} on {broker}", partition.topic);
                if let Some(end) = end
                    && has_transactions
                {
                    client.read_whole_stable(partition.clone(), broker, end).await;
                }
                let end = end.unwrap_or_default();
                client.expect(&what, self.read_replica(client, &partition, broker, end)).await;
            }
        }
        if self.is_tiered() {
            client.expect("the bucket to have just the listed objects", self.become_swept()).await;
        }
    }

    /// The last step of a run. It also records the panics that processes have outlived.
    pub(super) fn switch_off(&self, clients: &[Client]) {
        self.layout.nodes().into_iter().for_each(|node| self.kill(node, Death::Crash));
        for defect in clients.iter().filter_map(|client| client.process.defect()) {
            self.world.history.record(Event::Failed(format!("a client: {defect}")));
        }
    }

    /// What was acknowledged with `acks=1` may still be on its way to the followers.
    async fn commit_all(&self, partition: &Placement) {
        let stored = || Some(self.log(partition.id, partition.leader?)?.offsets());
        while stored().is_some_and(|it| it.high_watermark < it.log_end_offset) {
            sleep(BETWEEN_LOOKS).await;
        }
    }

    pub(super) fn log(&self, partition: PartitionId, broker: BrokerId) -> Option<Log> {
        let dirs = self.dirs(broker)?;
        let logs = dirs.iter().flat_map(|dir| dir.logs());
        logs.filter(|log| log.partition() == partition).max_by_key(Log::generation)
    }

    /// What a consumer would get if `log` were the leader's. `None` means that it must be read again.
    async fn read_tiers(
        &self,
        client: &Client,
        partition: &Placement,
        log: &Log,
        Range { start: from, end }: Range<Offset>,
    ) -> Option<Vec<Batch>> {
        let limit = ReadLimit::new(end, usize::MAX);
        if !self.is_tiered() || is_internal_topic(&partition.topic) {
            return Some(log.read(from, limit).await.ok()?.batches);
        }
        // Tombstones go so soon here that a read across a change could miss one.
        let state = || {
            let remote = self.image(self.layout.brokers[0])?.tiers.logs.get(&partition.id).cloned();
            Some((log.offsets().cleanup, remote.map(|remote| remote.compaction.clone())))
        };
        let before = state()?;
        let local_start = before.0.log_start_offset.max(from);
        let mut batches = client.read_before(partition, from, local_start).await?;
        batches.extend(log.read(local_start, limit).await.ok()?.batches);
        (state()? == before).then_some(batches)
    }

    /// Waits until the replica's high watermark has reached `end`, or a late reassignment has taken
    /// the replica away.
    async fn read_replica(&self, client: &Client, it: &Placement, broker: BrokerId, end: Offset) {
        loop {
            if let Some(log) =
                self.log(it.id, broker).filter(|log| log.offsets().high_watermark >= end)
            {
                let (end, from) = (log.offsets().high_watermark, client.trimmed_before(it.id));
                if let Some(batches) = self.read_tiers(client, it, &log, from..end).await {
                    let (partition, history) = (it.id, &self.world.history);
                    return match it.topic.as_str() {
                        TABLE => {
                            let records = records_of(&batches, from);
                            history.record(Event::Table { partition, broker, records });
                        }
                        topic if is_internal_topic(topic) && self.layout.compacts => {}
                        _ => {
                            let batches = batches.iter().map(|batch| {
                                let checksum = crc_fast::crc32_iscsi(&batch.body);
                                (batch.header.base_offset(), batch.header.leader_epoch(), checksum)
                            });
                            history.record(Event::Replica {
                                partition,
                                broker,
                                batches: batches.collect(),
                            });
                        }
                    };
                }
            }
            let now = client.topology(broker).await.and_then(|all| all.of(&it.topic).next());
            if now.is_some_and(|now| !now.replicas.contains(&broker)) {
                return;
            }
            sleep(BETWEEN_LOOKS).await;
        }
    }
}
