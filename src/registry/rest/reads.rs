//! The requests that list subjects, and that read schemas by id or by version.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Context, Decision, Request, Result, refuse, reply, unknown_path};
use crate::cluster::metadata::Operation::{Describe, Read};
use crate::protocol::registry::RestReply;
use crate::registry::catalog::{Version, context_of, qualified};
use crate::registry::error::{ErrorCode, Refusal};
use crate::registry::parsed::Closure;
use crate::registry::record::{Definition, VersionRecord};
use crate::schema::{Format, SchemaId};

/// A list of schemas beyond this size must be asked for in pages.
const MAX_LISTED_BYTES: usize = 32 << 20;

#[derive(Serialize)]
struct SchemaById {
    guid: String,
    #[serde(flatten)]
    definition: Arc<Definition>,
}

impl Context {
    pub(super) fn list_contexts(&self, request: &Request) -> Result<Decision> {
        let versions =
            self.catalog.versions_under(":.").filter(|it| self.allows(Describe, &it.subject));
        let named = versions.map(|version| context_of(&version.subject).trim_matches(':'));
        let contexts = BTreeSet::from_iter(named.filter(|it| !it.is_empty()).chain(["."]));
        reply(request.page(contexts.into_iter())?)
    }

    pub(super) fn list_subjects(&self, request: &Request) -> Result<Decision> {
        let mut subjects = Vec::from_iter(self.listed(request).map(|version| &*version.subject));
        subjects.dedup();
        subjects.retain(|subject| self.allows(Describe, subject));
        if request.flag("deletedOnly") {
            subjects.retain(|it| self.catalog.versions_of(it).all(|version| version.is_deleted));
        }
        reply(request.page(subjects.into_iter())?)
    }

    pub(super) fn list_schemas(&self, request: &Request) -> Result<Decision> {
        let mut versions =
            Vec::from_iter(self.listed(request).filter(|it| self.allows(Read, &it.subject)));
        if request.flag("latestOnly") {
            let of_subjects = versions.chunk_by(|one, next| one.subject == next.subject);
            versions = of_subjects.filter_map(|versions| versions.last().copied()).collect();
        }
        let versions = request.page(versions.into_iter())?;
        if versions.iter().map(|it| it.definition.bytes()).sum::<usize>() > MAX_LISTED_BYTES {
            let message = "the schemas exceed 32 MiB; ask for fewer with offset and limit";
            return refuse(ErrorCode::TooLarge, message);
        }
        reply(Vec::from_iter(versions.into_iter().map(|version| version.to_record())))
    }

    /// The versions that the parameters `subjectPrefix` and `deleted` select.
    fn listed<'a>(&'a self, request: &'a Request) -> impl Iterator<Item = &'a Arc<Version>> {
        let prefix = request.text("subjectPrefix").unwrap_or(":*:");
        // `:*:` stands for every context, and no context at all for the default one.
        let (context, name) = match prefix.strip_prefix(":*:") {
            Some(name) => (None, name),
            None => {
                let (context, name) = prefix.split_at(context_of(prefix).len());
                (Some(if context == ":.:" { "" } else { context }), name)
            }
        };
        let with_deleted = request.flag("deleted") || request.flag("deletedOnly");
        self.catalog.versions_under(context.unwrap_or_default()).filter(move |version| {
            let (own_context, own_name) =
                version.subject.split_at(context_of(&version.subject).len());
            context.is_none_or(|context| context == own_context)
                && own_name.starts_with(name)
                && (with_deleted || !version.is_deleted)
        })
    }

    /// `path` is what follows the id. A soft-deleted schema is still served, since records have it.
    pub(super) fn read_by_id(
        &self,
        request: &Request,
        id: Option<SchemaId>,
        path: &[&str],
    ) -> Result<Decision> {
        let missing = || Refusal::new(ErrorCode::SchemaNotFound, "Schema not found");
        let id = id.ok_or_else(missing)?;
        let subject = qualified("", request.text("subject").unwrap_or_default());
        let is_in_context = |version: &&Arc<Version>| {
            matches!(id, SchemaId::Guid(_)) || context_of(&version.subject) == context_of(&subject)
        };
        let uses = || self.catalog.with_id(id).filter(is_in_context);
        let mut readable = uses().filter(|version| self.allows(Read, &version.subject)).peekable();
        let Some(&version) = readable.peek() else {
            // The caller must not learn which subject has the schema.
            let _audited = self.authorize(Read, &*uses().next().ok_or_else(missing)?.subject);
            return refuse(
                ErrorCode::Forbidden,
                "no ACL allows Read on a subject with this schema",
            );
        };
        let listed = readable.filter(|version| !version.is_deleted || request.flag("deleted"));
        match path {
            [] => {
                let definition = self.formatted(request, version)?;
                reply(SchemaById { guid: version.guid.to_string(), definition })
            }
            ["schema"] => self.bare_schema(request, version),
            ["subjects"] => {
                reply(request.page(BTreeSet::from_iter(listed.map(|it| &it.subject)).into_iter())?)
            }
            ["versions"] => {
                let shown = listed.map(|it| json!({ "subject": it.subject, "version": it.number }));
                reply(request.page(shown)?)
            }
            ["dependencies"] => self.dependencies(version),
            _ => unknown_path(),
        }
    }

    /// klamm's own: all that is needed to parse a schema, in one reply.
    fn dependencies(&self, version: &Version) -> Result<Decision> {
        let closure = Closure::of(&self.catalog, &version.subject, &version.definition);
        let closure = closure.map_err(Refusal::invalid_schema)?;
        for (_, referenced) in &closure.versions {
            self.authorize(Read, &*referenced.subject)?;
        }
        reply(closure.dependencies())
    }

    pub(super) fn list_versions(&self, request: &Request, subject: &str) -> Result<Decision> {
        self.authorize(Describe, subject)?;
        let only_deleted = request.flag("deletedOnly");
        let versions = self.versions(subject, only_deleted || request.flag("deleted"))?;
        let shown = versions.into_iter().filter(|version| version.is_deleted || !only_deleted);
        reply(request.page(shown.map(|version| version.number))?)
    }

    /// `path` is what follows the version.
    pub(super) fn read_version(
        &self,
        request: &Request,
        subject: &str,
        version: &str,
        path: &[&str],
    ) -> Result<Decision> {
        self.authorize(Read, subject)?;
        let version = self.version(subject, version, request.flag("deleted"))?;
        match path {
            [] => self.show_version(request, version),
            ["schema"] => self.bare_schema(request, version),
            ["referencedby"] => {
                let ids =
                    BTreeSet::from_iter(self.catalog.referrers(version.key()).map(|it| it.id));
                reply(request.page(ids.into_iter())?)
            }
            _ => unknown_path(),
        }
    }

    /// The latest version whose metadata has each `key` with its `value`.
    pub(super) fn find_by_metadata(&self, request: &Request, subject: &str) -> Result<Decision> {
        self.authorize(Read, subject)?;
        let matches = |version: &&&Arc<Version>| {
            let metadata = version.definition.metadata.clone().map(Value::from).unwrap_or_default();
            let mut wanted = request.all("key").zip(request.all("value"));
            wanted.all(|(key, value)| metadata["properties"][key] == value)
        };
        match self.versions(subject, request.flag("deleted"))?.iter().rfind(matches) {
            Some(version) => self.show_version(request, version),
            None => refuse(ErrorCode::SchemaNotFound, "Schema not found"),
        }
    }

    pub(super) fn show_version(&self, request: &Request, version: &Version) -> Result<Decision> {
        reply(VersionRecord {
            definition: self.formatted(request, version)?,
            ..version.to_record()
        })
    }

    fn bare_schema(&self, request: &Request, version: &Version) -> Result<Decision> {
        let body = self.formatted(request, version)?.schema.clone().into();
        Ok(Decision { reply: RestReply { status: 200, body }, change: None })
    }

    /// The schema as the parameter `format` asks for it. A format of another language is ignored.
    fn formatted(&self, request: &Request, version: &Version) -> Result<Arc<Definition>> {
        let definition = &version.definition;
        match (request.text("format"), definition.format) {
            (Some("serialized"), Format::Protobuf) => {
                let parsed = self.parser.parse(&self.catalog, version);
                let schema =
                    parsed.map_err(Refusal::invalid_schema)?.serialized().unwrap_or_default();
                Ok(Arc::new(Definition { schema, ..Definition::clone(definition) }))
            }
            (Some("resolved"), Format::Avro) if !definition.references.is_empty() => refuse(
                ErrorCode::NotPermitted,
                "format=resolved is not supported; follow the references",
            ),
            _ => Ok(definition.clone()),
        }
    }
}
