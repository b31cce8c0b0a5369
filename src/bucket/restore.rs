//! Brings topics back from a folder of the bucket, into the running cluster.
//!
//! No record is copied for that. The new topic's remote tier names the backup's segments, so it can be
//! read at once, and its logs begin where those end. `partition/tiering/` then moves the segments into
//! this cluster's own folder.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};

use super::Backups;
use super::documents::{Snapshot, saved_records, snapshot_key};
use super::status::describe_topic;
use crate::base::internal_topics::is_internal_topic;
use crate::base::types::{Offset, PartitionId, TopicId};
use crate::cluster::controller::{Restoration, TierRequest};
use crate::cluster::metadata::{Changes, Image, Record, RemoteLogChange, SnapshotId, Topic};
use crate::protocol::bucket::{Backup, GroupOffsets, RestoreRequest, Restored};
use crate::storage::remote::Folder;

/// A snapshot that was read from the bucket.
struct Saved {
    folder: Folder,
    id: SnapshotId,
    time: i64,
    image: Image,
}

impl Backups {
    /// The latest comes first.
    pub(crate) async fn list(&self) -> anyhow::Result<Vec<Backup>> {
        let _turn = self.reading.lock().await;
        let mut backups = Vec::new();
        for folder in self.folders().await? {
            if let Some(saved) = self.latest_snapshot(folder, |_| true).await? {
                backups.push(self.describe(&saved));
            }
        }
        backups.sort_by_key(|backup| -backup.time);
        Ok(backups)
    }

    /// Running it again finishes a restore that was interrupted, and changes nothing else.
    pub(crate) async fn restore(&self, request: RestoreRequest) -> anyhow::Result<Restored> {
        let _turn = self.reading.lock().await;
        let saved = self.choose(&request).await?;
        let (groups, problems) = self.load_offsets(saved.folder).await?;
        let mut restored =
            Restored { backup: self.describe(&saved), problems, ..Restored::default() };
        if request.topic.is_none() {
            let mut records = saved_records(&saved.image);
            records.retain(|it| it.topic().is_none() && !matches!(it, Record::RemoteLog(_)));
            self.send(&saved, records, String::new()).await?;
        }
        let mut names = BTreeMap::new();
        for topic in saved.user_topics() {
            if request.topic.as_ref().is_some_and(|wanted| **wanted != *topic.name) {
                continue;
            }
            let name = request.new_name.clone().unwrap_or_else(|| topic.name.to_string());
            match self.send(&saved, saved.records_of(topic), name.clone()).await {
                Err(error) if request.topic.is_some() => return Err(error),
                Err(error) => restored.problems.push(format!("topic {name}: {error:#}")),
                Ok(()) if saved.image.tiers.logs_of(topic.id).next().is_none() => {
                    restored.empty_topics.push(name);
                }
                Ok(()) => {
                    let mut described = describe_topic(&saved.image, topic);
                    described.name.clone_from(&name);
                    described.borrowed_bytes = described.bytes;
                    restored.topics.push(described);
                    names.insert(topic.id, name);
                }
            }
        }
        restored.topics.sort_by(|one, other| one.name.cmp(&other.name));
        restored.empty_topics.sort();
        restored.groups = saved.offsets_in(&names, groups);
        Ok(restored)
    }

    async fn folders(&self) -> anyhow::Result<Vec<Folder>> {
        Ok(self.bucket.list("").await?.iter().filter_map(|name| Folder::parse(name)).collect())
    }

    fn is_own(&self, folder: Folder) -> bool {
        let image = self.controller_client.image();
        image.tiers.folder.as_ref().is_some_and(|own| own.folder() == folder)
    }

    /// The snapshot that `request` means. For one topic that is the latest which still has it.
    async fn choose(&self, request: &RestoreRequest) -> anyhow::Result<Saved> {
        ensure!(request.topic.is_some() || request.new_name.is_none(), "a new name needs a topic");
        let mut folders = self.folders().await?;
        match (&request.backup, &request.topic) {
            (Some(name), _) => folders.retain(|folder| folder.to_string() == *name),
            (None, None) => folders.retain(|&folder| !self.is_own(folder)),
            (None, Some(_)) => {}
        }
        let has_topic = |image: &Image| {
            request.topic.as_ref().is_none_or(|name| {
                image.topic(name).is_some_and(|it| image.tiers.logs_of(it.id).next().is_some())
            })
        };
        let mut chosen: Option<Saved> = None;
        for folder in folders {
            let Some(saved) = self.latest_snapshot(folder, has_topic).await? else { continue };
            // A cluster that was started and lost again before its restore has left an empty one.
            if request.backup.is_none() && saved.user_topics().next().is_none() {
                continue;
            }
            if let Some(other) = chosen.replace(saved) {
                bail!(
                    "the backups {} and {folder} could both be meant; see `klamm storage list`, and \
                     choose one with --backup",
                    other.folder
                );
            }
        }
        chosen.with_context(|| match (&request.backup, &request.topic) {
            (_, Some(topic)) => format!("no backup has records of a topic {topic:.250}"),
            (Some(name), None) => format!("the bucket has no backup {name:.100}"),
            (None, None) => format!("{} has no backup of another cluster", self.settings.url),
        })
    }

    /// A damaged snapshot is passed over for the one before it.
    async fn latest_snapshot(
        &self,
        folder: Folder,
        is_wanted: impl Fn(&Image) -> bool,
    ) -> anyhow::Result<Option<Saved>> {
        for id in self.list_snapshots(folder).await?.into_iter().rev() {
            let snapshot = match self.get_document::<Snapshot>(&snapshot_key(folder, id)).await {
                // Its cluster has just replaced it.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                snapshot => snapshot?,
            };
            let Ok(Snapshot { time, records }) = snapshot.inspect_err(|error| {
                tracing::warn!(error = format!("{error:#}"), "a snapshot is passed over");
            }) else {
                continue;
            };
            let image = self.env.side_job(|| records.apply_to(Image::default(), 0)).await;
            let image = image.with_context(|| format!("cannot read the backup {folder}"))?;
            if is_wanted(&image) {
                return Ok(Some(Saved { folder, id, time, image }));
            }
        }
        Ok(None)
    }

    fn describe(&self, saved: &Saved) -> Backup {
        Backup {
            name: saved.folder.to_string(),
            cluster_id: saved.image.cluster.map(|id| id.to_string()).unwrap_or_default(),
            time: saved.time,
            is_own: self.is_own(saved.folder),
            topics: saved.user_topics().count() as u64,
            bytes: saved.image.tiers.segments().map(|segment| segment.bytes).sum(),
        }
    }

    async fn send(&self, saved: &Saved, records: Vec<Record>, name: String) -> anyhow::Result<()> {
        let records = Changes::new(records, 0);
        let restoration = Restoration { folder: saved.folder.0, snapshot: saved.id, records, name };
        self.controller_client.call_about_tiers(TierRequest::Restore(restoration)).await.map(drop)
    }
}

impl Saved {
    fn user_topics(&self) -> impl Iterator<Item = &Topic> {
        self.image.topics.values().map(|topic| &**topic).filter(|it| !is_internal_topic(&it.name))
    }

    fn records_of(&self, topic: &Topic) -> Vec<Record> {
        let Topic { id, name, overrides, .. } = topic;
        let mut records =
            vec![Record::Topic { id: *id, name: name.clone(), overrides: overrides.clone() }];
        records.extend(topic.partitions_by_id().map(|(id, it)| Record::Partition(id, it.clone())));
        let logs = self.image.tiers.logs_of(*id);
        records.extend(logs.map(|(id, log)| Record::RemoteLog(RemoteLogChange::whole(id, log))));
        records
    }

    /// The offsets of `groups` in the restored topics, which `names` has by their old ids. One that
    /// is past the restored records is lowered, or its consumer would skip the next that are written.
    fn offsets_in(
        &self,
        names: &BTreeMap<TopicId, String>,
        groups: Vec<GroupOffsets>,
    ) -> Vec<GroupOffsets> {
        let mut merged = BTreeMap::new();
        for GroupOffsets { group, is_share_group, offsets } in groups {
            for mut offset in offsets {
                let Some((&topic, name)) =
                    offset.topic.parse().ok().and_then(|id| names.get_key_value(&id))
                else {
                    continue;
                };
                let id = PartitionId { topic, index: offset.partition };
                let end = self.image.tiers.logs.get(&id).map_or(Offset(0), |log| log.end());
                offset.offset = offset.offset.min(end.0);
                offset.topic.clone_from(name);
                merged.entry((group.clone(), is_share_group)).or_insert(Vec::new()).push(offset);
            }
        }
        let groups = merged.into_iter();
        groups
            .map(|((group, is_share_group), offsets)| GroupOffsets {
                group,
                is_share_group,
                offsets,
            })
            .collect()
    }
}
