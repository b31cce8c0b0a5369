//! Protobuf records: finding their message, checking them, and their form as JSON.
//!
//! A record names its message by indexes: the position of a message in the file, then that of each
//! nested one. They are written as a count and as many zigzag varints. A count of 0 stands for the
//! first message.

use anyhow::{Context, bail, ensure};
use prost::Message;
use prost::encoding::{decode_varint, encode_varint};
use prost_reflect::{DynamicMessage, MessageDescriptor, ReflectMessage, SerializeOptions, Value};

use super::Protobuf;
use crate::schema::{Framed, MAX_VALUE_DEPTH};

/// An `Any` is unpacked to show it, and may hold another without end. So one within another is
/// not shown.
const ANY: &str = "google.protobuf.Any";

impl Protobuf {
    pub(in crate::schema) fn message_name(&self, record: Framed<'_>) -> Option<String> {
        Some(self.split(record).ok()?.0.full_name().to_owned())
    }

    pub(in crate::schema) fn check(&self, record: Framed<'_>) -> anyhow::Result<()> {
        visit(&self.read(record)?, &mut check_fields)
    }

    pub(in crate::schema) fn decode(&self, record: Framed<'_>) -> anyhow::Result<String> {
        let message = self.read(record)?;
        visit(&message, &mut check_any)?;
        let options = SerializeOptions::new().use_proto_field_name(true).skip_default_fields(false);
        let mut json = serde_json::Serializer::new(Vec::new());
        message.serialize_with_options(&mut json, &options)?;
        Ok(String::from_utf8(json.into_inner())?)
    }

    pub(in crate::schema) fn encode(
        &self,
        json: &[u8],
        name: Option<&str>,
        out: &mut Vec<u8>,
    ) -> anyhow::Result<()> {
        let descriptor = self.message_named(name)?;
        let mut parser = serde_json::Deserializer::from_slice(json);
        let message = DynamicMessage::deserialize(descriptor.clone(), &mut parser)?;
        parser.end()?;
        visit(&message, &mut check_fields)?;
        // A descriptor's path has the number of a field before each index.
        let indexes = Vec::from_iter(descriptor.path().iter().skip(1).step_by(2));
        let indexes = if indexes == [&0] { Vec::new() } else { indexes };
        encode_varint(2 * indexes.len() as u64, out);
        for &index in indexes {
            encode_varint(2 * index as u64, out);
        }
        Ok(message.encode(out)?)
    }

    /// `name` may leave out the package.
    fn message_named(&self, name: Option<&str>) -> anyhow::Result<MessageDescriptor> {
        let Some(name) = name else {
            return self.0.messages().next().context("the schema has no message");
        };
        let names = [name.to_owned(), format!("{}.{name}", self.0.package_name())];
        let mut found = names.iter().filter_map(|it| self.0.parent_pool().get_message_by_name(it));
        found
            .find(|message| message.parent_file() == self.0 && !message.is_map_entry())
            .with_context(|| format!("the schema has no message {name}"))
    }

    fn read(&self, record: Framed<'_>) -> anyhow::Result<DynamicMessage> {
        let (descriptor, payload) = self.split(record)?;
        Ok(DynamicMessage::decode(descriptor, payload)?)
    }

    /// The record's message, and the bytes after its indexes.
    fn split<'a>(&self, record: Framed<'a>) -> anyhow::Result<(MessageDescriptor, &'a [u8])> {
        let Framed { mut rest_of_header, mut payload, .. } = record;
        let message = self.read_indexes(rest_of_header.as_mut().unwrap_or(&mut payload));
        Ok((message.context("its message indexes name no message of the schema")?, payload))
    }

    fn read_indexes(&self, bytes: &mut &[u8]) -> Option<MessageDescriptor> {
        let mut next = || {
            let zigzag = decode_varint(bytes).ok()?;
            zigzag.is_multiple_of(2).then_some(zigzag as usize / 2)
        };
        let count = next().filter(|&count| count <= MAX_VALUE_DEPTH)?;
        let mut message = self.0.messages().nth(if count == 0 { 0 } else { next()? })?;
        for _ in 1..count {
            let index = next()?;
            // Python counts the hidden messages of map fields, and Java does not.
            let counting_all = message.child_messages().nth(index).filter(|it| !it.is_map_entry());
            let declared = message.child_messages().filter(|it| !it.is_map_entry()).nth(index);
            message = counting_all.or(declared)?;
        }
        Some(message)
    }
}

/// Calls `check` for a message and all those within it. Decoding has limited their depth.
fn visit(
    message: &DynamicMessage,
    check: &mut impl FnMut(&DynamicMessage) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    check(message)?;
    let extensions = message.extensions().map(|(_, value)| value);
    for value in message.fields().map(|(_, value)| value).chain(extensions) {
        let in_map = value.as_map().into_iter().flat_map(|map| map.values());
        let values = [value].into_iter().chain(value.as_list().unwrap_or_default()).chain(in_map);
        values.filter_map(Value::as_message).try_for_each(|inner| visit(inner, check))?;
    }
    Ok(())
}

/// Almost any bytes decode if unknown fields are skipped. A record that names this schema has none.
fn check_fields(message: &DynamicMessage) -> anyhow::Result<()> {
    let descriptor = message.descriptor();
    let is_extension = |number| descriptor.extension_ranges().any(|it| it.contains(&number));
    if let Some(unknown) = message.unknown_fields().find(|it| !is_extension(it.number())) {
        bail!("{} has no field {}", descriptor.full_name(), unknown.number());
    }
    if descriptor.parent_file().syntax() == prost_reflect::Syntax::Proto2 {
        for field in descriptor.fields().filter(|field| field.is_required()) {
            ensure!(message.has_field(&field), "{} is required", field.full_name());
        }
    }
    Ok(())
}

fn check_any(message: &DynamicMessage) -> anyhow::Result<()> {
    let descriptor = message.descriptor();
    if descriptor.full_name() != ANY {
        return Ok(());
    }
    let (url, value) = (message.get_field_by_number(1), message.get_field_by_number(2));
    let name = url.as_ref().and_then(|url| url.as_str()?.rsplit('/').next());
    let packed = name.and_then(|name| descriptor.parent_pool().get_message_by_name(name));
    let bytes = value.as_ref().and_then(|value| value.as_bytes().cloned()).unwrap_or_default();
    let packed = DynamicMessage::decode(packed.context("an Any has an unknown type")?, bytes)?;
    visit(&packed, &mut |inner| {
        ensure!(inner.descriptor().full_name() != ANY, "an Any holds another");
        Ok(())
    })
}
