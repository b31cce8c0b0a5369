//! Parses a schema together with all that it refers to.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, ensure};
use md5::{Digest, Md5};
use uuid::Uuid;

use super::catalog::{Catalog, Version, VersionKey, context_of, qualified};
use super::record::Definition;
use crate::schema::{Dependency, ParsedCache, Schema};

/// These count the references of references too.
pub(super) const MAX_REFERENCES: usize = 200;
const MAX_REFERENCED_BYTES: usize = 8 << 20;

/// The key is the GUIDs of a schema and of all that it refers to.
#[derive(Default)]
pub(super) struct Parser(ParsedCache<Vec<Uuid>, Arc<Schema>>);

/// The versions that a schema needs, each under the name by which it does, and after those that it
/// needs itself.
#[derive(Default)]
pub(super) struct Closure<'a> {
    pub(super) versions: Vec<(&'a str, &'a Version)>,
    seen: BTreeSet<(&'a str, VersionKey)>,
    bytes: usize,
}

impl<'a> Closure<'a> {
    /// `subject` decides in which context the references are looked for.
    pub(super) fn of(
        catalog: &'a Catalog,
        subject: &str,
        definition: &'a Definition,
    ) -> anyhow::Result<Self> {
        let mut closure = Self::default();
        closure.add_references(catalog, subject, definition)?;
        Ok(closure)
    }

    fn add_references(
        &mut self,
        catalog: &'a Catalog,
        subject: &str,
        definition: &'a Definition,
    ) -> anyhow::Result<()> {
        for reference in &definition.references {
            let (name, number) = (&*reference.name, reference.version);
            let subject = qualified(context_of(subject), &reference.subject);
            let version = catalog.version(&subject, number).with_context(|| {
                format!(
                    "the reference {name} is to version {number} of {subject}, which is missing"
                )
            })?;
            if !self.seen.insert((name, version.key())) {
                continue;
            }
            let format = version.definition.format;
            ensure!(format == definition.format, "the reference {name} is to a schema in {format}");
            self.bytes += version.definition.schema.len();
            ensure!(
                self.seen.len() <= MAX_REFERENCES,
                "it needs over {MAX_REFERENCES} other schemas"
            );
            ensure!(self.bytes <= MAX_REFERENCED_BYTES, "the schemas that it needs exceed 8 MiB");
            self.add_references(catalog, &subject, &version.definition)?;
            self.versions.push((name, version));
        }
        Ok(())
    }

    pub(super) fn dependencies(&self) -> Vec<Dependency> {
        let dependency = |(name, version): &(&str, &Version)| Dependency {
            name: name.to_string(),
            text: version.definition.schema.clone(),
        };
        self.versions.iter().map(dependency).collect()
    }
}

impl Parser {
    pub(super) fn parse(
        &self,
        catalog: &Catalog,
        version: &Version,
    ) -> anyhow::Result<Arc<Schema>> {
        let Definition { format, schema: text, .. } = &*version.definition;
        let closure = Closure::of(catalog, &version.subject, &version.definition)?;
        let referenced = closure.versions.iter().map(|(_, referenced)| referenced.guid);
        let key = Vec::from_iter([version.guid].into_iter().chain(referenced));
        // `"string"` is one text with one GUID, whichever format it is said to have.
        if let Some(schema) = self.0.get(&key).filter(|schema| schema.format() == *format) {
            return Ok(schema);
        }
        let schema = Arc::new(Schema::parse(*format, text, &closure.dependencies())?);
        self.0.insert(key, schema.clone(), text.len() + closure.bytes);
        Ok(schema)
    }

    /// Whether `version` is the schema whose text in klamm's layout has `digest`.
    pub(super) fn has_digest(
        &self,
        catalog: &Catalog,
        version: &Version,
        digest: Uuid,
        normalize: bool,
    ) -> bool {
        let digests = version.digests.get_or_init(|| {
            let schema = self.parse(catalog, version).ok()?;
            Some([false, true].map(|normalize| digest_of(&schema.text(normalize))))
        });
        digests.is_some_and(|digests| digests[usize::from(normalize)] == digest)
    }
}

pub(super) fn digest_of(text: &str) -> Uuid {
    Uuid::from_bytes(Md5::digest(text).into())
}
