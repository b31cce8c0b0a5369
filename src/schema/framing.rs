//! How a serializer says which schema a key or a value has.
//!
//! | Where | Bytes |
//! |---|---|
//! | Before the payload | 0, and the id in four bytes |
//! | In the header `__key_schema_id` or `__value_schema_id` | The same, or 1 and a GUID in 16 bytes |
//!
//! For Protobuf, the indexes of the message follow in the same place.

use std::fmt;

use uuid::Uuid;

use crate::protocol::batch::Record;

const ID_FOLLOWS: u8 = 0;
const GUID_FOLLOWS: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SchemaId {
    Number(i32),
    Guid(Uuid),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}

/// The parts of a record that can have a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Key,
    Value,
}

impl Part {
    pub(crate) const BOTH: [Self; 2] = [Self::Key, Self::Value];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }

    /// The subject that serializers use by default.
    pub(crate) fn subject_for(self, topic: &str) -> String {
        format!("{topic}-{}", self.name())
    }

    pub(crate) fn of<'a>(self, record: &Record<'a>) -> Option<&'a [u8]> {
        match self {
            Self::Key => record.key,
            Self::Value => record.value,
        }
    }

    fn header_name(self) -> &'static [u8] {
        match self {
            Self::Key => b"__key_schema_id",
            Self::Value => b"__value_schema_id",
        }
    }
}

/// A key or a value that names a schema.
#[derive(Clone, Copy)]
pub(crate) struct Framed<'a> {
    pub(crate) id: SchemaId,
    /// What follows the id in the header, if the id is in one.
    pub(super) rest_of_header: Option<&'a [u8]>,
    pub(super) payload: &'a [u8],
}

impl<'a> Framed<'a> {
    /// `None` if the part is null, or names no schema. As in the deserializers, a header wins.
    pub(crate) fn of(record: &Record<'a>, part: Part) -> Option<Self> {
        let bytes = part.of(record)?;
        match record.headers().filter(|&(name, _)| name == part.header_name()).last() {
            Some((_, Some(header))) => {
                let (id, rest) = split_id(header)?;
                Some(Self { id, rest_of_header: Some(rest), payload: bytes })
            }
            _ => Self::with_prefix(bytes),
        }
    }

    pub(crate) fn with_prefix(bytes: &'a [u8]) -> Option<Self> {
        let (id, payload) = split_id(bytes)?;
        matches!(id, SchemaId::Number(_)).then_some(Self { id, rest_of_header: None, payload })
    }
}

fn split_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match bytes.split_first()? {
        (&ID_FOLLOWS, rest) => {
            let (&number, rest) = rest.split_first_chunk()?;
            Some((SchemaId::Number(i32::from_be_bytes(number)), rest))
        }
        (&GUID_FOLLOWS, rest) => {
            let (&guid, rest) = rest.split_first_chunk()?;
            Some((SchemaId::Guid(Uuid::from_bytes(guid)), rest))
        }
        _ => None,
    }
}

pub(super) fn prefix(id: i32) -> Vec<u8> {
    [&[ID_FOLLOWS][..], &id.to_be_bytes()].concat()
}
