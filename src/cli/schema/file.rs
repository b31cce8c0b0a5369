//! A schema in a file, as `klamm schema register` and `check` take it.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;

use crate::admin::Admin;
use crate::registry::{Definition, MAX_REQUEST_BYTES, Reference};
use crate::schema::Format;

const MAX_FILE_BYTES: usize = MAX_REQUEST_BYTES / 2;
/// As a reference's version, this stands for the latest.
const LATEST: i32 = -1;

#[derive(clap::Args)]
pub(super) struct SchemaFile {
    /// The schema, or - for standard input
    file: PathBuf,
    /// [default: by the file's ending, which must be .avsc, .proto or .json]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// A schema that this one needs, under the name that it uses for it
    #[arg(long, value_name = "NAME=SUBJECT[:VERSION]", value_parser = reference)]
    reference: Vec<Reference>,
    /// Sort what has an order that means nothing
    #[arg(long)]
    normalize: bool,
}

impl SchemaFile {
    /// `target` must end where a parameter of its query can follow.
    pub(super) async fn send<T: DeserializeOwned>(
        self,
        admin: &Admin,
        target: String,
    ) -> anyhow::Result<T> {
        let schema = self.read().with_context(|| format!("cannot read {}", self.file.display()))?;
        let format = self.format.map_or_else(|| self.format_by_ending(&schema), Ok)?;
        let definition =
            Definition { format, schema, references: self.reference, ..Definition::default() };
        let target = format!("{target}normalize={}", self.normalize);
        Ok(admin.registry("POST", target, serde_json::to_vec(&definition)?).await?)
    }

    fn read(&self) -> anyhow::Result<String> {
        let input: Box<dyn Read> = match self.file.to_str() {
            Some("-") => Box::new(std::io::stdin()),
            _ => Box::new(std::fs::File::open(&self.file)?),
        };
        let mut bytes = Vec::new();
        input.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= MAX_FILE_BYTES, "it is larger than any schema may be");
        let (text, _, has_bad_bytes) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!has_bad_bytes && !text.contains('\0'), "it is not text; save it as UTF-8");
        ensure!(!text.trim().is_empty(), "it is empty");
        // A Protobuf comment ends only at a line feed, so it would swallow the lines after a lone CR.
        Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
    }

    fn format_by_ending(&self, text: &str) -> anyhow::Result<Format> {
        let ending = self.file.extension().unwrap_or_default().to_ascii_lowercase();
        let is_avro_record = || {
            serde_json::from_str::<serde_json::Value>(text).is_ok_and(|it| it["type"] == "record")
        };
        match ending.to_str() {
            Some("avsc") => Ok(Format::Avro),
            Some("proto") => Ok(Format::Protobuf),
            // Avro schemas are often saved under this ending too.
            Some("json") if is_avro_record() => Ok(Format::Avro),
            Some("json") => Ok(Format::Json),
            _ => anyhow::bail!("the file's name does not show its format; pass --format"),
        }
    }
}

fn reference(text: &str) -> anyhow::Result<Reference> {
    let (name, target) = text.rsplit_once('=').context("expected NAME=SUBJECT[:VERSION]")?;
    let versioned = target.rsplit_once(':').and_then(|(subject, version)| match version {
        "latest" => Some((subject, LATEST)),
        _ => Some((subject, version.parse().ok()?)),
    });
    let (subject, version) = versioned.unwrap_or((target, LATEST));
    Ok(Reference { name: name.into(), subject: subject.into(), version })
}
