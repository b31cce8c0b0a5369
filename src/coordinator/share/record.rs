//! The records of `__share_group_state`, in the format of Kafka's snapshots, so that its tools can
//! read them.

use std::io;

use anyhow::{Context, ensure};
use bytes::{Buf, BufMut};
use prost::Message;
use uuid::Uuid;

use super::wire::{offset_from_wire, offset_to_wire};
use super::{Checkpoint, Progress, Record, ShareKey, ShareState, StateBatch};
use crate::base::types::{LeaderEpoch, PartitionId, Timestamp, TopicId};
use crate::coordinator::runtime::KeyValue;
use crate::coordinator::runtime::fields::{
    array, buffer, put_array, put_string, put_tags, string, tags,
};
use crate::protocol::extensions::CHECKPOINT_TAG;
use crate::storage::store::damaged;

const SNAPSHOT_KEY: i16 = 0;
const VERSION: i16 = 0;
const COMPLETE_COUNT_TAG: u64 = 0;

impl Record {
    pub(super) fn encode(&self) -> KeyValue {
        let Self(ShareKey { group, partition }, state) = self;
        let mut key = buffer();
        key.put_i16(SNAPSHOT_KEY);
        put_string(&mut key, group);
        key.put_slice(partition.topic.0.as_bytes());
        key.put_i32(partition.index);
        (key, state.as_ref().map(encode_state))
    }

    pub(super) fn decode(key: &[u8], value: Option<&[u8]>) -> io::Result<Self> {
        Self::try_decode(key, value)
            .map_err(|error| damaged(format!("the state of a share group: {error}")))
    }

    fn try_decode(mut key: &[u8], mut value: Option<&[u8]>) -> anyhow::Result<Self> {
        let kind = key.try_get_i16()?;
        ensure!(kind == SNAPSHOT_KEY, "kind {kind} is unknown");
        let group = string(&mut key)?.into();
        let topic = TopicId(Uuid::from_u128(key.try_get_u128()?));
        let partition = PartitionId { topic, index: key.try_get_i32()? };
        Ok(Self(ShareKey { group, partition }, value.as_mut().map(state).transpose()?))
    }
}

fn encode_state(state: &ShareState) -> Vec<u8> {
    let progress = &state.progress;
    let mut out = buffer();
    out.put_i16(VERSION);
    out.put_i32(state.snapshot_epoch);
    out.put_i32(state.state_epoch);
    out.put_i32(state.leader_epoch.0);
    out.put_i64(offset_to_wire(progress.start_offset));
    out.put_i64(state.created.0);
    out.put_i64(state.written.0);
    put_array(&mut out, &progress.batches, |out, batch| {
        out.put_i64(batch.offsets.start.0);
        out.put_i64(batch.last_offset());
        out.put_i8(batch.state as i8);
        out.put_i16(batch.delivery_count);
        put_tags(out, &[]);
    });
    let count = (COMPLETE_COUNT_TAG, &progress.complete_count.to_be_bytes()[..]);
    match progress.checkpoint {
        Some(checkpoint) => {
            put_tags(&mut out, &[count, (CHECKPOINT_TAG, &checkpoint.encode_to_vec())])
        }
        None => put_tags(&mut out, &[count]),
    }
    out
}

fn state(value: &mut &[u8]) -> anyhow::Result<ShareState> {
    let version = value.try_get_i16()?;
    ensure!(version == VERSION, "version {version} is unknown");
    let snapshot_epoch = value.try_get_i32()?;
    let state_epoch = value.try_get_i32()?;
    let leader_epoch = LeaderEpoch(value.try_get_i32()?);
    let start_offset = offset_from_wire(value.try_get_i64()?);
    let created = Timestamp(value.try_get_i64()?);
    let written = Timestamp(value.try_get_i64()?);
    let batches = array(value, batch)?;
    let mut tags = tags(value)?;
    let complete_count = tags.get_mut(&COMPLETE_COUNT_TAG).map_or(Ok(-1), Buf::try_get_i32)?;
    let checkpoint = tags.remove(&CHECKPOINT_TAG).map(Checkpoint::decode).transpose()?;
    let progress = Progress { start_offset, complete_count, batches, checkpoint };
    Ok(ShareState { snapshot_epoch, state_epoch, leader_epoch, created, written, progress })
}

fn batch(value: &mut &[u8]) -> anyhow::Result<StateBatch> {
    let (first, last) = (value.try_get_i64()?, value.try_get_i64()?);
    let batch = StateBatch::from_wire(first, last, value.try_get_i8()?, value.try_get_i16()?);
    tags(value)?;
    batch.context("a batch is invalid")
}
