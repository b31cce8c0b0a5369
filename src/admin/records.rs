//! Records in the form that JSON can carry.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::protocol::batch::Record;

/// The bytes of a key, a value or a header. In JSON they are a string if they are UTF-8,
/// and otherwise `{"base64": "..."}`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "Json", into = "Json")]
pub(crate) struct Data(pub(crate) Vec<u8>);

#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a string, null or {\"base64\": STRING}")]
enum Json {
    Text(String),
    Binary { base64: String },
}

impl From<Data> for Json {
    fn from(data: Data) -> Self {
        match String::from_utf8(data.0) {
            Ok(text) => Self::Text(text),
            Err(error) => Self::Binary { base64: BASE64_STANDARD.encode(error.as_bytes()) },
        }
    }
}

impl TryFrom<Json> for Data {
    type Error = base64::DecodeError;

    fn try_from(json: Json) -> Result<Self, Self::Error> {
        match json {
            Json::Text(text) => Ok(Self(text.into())),
            Json::Binary { base64 } => BASE64_STANDARD.decode(base64).map(Self),
        }
    }
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct RecordHeader {
    pub(crate) name: Data,
    pub(crate) value: Option<Data>,
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct NewRecord {
    /// With `None`, the key decides the partition.
    pub(crate) partition: Option<i32>,
    /// In milliseconds since 1970. `None` stands for now.
    pub(crate) timestamp: Option<i64>,
    pub(crate) key: Option<Data>,
    /// JSON must have this field, even if it is null. A misspelt name would otherwise make a
    /// tombstone.
    #[serde(deserialize_with = "Option::deserialize")]
    pub(crate) value: Option<Data>,
    #[serde(default)]
    pub(crate) headers: Vec<RecordHeader>,
}

#[derive(Serialize)]
pub(crate) struct StoredRecord {
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    /// In milliseconds since 1970.
    pub(crate) timestamp: i64,
    pub(crate) key: Option<Data>,
    pub(crate) value: Option<Data>,
    pub(crate) headers: Vec<RecordHeader>,
}

impl StoredRecord {
    pub(crate) fn whole(partition: i32, offset: i64, record: &Record<'_>) -> Self {
        Self::copied(partition, offset, record, usize::MAX, |bytes| Data(bytes.to_vec()))
    }

    /// Copies a record through `copy`, which may shorten what it is given: the key, the value, and
    /// each header's name and value.
    pub(crate) fn copied(
        partition: i32,
        offset: i64,
        record: &Record<'_>,
        max_headers: usize,
        mut copy: impl FnMut(&[u8]) -> Data,
    ) -> Self {
        let key = record.key.map(&mut copy);
        let value = record.value.map(&mut copy);
        let headers = record.headers().take(max_headers);
        let headers = headers
            .map(|(name, value)| RecordHeader { name: copy(name), value: value.map(&mut copy) });
        Self {
            partition,
            offset,
            timestamp: record.timestamp.0,
            key,
            value,
            headers: headers.collect(),
        }
    }
}
