//! Turns records that have a schema into JSON, and JSON into such records.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use regex::bytes::{Regex, RegexBuilder};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::{Admin, Data, Error, Fetched, NewRecord, Reader, Result};
use crate::protocol::batch::Record;
use crate::schema::{Framed, ParsedCache, Part, Schema, SchemaId};

/// Any bytes may look as if they named a schema, such as a number that begins with a zero byte. After
/// this many ids that the registry does not have, it is asked about no more for that part.
const MAX_MISSES: usize = 32;
/// The most that one schema counts for in the cache.
const MAX_COUNTED_BYTES: usize = 1 << 20;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// Decodes records with the schemas that it has loaded so far.
#[derive(Default)]
pub(crate) struct Decoder {
    /// What [`Self::is_ready_for`] has last found missing.
    wanted: Option<(Part, SchemaId)>,
    schemas: ParsedCache<SchemaId, Arc<Schema>>,
    /// For keys and for values.
    misses: [BTreeSet<SchemaId>; 2],
    has_given_up: bool,
}

/// A key or a value that has a schema.
#[derive(Serialize)]
pub(crate) struct Decoded {
    /// A number, or a GUID.
    pub(crate) schema: String,
    pub(crate) json: Box<RawValue>,
}

/// Those parts of a record that have a schema.
#[derive(Default)]
pub(crate) struct DecodedParts {
    pub(crate) decoded_key: Option<Decoded>,
    pub(crate) decoded_value: Option<Decoded>,
}

impl DecodedParts {
    /// The key and the value: as JSON if they have a schema, and otherwise as they are stored.
    pub(crate) fn or_stored<'a>(&'a self, record: &Record<'a>) -> [Option<&'a [u8]>; 2] {
        let json =
            |decoded: &'a Option<Decoded>| decoded.as_ref().map(|it| it.json.get().as_bytes());
        [json(&self.decoded_key).or(record.key), json(&self.decoded_value).or(record.value)]
    }
}

/// Finds text in records, ignoring case.
pub(crate) struct Filter(Regex);

impl Filter {
    pub(crate) fn new(text: &str) -> Result<Self> {
        let regex = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build();
        regex.map(Self).map_err(|_| Error::Invalid("the filter is too long".to_owned()))
    }

    pub(crate) fn matches(&self, record: &Record<'_>, decoded: &DecodedParts) -> bool {
        let headers = record.headers().flat_map(|(name, value)| [Some(name), value]);
        let mut parts = decoded.or_stored(record).into_iter().chain(headers);
        parts.any(|part| self.0.is_match(part.unwrap_or_default()))
    }
}

impl Reader {
    /// Like [`Self::visit`], with each record decoded. It also breaks off before a record whose schema
    /// `decoder` must load. The caller then has it do so, and visits the same `fetched` again.
    pub(crate) fn visit_decoded(
        &mut self,
        fetched: Fetched,
        decoder: Option<&mut Decoder>,
        mut visit: impl FnMut(i32, i64, &Record<'_>, DecodedParts) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let Some(decoder) = decoder else {
            return self.visit(fetched, |index, offset, it| {
                visit(index, offset, it, DecodedParts::default())
            });
        };
        let mut waiting_in = None;
        let flow = self.visit(fetched, |partition, offset, record| {
            if !decoder.is_ready_for(record) {
                waiting_in = Some((partition, offset));
                return ControlFlow::Break(());
            }
            let [decoded_key, decoded_value] = Part::BOTH.map(|part| decoder.decode(record, part));
            visit(partition, offset, record, DecodedParts { decoded_key, decoded_value })
        });
        self.positions.extend(waiting_in);
        flow
    }
}

impl Decoder {
    /// False if the record names a schema that must first be loaded with [`Self::load`].
    fn is_ready_for(&mut self, record: &Record<'_>) -> bool {
        self.wanted = Part::BOTH.into_iter().find_map(|part| {
            let (id, misses) = (Framed::of(record, part)?.id, &self.misses[part as usize]);
            let is_hopeless = self.has_given_up
                || matches!(id, SchemaId::Number(..=0))
                || misses.len() >= MAX_MISSES
                || misses.contains(&id);
            (!is_hopeless && self.schemas.get(&id).is_none()).then_some((part, id))
        });
        self.wanted.is_none()
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.wanted.is_some()
    }

    /// Loads the schema that is waited for. Either way the record is then ready. An error tells the user
    /// why records stay as bytes; there is none for an id that the registry does not have.
    pub(crate) async fn load(&mut self, admin: &Admin) -> Result<()> {
        let Some((part, id)) = self.wanted.take() else { return Ok(()) };
        let late = || Err(Error::Unreachable("the schema registry does not answer".to_owned()));
        match timeout(LOOKUP_TIMEOUT, admin.parsed_schema(id, "")).await.unwrap_or_else(|_| late())
        {
            Ok((schema, bytes)) => {
                // A record's key and value must both fit, or each would push the other out for ever.
                self.schemas.insert(id, Arc::new(schema), bytes.min(MAX_COUNTED_BYTES));
            }
            Err(error) => {
                self.misses[part as usize].insert(id);
                let has_no_registry =
                    error.code() == Some(kafka_protocol::ResponseError::UnsupportedVersion);
                self.has_given_up |= has_no_registry || matches!(error, Error::Unreachable(_));
                if !has_no_registry && !matches!(error, Error::NotFound(_)) {
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// `None` unless the part names a known schema, and matches it.
    fn decode(&self, record: &Record<'_>, part: Part) -> Option<Decoded> {
        let framed = Framed::of(record, part)?;
        let json = self.schemas.get(&framed.id)?.decode(framed).ok()?;
        Some(Decoded { schema: framed.id.to_string(), json: RawValue::from_string(json).ok()? })
    }
}

/// Encodes the keys or the values of records, which are JSON, with one schema.
pub(crate) struct Encoder {
    part: Part,
    id: i32,
    schema: Schema,
    /// Which of a Protobuf file's messages.
    message: Option<String>,
}

impl Encoder {
    pub(crate) async fn new(
        admin: &Admin,
        part: Part,
        (subject, version): (&str, &str),
        message: Option<String>,
    ) -> Result<Self> {
        let id = admin.schema_version(subject, version).await?.id;
        let (schema, _) = admin.parsed_schema(SchemaId::Number(id), subject).await?;
        Ok(Self { part, id, schema, message })
    }

    /// A null stays one.
    pub(crate) fn encode(&self, record: &mut NewRecord) -> Result<()> {
        let Self { part, id, schema, message } = self;
        let data = if *part == Part::Key { &mut record.key } else { &mut record.value };
        let Some(Data(bytes)) = data else { return Ok(()) };
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        *bytes = schema.encode(*id, json, message.as_deref()).map_err(|error| {
            Error::Invalid(format!("the {} does not fit schema {id}: {error:#}", part.name()))
        })?;
        Ok(())
    }
}
