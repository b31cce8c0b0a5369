//! A list of records in their stored form: one decision of the controller, or a snapshot of an
//! image.

use std::fmt;
use std::sync::Arc;

use super::stored::StoredRecord;
use super::{Image, Record};
use crate::base::types::TopicId;

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Changes {
    #[prost(message, repeated, tag = "1")]
    records: Vec<StoredRecord>,
    /// For a decision, the version of the image that it was made against. For a snapshot, the
    /// version of the image that it holds.
    #[prost(uint64, optional, tag = "2")]
    pub(crate) base_version: Option<u64>,
}

impl Changes {
    pub(crate) fn new(records: Vec<Record>, base_version: u64) -> Self {
        Self {
            records: records.into_iter().map(Into::into).collect(),
            base_version: Some(base_version),
        }
    }

    /// The records that build `image` from an empty one.
    pub(crate) fn snapshot_of(image: &Image) -> Self {
        Self::new(image.to_records(), image.version)
    }

    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    pub(crate) fn into_records(self) -> impl Iterator<Item = anyhow::Result<Record>> {
        self.records.into_iter().map(Record::try_from)
    }

    /// The topics that these records create.
    pub(crate) fn new_topics(self) -> impl Iterator<Item = (TopicId, Arc<str>)> {
        self.into_records().filter_map(|record| match record {
            Ok(Record::Topic { id, name, .. }) => Some((id, name)),
            _ => None,
        })
    }

    /// Gives the image with these records applied, as `version`.
    pub(crate) fn apply_to(self, mut image: Image, version: u64) -> anyhow::Result<Image> {
        for record in self.into_records() {
            image.apply(record?)?;
        }
        image.version = version;
        Ok(image)
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} records", self.records.len())
    }
}
