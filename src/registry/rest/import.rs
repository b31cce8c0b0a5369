//! Takes over versions from another registry, with their ids.
//!
//! `POST /import` is klamm's own, and `klamm schema import` uses it. It takes a list of versions as
//! the API shows them. It needs no mode, so an import that is cut short leaves none behind. It does
//! not parse the schemas, so every id that records may have goes on being served.

use serde_json::json;

use super::{Context, Decision, Request, Result, change, checked_subject, refuse};
use crate::cluster::metadata::Operation::AlterConfigs;
use crate::registry::catalog::{Catalog, context_of};
use crate::registry::error::ErrorCode;
use crate::registry::record::{Record, VersionRecord};
use crate::schema::SchemaId;

impl Context {
    pub(super) fn import(&self, request: &Request) -> Result<Decision> {
        self.authorize(AlterConfigs, None)?;
        let mut catalog = Catalog::clone(&self.catalog);
        let mut records = Vec::new();
        for mut version in request.body::<Vec<VersionRecord>>(ErrorCode::InvalidSchema)? {
            version.subject = checked_subject(&version.subject)?;
            self.check_size(&version.definition)?;
            let known = catalog.version(&version.subject, version.version);
            if known.is_some_and(|it| {
                (it.id, &it.definition, it.is_deleted)
                    == (version.id, &version.definition, version.deleted)
            }) {
                continue;
            }
            self.check_room_for(&catalog, &version)?;
            catalog.apply(Record::Version(Box::new(version.clone())));
            records.push(Record::Version(Box::new(version)));
        }
        let count = records.len();
        change(records, format!("import {count} versions"), json!({ "imported": count }))
    }

    /// Fails if `new` would give its id or its version a second meaning, or exceed a limit.
    pub(super) fn check_room_for(&self, catalog: &Catalog, new: &VersionRecord) -> Result<()> {
        let VersionRecord { subject, version, id, definition, .. } = new;
        let mut with_id = catalog.with_id(SchemaId::Number(*id));
        let rival = with_id.find(|it| context_of(&it.subject) == context_of(subject));
        let problem = if *id < 1 || *version < 1 {
            format!("version {version} of {subject} has the id {id}, and both must be positive")
        } else if rival.is_some_and(|it| it.definition != *definition) {
            format!("the id {id}, of version {version} of {subject}, is another schema's here")
        } else if catalog.version(subject, *version).is_some_and(|it| it.id != *id) {
            format!("version {version} of {subject} is another schema here")
        } else if catalog.version_count() >= self.limits.versions {
            "the registry has reached schema.registry.max.versions; delete some permanently"
                .to_owned()
        } else if catalog.bytes() + subject.len() + definition.bytes() > self.limits.total_bytes {
            "the registry has reached schema.registry.max.bytes; delete some versions permanently"
                .to_owned()
        } else {
            return Ok(());
        };
        refuse(ErrorCode::NotPermitted, problem)
    }
}
