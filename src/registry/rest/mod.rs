//! Confluent's REST API as a function: a request and a catalog go in, and a reply comes out, with the
//! records that must be committed before it is sent.

mod deletions;
mod import;
mod reads;
mod registration;
mod request;
mod settings;

use std::sync::Arc;

use serde::Serialize;

use super::catalog::{Catalog, Version, qualified};
use super::error::{ErrorCode, Refusal};
use super::parsed::Parser;
use super::record::{Mode, Record};
use crate::cluster::access::{Access, CLUSTER, Need, Resource};
use crate::cluster::metadata::Operation::{self, *};
use crate::cluster::metadata::ResourceType::{Cluster, Topic};
use crate::cluster::metadata::SUBJECT_PREFIX;
use crate::config::RegistryLimits;
use crate::protocol::registry::RestReply;
use crate::schema::{Format, SchemaId};
pub(super) use request::Request;

/// The name under which the audit log shows these requests.
pub(super) const API: &str = "Registry";
pub(super) const NEEDS: &[Need] = &[
    (Read, Topic),
    (Write, Topic),
    (Delete, Topic),
    (Describe, Topic),
    (DescribeConfigs, Topic),
    (AlterConfigs, Topic),
    (DescribeConfigs, Cluster),
    (AlterConfigs, Cluster),
];
const MAX_SUBJECT_BYTES: usize = 1024;

type Result<T> = std::result::Result<T, Refusal>;

/// What a request is decided against.
pub(super) struct Context {
    pub(super) catalog: Arc<Catalog>,
    pub(super) access: Access,
    pub(super) parser: Arc<Parser>,
    pub(super) limits: RegistryLimits,
}

pub(super) struct Decision {
    pub(super) reply: RestReply,
    pub(super) change: Option<Change>,
}

pub(super) struct Change {
    /// They go into one batch, so they are stored either all or not at all.
    pub(super) records: Vec<Record>,
    /// For the audit log.
    pub(super) description: String,
}

fn reply(body: impl Serialize) -> Result<Decision> {
    let body =
        serde_json::to_vec(&body).map_err(|error| Refusal::new(ErrorCode::Internal, error))?;
    Ok(Decision { reply: RestReply { status: 200, body: body.into() }, change: None })
}

fn change(records: Vec<Record>, description: String, body: impl Serialize) -> Result<Decision> {
    let change = (!records.is_empty()).then_some(Change { records, description });
    Ok(Decision { change, ..reply(body)? })
}

fn refuse<T>(code: ErrorCode, message: impl ToString) -> Result<T> {
    Err(Refusal::new(code, message))
}

impl Context {
    pub(super) fn decide(&self, request: &Request) -> Result<Decision> {
        let path = Vec::from_iter(request.segments.iter().map(String::as_str));
        let method = request.original.method.as_str();
        match (method, &path[..]) {
            ("GET", []) => reply(serde_json::json!({})),
            ("GET", ["contexts"]) => self.list_contexts(request),
            ("GET", ["schemas"]) => self.list_schemas(request),
            ("GET", ["schemas", "types"]) => reply([Format::Json, Format::Protobuf, Format::Avro]),
            ("GET", ["schemas", "ids", id, rest @ ..]) => {
                self.read_by_id(request, id.parse().ok().map(SchemaId::Number), rest)
            }
            ("GET", ["schemas", "guids", guid, rest @ ..]) => {
                self.read_by_id(request, guid.parse().ok().map(SchemaId::Guid), rest)
            }
            ("GET", ["subjects"]) => self.list_subjects(request),
            (_, ["subjects", subject, rest @ ..]) => {
                self.decide_on_subject(request, &checked_subject(subject)?, rest)
            }
            ("POST", ["compatibility", "subjects", subject, "versions", version @ ..])
                if version.len() <= 1 =>
            {
                self.test_compatibility(
                    request,
                    &checked_subject(subject)?,
                    version.first().copied(),
                )
            }
            (_, [kind @ ("config" | "mode"), subject @ ..]) if subject.len() <= 1 => {
                let subject = subject.first().filter(|&&it| it != ":.:");
                let subject = subject.map(|it| checked_subject(it)).transpose()?;
                self.decide_on_settings(request, kind, subject.as_deref())
            }
            ("POST", ["import"]) => self.import(request),
            (_, [] | ["contexts" | "schemas" | "subjects" | "import"]) => wrong_method(),
            _ => unknown_path(),
        }
    }

    fn decide_on_subject(
        &self,
        request: &Request,
        subject: &str,
        path: &[&str],
    ) -> Result<Decision> {
        match (request.original.method.as_str(), path) {
            ("POST", []) => self.look_up(request, subject),
            ("DELETE", []) => self.delete_subject(request, subject),
            ("GET", ["metadata"]) => self.find_by_metadata(request, subject),
            ("GET", ["versions"]) => self.list_versions(request, subject),
            ("POST", ["versions"]) => self.register(request, subject),
            ("GET", ["versions", version, rest @ ..]) => {
                self.read_version(request, subject, version, rest)
            }
            ("DELETE", ["versions", version]) => self.delete_version(request, subject, version),
            (_, [] | ["versions"] | ["versions", _]) => wrong_method(),
            _ => unknown_path(),
        }
    }

    /// Checks without an entry in the audit log, for filtering a list.
    fn allows(&self, operation: Operation, subject: &str) -> bool {
        !self.access.uses_acls()
            || self.access.allows(operation, Resource::topic(&format!("{SUBJECT_PREFIX}{subject}")))
    }

    /// Without a subject, the resource is the cluster.
    fn authorize<'s>(
        &self,
        operation: Operation,
        subject: impl Into<Option<&'s str>>,
    ) -> Result<()> {
        let subject = subject.into();
        let name = subject.map(|subject| format!("{SUBJECT_PREFIX}{subject}"));
        if self.access.check(operation, name.as_deref().map_or(CLUSTER, Resource::topic)).is_ok() {
            return Ok(());
        }
        let resource = subject.map_or("the cluster".to_owned(), |it| format!("the subject {it}"));
        refuse(ErrorCode::Forbidden, format_args!("no ACL allows {operation:?} on {resource}"))
    }

    fn check_writable(&self, subject: Option<&str>) -> Result<()> {
        match self.catalog.effective_mode(subject) {
            Mode::ReadOnly | Mode::ReadOnlyOverride => {
                let what = subject.map_or("The registry".to_owned(), |it| format!("Subject {it}"));
                refuse(ErrorCode::NotPermitted, format_args!("{what} is in read-only mode"))
            }
            Mode::ReadWrite | Mode::Import => Ok(()),
        }
    }

    /// A subject's versions, oldest first. Fails if it has none.
    fn versions(&self, subject: &str, with_deleted: bool) -> Result<Vec<&Arc<Version>>> {
        let versions =
            self.catalog.versions_of(subject).filter(|it| with_deleted || !it.is_deleted);
        let versions = Vec::from_iter(versions);
        if versions.is_empty() {
            return refuse(
                ErrorCode::SubjectNotFound,
                format_args!("Subject '{subject}' not found."),
            );
        }
        Ok(versions)
    }

    /// `name` is a number, or `latest`.
    fn version(&self, subject: &str, name: &str, with_deleted: bool) -> Result<&Arc<Version>> {
        let is_shown = |version: &&Arc<Version>| with_deleted || !version.is_deleted;
        let found = match name.trim().parse::<i32>() {
            Ok(number @ 1..) => self.catalog.version(subject, number).filter(is_shown),
            _ if is_latest(name) => self.catalog.versions_of(subject).rfind(is_shown),
            _ => {
                let message = format_args!(
                    "The version '{name:.100}' is not valid. Use a number from 1 on, or \"latest\"."
                );
                return refuse(ErrorCode::InvalidVersion, message);
            }
        };
        let Some(found) = found else {
            self.versions(subject, with_deleted)?;
            return refuse(ErrorCode::VersionNotFound, format_args!("Version {name} not found."));
        };
        Ok(found)
    }
}

fn is_latest(version: &str) -> bool {
    version == "-1" || version.eq_ignore_ascii_case("latest")
}

fn checked_subject(subject: &str) -> Result<String> {
    let subject = qualified("", subject);
    if subject.is_empty() || subject.len() > MAX_SUBJECT_BYTES || subject.contains(char::is_control)
    {
        let message = format_args!(
            "A subject must have from 1 to {MAX_SUBJECT_BYTES} bytes, and no control characters."
        );
        return refuse(ErrorCode::InvalidSubject, message);
    }
    Ok(subject)
}

/// Serializers try `/associations` first, and need this status to do without it.
fn unknown_path() -> Result<Decision> {
    refuse(ErrorCode::NotFound, "HTTP 404 Not Found")
}

fn wrong_method() -> Result<Decision> {
    refuse(ErrorCode::MethodNotAllowed, "HTTP 405 Method Not Allowed")
}
