//! The share coordinator: which records of a partition a share group has yet to finish (KIP-932).
//!
//! A group and a partition together are a *share partition*. Its leader hands out the records
//! (see `share/`), and stores its [`Progress`] here. [`ShareStates`] holds the share partitions
//! of one partition of `__share_group_state`.
//!
//! | Module | Holds |
//! |---|---|
//! | `progress` | What is stored for a share partition |
//! | `calls` | The five things that a broker can ask of the coordinator |
//! | `record` | The stored format |
//! | `wire` | The calls as Kafka's requests between brokers |
//! | `client` | Takes a call to its coordinator, on this broker or another |
//!
//! Invariant: every record is a whole snapshot, so the topic can be compacted. Kafka writes updates
//! between its snapshots, and deletes the start of the log instead.
//!
//! Invariant: once a leader has read the state, no earlier leader can write it.

mod calls;
mod client;
mod progress;
mod record;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::sync::Arc;

use tokio::time::Instant;

use crate::base::types::{LeaderEpoch, PartitionId, Timestamp};
use crate::coordinator::runtime::{CoordinatorError, KeyValue, Machine};
pub(crate) use calls::{Call, Delete, Initialize, Read, Summarize, Summary, Write};
pub(crate) use client::StateClient;
pub(crate) use progress::{Checkpoint, DeliveryState, Progress, StateBatch, StoredSchedule};

type Step = crate::coordinator::runtime::Step<Record>;

/// Names a share partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShareKey {
    pub(crate) group: Arc<str>,
    pub(crate) partition: PartitionId,
}

/// The form that FindCoordinator takes, and whose hash decides the coordinator.
impl fmt::Display for ShareKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.group, self.partition.topic, self.partition.index)
    }
}

impl ShareKey {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        // The group id may contain colons itself.
        let mut parts = text.rsplitn(3, ':');
        let index = parts.next()?.parse().ok()?;
        let topic = parts.next()?.parse().ok()?;
        let group = parts.next().filter(|group| !group.trim().is_empty())?;
        Some(Self { group: group.into(), partition: PartitionId { topic, index } })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ShareState {
    /// Counts the records that were written for this key.
    snapshot_epoch: i32,
    state_epoch: i32,
    /// Of the latest leader that has read the state.
    leader_epoch: LeaderEpoch,
    created: Timestamp,
    written: Timestamp,
    progress: Progress,
}

/// A record of `__share_group_state`. Without a state it is a tombstone.
pub(crate) struct Record(ShareKey, Option<ShareState>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum StateError {
    #[error("an index, an epoch or a range of offsets is invalid")]
    Invalid,
    #[error("the share group has no state for this partition")]
    Uninitialized,
    #[error("there is no such topic or partition")]
    UnknownPartition,
    #[error("a later leader of the partition has taken over")]
    FencedLeader,
    #[error("the share group's offsets have been reset")]
    FencedState,
    #[error("the share coordinator holds too much state")]
    TooLarge,
    #[error(transparent)]
    Coordinator(#[from] CoordinatorError),
}

/// The share partitions of one partition of `__share_group_state`.
#[derive(Default)]
pub(crate) struct ShareStates(BTreeMap<ShareKey, ShareState>);

impl ShareStates {
    pub(crate) fn summaries(&self) -> impl ExactSizeIterator<Item = (&ShareKey, Summary)> {
        self.0.iter().map(|(key, state)| (key, state.summary()))
    }
}

impl Machine for ShareStates {
    type Record = Record;

    fn encode(&self, record: &Record) -> KeyValue {
        record.encode()
    }

    fn decode(key: &[u8], value: Option<&[u8]>) -> io::Result<Record> {
        Record::decode(key, value)
    }

    fn apply(&mut self, Record(key, state): Record) {
        match state {
            Some(state) => self.0.insert(key, state),
            None => self.0.remove(&key),
        };
    }

    fn forget_deleted_topics(&mut self, step: &mut Step) {
        let stale =
            self.0.keys().filter(|key| !step.image.topics.contains_key(&key.partition.topic));
        step.records.extend(stale.map(|key| Record(key.clone(), None)));
    }

    // State lasts until its group or its topic is deleted, so there are no timers.

    fn on_loaded(&mut self, _: &mut Step) {}

    fn sweep(&mut self, _: &mut Step) {}

    fn next_deadline(&self) -> Option<Instant> {
        None
    }

    fn expire(&mut self, _: &mut Step) {}
}
