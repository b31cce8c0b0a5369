//! The records of groups on the consumer protocol (KIP-848).

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use bytes::{Buf, BufMut, Bytes};
use uuid::Uuid;

use crate::base::types::{PartitionId, Timestamp, TopicId};
use crate::coordinator::group::consumer::{
    Change, ClassicMemberMetadata, CurrentAssignment, Member, MemberState, PartitionEpochs,
    ResolvedPattern,
};
use crate::coordinator::group::modern::GroupEpoch;
use crate::coordinator::group::{Partitions, by_topic};
use crate::coordinator::runtime::fields::{
    array, buffer, compact, compact_string, millis, nullable_compact_string, numbers, put_array,
    put_compact, put_millis, put_nullable_compact_string, put_string, put_tags, string, tags,
};
use crate::protocol::extensions::EMPTIED_AT_TAG;

/// The version of every value in this file.
pub(super) const VERSION: i16 = 0;
const EPOCH_KEY: i16 = 3;
const MEMBER_KEY: i16 = 5;
const TARGET_EPOCH_KEY: i16 = 6;
const TARGET_KEY: i16 = 7;
const CURRENT_ASSIGNMENT_KEY: i16 = 8;
const RESOLVED_PATTERN_KEY: i16 = 16;
/// Kafka gives each of these structs one tagged field at most, with this tag.
const TAG: u64 = 0;
/// The first byte of a nullable struct in a tagged field. Kafka reads a missing field as an empty
/// struct, so a null must be written out.
const NULL: u8 = 0;
const PRESENT: u8 = 1;

/// Writes the key, and returns the value.
pub(super) fn encode(key: &mut Vec<u8>, group: &str, change: &Change) -> Option<Vec<u8>> {
    let (kind, name, value) = match change {
        Change::Epoch(epoch) => (EPOCH_KEY, None, value(epoch, put_epoch)),
        Change::TargetEpoch(epoch) => (TARGET_EPOCH_KEY, None, value(epoch, put_target_epoch)),
        Change::Member(id, member) => (MEMBER_KEY, Some(id), value(member, put_member)),
        Change::Target(id, target) => (TARGET_KEY, Some(id), value(target, put_target)),
        Change::CurrentAssignment(id, current) => {
            (CURRENT_ASSIGNMENT_KEY, Some(id), value(current, put_current_assignment))
        }
        Change::ResolvedPattern(pattern, found) => {
            (RESOLVED_PATTERN_KEY, Some(pattern), value(found, put_resolved_pattern))
        }
    };
    key.put_i16(kind);
    put_string(key, group);
    if let Some(name) = name {
        put_string(key, name);
    }
    value
}

/// The caller has already read the key's type and group id, and the value's version.
pub(super) fn decode(
    kind: i16,
    key: &mut &[u8],
    value: Option<&mut &[u8]>,
) -> anyhow::Result<Change> {
    Ok(match kind {
        EPOCH_KEY => Change::Epoch(value.map(epoch).transpose()?),
        TARGET_EPOCH_KEY => Change::TargetEpoch(value.map(Buf::try_get_i32).transpose()?),
        MEMBER_KEY => Change::Member(string(key)?, value.map(member).transpose()?),
        TARGET_KEY => Change::Target(string(key)?, value.map(target).transpose()?),
        CURRENT_ASSIGNMENT_KEY => {
            Change::CurrentAssignment(string(key)?, value.map(current_assignment).transpose()?)
        }
        RESOLVED_PATTERN_KEY => {
            Change::ResolvedPattern(string(key)?, value.map(resolved_pattern).transpose()?)
        }
        _ => bail!("kind {kind} is unknown"),
    })
}

pub(super) fn value<T>(content: &Option<T>, put: fn(&mut Vec<u8>, &T)) -> Option<Vec<u8>> {
    let mut out = buffer();
    out.put_i16(VERSION);
    put(&mut out, content.as_ref()?);
    Some(out)
}

fn put_epoch(out: &mut Vec<u8>, epoch: &GroupEpoch) {
    out.put_i32(epoch.number);
    let hash = epoch.topics_hash.to_be_bytes();
    match epoch.emptied_at {
        Some(time) => put_tags(out, &[(TAG, &hash), (EMPTIED_AT_TAG, &time.0.to_be_bytes())]),
        None => put_tags(out, &[(TAG, &hash)]),
    }
}

fn epoch(value: &mut &[u8]) -> anyhow::Result<GroupEpoch> {
    let number = value.try_get_i32()?;
    let mut tags = tags(value)?;
    let mut field = |tag| tags.get_mut(&tag).map(Buf::try_get_i64).transpose();
    let topics_hash = field(TAG)?.unwrap_or_default();
    Ok(GroupEpoch { number, topics_hash, emptied_at: field(EMPTIED_AT_TAG)?.map(Timestamp) })
}

pub(super) fn put_target_epoch(out: &mut Vec<u8>, epoch: &i32) {
    out.put_i32(*epoch);
    put_tags(out, &[]);
}

fn put_member(out: &mut Vec<u8>, member: &Member) {
    put_nullable_compact_string(out, member.instance_id.as_deref());
    put_nullable_compact_string(out, member.rack.as_deref());
    put_compact(out, &member.client_id);
    put_compact(out, &member.client_host);
    put_names(out, &member.topics);
    put_compact(out, &member.pattern);
    put_millis(out, member.rebalance_timeout);
    put_nullable_compact_string(out, member.assignor.as_deref());
    let Some(classic) = &member.classic else { return put_tags(out, &[(TAG, &[NULL])]) };
    let mut tagged = vec![PRESENT];
    put_millis(&mut tagged, classic.session_timeout);
    put_array(&mut tagged, &classic.protocols, |out, (name, metadata)| {
        put_compact(out, name);
        put_compact(out, metadata);
        put_tags(out, &[]);
    });
    put_tags(&mut tagged, &[]);
    put_tags(out, &[(TAG, &tagged)]);
}

/// The struct's fields are evaluated in the order in which they are listed, which is the stored
/// order.
fn member(value: &mut &[u8]) -> anyhow::Result<Member> {
    Ok(Member {
        instance_id: nullable_compact_string(value)?,
        rack: nullable_compact_string(value)?,
        client_id: compact_string(value)?,
        client_host: compact_string(value)?,
        topics: array::<_, BTreeSet<_>>(value, compact_string)?.into(),
        pattern: compact_string(value)?,
        rebalance_timeout: millis(value)?,
        assignor: nullable_compact_string(value)?,
        classic: tags(value)?.get_mut(&TAG).map(classic).transpose()?.flatten(),
    })
}

fn classic(value: &mut &[u8]) -> anyhow::Result<Option<ClassicMemberMetadata>> {
    if value.try_get_u8()? == NULL {
        return Ok(None);
    }
    let session_timeout = millis(value)?;
    let protocols = array(value, |value| {
        let name = compact_string(value)?;
        let metadata = Bytes::copy_from_slice(compact(value)?.unwrap_or_default());
        tags(value)?;
        Ok((name, metadata))
    })?;
    Ok(Some(ClassicMemberMetadata { session_timeout, protocols }))
}

pub(super) fn put_target(out: &mut Vec<u8>, target: &Partitions) {
    put_array(out, by_topic(target), |out, (topic, indexes)| {
        put_topic(out, topic, &indexes);
        put_tags(out, &[]);
    });
    put_tags(out, &[]);
}

pub(super) fn target(value: &mut &[u8]) -> anyhow::Result<Partitions> {
    let topics: Vec<_> = array(value, |value| {
        let partitions = topic(value)?;
        tags(value)?;
        Ok(partitions)
    })?;
    Ok(topics.into_iter().flatten().collect())
}

fn put_current_assignment(out: &mut Vec<u8>, current: &CurrentAssignment) {
    out.put_i32(current.epoch);
    out.put_i32(current.previous_epoch);
    out.put_i8(match current.state {
        MemberState::Stable => 0,
        MemberState::Unrevoked => 1,
        MemberState::Unreleased => 2,
    });
    for partition_epochs in [&current.assigned, &current.pending_revocation] {
        put_array(out, by_topic(partition_epochs.keys()), |out, (topic, indexes)| {
            put_topic(out, topic, &indexes);
            let mut epochs = Vec::new();
            put_array(&mut epochs, indexes, |out, index| {
                out.put_i32(partition_epochs[&PartitionId { topic, index }]);
            });
            put_tags(out, &[(TAG, &epochs)]);
        });
    }
    put_tags(out, &[]);
}

fn current_assignment(value: &mut &[u8]) -> anyhow::Result<CurrentAssignment> {
    Ok(CurrentAssignment {
        epoch: value.try_get_i32()?,
        previous_epoch: value.try_get_i32()?,
        state: match value.try_get_i8()? {
            0 => MemberState::Stable,
            1 => MemberState::Unrevoked,
            2 => MemberState::Unreleased,
            other => bail!("a member's state {other} is unknown"),
        },
        assigned: partition_epochs(value)?,
        pending_revocation: partition_epochs(value)?,
    })
}

fn partition_epochs(value: &mut &[u8]) -> anyhow::Result<PartitionEpochs> {
    let topics: Vec<_> = array(value, |value| {
        let partitions = topic(value)?;
        let epochs: Vec<_> =
            numbers(tags(value)?.get_mut(&TAG).context("the epochs are missing")?)?;
        ensure!(epochs.len() == partitions.len(), "the epochs do not match the partitions");
        Ok(partitions.into_iter().zip(epochs))
    })?;
    Ok(topics.into_iter().flatten().collect())
}

fn put_resolved_pattern(out: &mut Vec<u8>, resolved_pattern: &ResolvedPattern) {
    put_names(out, &resolved_pattern.topics);
    out.put_u64(resolved_pattern.image_version);
    out.put_i64(resolved_pattern.time.0);
    put_tags(out, &[]);
}

fn resolved_pattern(value: &mut &[u8]) -> anyhow::Result<ResolvedPattern> {
    Ok(ResolvedPattern {
        topics: array(value, compact_string)?,
        image_version: value.try_get_u64()?,
        time: Timestamp(value.try_get_i64()?),
    })
}

pub(super) fn put_names(out: &mut Vec<u8>, names: &BTreeSet<String>) {
    put_array(out, names, put_compact);
}

fn put_topic(out: &mut Vec<u8>, topic: TopicId, indexes: &[i32]) {
    out.put_slice(topic.0.as_bytes());
    put_array(out, indexes, |out, &index| out.put_i32(index));
}

fn topic(value: &mut &[u8]) -> anyhow::Result<Vec<PartitionId>> {
    let topic = TopicId(Uuid::from_u128(value.try_get_u128()?));
    array(value, |value| Ok(PartitionId { topic, index: value.try_get_i32()? }))
}
