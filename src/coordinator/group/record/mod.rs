//! The records of `__consumer_offsets`, in Kafka's format, because monitoring tools read them.
//!
//! Every string in them fits a 16-bit length: longer ones are refused where requests come in.

mod consumer;
mod share;
mod streams;

use std::io;

use anyhow::{Context, bail};
use bytes::{Buf, BufMut, Bytes};
use uuid::Uuid;

use super::CommittedOffset;
use super::classic::Profile;
use super::consumer::Change;
use super::share::ShareChange;
use super::streams::StreamsChange;
use crate::base::types::{LeaderEpoch, Offset, Timestamp, TopicId};
use crate::coordinator::runtime::KeyValue;
use crate::coordinator::runtime::fields::{
    buffer, byte_string, compact_string, millis, nullable_string, put_compact, put_millis,
    put_nullable_string, put_string, put_tags, string, tags,
};
use crate::protocol::extensions::{EXPIRY_TAG, MIRRORED_TAG};
use crate::storage::store::damaged;

const OFFSET_KEY: i16 = 1;
const GROUP_METADATA_KEY: i16 = 2;
/// The first version with the topic's id, which Kafka has written since 4.1.
const OFFSET_VERSION: i16 = 4;
/// Read, but never written. Releases that had `offsets.topic.value.version=3` wrote Kafka's version
/// 3, followed by the tagged fields of version 4.
const OLD_OFFSET_VERSION: i16 = 3;
const GROUP_METADATA_VERSION: i16 = 3;
const TOPIC_ID_TAG: u64 = 0;

/// A record of `__consumer_offsets`. A `None` value makes it a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Record {
    Offset { group: String, topic: String, partition: i32, committed: Option<CommittedOffset> },
    GroupMetadata { group: String, metadata: Option<GroupMetadata> },
    Consumer { group: String, change: Change },
    Share { group: String, change: ShareChange },
    Streams { group: String, change: StreamsChange },
}

/// The record of a classic group, written when it becomes Stable or Empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GroupMetadata {
    pub(super) generation: i32,
    pub(super) protocol_type: String,
    pub(super) protocol: Option<String>,
    pub(super) leader: Option<String>,
    pub(super) time: Timestamp,
    pub(super) members: Vec<StoredMember>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct StoredMember {
    pub(super) id: String,
    pub(super) profile: Profile,
    pub(super) subscription: Bytes,
    pub(super) assignment: Bytes,
}

impl Record {
    pub(super) fn encode(&self) -> KeyValue {
        let mut key = buffer();
        let value = match self {
            Self::Offset { group, topic, partition, committed } => {
                key.put_i16(OFFSET_KEY);
                put_string(&mut key, group);
                put_string(&mut key, topic);
                key.put_i32(*partition);
                committed.as_ref().map(encode_offset)
            }
            Self::GroupMetadata { group, metadata } => {
                key.put_i16(GROUP_METADATA_KEY);
                put_string(&mut key, group);
                metadata.as_ref().map(encode_group_metadata)
            }
            Self::Consumer { group, change } => consumer::encode(&mut key, group, change),
            Self::Share { group, change } => share::encode(&mut key, group, change),
            Self::Streams { group, change } => streams::encode(&mut key, group, change),
        };
        (key, value)
    }

    pub(super) fn decode(mut key: &[u8], value: Option<&[u8]>) -> io::Result<Self> {
        Self::try_decode(&mut key, value)
            .map_err(|error| damaged(format!("a group's record: {error}")))
    }

    fn try_decode(key: &mut &[u8], mut value: Option<&[u8]>) -> anyhow::Result<Self> {
        let version = value.as_mut().map(Buf::try_get_i16).transpose()?;
        match (key.try_get_i16()?, version, value.as_mut()) {
            (OFFSET_KEY, Some(OLD_OFFSET_VERSION | OFFSET_VERSION) | None, value) => {
                Ok(Self::Offset {
                    group: string(key)?,
                    topic: string(key)?,
                    partition: key.try_get_i32()?,
                    committed: value
                        .zip(version)
                        .map(|(it, version)| offset(it, version))
                        .transpose()?,
                })
            }
            (GROUP_METADATA_KEY, Some(GROUP_METADATA_VERSION) | None, value) => {
                Ok(Self::GroupMetadata {
                    group: string(key)?,
                    metadata: value.map(group_metadata).transpose()?,
                })
            }
            (kind, Some(consumer::VERSION) | None, value) if share::KEYS.contains(&kind) => {
                Ok(Self::Share { group: string(key)?, change: share::decode(kind, key, value)? })
            }
            (kind, Some(consumer::VERSION) | None, value) if streams::KEYS.contains(&kind) => {
                Ok(Self::Streams {
                    group: string(key)?,
                    change: streams::decode(kind, key, value)?,
                })
            }
            (kind, Some(consumer::VERSION) | None, value) => Ok(Self::Consumer {
                group: string(key)?,
                change: consumer::decode(kind, key, value)?,
            }),
            (kind, ..) => bail!("kind {kind} at version {version:?} is unknown"),
        }
    }
}

fn encode_offset(committed: &CommittedOffset) -> Vec<u8> {
    let mut out = buffer();
    out.put_i16(OFFSET_VERSION);
    out.put_i64(committed.offset.0);
    out.put_i32(LeaderEpoch::to_wire(committed.leader_epoch));
    put_compact(&mut out, &committed.metadata);
    out.put_i64(committed.time.0);
    let topic_id = (TOPIC_ID_TAG, committed.topic_id.0.as_bytes().as_slice());
    match committed.expires {
        Some(time) => put_tags(&mut out, &[topic_id, (EXPIRY_TAG, &time.0.to_be_bytes())]),
        None if committed.is_mirrored => put_tags(&mut out, &[topic_id, (MIRRORED_TAG, &[])]),
        None => put_tags(&mut out, &[topic_id]),
    }
    out
}

fn offset(value: &mut &[u8], version: i16) -> anyhow::Result<CommittedOffset> {
    let offset = Offset(value.try_get_i64()?);
    let leader_epoch = LeaderEpoch::from_wire(value.try_get_i32()?);
    let metadata =
        if version == OLD_OFFSET_VERSION { string(value)? } else { compact_string(value)? };
    let time = Timestamp(value.try_get_i64()?);
    let mut tags = tags(value)?;
    let topic_id = tags.remove(&TOPIC_ID_TAG).context("the topic's id is missing")?;
    let expires = tags.get_mut(&EXPIRY_TAG).map(Buf::try_get_i64).transpose()?;
    Ok(CommittedOffset {
        topic_id: TopicId(Uuid::from_slice(topic_id)?),
        offset,
        leader_epoch,
        metadata,
        time,
        expires: expires.map(Timestamp),
        is_mirrored: tags.contains_key(&MIRRORED_TAG),
    })
}

fn encode_group_metadata(group_metadata: &GroupMetadata) -> Vec<u8> {
    let mut out = buffer();
    out.put_i16(GROUP_METADATA_VERSION);
    put_string(&mut out, &group_metadata.protocol_type);
    out.put_i32(group_metadata.generation);
    put_nullable_string(&mut out, group_metadata.protocol.as_deref());
    put_nullable_string(&mut out, group_metadata.leader.as_deref());
    out.put_i64(group_metadata.time.0);
    out.put_u32(group_metadata.members.len() as u32);
    for StoredMember { id, profile, subscription, assignment } in &group_metadata.members {
        put_string(&mut out, id);
        put_nullable_string(&mut out, profile.instance_id.as_deref());
        put_string(&mut out, &profile.client_id);
        put_string(&mut out, &profile.client_host);
        put_millis(&mut out, profile.rebalance_timeout);
        put_millis(&mut out, profile.session_timeout);
        for bytes in [subscription, assignment] {
            out.put_u32(bytes.len() as u32);
            out.put_slice(bytes);
        }
    }
    out
}

/// The struct's fields are evaluated in the order in which they are listed, which is the stored
/// order.
fn group_metadata(value: &mut &[u8]) -> anyhow::Result<GroupMetadata> {
    Ok(GroupMetadata {
        protocol_type: string(value)?,
        generation: value.try_get_i32()?,
        protocol: nullable_string(value)?,
        leader: nullable_string(value)?,
        time: Timestamp(value.try_get_i64()?),
        members: (0..value.try_get_u32()?).map(|_| member(value)).collect::<Result<_, _>>()?,
    })
}

fn member(value: &mut &[u8]) -> anyhow::Result<StoredMember> {
    Ok(StoredMember {
        id: string(value)?,
        profile: Profile {
            instance_id: nullable_string(value)?,
            client_id: string(value)?,
            client_host: string(value)?,
            rebalance_timeout: millis(value)?,
            session_timeout: millis(value)?,
        },
        subscription: byte_string(value)?,
        assignment: byte_string(value)?,
    })
}
