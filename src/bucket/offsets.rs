//! Saves the offsets of the groups that this broker coordinates, and loads those of all brokers.
//!
//! A broker's document has an entry for each coordinator partition that it has ever led, with the
//! leader epoch in which it last did. Of several entries for one partition, the latest counts. So no
//! group is missing while its coordinator moves, and a deposed one cannot set it back.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use anyhow::ensure;
use prost::Message;
use tokio::time::timeout;

use super::Backups;
use crate::base::internal_topics::{OFFSETS_TOPIC, SHARE_STATE_TOPIC};
use crate::cluster::metadata::Image;
use crate::coordinator::group::Groups;
use crate::coordinator::runtime::{Coordinator, CoordinatorError, Machine, Step};
use crate::coordinator::share::ShareStates;
use crate::protocol::bucket::{GroupOffset, GroupOffsets};
use crate::storage::remote::Folder;

const COORDINATOR_TIMEOUT: Duration = Duration::from_secs(30);

/// What this broker last wrote, or found there when it started.
pub(super) struct SavedOffsets {
    folder: Folder,
    document: OffsetsDocument,
}

#[derive(Clone, PartialEq, Message)]
struct OffsetsDocument {
    /// By the name of a partition of an internal topic.
    #[prost(btree_map = "string, message", tag = "1")]
    coordinators: BTreeMap<String, CoordinatorOffsets>,
}

#[derive(Clone, PartialEq, Message)]
struct CoordinatorOffsets {
    #[prost(int32, tag = "1")]
    leader_epoch: i32,
    #[prost(message, repeated, tag = "2")]
    groups: Vec<GroupOffsets>,
}

impl Backups {
    pub(super) async fn save_offsets(&self) -> anyhow::Result<()> {
        let mut saved = self.saved_offsets.lock().await;
        let image = self.controller_client.image();
        let Some(folder) = image.tiers.folder.as_ref().map(|state| state.folder()) else {
            return Ok(());
        };
        let key = format!("{folder}/offsets/{}", self.config.node_id);
        let saved = match &mut *saved {
            Some(saved) if saved.folder == folder => saved,
            other => {
                let document = match self.get_document(&key).await {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Default::default(),
                    // A damaged document is replaced.
                    document => document?.unwrap_or_default(),
                };
                other.insert(SavedOffsets { folder, document })
            }
        };
        let mut document = saved.document.clone();
        let mut silent =
            document.collect(&image, (OFFSETS_TOPIC, &self.groups), committed_offsets).await;
        silent +=
            document.collect(&image, (SHARE_STATE_TOPIC, &self.share_states), start_offsets).await;
        if document != saved.document {
            // A copy of the cluster must not replace the original's document.
            ensure!(!self.has_stranger_in(folder).await?, "a copy of this cluster uses its folder");
            let copy = document.clone();
            self.put_document(&key, || copy).await?;
            saved.document = document;
        }
        ensure!(silent == 0, "{silent} of this broker's coordinators have not given their offsets");
        Ok(())
    }

    /// The groups in `folder`, and a message for each document that is damaged.
    pub(super) async fn load_offsets(
        &self,
        folder: Folder,
    ) -> io::Result<(Vec<GroupOffsets>, Vec<String>)> {
        let mut latest = BTreeMap::<String, CoordinatorOffsets>::new();
        let mut problems = Vec::new();
        for name in self.bucket.list(&format!("{folder}/offsets")).await? {
            match self.get_document::<OffsetsDocument>(&format!("{folder}/offsets/{name}")).await? {
                Ok(document) => {
                    for (partition, entry) in document.coordinators {
                        let known = latest.entry(partition).or_default();
                        if entry.leader_epoch >= known.leader_epoch {
                            *known = entry;
                        }
                    }
                }
                Err(error) => problems.push(format!("some groups' offsets are lost: {error:#}")),
            }
        }
        Ok((latest.into_values().flat_map(|entry| entry.groups).collect(), problems))
    }
}

impl OffsetsDocument {
    /// Replaces the entry of each partition of `topic` that this broker leads. Returns how many have
    /// not answered.
    async fn collect<M: Machine>(
        &mut self,
        image: &Image,
        (topic, coordinator): (&str, &Coordinator<M>),
        read: fn(&M, &Image) -> Vec<GroupOffsets>,
    ) -> usize {
        let mut silent = 0;
        for index in coordinator.led_partitions() {
            let Some(state) = image.topic(topic).and_then(|it| it.partition(index)) else {
                continue;
            };
            let command = move |machine: &mut M, step: &mut Step<M::Record>| {
                Ok::<_, CoordinatorError>(read(machine, &step.image))
            };
            let answer = async { coordinator.ask(index, command).await.result().await };
            match timeout(COORDINATOR_TIMEOUT, answer).await {
                Ok(Ok(groups)) => {
                    let entry = CoordinatorOffsets { leader_epoch: state.leader_epoch.0, groups };
                    self.coordinators.insert(format!("{topic}-{index}"), entry);
                }
                // Its new leader saves it.
                Ok(Err(CoordinatorError::NotCoordinator)) => {}
                Ok(Err(_)) | Err(_) => silent += 1,
            }
        }
        silent
    }
}

fn committed_offsets(groups: &Groups, image: &Image) -> Vec<GroupOffsets> {
    let of_group = |group: &str| {
        let topics = groups.committed_partitions(image, group);
        let partitions =
            topics.iter().flat_map(|(topic, all)| all.iter().map(move |&it| (topic, it)));
        let offsets = partitions.filter_map(|(topic, partition)| {
            let committed = groups.committed(image, group, topic, partition)?;
            let topic = committed.topic_id.to_string();
            Some(GroupOffset {
                topic,
                partition,
                offset: committed.offset.0,
                metadata: committed.metadata,
            })
        });
        GroupOffsets { group: group.to_owned(), is_share_group: false, offsets: offsets.collect() }
    };
    groups.ids().map(of_group).filter(|group| !group.offsets.is_empty()).collect()
}

fn start_offsets(states: &ShareStates, _: &Image) -> Vec<GroupOffsets> {
    let groups = states.summaries().filter_map(|(key, summary)| {
        let offset = GroupOffset {
            topic: key.partition.topic.to_string(),
            partition: key.partition.index,
            offset: summary.start_offset?.0,
            metadata: String::new(),
        };
        Some(GroupOffsets {
            group: key.group.to_string(),
            is_share_group: true,
            offsets: vec![offset],
        })
    });
    groups.collect()
}
