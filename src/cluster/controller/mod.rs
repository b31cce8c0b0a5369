//! Cluster decisions, as pure functions from the committed image and a request to records.
//!
//! Invariant: a function checks before it adds a record, so a refusal changes nothing. Clocks and
//! random ids come in as arguments.

pub(crate) mod balance;
mod brokers;
mod disks;
mod elections;
mod losses;
mod partitions;
mod placement;
mod reassignments;
mod security;
mod settings;
#[cfg(test)]
mod tests;
mod topics;

use crate::cluster::metadata::{Image, Record};
use crate::config::ReplicaPolicy;
pub(crate) use brokers::BrokerError;
pub(crate) use disks::{DiskReport, DiskUsage, ReplicaSize};
pub(crate) use elections::{Election, IsrProposal, LogEnd};
pub(crate) use security::SecurityError;
pub(crate) use settings::{Edit, EditKind, Edits};
pub(crate) use topics::{Layout, NewTopic, TopicError, check_topic_name};

/// The changes of one request, which commit together. Later decisions in it see earlier ones.
#[derive(Clone)]
pub(crate) struct MetadataDelta {
    image: Image,
    policy: ReplicaPolicy,
    disks: DiskUsage,
    records: Vec<Record>,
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
        // A record that does not apply must never reach the log, where it would stop every start.
        self.image.apply(record.clone()).expect("the controller made a record that does not apply");
        self.records.push(record);
    }
}
