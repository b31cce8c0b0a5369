//! Deletes versions and subjects. A soft deletion hides them, and goes on serving their ids. Only
//! what is soft-deleted can be deleted permanently.

use std::sync::Arc;

use super::{Context, Decision, Request, Result, change, refuse};
use crate::cluster::metadata::Operation::Delete;
use crate::registry::catalog::{Version, context_of};
use crate::registry::error::ErrorCode;
use crate::registry::record::{Record, VersionRecord};

impl Context {
    pub(super) fn delete_subject(&self, request: &Request, subject: &str) -> Result<Decision> {
        self.authorize(Delete, subject)?;
        self.check_writable(Some(subject))?;
        let versions = self.versions(subject, true)?;
        let live = Vec::from_iter(versions.iter().copied().filter(|version| !version.is_deleted));
        let numbers =
            |versions: &[&Arc<Version>]| Vec::from_iter(versions.iter().map(|it| it.number));
        match (request.flag("permanent"), live.is_empty()) {
            (true, true) => {
                let mut records = self.removals(subject, &numbers(&versions));
                records.push(Record::DeleteSubject { subject: subject.into(), up_to: None });
                change(records, format!("delete subject {subject} permanently"), numbers(&versions))
            }
            (false, false) => {
                self.check_unreferenced(&live)?;
                let up_to = versions.last().map(|version| version.number);
                let mut records = vec![Record::DeleteSubject { subject: subject.into(), up_to }];
                records.extend(self.settings_removals(subject));
                change(records, format!("delete subject {subject}"), numbers(&live))
            }
            (true, false) => refuse(
                ErrorCode::SubjectNotSoftDeleted,
                format_args!(
                    "Subject '{subject}' must be soft-deleted before it is deleted permanently."
                ),
            ),
            (false, true) => refuse(
                ErrorCode::SubjectSoftDeleted,
                format_args!(
                    "Subject '{subject}' is soft-deleted. Set permanent=true to delete it for good."
                ),
            ),
        }
    }

    pub(super) fn delete_version(
        &self,
        request: &Request,
        subject: &str,
        name: &str,
    ) -> Result<Decision> {
        self.authorize(Delete, subject)?;
        self.check_writable(Some(subject))?;
        let is_permanent = request.flag("permanent");
        let version = self.version(subject, name, is_permanent || !super::is_latest(name))?;
        let number = version.number;
        let described = format!("version {number} of subject {subject}");
        match (is_permanent, version.is_deleted) {
            (true, true) => change(
                self.removals(subject, &[number]),
                format!("delete {described} permanently"),
                number,
            ),
            (false, false) => {
                self.check_unreferenced(&[version])?;
                let deleted = VersionRecord { deleted: true, ..version.to_record() };
                let mut records = vec![Record::Version(Box::new(deleted))];
                if self.versions(subject, false)?.len() == 1 {
                    records.extend(self.settings_removals(subject));
                }
                change(records, format!("delete {described}"), number)
            }
            (true, false) => refuse(
                ErrorCode::VersionNotSoftDeleted,
                format_args!(
                    "The {described} must be soft-deleted before it is deleted permanently."
                ),
            ),
            (false, true) => refuse(
                ErrorCode::VersionSoftDeleted,
                format_args!(
                    "The {described} is soft-deleted. Set permanent=true to delete it for good."
                ),
            ),
        }
    }

    /// Versions that are deleted together may refer to each other.
    fn check_unreferenced(&self, versions: &[&Arc<Version>]) -> Result<()> {
        let goes_too =
            |other: &Version| versions.binary_search_by_key(&other.key(), |it| it.key()).is_ok();
        for version in versions {
            if let Some(referrer) = self.catalog.referrers(version.key()).find(|it| !goes_too(it)) {
                let (number, id) = (version.number, referrer.id);
                let message = format_args!("The schema with id {id} refers to version {number}.");
                return refuse(ErrorCode::StillReferenced, message);
            }
        }
        Ok(())
    }

    fn removals(&self, subject: &str, numbers: &[i32]) -> Vec<Record> {
        let context = context_of(subject);
        let last_id = Record::LastId { context: context.into(), id: self.catalog.last_id(context) };
        let removal = |&version: &i32| Record::RemoveVersion { subject: subject.into(), version };
        [last_id].into_iter().chain(numbers.iter().map(removal)).collect()
    }

    /// A subject that loses its last version loses its own settings too.
    fn settings_removals(&self, subject: &str) -> impl Iterator<Item = Record> {
        let key = Some(subject.to_owned());
        let config = self
            .catalog
            .configs
            .get(&key)
            .map(|_| Record::Config { subject: key.clone(), config: None });
        let mode =
            self.catalog.modes.get(&key).map(|_| Record::Mode { subject: key.clone(), mode: None });
        config.into_iter().chain(mode)
    }
}
