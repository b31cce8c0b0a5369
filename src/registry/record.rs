//! The records of `_schemas`: JSON keys and values, as Confluent's registry writes them.
//!
//! | `keytype` | The key also has | The value |
//! |---|---|---|
//! | `SCHEMA` | `subject`, `version` | A [`VersionRecord`]. A tombstone deletes the version for good. |
//! | `DELETE_SUBJECT` | `subject` | Soft-deletes its versions up to `version` |
//! | `CONFIG`, `MODE` | `subject`, which is null for the default | A [`SubjectConfig`], or `mode` |
//! | `NOOP` | A `subject` that ends in [`LAST_ID`] | `id`: the highest that its context has given |
//!
//! The last is klamm's own, and other registries skip it. Without it, deleting the newest schema for
//! good would free its id at the next compaction.

use std::sync::Arc;

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::schema::Format;

const LAST_ID: &str = "__klamm_last_id";

pub(super) enum Record {
    Version(Box<VersionRecord>),
    RemoveVersion {
        subject: String,
        version: i32,
    },
    /// Without `up_to` it only removes the record of an earlier deletion.
    DeleteSubject {
        subject: String,
        up_to: Option<i32>,
    },
    Config {
        subject: Option<String>,
        config: Option<SubjectConfig>,
    },
    Mode {
        subject: Option<String>,
        mode: Option<Mode>,
    },
    LastId {
        context: String,
        id: i32,
    },
}

/// One version of a subject. The REST API shows it in the same form.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct VersionRecord {
    pub(crate) subject: String,
    pub(crate) version: i32,
    pub(crate) id: i32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) guid: Option<String>,
    #[serde(flatten)]
    pub(crate) definition: Arc<Definition>,
    #[serde(default)]
    pub(crate) deleted: bool,
}

/// All that makes a schema what it is. Two that are equal in this have the same id.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Definition {
    #[serde(rename = "schemaType", default, deserialize_with = "or_default")]
    #[serde(skip_serializing_if = "is_avro")]
    pub(crate) format: Format,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub(crate) references: Vec<Reference>,
    /// These two are for the serializers, and mean nothing to the registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) metadata: Option<Verbatim>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rule_set: Option<Verbatim>,
    pub(crate) schema: String,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(crate) struct Reference {
    /// What the schema calls the other one: a type's name, a file's, or a URL.
    pub(crate) name: String,
    pub(crate) subject: String,
    pub(crate) version: i32,
}

/// Any JSON. It is kept as text, which takes a fraction of a `Value`'s memory.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(from = "Value", into = "Value")]
pub(crate) struct Verbatim(String);

impl From<Value> for Verbatim {
    fn from(value: Value) -> Self {
        Self(value.to_string())
    }
}

impl From<Verbatim> for Value {
    fn from(Verbatim(text): Verbatim) -> Self {
        text.parse().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SubjectConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) compatibility_level: Option<Level>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) normalize: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum Level {
    None,
    #[default]
    Backward,
    BackwardTransitive,
    Forward,
    ForwardTransitive,
    Full,
    FullTransitive,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Mode {
    #[default]
    ReadWrite,
    ReadOnly,
    /// As the default, this also beats the modes of subjects.
    #[serde(rename = "READONLY_OVERRIDE")]
    ReadOnlyOverride,
    Import,
}

#[derive(Deserialize, Serialize)]
struct Key {
    keytype: String,
    subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<i32>,
    #[serde(default)]
    magic: u8,
}

/// The values that have only a field or two.
#[derive(Deserialize)]
struct SmallValue {
    version: Option<i32>,
    mode: Option<Mode>,
    id: Option<i32>,
}

impl Record {
    pub(super) fn encode(&self) -> serde_json::Result<(Vec<u8>, Option<Vec<u8>>)> {
        let (keytype, subject, version, value) = match self {
            Self::Version(it) => {
                ("SCHEMA", Some(it.subject.clone()), Some(it.version), Some(json!(it)))
            }
            Self::RemoveVersion { subject, version } => {
                ("SCHEMA", Some(subject.clone()), Some(*version), None)
            }
            Self::DeleteSubject { subject, up_to } => {
                let value = up_to.map(|version| json!({ "subject": subject, "version": version }));
                ("DELETE_SUBJECT", Some(subject.clone()), None, value)
            }
            Self::Config { subject, config } => {
                ("CONFIG", subject.clone(), None, config.map(|it| json!(it)))
            }
            Self::Mode { subject, mode } => {
                ("MODE", subject.clone(), None, mode.map(|it| json!({ "mode": it })))
            }
            Self::LastId { context, id } => {
                ("NOOP", Some(format!("{context}{LAST_ID}")), None, Some(json!({ "id": id })))
            }
        };
        // Compaction compares keys byte by byte, so the order of these fields is Confluent's.
        let key =
            Key { keytype: keytype.into(), subject, version, magic: version.is_some().into() };
        Ok((serde_json::to_vec(&key)?, value.map(|value| value.to_string().into())))
    }

    /// `None` for a kind of record that klamm does not use.
    pub(super) fn decode(key: &[u8], value: Option<&[u8]>) -> serde_json::Result<Option<Self>> {
        let Key { keytype, subject, version, .. } = serde_json::from_slice(key)?;
        let small = || value.map(serde_json::from_slice::<SmallValue>).transpose();
        Ok(match (&*keytype, subject, value) {
            ("SCHEMA", _, Some(value)) => Some(Self::Version(serde_json::from_slice(value)?)),
            ("SCHEMA", Some(subject), None) => {
                version.map(|version| Self::RemoveVersion { subject, version })
            }
            ("DELETE_SUBJECT", Some(subject), _) => {
                Some(Self::DeleteSubject { subject, up_to: small()?.and_then(|it| it.version) })
            }
            ("CONFIG", subject, _) => Some(Self::Config {
                subject,
                config: value.map(serde_json::from_slice).transpose()?,
            }),
            ("MODE", subject, _) => {
                Some(Self::Mode { subject, mode: small()?.and_then(|it| it.mode) })
            }
            ("NOOP", Some(subject), Some(_)) => {
                let last = subject.strip_suffix(LAST_ID).zip(small()?.and_then(|it| it.id));
                last.map(|(context, id)| Self::LastId { context: context.to_owned(), id })
            }
            _ => None,
        })
    }
}

impl Definition {
    /// The GUID of a schema whose record has none.
    pub(super) fn digest(&self) -> Uuid {
        let mut md5 = Md5::new_with_prefix(&self.schema);
        for Reference { name, subject, version } in &self.references {
            md5.update([name.as_bytes(), subject.as_bytes(), &version.to_be_bytes()].concat());
        }
        for Verbatim(text) in self.metadata.iter().chain(&self.rule_set) {
            md5.update(text);
        }
        Uuid::from_bytes(md5.finalize().into())
    }

    pub(super) fn bytes(&self) -> usize {
        let references =
            self.references.iter().map(|it| size_of_val(it) + it.name.len() + it.subject.len());
        let verbatim = self.metadata.iter().chain(&self.rule_set).map(|it| it.0.len());
        self.schema.len() + references.chain(verbatim).sum::<usize>()
    }
}

fn is_avro(format: &Format) -> bool {
    *format == Format::Avro
}

/// Some clients send a null for what they leave out.
fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
