//! Tells the controller how much free space this broker's data directories have, and how large and
//! busy its partitions are. The controller uses that for elections, for placing replicas, and for balancing.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep};

use super::disk_forecasts::DiskForecasts;
use crate::cluster::controller::{DiskReport, ReplicaSize};
use crate::cluster::controller_client::ControllerClient;
use crate::config::{Config, NEARLY_FULL_FACTOR};
use crate::partition::view::Views;
use crate::storage::LogDir;

/// A directory that becomes full, or has free space again, is reported within this time.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A smaller change in a directory's free space causes no report.
const SIGNIFICANT_CHANGE_BYTES: u64 = 1 << 20;
/// While free space keeps changing, reports are at least this far apart.
const MIN_REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// A broker that leads many partitions reports less often, since each report names them all.
const REPORT_INTERVAL_PER_PARTITION: Duration = Duration::from_micros(200);
/// A report goes out this often, even if nothing has changed.
const MAX_REPORT_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct DiskReporter {
    pub(super) config: Arc<Config>,
    pub(super) broker_epoch: u64,
    pub(super) dirs: Vec<Arc<LogDir>>,
    pub(super) views: Views,
    pub(super) forecasts: Arc<DiskForecasts>,
}

impl DiskReporter {
    pub(super) async fn run(self, controller_client: Arc<ControllerClient>) -> anyhow::Result<()> {
        loop {
            let mut controller_change = Box::pin(controller_client.controller_change());
            let metadata_level = controller_client.image().level;
            let reported_free_bytes = self.free_bytes_by_dir();
            let report = self.report();
            let min_interval =
                MIN_REPORT_INTERVAL.max(REPORT_INTERVAL_PER_PARTITION * report.sizes.len() as u32);
            controller_client.report_disks(report).await;
            let reported_at = Instant::now();
            loop {
                sleep(POLL_INTERVAL).await;
                self.forecasts.observe();
                let age = reported_at.elapsed();
                // The controller keeps reports only in memory, so a new one needs them again. And
                // what it does with a report depends on the metadata level.
                let is_due = self.has_free_space_changed(&reported_free_bytes, age >= min_interval)
                    || age >= MAX_REPORT_INTERVAL
                    || controller_client.image().level != metadata_level
                    || (&mut controller_change).now_or_never().is_some();
                if is_due {
                    break;
                }
            }
        }
    }

    /// How many more bytes of records each directory takes. It is 0 for a full one.
    fn free_bytes_by_dir(&self) -> Vec<u64> {
        self.dirs.iter().map(|dir| dir.room_bytes()).collect()
    }

    /// A directory that has become full, or is no longer full, always counts as changed. Any other
    /// significant change counts only once the minimum interval between reports has passed.
    fn has_free_space_changed(&self, reported: &[u64], has_interval_passed: bool) -> bool {
        reported.iter().zip(self.free_bytes_by_dir()).any(|(&before, now)| {
            let has_fullness_changed = (before == 0) != (now == 0);
            let is_significant = before.abs_diff(now) >= SIGNIFICANT_CHANGE_BYTES;
            has_fullness_changed || (is_significant && has_interval_passed)
        })
    }

    fn report(&self) -> DiskReport {
        let online = self.dirs.iter().filter(|dir| dir.check_online().is_ok());
        let (writable, full): (Vec<_>, Vec<_>) = online.partition(|dir| dir.has_room());
        // New replicas are spread evenly over the writable directories. So each of them counts as
        // having no more free space than the fullest one.
        let least_free = writable.iter().map(|dir| dir.room_bytes()).min().unwrap_or(0);
        let over_all_dirs = |bytes: u64| bytes.saturating_mul(writable.len() as u64);
        // With less free space than this, a directory is nearly full.
        let nearly_full_margin =
            (self.config.min_free_bytes as u64).saturating_mul(NEARLY_FULL_FACTOR - 1);
        let mut report = DiskReport {
            broker: self.config.node_id.0,
            broker_epoch: self.broker_epoch,
            room_bytes: over_all_dirs(least_free),
            spare_bytes: over_all_dirs(least_free.saturating_sub(nearly_full_margin)),
            is_full_everywhere: writable.is_empty(),
            log_dirs: self.dirs.iter().map(|dir| dir.path().display().to_string()).collect(),
            cordoned_at_start: self.config.cordoned_at_start(),
            ..DiskReport::default()
        };
        if !report.is_full_everywhere {
            let logs = full.into_iter().flat_map(LogDir::logs);
            report.full_replicas = logs.map(|log| log.partition().into()).collect();
        }
        let (view, now) = (self.views.borrow().clone(), Instant::now());
        for partition in view.led_partitions().filter(|partition| partition.size() > 0) {
            let id = partition.log.partition();
            let bytes_per_second = partition.bytes_per_second(now).iter().sum();
            report.sizes.push(ReplicaSize {
                partition: id.into(),
                bytes: partition.size(),
                bytes_per_second,
            });
        }
        report
    }
}
