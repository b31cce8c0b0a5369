//! The scrubber: reads all that a directory holds, slowly, to find damage before a consumer does
//! and while other replicas can still repair it.
//!
//! A pass first checks the store's files, and then the live bodies of each extent. What it finds
//! takes the same way as what a read finds. Its place is stored, so a broker that restarts often
//! still gets through.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::garbage::Usages;
use crate::base::types::Timestamp;
use crate::storage::index::{
    ExtentUsage, Keys, delete_with_spare, load_number, put_directory_number, state_key,
};
use crate::storage::log::LogDir;
use crate::storage::state::LogError;
use crate::storage::store::{Family, WriteBatch, damaged};

/// How much the scrubber reads between two pauses.
const STEP_BYTES: usize = 1 << 20;

impl LogDir {
    pub(super) async fn scrub_in_background(self: &Arc<Self>) -> Result<(), LogError> {
        if self.settings().scrubber_bytes_per_second == 0 {
            return Ok(());
        }
        let last_pass = self.scrub_step(|dir| load_number(&*dir.store, state_key::scrubbed_at()));
        let mut last_pass = Timestamp(last_pass.await?.unwrap_or(0) as i64);
        loop {
            self.metrics.scrubbed_at.set(last_pass.0 as f64 / 1000.0);
            // A time in the future comes from a wrong clock, and delays nothing.
            let elapsed_ms = self.env.wall_clock().0.saturating_sub(last_pass.0);
            let elapsed = u64::try_from(elapsed_ms).map_or(Duration::MAX, Duration::from_millis);
            sleep(self.settings().scrubber_interval.saturating_sub(elapsed)).await;
            last_pass = self.scrub().await?;
        }
    }

    /// Makes one pass, or the rest of the one that a restart cut short. Returns when it ended.
    pub(in crate::storage) async fn scrub(self: &Arc<Self>) -> Result<Timestamp, LogError> {
        let first =
            self.scrub_step(|dir| load_number(&*dir.store, state_key::next_extent_to_scrub()));
        let first = first.await?.unwrap_or(0);
        if first == 0 {
            for family in Family::ALL {
                self.scrub_family(family).await?;
            }
        }
        for extent in self.blocking(|dir| dir.extents.list()).await? {
            if u64::from(extent) >= first {
                self.save_progress(|write| {
                    put_directory_number(write, state_key::next_extent_to_scrub(), extent.into());
                })
                .await?;
                self.scrub_extent(extent).await?;
            }
        }
        let now = self.env.wall_clock();
        self.save_progress(|write| {
            delete_with_spare(write, state_key::next_extent_to_scrub());
            put_directory_number(write, state_key::scrubbed_at(), now.0 as u64);
        })
        .await?;
        Ok(now)
    }

    async fn save_progress(
        self: &Arc<Self>,
        fill: impl FnOnce(&mut WriteBatch),
    ) -> Result<(), LogError> {
        let mut write = WriteBatch::default();
        fill(&mut write);
        self.edit_unless_closed(|dir| dir.writer.write(write)).await.map(drop)
    }

    /// Runs `read` on a disk thread. Gives `None` if it fails, which is reported.
    async fn scrub_step<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Arc<Self>) -> io::Result<T> + Send + 'static,
    ) -> Result<Option<T>, LogError> {
        let dir = self.clone();
        let result = self.env.blocking(move || read(&dir)).await;
        self.check_online()?;
        if let Err(error) = &result {
            self.metrics.scrubber_findings.increment(1);
            self.health.report_unreadable(None, error);
        }
        Ok(result.ok())
    }

    async fn pause_after(&self, bytes: usize) {
        self.metrics.scrubbed_bytes.increment(bytes as u64);
        let rate = self.settings().scrubber_bytes_per_second;
        sleep(Duration::from_secs_f64(bytes as f64 / rate as f64)).await;
    }

    /// RocksDB checks each block as it is read, and with it the inline bodies.
    async fn scrub_family(self: &Arc<Self>, family: Family) -> Result<(), LogError> {
        let mut next = Some(Keys::ALL.0.to_vec());
        while let Some(from) = next {
            let step = self.scrub_step(move |dir| dir.check_keys(family, &from));
            let Some((bytes, rest)) = step.await? else { break };
            self.pause_after(bytes).await;
            next = rest;
        }
        Ok(())
    }

    /// Returns how much it has read, and the key at which to go on.
    fn check_keys(&self, family: Family, from: &[u8]) -> io::Result<(usize, Option<Vec<u8>>)> {
        let mut bytes = 0;
        let mut next = None;
        self.store.scan_files(family, from..&Keys::ALL.1, &mut |key, value| {
            if bytes >= STEP_BYTES {
                next = Some(key.to_vec());
                return ControlFlow::Break(());
            }
            bytes += key.len() + value.len();
            ControlFlow::Continue(())
        })?;
        Ok((bytes, next))
    }

    async fn scrub_extent(self: &Arc<Self>, extent: u32) -> Result<(), LogError> {
        let usages = self.scrub_step(move |dir| {
            dir.drop_from_cache(extent);
            let with_log = |(at, stored): (_, ExtentUsage)| {
                let log = dir.log(stored.log_id())?;
                let offsets = log.inner.open_usage().get(at).unwrap_or(stored).offsets();
                Some((log, offsets))
            };
            let usages = ExtentUsage::all_of(&*dir.store, extent)?;
            Ok(usages.into_iter().rev().filter_map(with_log).collect::<Usages>())
        });
        let mut usages = usages.await?.unwrap_or_default();
        while !usages.is_empty() {
            let step = self.scrub_step(move |dir| dir.check_bodies(extent, usages));
            let Some((bytes, rest)) = step.await? else { break };
            self.pause_after(bytes).await;
            usages = rest;
        }
        let dir = self.clone();
        self.env.blocking(move || dir.drop_from_cache(extent)).await;
        Ok(())
    }

    /// Before a check, this makes the scrubber read the device and not the page cache. After it,
    /// this keeps old records from displacing those that consumers want. The newest extents are
    /// left alone.
    fn drop_from_cache(&self, extent: u32) {
        if !self.writer.is_needed_for_recovery(extent)
            && let Ok(file) = self.extents.open(extent)
        {
            let _only_a_hint = file.drop_cache(0);
        }
    }

    /// Checks some bodies in an extent. Returns how much it has read, and the usages that remain.
    fn check_bodies(&self, extent: u32, mut usages: Usages) -> io::Result<(usize, Usages)> {
        let _keeps_extents = self.extents.pin();
        let mut reader = self.extents.reader();
        let mut bytes = 0;
        while bytes < STEP_BYTES
            && let Some((log, offsets)) = usages.pop()
        {
            let end = offsets.end.min(log.offsets().log_end_offset);
            let mut next = end;
            let mut follows_corrupt = false;
            let mut outcome = Ok(());
            log.scan(offsets.start.max(log.log_start_offset())..end, |entry| {
                if bytes >= STEP_BYTES {
                    next = entry.header.last_offset();
                    return false;
                }
                if !entry.is_in(extent) {
                    bytes += entry.store_bytes() as usize;
                    return true;
                }
                bytes += entry.header.size();
                match reader.is_readable(&entry) {
                    Ok(true) => follows_corrupt = false,
                    Ok(false) => {
                        self.metrics.scrubber_findings.increment(1);
                        // A repair goes on through consecutive corrupt batches by itself.
                        if !std::mem::replace(&mut follows_corrupt, true) {
                            let offset = entry.header.base_offset();
                            let error =
                                damaged(format!("the scrubber cannot read offset {offset}"));
                            self.health.report_unreadable(Some(log.name()), &error);
                            log.note_corrupt(offset);
                        }
                    }
                    Err(error) => outcome = Err(error),
                }
                outcome.is_ok()
            })?;
            outcome?;
            if next < end {
                usages.push((log, next..end));
            }
        }
        Ok((bytes, usages))
    }
}
