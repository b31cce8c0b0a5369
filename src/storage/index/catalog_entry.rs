//! The record that says which partition a log belongs to.

use std::io;

use bytes::Buf;
use uuid::Uuid;

use super::keys::state_key;
use super::{LogId, put_with_spare};
use crate::base::types::{PartitionId, TopicId};
use crate::storage::store::{WriteBatch, damaged};

/// A log's record in the catalog.
#[derive(Clone, Copy)]
pub(crate) struct CatalogEntry {
    pub(crate) partition: PartitionId,
    /// A crash during a move between directories can leave a broker with two logs of one partition.
    /// The one with the greater generation counts. The generation begins at the metadata version
    /// times 2¹⁶, and rises by one with each move. It is `None` while a move is still filling the
    /// log.
    pub(crate) generation: Option<u64>,
}

impl CatalogEntry {
    pub(crate) fn put(self, write: &mut WriteBatch, id: LogId) {
        let topic = self.partition.topic.0;
        let index = self.partition.index;
        let generation = self.generation.unwrap_or(u64::MAX);
        let value = [&topic.as_bytes()[..], &index.to_be_bytes(), &generation.to_be_bytes()];
        put_with_spare(write, state_key::catalog_entry(id), &value);
    }

    pub(crate) fn parse(mut bytes: &[u8]) -> io::Result<Self> {
        let topic = TopicId(Uuid::from_u128(bytes.try_get_u128().map_err(damaged)?));
        let partition = PartitionId { topic, index: bytes.try_get_i32().map_err(damaged)? };
        let generation = match bytes.try_get_u64().unwrap_or(0) {
            u64::MAX => None,
            generation => Some(generation),
        };
        Ok(Self { partition, generation })
    }
}
