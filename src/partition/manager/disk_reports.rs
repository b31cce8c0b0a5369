//! Tells the controller how much room this broker's directories have, and how large its partitions
//! are. Leadership, placement and the balancer go by that.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::View;
use crate::cluster::controller::{DiskReport, ReplicaSize};
use crate::cluster::controller_client::ControllerClient;
use crate::config::{Config, NEARLY_FULL_FACTOR};
use crate::storage::LogDir;

/// A directory that becomes full, or has room again, is reported within this time.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// Sizes are reported this often while the room changes by [`NOTABLE_BYTES`] or more.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const NOTABLE_BYTES: u64 = 1 << 20;
/// A broker with many partitions reports less often, since each report names them all.
const INTERVAL_PER_PARTITION: Duration = Duration::from_micros(200);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct DiskReporter {
    pub(super) config: Arc<Config>,
    pub(super) broker_epoch: u64,
    pub(super) dirs: Vec<Arc<LogDir>>,
    pub(super) views: watch::Receiver<Arc<View>>,
}

impl DiskReporter {
    pub(super) async fn run(self, controller_client: Arc<ControllerClient>) -> anyhow::Result<()> {
        loop {
            let mut controller_change = Box::pin(controller_client.controller_change());
            let level = controller_client.image().level;
            let reported_room = self.room_by_dir();
            let report = self.report();
            let interval =
                SHORTEST_INTERVAL.max(INTERVAL_PER_PARTITION * report.sizes.len() as u32);
            controller_client.report_disks(report).await;
            let reported_at = Instant::now();
            loop {
                sleep(LOOK_EVERY).await;
                let is_notable = |(&before, now): (&u64, u64)| {
                    let has_filled_or_emptied = (before == 0) != (now == 0);
                    has_filled_or_emptied
                        || (before.abs_diff(now) >= NOTABLE_BYTES
                            && reported_at.elapsed() >= interval)
                };
                if reported_room.iter().zip(self.room_by_dir()).any(is_notable)
                    || reported_at.elapsed() >= LONGEST_INTERVAL
                    || controller_client.image().level != level
                    || (&mut controller_change).now_or_never().is_some()
                {
                    break;
                }
            }
        }
    }

    fn room_by_dir(&self) -> Vec<u64> {
        self.dirs.iter().map(|dir| dir.room_bytes()).collect()
    }

    fn report(&self) -> DiskReport {
        let online = self.dirs.iter().filter(|dir| dir.check_online().is_ok());
        let (with_room, full): (Vec<_>, Vec<_>) = online.partition(|dir| dir.has_room());
        // New replicas go to the directories with room in turn, so the tightest one sets the limit.
        let least_room = with_room.iter().map(|dir| dir.room_bytes()).min().unwrap_or(0);
        let margin = (self.config.min_free_bytes as u64).saturating_mul(NEARLY_FULL_FACTOR - 1);
        let in_all = |bytes: u64| bytes.saturating_mul(with_room.len() as u64);
        let mut report = DiskReport {
            broker: self.config.node_id.0,
            broker_epoch: self.broker_epoch,
            room_bytes: in_all(least_room),
            spare_bytes: in_all(least_room.saturating_sub(margin)),
            is_full_everywhere: with_room.is_empty(),
            ..DiskReport::default()
        };
        if !report.is_full_everywhere {
            let logs = full.into_iter().flat_map(LogDir::logs);
            report.full_replicas = logs.map(|log| log.partition().into()).collect();
        }
        let view = self.views.borrow().clone();
        for partition in view.led().filter(|partition| partition.size() > 0) {
            let id = partition.log.partition();
            report.sizes.push(ReplicaSize { partition: id.into(), bytes: partition.size() });
        }
        report
    }
}
