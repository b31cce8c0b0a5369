//! Deletes the objects that the metadata no longer names, and those that it never came to name.
//!
//! An object goes only after it was missing from as many snapshots in a row as the bucket keeps. So
//! every kept snapshot can be restored, and a reader of a replaced segment can finish.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Backups;
use crate::cluster::metadata::{Image, KEPT_SNAPSHOTS};
use crate::storage::remote::{Folder, ObjectId};

/// Orphans are rare, and a listing costs a request for each thousand parts.
const RUNS_PER_LISTING: usize = 12;

/// What it knows is only in memory. A broker that takes over lists the folder, and counts anew.
#[derive(Default)]
pub(super) struct Sweeper {
    folder: Option<Folder>,
    runs: usize,
    /// The version of the image in the last snapshot.
    saved_version: u64,
    /// The objects that the folder may have.
    objects: BTreeMap<ObjectId, Stored>,
}

#[derive(Default)]
struct Stored {
    parts: u64,
    /// How many snapshots in a row have not named it.
    unused_for: usize,
}

impl Sweeper {
    pub(super) async fn run(&mut self, backups: &Backups) -> anyhow::Result<()> {
        if let Some(folder) = self.folder.filter(|_| self.runs.is_multiple_of(RUNS_PER_LISTING)) {
            for name in backups.bucket.list(&folder.objects()).await? {
                let Some((id, part)) = ObjectId::parse(folder, &name) else { continue };
                let stored = self.objects.entry(id).or_insert(Stored { parts: 0, unused_for: 1 });
                stored.parts = stored.parts.max(part + 1);
            }
        }
        self.runs += 1;
        let has_changed = backups.controller_client.image().version != self.saved_version;
        let has_unused = self.objects.values().any(|stored| stored.unused_for > 0);
        if !has_changed && !has_unused && backups.has_folder_to_itself().await? {
            return Ok(());
        }

        let fenced_before = self.expired().map(|(id, _)| id.version + 1).max().unwrap_or(0);
        let image = backups.write_snapshot(fenced_before).await?;
        self.saved_version = image.version;
        let state = image.tiers.folder.clone().unwrap_or_default();
        if self.folder.replace(state.folder()) != Some(state.folder()) {
            self.objects.clear();
            self.runs = 0;
        }
        let objects = std::mem::take(&mut self.objects);
        let folder = state.folder();
        self.objects = backups.env.side_job(move || count_uses(objects, &image, folder)).await;

        let is_fenced = |(id, _): &(ObjectId, u64)| id.version < state.fenced_before;
        let doomed = Vec::from_iter(self.expired().filter(is_fenced));
        let keys = doomed.iter().flat_map(|&(id, parts)| (0..parts).map(move |part| id.key(part)));
        backups.bucket.delete(&Vec::from_iter(keys)).await?;
        for (id, _) in doomed {
            self.objects.remove(&id);
        }
        Ok(())
    }

    /// The objects that no kept snapshot names, each with its number of parts.
    fn expired(&self) -> impl Iterator<Item = (ObjectId, u64)> {
        let expired = self.objects.iter().filter(|(_, it)| it.unused_for > KEPT_SNAPSHOTS);
        expired.map(|(&id, stored)| (id, stored.parts))
    }
}

/// `objects` after a snapshot of `image`.
fn count_uses(
    mut objects: BTreeMap<ObjectId, Stored>,
    image: &Arc<Image>,
    folder: Folder,
) -> BTreeMap<ObjectId, Stored> {
    for stored in objects.values_mut() {
        stored.unused_for += 1;
    }
    for segment in image.tiers.segments().filter(|it| it.object.folder() == folder) {
        objects.insert(segment.object, Stored { parts: segment.object_parts(), unused_for: 0 });
    }
    objects
}
