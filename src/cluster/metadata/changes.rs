//! Records in bulk: one decision of the controller, or a whole image.

use std::fmt;
use std::sync::Arc;

use super::stored::StoredRecord;
use super::{Image, Record};
use crate::base::types::TopicId;

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Changes {
    #[prost(message, repeated, tag = "1")]
    records: Vec<StoredRecord>,
    /// The version of the image that the records were made from.
    #[prost(uint64, optional, tag = "2")]
    pub(crate) made_from: Option<u64>,
}

impl Changes {
    pub(crate) fn new(records: Vec<Record>, made_from: u64) -> Self {
        Self { records: records.into_iter().map(Into::into).collect(), made_from: Some(made_from) }
    }

    /// What builds `image` from nothing.
    pub(crate) fn whole(image: &Image) -> Self {
        Self::new(image.to_records(), image.version)
    }

    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    /// The topics that these records create.
    pub(crate) fn new_topics(self) -> impl Iterator<Item = (TopicId, Arc<str>)> {
        self.records.into_iter().filter_map(|record| match record.try_into() {
            Ok(Record::Topic { id, name, .. }) => Some((id, name)),
            _ => None,
        })
    }

    /// Gives the image with these records applied, as `version`.
    pub(crate) fn apply_to(self, mut image: Image, version: u64) -> anyhow::Result<Image> {
        for record in self.records {
            image.apply(record.try_into()?)?;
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
