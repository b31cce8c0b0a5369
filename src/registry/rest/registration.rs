//! The requests that bring a schema: to register it, to look it up, or to test its compatibility.

use std::sync::Arc;

use anyhow::anyhow;
use serde::Deserialize;
use serde_json::json;

use super::{Context, Decision, Request, Result, change, is_latest, refuse, reply};
use crate::cluster::metadata::Operation::{Read, Write};
use crate::registry::catalog::{Version, context_of, qualified};
use crate::registry::error::{ErrorCode, Refusal};
use crate::registry::parsed::{Closure, MAX_REFERENCES, digest_of};
use crate::registry::record::{Definition, Level, Mode, Record, VersionRecord};
use crate::schema::{Schema, SchemaId};

/// Stands for the latest version in a reference, and for "any" as a new version's id or number.
const UNSET: i32 = -1;

#[derive(Deserialize)]
struct Body {
    #[serde(flatten)]
    definition: Definition,
    id: Option<i32>,
    version: Option<i32>,
}

/// A schema that a request has brought, and that parses.
struct Candidate {
    /// With its text in klamm's layout.
    definition: Definition,
    schema: Schema,
    is_normalized: bool,
    /// Those that the caller wants it to get.
    id: Option<i32>,
    version: Option<i32>,
}

impl Context {
    pub(super) fn look_up(&self, request: &Request, subject: &str) -> Result<Decision> {
        self.authorize_use(subject)?;
        let versions = self.versions(subject, request.flag("deleted"))?;
        let candidate = self.candidate(request, subject)?;
        match self.find(&candidate, versions.into_iter()) {
            Some(version) => self.show_version(request, version),
            None => refuse(ErrorCode::SchemaNotFound, "Schema not found"),
        }
    }

    pub(super) fn register(&self, request: &Request, subject: &str) -> Result<Decision> {
        self.authorize(Write, subject)?;
        let mut candidate = self.candidate(request, subject)?;
        let live = Vec::from_iter(self.catalog.versions_of(subject).filter(|it| !it.is_deleted));
        let is_as_wanted = |it: &&Arc<Version>| {
            candidate.id.is_none_or(|id| id == it.id)
                && candidate.version.is_none_or(|n| n == it.number)
        };
        if let Some(known) = self.find(&candidate, live.iter().copied().filter(is_as_wanted)) {
            return reply(
                json!({ "id": known.id, "guid": known.guid.to_string(), "version": known.number }),
            );
        }

        self.check_writable(Some(subject))?;
        let last = self.catalog.versions_of(subject).next_back().map_or(0, |it| it.number);
        let next = last.checked_add(1).ok_or_else(|| used_up("versions"))?;
        let (id, version) = if self.catalog.effective_mode(Some(subject)) == Mode::Import {
            let no_id =
                || Refusal::new(ErrorCode::NotPermitted, "In IMPORT mode a schema needs an id");
            (candidate.id.ok_or_else(no_id)?, candidate.version.unwrap_or(next))
        } else {
            self.check_as_next(&candidate, subject, next, &live)?;
            if let Some(previous) = live.last().map(|it| &it.definition) {
                let definition = &mut candidate.definition;
                definition.metadata = definition.metadata.take().or(previous.metadata.clone());
                definition.rule_set = definition.rule_set.take().or(previous.rule_set.clone());
            }
            (self.id_for(&candidate.definition, subject)?, next)
        };

        let guid = Some(candidate.definition.digest().to_string());
        let body = json!({ "id": id, "guid": guid, "version": version });
        let definition = Arc::new(candidate.definition);
        let record = VersionRecord {
            subject: subject.into(),
            version,
            id,
            guid,
            definition,
            deleted: false,
        };
        self.check_room_for(&self.catalog, &record)?;
        let description = format!("register version {version} of subject {subject} with id {id}");
        change(vec![Record::Version(Box::new(record))], description, body)
    }

    /// Without a `version`, the subject's level decides which versions count, as in a registration.
    pub(super) fn test_compatibility(
        &self,
        request: &Request,
        subject: &str,
        version: Option<&str>,
    ) -> Result<Decision> {
        self.authorize_use(subject)?;
        let live = Vec::from_iter(self.catalog.versions_of(subject).filter(|it| !it.is_deleted));
        let earlier = match version {
            // Build tools test a new subject's first schema in this way.
            Some(version) if !(is_latest(version) && live.is_empty()) => {
                vec![self.version(subject, version, false)?]
            }
            _ => live,
        };
        let problems = self.problems(&self.candidate(request, subject)?.schema, subject, &earlier);
        let mut body = json!({ "is_compatible": problems.is_empty() });
        if request.flag("verbose") {
            body["messages"] = problems.into();
        }
        reply(body)
    }

    /// A producer that may register a schema learns as much by that.
    fn authorize_use(&self, subject: &str) -> Result<()> {
        if self.allows(Write, subject) { Ok(()) } else { self.authorize(Read, subject) }
    }

    fn candidate(&self, request: &Request, subject: &str) -> Result<Candidate> {
        let Body { mut definition, id, version } = request.body(ErrorCode::InvalidSchema)?;
        self.check_size(&definition)?;
        for reference in &mut definition.references {
            let referenced = qualified(context_of(subject), &reference.subject);
            self.authorize_use(&referenced)?;
            if reference.version == UNSET
                && let Some(latest) =
                    self.catalog.versions_of(&referenced).rfind(|it| !it.is_deleted)
            {
                reference.version = latest.number;
            }
        }
        let closure = Closure::of(&self.catalog, subject, &definition);
        let schema = closure.and_then(|it| {
            Schema::parse(definition.format, &definition.schema, &it.dependencies())
        });
        let schema = schema.map_err(Refusal::invalid_schema)?;
        let is_normalized = request.flag("normalize")
            || self.catalog.effective_config(Some(subject)).normalize == Some(true);
        definition.schema = schema.text(is_normalized);
        if is_normalized {
            definition.references.sort_by(|one, other| one.name.cmp(&other.name));
        }
        let [id, version] = [id, version].map(|number| number.filter(|&it| it > 0));
        Ok(Candidate { definition, schema, is_normalized, id, version })
    }

    pub(super) fn check_size(&self, definition: &Definition) -> Result<()> {
        let limit = self.limits.schema_bytes;
        let problem = if definition.bytes() > limit {
            anyhow!("it has over {limit} bytes, which is schema.registry.max.schema.bytes")
        } else if definition.references.len() > MAX_REFERENCES {
            anyhow!("it has over {MAX_REFERENCES} references")
        } else {
            return Ok(());
        };
        Err(Refusal::invalid_schema(problem))
    }

    /// The latest of `versions` that is the candidate. A serializer sends no metadata and no rules,
    /// so those count only where they are given.
    fn find<'a>(
        &self,
        candidate: &Candidate,
        versions: impl DoubleEndedIterator<Item = &'a Arc<Version>>,
    ) -> Option<&'a Arc<Version>> {
        let Candidate { definition: wanted, is_normalized, .. } = candidate;
        let digest = digest_of(&wanted.schema);
        versions.rev().find(|version| {
            let own = &version.definition;
            own.format == wanted.format
                && own.references.len() == wanted.references.len()
                && own.references.iter().all(|it| wanted.references.contains(it))
                && (wanted.metadata.is_none() || own.metadata == wanted.metadata)
                && (wanted.rule_set.is_none() || own.rule_set == wanted.rule_set)
                && (own.schema == wanted.schema
                    || self.parser.has_digest(&self.catalog, version, digest, *is_normalized))
        })
    }

    fn check_as_next(
        &self,
        candidate: &Candidate,
        subject: &str,
        next: i32,
        live: &[&Arc<Version>],
    ) -> Result<()> {
        if candidate.id.is_some() {
            let message = format_args!(
                "Subject {subject} is not in IMPORT mode, so the registry chooses the id"
            );
            return refuse(ErrorCode::NotPermitted, message);
        }
        if candidate.version.is_some_and(|version| version != next) {
            return Err(Refusal::invalid_schema(anyhow!("the subject's next version is {next}")));
        }
        for reference in &candidate.definition.references {
            let referenced = qualified(context_of(subject), &reference.subject);
            if self.catalog.version(&referenced, reference.version).is_some_and(|it| it.is_deleted)
            {
                let problem = anyhow!("the reference {} is to a deleted version", reference.name);
                return Err(Refusal::invalid_schema(problem));
            }
        }
        let problems = self.problems(&candidate.schema, subject, live);
        if problems.is_empty() {
            return Ok(());
        }
        let message = format!(
            "Schema being registered is incompatible with an earlier schema for subject \"{subject}\": {}",
            problems.join("; ")
        );
        refuse(ErrorCode::Incompatible, message)
    }

    /// Why `schema` may not follow `earlier` at the subject's level. It stops at the first version
    /// that stands in the way, newest first.
    fn problems(&self, schema: &Schema, subject: &str, earlier: &[&Arc<Version>]) -> Vec<String> {
        use Level::*;
        let level =
            self.catalog.effective_config(Some(subject)).compatibility_level.unwrap_or_default();
        let count = match level {
            None => 0,
            Backward | Forward | Full => 1,
            BackwardTransitive | ForwardTransitive | FullTransitive => earlier.len(),
        };
        let mut problems = Vec::new();
        for version in earlier.iter().rev().take(count) {
            let number = version.number;
            let old = match self.parser.parse(&self.catalog, version) {
                Ok(old) => old,
                Err(error) => return vec![format!("version {number} does not parse: {error:#}")],
            };
            if !matches!(level, Forward | ForwardTransitive) {
                let explain = |it| format!("the new schema cannot read version {number}: {it}");
                problems.extend(schema.problems_reading(&old).into_iter().map(explain));
            }
            if !matches!(level, Backward | BackwardTransitive) {
                let explain = |it| format!("version {number} cannot read the new schema: {it}");
                problems.extend(old.problems_reading(schema).into_iter().map(explain));
            }
            if !problems.is_empty() {
                break;
            }
        }
        problems
    }

    /// The id that the same schema has elsewhere in the subject's context, or else a new one.
    fn id_for(&self, definition: &Definition, subject: &str) -> Result<i32> {
        let context = context_of(subject);
        let mut same = self.catalog.with_id(SchemaId::Guid(definition.digest()));
        match same.find(|it| context_of(&it.subject) == context && *it.definition == *definition) {
            Some(version) => Ok(version.id),
            None => self.catalog.last_id(context).checked_add(1).ok_or_else(|| used_up("ids")),
        }
    }
}

fn used_up(what: &str) -> Refusal {
    Refusal::new(ErrorCode::NotPermitted, format_args!("the {what} are used up"))
}
