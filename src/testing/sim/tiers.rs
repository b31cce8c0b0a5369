//! Tiered storage in a run: its settings, the store's faults, and the evidence at the end.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::sleep;

use super::client::{Client, Placement};
use super::cluster::Cluster;
use crate::base::env::fake::{Dice, StoreFaults};
use crate::base::types::Offset;
use crate::partition::Isolation;
use crate::protocol::batch::Batch;

pub(super) const SETTINGS: [&str; 4] = [
    "remote.log.storage.url=s3://simulated",
    "remote.log.manager.task.interval.ms=150",
    "log.retention.check.interval.ms=300",
    "log.cleaner.backoff.ms=700",
];

/// A run takes one value from each row.
pub(super) const DRAWN_SETTINGS: [(&str, &[&str]); 3] = [
    ("remote.log.upload.interval.ms", &["200", "1000"]),
    ("log.local.retention.ms", &["0", "400", "3000"]),
    ("log.local.retention.bytes", &["-2", "0", "3000"]),
];

pub(super) fn draw_faults(dice: &Dice) -> StoreFaults {
    let percent = || dice.pick(&[0, 0, 30, 100]);
    StoreFaults {
        refusals: percent(),
        lost_replies: percent(),
        damaged_reads: percent(),
        max_delay_ms: dice.pick(&[30, 30, 1000, 8000]),
    }
}

impl Cluster {
    pub(super) fn is_tiered(&self) -> bool {
        self.layout.settings.iter().any(|setting| setting == SETTINGS[0])
    }

    /// Waits until the cluster's folder has no object that the metadata does not name, and no segment
    /// is in another folder.
    pub(super) async fn become_swept(&self) {
        loop {
            if let Some(image) = self.image(self.layout.brokers[0])
                && let Some(state) = &image.tiers.folder
            {
                let named = BTreeSet::from_iter(image.tiers.segments().map(|it| it.object.key(0)));
                let prefix = state.folder().objects();
                let objects = self.world.network.objects.objects();
                if objects.keys().filter(|key| key.starts_with(&prefix)).eq(&named) {
                    return;
                }
            }
            sleep(Duration::from_millis(500)).await;
        }
    }
}

impl Client {
    /// What the leader serves of `from..end`, for a replica that has only later records.
    pub(super) async fn read_before(
        &self,
        partition: &Placement,
        mut from: Offset,
        end: Offset,
    ) -> Option<Vec<Batch>> {
        let mut batches = Vec::new();
        if from >= end {
            return Some(batches);
        }
        let partition = self.topology(self.any_broker()).await?.of(&partition.topic).next()?;
        let mut connection = self.connect_to_leader(&partition).await?;
        while from < end {
            let level = Isolation::ReadUncommitted;
            let (_, more) = self.fetch_batches(&mut connection, &partition, from, level).await?;
            from = more.last().map_or(from, |last| last.header.last_offset().next());
            batches.extend(more.into_iter().filter(|batch| batch.header.last_offset() < end));
        }
        Some(batches)
    }
}
