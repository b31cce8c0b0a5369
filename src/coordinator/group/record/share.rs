//! The records of share groups (KIP-932).

use std::ops::RangeInclusive;

use anyhow::bail;
use bytes::{Buf, BufMut};
use uuid::Uuid;

use super::consumer::{put_names, put_target, put_target_epoch, target, value};
use crate::base::types::TopicId;
use crate::coordinator::group::modern::GroupEpoch;
use crate::coordinator::group::share::{
    ShareAssignment, ShareChange, ShareMember, StateTopic, StateTopics, TopicStates,
};
use crate::coordinator::runtime::fields::{
    array, compact_string, nullable_compact_string, numbers, put_array, put_compact,
    put_nullable_compact_string, put_string, put_tags, string, tags,
};
use crate::protocol::extensions::STATE_EPOCH_TAG;

const MEMBER_KEY: i16 = 10;
const EPOCH_KEY: i16 = 11;
const TARGET_EPOCH_KEY: i16 = 12;
const TARGET_KEY: i16 = 13;
const ASSIGNMENT_KEY: i16 = 14;
const STATE_TOPICS_KEY: i16 = 15;
pub(super) const KEYS: RangeInclusive<i16> = MEMBER_KEY..=STATE_TOPICS_KEY;
/// The only state that a member of a share group has, since it never waits for another.
const STABLE: i8 = 0;

/// Writes the key, and returns the value.
pub(super) fn encode(key: &mut Vec<u8>, group: &str, change: &ShareChange) -> Option<Vec<u8>> {
    let (kind, member_id, value) = match change {
        ShareChange::Epoch(epoch) => (EPOCH_KEY, None, value(epoch, put_epoch)),
        ShareChange::TargetEpoch(epoch) => (TARGET_EPOCH_KEY, None, value(epoch, put_target_epoch)),
        ShareChange::Member(id, member) => (MEMBER_KEY, Some(id), value(member, put_member)),
        ShareChange::Target(id, target) => (TARGET_KEY, Some(id), value(target, put_target)),
        ShareChange::Assignment(id, assignment) => {
            (ASSIGNMENT_KEY, Some(id), value(assignment, put_assignment))
        }
        ShareChange::StateTopics(topics) => {
            (STATE_TOPICS_KEY, None, value(topics, put_state_topics))
        }
    };
    key.put_i16(kind);
    put_string(key, group);
    if let Some(member_id) = member_id {
        put_string(key, member_id);
    }
    value
}

/// The caller has already read the key's type and group id, and the value's version.
pub(super) fn decode(
    kind: i16,
    key: &mut &[u8],
    value: Option<&mut &[u8]>,
) -> anyhow::Result<ShareChange> {
    Ok(match kind {
        EPOCH_KEY => ShareChange::Epoch(value.map(epoch).transpose()?),
        TARGET_EPOCH_KEY => ShareChange::TargetEpoch(value.map(Buf::try_get_i32).transpose()?),
        MEMBER_KEY => ShareChange::Member(string(key)?, value.map(member).transpose()?),
        TARGET_KEY => ShareChange::Target(string(key)?, value.map(target).transpose()?),
        ASSIGNMENT_KEY => ShareChange::Assignment(string(key)?, value.map(assignment).transpose()?),
        STATE_TOPICS_KEY => ShareChange::StateTopics(value.map(state_topics).transpose()?),
        _ => bail!("kind {kind} is unknown"),
    })
}

fn put_epoch(out: &mut Vec<u8>, epoch: &GroupEpoch) {
    out.put_i32(epoch.number);
    out.put_i64(epoch.topics_hash);
    put_tags(out, &[]);
}

fn epoch(value: &mut &[u8]) -> anyhow::Result<GroupEpoch> {
    let number = value.try_get_i32()?;
    Ok(GroupEpoch { number, topics_hash: value.try_get_i64()?, emptied_at: None })
}

fn put_member(out: &mut Vec<u8>, member: &ShareMember) {
    put_nullable_compact_string(out, member.rack.as_deref());
    put_compact(out, &member.client_id);
    put_compact(out, &member.client_host);
    put_names(out, &member.topics);
    put_tags(out, &[]);
}

fn member(value: &mut &[u8]) -> anyhow::Result<ShareMember> {
    Ok(ShareMember {
        rack: nullable_compact_string(value)?,
        client_id: compact_string(value)?,
        client_host: compact_string(value)?,
        topics: array(value, compact_string)?,
    })
}

fn put_assignment(out: &mut Vec<u8>, assignment: &ShareAssignment) {
    out.put_i32(assignment.epoch);
    out.put_i32(assignment.previous_epoch);
    out.put_i8(STABLE);
    put_target(out, &assignment.partitions);
}

fn assignment(value: &mut &[u8]) -> anyhow::Result<ShareAssignment> {
    let epoch = value.try_get_i32()?;
    let previous_epoch = value.try_get_i32()?;
    let _state = value.try_get_i8()?;
    Ok(ShareAssignment { epoch, previous_epoch, partitions: target(value)? })
}

fn put_state_topics(out: &mut Vec<u8>, topics: &StateTopics) {
    for states in [&topics.initializing, &topics.initialized] {
        put_array(out, states, |out, (id, topic)| {
            put_topic(out, id, &topic.name);
            put_array(out, &topic.indexes, |out, &index| out.put_i32(index));
            put_tags(out, &[]);
        });
    }
    put_array(out, &topics.deleting, |out, (id, name)| {
        put_topic(out, id, name);
        put_tags(out, &[]);
    });
    put_tags(out, &[(STATE_EPOCH_TAG, &topics.state_epoch.to_be_bytes())]);
}

fn state_topics(value: &mut &[u8]) -> anyhow::Result<StateTopics> {
    let initializing = topic_states(value)?;
    let initialized = topic_states(value)?;
    let deleting = array(value, |value| {
        let topic = topic(value)?;
        tags(value)?;
        Ok(topic)
    })?;
    let state_epoch = tags(value)?.get_mut(&STATE_EPOCH_TAG).map(Buf::try_get_i32).transpose()?;
    Ok(StateTopics { initializing, initialized, deleting, state_epoch: state_epoch.unwrap_or(0) })
}

fn topic_states(value: &mut &[u8]) -> anyhow::Result<TopicStates> {
    array(value, |value| {
        let (id, name) = topic(value)?;
        let indexes = numbers(value)?;
        tags(value)?;
        Ok((id, StateTopic { name, indexes }))
    })
}

fn put_topic(out: &mut Vec<u8>, id: &TopicId, name: &str) {
    out.put_slice(id.0.as_bytes());
    put_compact(out, name);
}

fn topic(value: &mut &[u8]) -> anyhow::Result<(TopicId, String)> {
    Ok((TopicId(Uuid::from_u128(value.try_get_u128()?)), compact_string(value)?))
}
