//! The three schema formats. Nothing here knows of brokers or of the registry's subjects.
//!
//! | Module | Holds |
//! |---|---|
//! | `framing` | How a record names its schema |
//! | `findings` | The reasons why one schema cannot read another's records |
//! | `cache` | A bounded cache of parsed schemas |
//! | `avro`, `protobuf`, `json` | Each format's parser, compatibility rules, and records as JSON |
//!
//! Invariant: a schema is made only of the texts that the caller gives. No `$ref` and no import
//! reads a file or a URL.
//!
//! Invariant: schemas and records both come from clients, so every recursion has a depth limit.

mod avro;
mod cache;
mod findings;
mod framing;
mod json;
mod protobuf;

use std::fmt;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

pub(crate) use cache::ParsedCache;
use findings::Findings;
pub(crate) use framing::{Framed, Part, SchemaId};

/// How deeply a record's values may nest.
const MAX_VALUE_DEPTH: usize = 100;
/// How deeply the brackets in a schema's text may nest.
const MAX_TEXT_DEPTH: usize = 120;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Format {
    #[default]
    Avro,
    Json,
    Protobuf,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A schema that another one refers to, under the name by which it does so.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Dependency {
    pub(crate) name: String,
    pub(crate) text: String,
}

pub(crate) enum Schema {
    Avro(avro::Avro),
    Json(json::JsonSchema),
    Protobuf(protobuf::Protobuf),
}

impl Schema {
    /// Each of `dependencies` must come after those that it refers to.
    pub(crate) fn parse(
        format: Format,
        text: &str,
        dependencies: &[Dependency],
    ) -> anyhow::Result<Self> {
        check_depth(text)?;
        for Dependency { name, text } in dependencies {
            check_depth(text).with_context(|| format!("in the reference {name}"))?;
        }
        Ok(match format {
            Format::Avro => Self::Avro(avro::Avro::parse(text, dependencies)?),
            Format::Json => Self::Json(json::JsonSchema::parse(text, dependencies)?),
            Format::Protobuf => Self::Protobuf(protobuf::Protobuf::parse(text, dependencies)?),
        })
    }

    pub(crate) fn format(&self) -> Format {
        match self {
            Self::Avro(_) => Format::Avro,
            Self::Json(_) => Format::Json,
            Self::Protobuf(_) => Format::Protobuf,
        }
    }

    /// The schema in one fixed layout, so that equal schemas have equal texts. `normalize` also
    /// sorts whatever has an order that means nothing.
    pub(crate) fn text(&self, normalize: bool) -> String {
        match self {
            Self::Avro(avro) => avro.text.clone(),
            Self::Json(json) => json.text(normalize),
            Self::Protobuf(protobuf) => protobuf.text(normalize),
        }
    }

    /// For Protobuf, the `FileDescriptorProto` in Base64.
    pub(crate) fn serialized(&self) -> Option<String> {
        match self {
            Self::Protobuf(protobuf) => Some(protobuf.serialized()),
            _ => None,
        }
    }

    /// Why this schema cannot read every record that was written with `writer`. Empty if it can.
    pub(crate) fn problems_reading(&self, writer: &Self) -> Vec<String> {
        Findings::collect(|findings| match (self, writer) {
            (Self::Avro(reader), Self::Avro(writer)) => reader.compare(writer, findings),
            (Self::Json(reader), Self::Json(writer)) => reader.compare(writer, findings),
            (Self::Protobuf(reader), Self::Protobuf(writer)) => reader.compare(writer, findings),
            _ => findings.report(format_args!(
                "the reader is {}, and the writer {}",
                self.format(),
                writer.format()
            )),
        })
    }

    /// The full name of the record's type, which some strategies put into a subject's name.
    pub(crate) fn record_name(&self, record: Framed<'_>) -> Option<String> {
        match self {
            Self::Avro(avro) => avro.name().map(str::to_owned),
            Self::Json(json) => json.title().map(str::to_owned),
            Self::Protobuf(protobuf) => protobuf.message_name(record),
        }
    }

    /// Fails unless the whole of `record` is one value of this schema.
    pub(crate) fn check(&self, record: Framed<'_>) -> anyhow::Result<()> {
        match self {
            Self::Avro(avro) => avro.check(record.payload),
            Self::Json(json) => json.check(record.payload),
            Self::Protobuf(protobuf) => protobuf.check(record),
        }
    }

    /// The record as one line of JSON.
    pub(crate) fn decode(&self, record: Framed<'_>) -> anyhow::Result<String> {
        match self {
            Self::Avro(avro) => avro.decode(record.payload),
            Self::Json(_) => json::one_line(record.payload),
            Self::Protobuf(protobuf) => protobuf.decode(record),
        }
    }

    /// The record for `json`, as a serializer would write it for the schema `id`. `message` chooses
    /// among a Protobuf file's messages, and the default is the first.
    pub(crate) fn encode(
        &self,
        id: i32,
        json: &[u8],
        message: Option<&str>,
    ) -> anyhow::Result<Vec<u8>> {
        let is_protobuf = self.format() == Format::Protobuf;
        ensure!(message.is_none() || is_protobuf, "only a Protobuf schema has messages");
        let mut record = framing::prefix(id);
        match self {
            Self::Avro(avro) => avro.encode(json, &mut record)?,
            Self::Json(schema) => {
                schema.check(json)?;
                record.extend(json::one_line(json)?.bytes());
            }
            Self::Protobuf(protobuf) => protobuf.encode(json, message, &mut record)?,
        }
        Ok(record)
    }
}

/// The parsers recurse, and a stack overflow would end the process. JSON and Protobuf have the same
/// brackets, and this skips the strings and the comments of both.
fn check_depth(text: &str) -> anyhow::Result<()> {
    let mut depth = 0usize;
    let mut rest = text.as_bytes();
    while let Some(&byte) = rest.split_off_first() {
        match (byte, rest.first()) {
            (b'{' | b'[' | b'<', _) => depth += 1,
            (b'}' | b']' | b'>', _) => depth = depth.saturating_sub(1),
            (b'"' | b'\'', _) => skip_string(&mut rest, byte),
            (b'/', Some(b'/')) | (b'#', _) => skip_past(&mut rest, b"\n"),
            (b'/', Some(b'*')) => {
                rest = &rest[1..];
                skip_past(&mut rest, b"*/");
            }
            _ => {}
        }
        ensure!(depth <= MAX_TEXT_DEPTH, "it nests deeper than {MAX_TEXT_DEPTH} levels");
    }
    Ok(())
}

/// Moves past the closing `quote`. No string goes on after a line break.
fn skip_string(rest: &mut &[u8], quote: u8) {
    while let Some(&byte) = rest.split_off_first() {
        if byte == quote || byte == b'\n' {
            return;
        }
        if byte == b'\\' && rest.first() != Some(&b'\n') {
            rest.split_off_first();
        }
    }
}

fn skip_past(rest: &mut &[u8], end: &[u8]) {
    *rest = memchr::memmem::find(rest, end).map_or(&[], |at| &rest[at + end.len()..]);
}
