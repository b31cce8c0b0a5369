//! Writes a snapshot of the metadata to the bucket, after checking that the folder is this cluster's
//! alone.
//!
//! A cluster that is started from a copy of another's disks has the same folder in its metadata, and
//! each would take the other's objects for orphans. So every snapshot is announced in the metadata
//! before it is written. A cluster that finds one which it never announced marks the folder as
//! abandoned, and moves to a new one. Any other cluster there then does the same, and nothing in the
//! old folder is ever deleted. A cluster that knows itself to be the copy just leaves.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, bail};

use super::Backups;
use super::documents::{Snapshot, saved_records, snapshot_key};
use crate::base::env::when_testing_without;
use crate::cluster::controller::{NewSnapshot, TierRequest};
use crate::cluster::metadata::{Changes, FolderState, Image, SnapshotId};
use crate::storage::remote::Folder;

const ABANDONED: &str = "abandoned";

impl Backups {
    /// Also fences the objects whose upload began before `fenced_before`. Returns the image that the
    /// snapshot holds, in which that fence is in force.
    pub(super) async fn write_snapshot(&self, fenced_before: u64) -> anyhow::Result<Arc<Image>> {
        let before = self.controller_client.image();
        let known = before.tiers.folder.as_ref().map(FolderState::folder);
        let folder = known.unwrap_or_else(|| Folder(self.env.random() as u64));
        let listed = self.list_snapshots(folder).await?;
        if listed.is_empty() && before.tiers.segments().any(|it| it.object.folder() == folder) {
            bail!(folder.absence());
        }
        let is_abandoned = self.is_abandoned(folder).await?;

        let (mut image, mut id) = self.announce_snapshot(known, folder, fenced_before).await?;
        let own = image.tiers.folder.clone().unwrap_or_default();
        let mut is_shared = is_abandoned || listed.iter().any(|&it| own.is_strange(it));
        when_testing_without!(LeaveSharedFolder, { is_shared = false });
        let mut target = folder;
        if is_shared {
            if !self.is_restored.load(Ordering::Relaxed) {
                self.bucket.put(&format!("{folder}/{ABANDONED}"), Vec::new()).await?;
            }
            target = Folder(self.env.random() as u64);
            (image, id) = self.announce_snapshot(Some(folder), target, 0).await?;
            tracing::warn!(
                old = %folder,
                new = %target,
                "a copy of this cluster has used its folder in the bucket, so it moves to a new one"
            );
        }

        let saved = image.clone();
        let time = self.env.wall_clock().0;
        let build =
            move || Snapshot { time, records: Changes::new(saved_records(&saved), saved.version) };
        self.put_document(&snapshot_key(target, id), build).await?;
        self.is_restored.store(false, Ordering::Relaxed);
        if !is_shared {
            let outdated = listed.into_iter().filter(|it| !own.snapshots.contains(it));
            let keys = Vec::from_iter(outdated.map(|id| snapshot_key(folder, id)));
            self.bucket.delete(&keys).await?;
        }
        Ok(image)
    }

    /// Whether the latest snapshot in the folder is the latest that this cluster has announced. A
    /// cluster with nothing to save must still notice a copy of itself.
    pub(super) async fn has_folder_to_itself(&self) -> anyhow::Result<bool> {
        let Some(own) = self.controller_client.image().tiers.folder.clone() else {
            return Ok(false);
        };
        let listed = self.list_snapshots(own.folder()).await?;
        Ok(listed.last() == own.snapshots.last() && !self.is_abandoned(own.folder()).await?)
    }

    /// Whether the latest snapshot in `folder` is one that this cluster has not announced, as far as
    /// this broker knows.
    pub(super) async fn has_stranger_in(&self, folder: Folder) -> anyhow::Result<bool> {
        let latest = self.list_snapshots(folder).await?.pop();
        let own = self.controller_client.image().tiers.folder.clone().unwrap_or_default();
        Ok(latest.is_some_and(|latest| own.is_strange(latest)))
    }

    async fn is_abandoned(&self, folder: Folder) -> anyhow::Result<bool> {
        Ok(self.bucket.list(&folder.to_string()).await?.iter().any(|name| name == ABANDONED))
    }

    async fn announce_snapshot(
        &self,
        known: Option<Folder>,
        folder: Folder,
        fenced_before: u64,
    ) -> anyhow::Result<(Arc<Image>, SnapshotId)> {
        let nonce = self.env.random() as u64;
        let known_folder = known.map(|folder| folder.0);
        let new = NewSnapshot { known_folder, folder: folder.0, nonce, fenced_before };
        let image =
            self.controller_client.call_about_tiers(TierRequest::BeginSnapshot(new)).await?;
        let state = image.tiers.folder.as_ref().filter(|state| state.folder() == folder);
        let id =
            state.and_then(|state| state.snapshots.iter().find(|it| it.nonce == nonce).copied());
        Ok((image, id.context("another broker has changed the folder meanwhile")?))
    }
}
