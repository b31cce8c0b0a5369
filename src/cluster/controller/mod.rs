//! The controller's decisions, as pure functions from the committed image and a request to records.
//!
//! Each decision is a method of [`MetadataDelta`], and `quorum` commits the records that it leaves
//! there. Every change to a partition, whatever its cause, goes through `partitions`.
//!
//! Invariant: a decision makes all its checks before it adds a record, so a refusal changes
//! nothing. Times and random ids come in as arguments.

pub(crate) mod balance;
mod brokers;
mod disks;
mod elections;
mod losses;
mod mirrored_topics;
mod mirrors;
mod partitions;
mod placement;
mod reassignments;
mod security;
mod settings;
#[cfg(test)]
mod tests;
mod tiers;
mod tokens;
mod topics;

use crate::cluster::metadata::{Image, Record};
use crate::config::ReplicaPolicy;
pub(crate) use brokers::BrokerError;
pub(crate) use disks::{DiskReport, DiskUsage, ReplicaSize};
pub(crate) use elections::{Election, IsrProposal, LogEnd};
pub(crate) use mirrored_topics::TopicPlan;
pub(crate) use mirrors::{MirrorError, TopicPattern};
pub(crate) use security::SecurityError;
pub(crate) use settings::{Edit, EditKind, Edits};
pub(crate) use tiers::{
    MAX_SEGMENTS, NewSnapshot, Restoration, TierCall, TierProposal, TierProposals, TierRequest,
};
pub(crate) use tokens::{NewToken, TokenChange, TokenError};
pub(crate) use topics::{
    Layout, MAX_PARTITIONS_PER_REQUEST, NewTopic, TopicError, check_topic_name,
};

/// The records of one request, which commit together as one Raft entry.
#[derive(Clone)]
pub(crate) struct MetadataDelta {
    /// The committed image with `records` applied, so that later decisions see earlier ones.
    image: Image,
    /// From the controller's own settings. Dynamic settings in the image override it.
    policy: ReplicaPolicy,
    disks: DiskUsage,
    records: Vec<Record>,
    /// How many partitions this request has created so far.
    new_partitions: usize,
}

impl MetadataDelta {
    pub(crate) fn new(committed: Image, policy: ReplicaPolicy, disks: DiskUsage) -> Self {
        Self { image: committed, policy, disks, records: Vec::new(), new_partitions: 0 }
    }

    pub(crate) fn image(&self) -> &Image {
        &self.image
    }

    pub(crate) fn records(&self) -> &[Record] {
        &self.records
    }

    pub(crate) fn into_records(self) -> Vec<Record> {
        self.records
    }

    fn push(&mut self, record: Record) {
        // A record that does not apply must never reach the Raft log, where it would stop every
        // node at every start.
        self.image.apply(record.clone()).expect("the controller made a record that does not apply");
        self.records.push(record);
    }
}
