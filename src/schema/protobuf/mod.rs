//! Protocol Buffers, with the syntaxes proto2 and proto3. The crate protox parses them.
//!
//! A schema is one file. Clients send it as text, or as a `FileDescriptorProto` in Base64, and ask
//! for it in either form.

mod built_in;
mod compatibility;
mod messages;
mod options;
mod print;

use std::collections::BTreeMap;

use anyhow::{Context, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{DynamicMessage, FileDescriptor, ReflectMessage, Value};
use protox::Compiler;
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::Dependency;

/// The registry does not keep a file's name. This is the one that Confluent's gives it.
const FILE_NAME: &str = "default";

pub(crate) struct Protobuf(FileDescriptor);

/// The files that can be imported, by name.
struct Files(BTreeMap<String, File>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match (self.0.get(name), built_in::source(name)) {
            (Some(file), _) => Ok(file.clone()),
            (None, Some(source)) => File::from_source(name, &source),
            (None, None) => GoogleFileResolver::new().open_file(name),
        }
    }
}

impl Protobuf {
    pub(super) fn parse(text: &str, dependencies: &[Dependency]) -> anyhow::Result<Self> {
        let parsed = Self::compile(text, dependencies)?;
        if !is_base64(text) {
            return Ok(parsed);
        }
        // Text is what gets stored, and a descriptor can hold what no text can say.
        let text = parsed.text(false);
        super::check_depth(&text)?;
        Self::compile(&text, dependencies).context("the descriptor has no form as text")
    }

    fn compile(text: &str, dependencies: &[Dependency]) -> anyhow::Result<Self> {
        let mut files = BTreeMap::new();
        for Dependency { name, text } in dependencies {
            let file = read_file(name, text).with_context(|| format!("in the reference {name}"))?;
            files.insert(name.clone(), file);
        }
        files.insert(FILE_NAME.to_owned(), read_file(FILE_NAME, text)?);
        let mut compiler = Compiler::with_file_resolver(Files(files));
        compiler.open_file(FILE_NAME).map_err(explain)?;
        let file = compiler.descriptor_pool().get_file_by_name(FILE_NAME);
        Ok(Self(file.context("the file is missing")?))
    }

    pub(super) fn text(&self, normalize: bool) -> String {
        print::file(&self.0, normalize)
    }

    pub(super) fn serialized(&self) -> String {
        let descriptor = self.0.encode_to_vec();
        let without_positions = edit_descriptor(&descriptor, |file| {
            file.clear_field_by_name("source_code_info");
        });
        BASE64_STANDARD.encode(without_positions.unwrap_or(descriptor))
    }
}

/// No text of a schema is Base64, since every statement has a space or a semicolon.
fn is_base64(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"+/=".contains(&it))
}

fn read_file(name: &str, text: &str) -> anyhow::Result<File> {
    if !is_base64(text) {
        return File::from_source(name, text).map_err(explain);
    }
    let descriptor = BASE64_STANDARD.decode(text).context("it is neither a file nor Base64")?;
    let renamed = edit_descriptor(&descriptor, |file| {
        file.set_field_by_name("name", Value::String(name.to_owned()));
    });
    Ok(File::decode_file_descriptor_proto(&renamed?[..])?)
}

/// Unlike a `FileDescriptorProto`, a dynamic message keeps custom options.
fn edit_descriptor(
    bytes: &[u8],
    edit: impl FnOnce(&mut DynamicMessage),
) -> anyhow::Result<Vec<u8>> {
    let mut file = DynamicMessage::decode(FileDescriptorProto::default().descriptor(), bytes)?;
    edit(&mut file);
    Ok(file.encode_to_vec())
}

/// The `Debug` form of the error is the one that has its line and column.
fn explain(error: protox::Error) -> anyhow::Error {
    let text = format!("{error:?}");
    match text.strip_prefix(FILE_NAME).and_then(|rest| rest.strip_prefix(':')) {
        Some(rest) if rest.starts_with(' ') => anyhow!("{}", rest.trim_start()),
        Some(rest) => anyhow!("line {rest}"),
        None => anyhow!(text),
    }
}
