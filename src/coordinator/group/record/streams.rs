//! The records of Streams groups (KIP-1071).

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use anyhow::{Context, bail};
use bytes::{Buf, BufMut, Bytes};

use super::consumer::{put_target_epoch, value};
use crate::base::types::Timestamp;
use crate::config::AssignmentSettings;
use crate::coordinator::group::modern::{CurrentAssignment, GroupEpoch, MemberState};
use crate::coordinator::group::streams::{
    EpochBasis, StreamsChange, StreamsMember, Task, TaskId, TaskRole, Tasks, Topology,
    by_subtopology,
};
use crate::coordinator::runtime::fields::{
    array, compact_string, millis, nullable_compact_string, numbers, put_array, put_compact,
    put_millis, put_nullable_compact_string, put_string, put_tags, string, tags,
};
use crate::protocol::extensions::EMPTIED_AT_TAG;

const EPOCH_KEY: i16 = 17;
const MEMBER_KEY: i16 = 19;
const TARGET_EPOCH_KEY: i16 = 20;
const TARGET_KEY: i16 = 21;
const CURRENT_ASSIGNMENT_KEY: i16 = 22;
const TOPOLOGY_KEY: i16 = 23;
pub(super) const KEYS: RangeInclusive<i16> = EPOCH_KEY..=TOPOLOGY_KEY;
// The tagged fields of the epoch's value.
const VALIDATED_TAG: u64 = 0;
const SETTINGS_TAG: u64 = 1;
// The names in the settings' field.
const STANDBY_REPLICAS: &str = "num.standby.replicas";
const RACK_TAGS: &str = "rack.aware.assignment.tags";
/// The tagged field of a subtopology's tasks in a current assignment.
const EPOCHS_TAG: u64 = 0;
/// In the order in which they are stored.
const ROLES: [TaskRole; 3] = [TaskRole::Active, TaskRole::Standby, TaskRole::Warmup];
const STATES: [(MemberState, i8); 3] =
    [(MemberState::Stable, 1), (MemberState::Unrevoked, 2), (MemberState::Unreleased, 3)];

/// Writes the key, and returns the value.
pub(super) fn encode(key: &mut Vec<u8>, group: &str, change: &StreamsChange) -> Option<Vec<u8>> {
    let (kind, member_id, value) = match change {
        StreamsChange::Epoch(epoch) => (EPOCH_KEY, None, value(epoch, put_epoch)),
        StreamsChange::TargetEpoch(epoch) => {
            (TARGET_EPOCH_KEY, None, value(epoch, put_target_epoch))
        }
        StreamsChange::Topology(topology) => {
            (TOPOLOGY_KEY, None, value(topology, |out, it| out.put_slice(it.encoded())))
        }
        StreamsChange::Member(id, member) => (MEMBER_KEY, Some(id), value(member, put_member)),
        StreamsChange::Target(id, target) => (TARGET_KEY, Some(id), value(target, put_target)),
        StreamsChange::CurrentAssignment(id, current) => {
            (CURRENT_ASSIGNMENT_KEY, Some(id), value(current, put_current_assignment))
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
) -> anyhow::Result<StreamsChange> {
    let topology = |value: &mut &[u8]| Topology::decode(Bytes::copy_from_slice(value));
    Ok(match kind {
        EPOCH_KEY => StreamsChange::Epoch(value.map(epoch).transpose()?),
        TARGET_EPOCH_KEY => StreamsChange::TargetEpoch(value.map(Buf::try_get_i32).transpose()?),
        TOPOLOGY_KEY => StreamsChange::Topology(value.map(topology).transpose()?),
        MEMBER_KEY => StreamsChange::Member(string(key)?, value.map(member).transpose()?),
        TARGET_KEY => StreamsChange::Target(string(key)?, value.map(target).transpose()?),
        CURRENT_ASSIGNMENT_KEY => StreamsChange::CurrentAssignment(
            string(key)?,
            value.map(current_assignment).transpose()?,
        ),
        _ => bail!("kind {kind} is unknown"),
    })
}

fn put_pairs(out: &mut Vec<u8>, pairs: &BTreeMap<String, String>) {
    put_array(out, pairs, |out, (key, value)| {
        put_compact(out, key);
        put_compact(out, value);
        put_tags(out, &[]);
    });
}

fn pairs(value: &mut &[u8]) -> anyhow::Result<BTreeMap<String, String>> {
    array(value, |value| {
        let pair = (compact_string(value)?, compact_string(value)?);
        tags(value)?;
        Ok(pair)
    })
}

fn put_epoch(out: &mut Vec<u8>, (epoch, basis): &(GroupEpoch, EpochBasis)) {
    out.put_i32(epoch.number);
    out.put_i64(epoch.topics_hash);
    let AssignmentSettings { standby_replicas, rack_tags } = &basis.settings;
    let named =
        [(STANDBY_REPLICAS, standby_replicas.to_string()), (RACK_TAGS, rack_tags.join(","))];
    let mut settings = Vec::new();
    put_pairs(&mut settings, &named.map(|(name, text)| (name.to_owned(), text)).into());
    let validated = basis.validated_topology_epoch.map(i32::to_be_bytes);
    let emptied_at = epoch.emptied_at.map(|time| time.0.to_be_bytes());
    let fields = [
        validated.as_ref().map(|bytes| (VALIDATED_TAG, &bytes[..])),
        Some((SETTINGS_TAG, &settings[..])),
        emptied_at.as_ref().map(|bytes| (EMPTIED_AT_TAG, &bytes[..])),
    ];
    put_tags(out, &Vec::from_iter(fields.into_iter().flatten()));
}

fn epoch(value: &mut &[u8]) -> anyhow::Result<(GroupEpoch, EpochBasis)> {
    let (number, topics_hash) = (value.try_get_i32()?, value.try_get_i64()?);
    let mut tags = tags(value)?;
    let emptied_at =
        tags.get_mut(&EMPTIED_AT_TAG).map(Buf::try_get_i64).transpose()?.map(Timestamp);
    let validated_topology_epoch =
        tags.get_mut(&VALIDATED_TAG).map(Buf::try_get_i32).transpose()?;
    let named = pairs(tags.get_mut(&SETTINGS_TAG).context("the settings are missing")?)?;
    let text = |name| named.get(name).context("a setting is missing");
    let settings = AssignmentSettings {
        standby_replicas: text(STANDBY_REPLICAS)?.parse()?,
        rack_tags: text(RACK_TAGS)?.split_terminator(',').map(str::to_owned).collect(),
    };
    Ok((
        GroupEpoch { number, topics_hash, emptied_at },
        EpochBasis { validated_topology_epoch, settings },
    ))
}

fn put_member(out: &mut Vec<u8>, member: &StreamsMember) {
    put_nullable_compact_string(out, member.instance_id.as_deref());
    put_nullable_compact_string(out, member.rack.as_deref());
    put_compact(out, &member.client_id);
    put_compact(out, &member.client_host);
    put_millis(out, member.rebalance_timeout);
    out.put_i32(member.topology_epoch);
    put_compact(out, &member.process_id);
    // A nullable struct begins with -1 or 1.
    out.put_i8(if member.endpoint.is_some() { 1 } else { -1 });
    if let Some((host, port)) = &member.endpoint {
        put_compact(out, host);
        out.put_u16(*port);
        put_tags(out, &[]);
    }
    put_pairs(out, &member.tags);
    put_tags(out, &[]);
}

/// The struct's fields are evaluated in the order in which they are listed, which is the stored
/// order.
fn member(value: &mut &[u8]) -> anyhow::Result<StreamsMember> {
    Ok(StreamsMember {
        instance_id: nullable_compact_string(value)?,
        rack: nullable_compact_string(value)?,
        client_id: compact_string(value)?,
        client_host: compact_string(value)?,
        rebalance_timeout: millis(value)?,
        topology_epoch: value.try_get_i32()?,
        process_id: compact_string(value)?,
        endpoint: endpoint(value)?,
        tags: pairs(value)?,
    })
}

fn endpoint(value: &mut &[u8]) -> anyhow::Result<Option<(String, u16)>> {
    if value.try_get_i8()? < 0 {
        return Ok(None);
    }
    let endpoint = (compact_string(value)?, value.try_get_u16()?);
    tags(value)?;
    Ok(Some(endpoint))
}

/// Writes one list for each role. A target has no `epochs`.
fn put_tasks<'a>(
    out: &mut Vec<u8>,
    tasks: impl Iterator<Item = &'a Task> + Clone,
    epochs: Option<&BTreeMap<Task, i32>>,
) {
    for role in ROLES {
        put_array(out, by_subtopology(tasks.clone(), role), |out, (subtopology, partitions)| {
            put_compact(out, subtopology);
            put_array(out, &partitions, |out, &partition| out.put_i32(partition));
            let Some(epochs) = epochs else { return put_tags(out, &[]) };
            let subtopology = Arc::<str>::from(subtopology);
            let mut field = Vec::new();
            put_array(&mut field, partitions, |out, partition| {
                let id = TaskId { subtopology: subtopology.clone(), partition };
                out.put_i32(epochs[&Task { role, id }]);
            });
            put_tags(out, &[(EPOCHS_TAG, &field)]);
        });
    }
}

/// Each task with its epoch, or with 0 if none is stored.
fn tasks(value: &mut &[u8]) -> anyhow::Result<BTreeMap<Task, i32>> {
    let mut all = BTreeMap::new();
    for role in ROLES {
        let lists: Vec<_> = array(value, |value| {
            let subtopology = Arc::<str>::from(compact_string(value)?);
            let partitions: Vec<_> = numbers(value)?;
            let epochs: Option<Vec<_>> =
                tags(value)?.get_mut(&EPOCHS_TAG).map(numbers).transpose()?;
            let task = move |partition| Task {
                role,
                id: TaskId { subtopology: subtopology.clone(), partition },
            };
            Ok(partitions
                .into_iter()
                .map(task)
                .zip(epochs.into_iter().flatten().chain(std::iter::repeat(0))))
        })?;
        all.extend(lists.into_iter().flatten());
    }
    Ok(all)
}

fn put_target(out: &mut Vec<u8>, target: &Tasks) {
    put_tasks(out, target.iter(), None);
    put_tags(out, &[]);
}

fn target(value: &mut &[u8]) -> anyhow::Result<Tasks> {
    Ok(tasks(value)?.into_keys().collect())
}

fn put_current_assignment(out: &mut Vec<u8>, current: &CurrentAssignment<Task>) {
    out.put_i32(current.epoch);
    out.put_i32(current.previous_epoch);
    out.put_i8(STATES.iter().find(|(state, _)| *state == current.state).map_or(0, |it| it.1));
    for epochs in [&current.assigned, &current.pending_revocation] {
        put_tasks(out, epochs.keys(), Some(epochs));
    }
    put_tags(out, &[]);
}

fn current_assignment(value: &mut &[u8]) -> anyhow::Result<CurrentAssignment<Task>> {
    let (epoch, previous_epoch, number) =
        (value.try_get_i32()?, value.try_get_i32()?, value.try_get_i8()?);
    let &(state, _) =
        STATES.iter().find(|it| it.1 == number).context("a member's state is unknown")?;
    Ok(CurrentAssignment {
        epoch,
        previous_epoch,
        state,
        assigned: tasks(value)?,
        pending_revocation: tasks(value)?,
    })
}
