//! The registry's state: every version of every subject, and their settings. Cloning it is cheap.
//!
//! A subject named `:.NAME:SUBJECT` lies in a *context*, which has ids of its own. Here a context goes
//! by that prefix, and the default one by the empty string.

use std::sync::{Arc, OnceLock};

use imbl::{OrdMap, OrdSet};
use uuid::Uuid;

use super::record::{Definition, Level, Mode, Record, SubjectConfig, VersionRecord};
use crate::schema::SchemaId;

/// A subject, and the number of one of its versions.
pub(super) type VersionKey = (Arc<str>, i32);

pub(super) struct Version {
    pub(super) subject: Arc<str>,
    pub(super) number: i32,
    pub(super) id: i32,
    pub(super) guid: Uuid,
    pub(super) definition: Arc<Definition>,
    pub(super) is_deleted: bool,
    /// Digests of the schema's text in klamm's layout, and of its normalized text. Another registry
    /// may have stored it in another layout. Empty if the schema does not parse.
    pub(super) digests: OnceLock<Option<[Uuid; 2]>>,
}

#[derive(Clone, Default)]
pub(super) struct Catalog {
    versions: OrdMap<VersionKey, Arc<Version>>,
    by_id: OrdMap<(SchemaId, VersionKey), Arc<Version>>,
    /// Each version that is referred to, with each version that does so and is not deleted.
    references: OrdSet<(VersionKey, VersionKey)>,
    /// The key of the default is `None`.
    pub(super) configs: OrdMap<Option<String>, SubjectConfig>,
    pub(super) modes: OrdMap<Option<String>, Mode>,
    /// The highest id that each context has ever had.
    last_ids: OrdMap<String, i32>,
    bytes: usize,
}

pub(super) fn context_of(subject: &str) -> &str {
    let end = subject.strip_prefix(":.").and_then(|rest| rest.find(':'));
    end.map_or("", |end| &subject[..end + ":.:".len()])
}

/// The subject that a reference means, if a schema in `context` has it.
pub(super) fn qualified(context: &str, subject: &str) -> String {
    match context_of(subject) {
        "" => format!("{context}{subject}"),
        _ => subject.strip_prefix(":.:").unwrap_or(subject).to_owned(),
    }
}

impl Version {
    pub(super) fn key(&self) -> VersionKey {
        (self.subject.clone(), self.number)
    }

    pub(super) fn to_record(&self) -> VersionRecord {
        VersionRecord {
            subject: self.subject.to_string(),
            version: self.number,
            id: self.id,
            guid: Some(self.guid.to_string()),
            definition: self.definition.clone(),
            deleted: self.is_deleted,
        }
    }

    fn ids(&self) -> [SchemaId; 2] {
        [SchemaId::Number(self.id), SchemaId::Guid(self.guid)]
    }

    /// Its entries in `Catalog::references`.
    fn references(&self) -> impl Iterator<Item = (VersionKey, VersionKey)> {
        let references = self.definition.references.iter().filter(|_| !self.is_deleted);
        let context = context_of(&self.subject);
        references.map(move |it| ((qualified(context, &it.subject).into(), it.version), self.key()))
    }

    fn bytes(&self) -> usize {
        self.subject.len() + self.definition.bytes()
    }
}

impl Catalog {
    pub(super) fn apply(&mut self, record: Record) {
        match record {
            Record::Version(record) => self.insert(*record),
            Record::RemoveVersion { subject, version } => self.remove(&(subject.into(), version)),
            Record::DeleteSubject { subject, up_to } => {
                let deleted = self.versions_of(&subject).filter(|it| Some(it.number) <= up_to);
                for version in Vec::from_iter(deleted.cloned()) {
                    self.insert(VersionRecord { deleted: true, ..version.to_record() });
                }
            }
            Record::Config { subject, config } => {
                self.configs = self.configs.alter(|_| config, subject);
            }
            Record::Mode { subject, mode } => self.modes = self.modes.alter(|_| mode, subject),
            Record::LastId { context, id } => self.note_id(&context, id),
        }
    }

    fn insert(&mut self, record: VersionRecord) {
        let VersionRecord { subject, version: number, id, guid, definition, deleted } = record;
        let guid = guid.and_then(|it| it.parse().ok()).unwrap_or_else(|| definition.digest());
        // Versions with the same id share one copy of the schema.
        let same = self.with_id(SchemaId::Number(id)).next().map(|it| &it.definition);
        let definition = same.filter(|&same| *same == definition).cloned().unwrap_or(definition);
        self.note_id(context_of(&subject), id);
        let version = Arc::new(Version {
            subject: subject.into(),
            number,
            id,
            guid,
            definition,
            is_deleted: deleted,
            digests: OnceLock::new(),
        });
        self.remove(&version.key());
        self.bytes += version.bytes();
        self.by_id.extend(version.ids().map(|id| ((id, version.key()), version.clone())));
        self.references.extend(version.references());
        self.versions.insert(version.key(), version);
    }

    fn remove(&mut self, key: &VersionKey) {
        let Some(version) = self.versions.remove(key) else { return };
        self.bytes -= version.bytes();
        for id in version.ids() {
            self.by_id.remove(&(id, version.key()));
        }
        for reference in version.references() {
            self.references.remove(&reference);
        }
    }

    fn note_id(&mut self, context: &str, id: i32) {
        if id > self.last_id(context) {
            self.last_ids.insert(context.to_owned(), id);
        }
    }

    pub(super) fn last_id(&self, context: &str) -> i32 {
        self.last_ids.get(context).copied().unwrap_or(0)
    }

    pub(super) fn version_count(&self) -> usize {
        self.versions.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// This and the methods below also return soft-deleted versions.
    pub(super) fn version(&self, subject: &str, number: i32) -> Option<&Arc<Version>> {
        self.versions.get(&(subject.into(), number))
    }

    /// Oldest first.
    pub(super) fn versions_of<'a>(
        &'a self,
        subject: &str,
    ) -> impl DoubleEndedIterator<Item = &'a Arc<Version>> + use<'a> {
        let subject = Arc::<str>::from(subject);
        self.versions.range((subject.clone(), i32::MIN)..=(subject, i32::MAX)).map(|(_, it)| it)
    }

    /// The versions of all subjects that begin with `prefix`, in order.
    pub(super) fn versions_under<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Version>> {
        let from_there = self.versions.range((prefix.into(), i32::MIN)..).map(|(_, it)| it);
        from_there.take_while(move |version| version.subject.starts_with(prefix))
    }

    /// The versions that have this id, in any context.
    pub(super) fn with_id(&self, id: SchemaId) -> impl Iterator<Item = &Arc<Version>> {
        self.with_id_from(id, "")
    }

    /// The versions of `subject` that have this id.
    pub(super) fn with_id_in<'a>(
        &'a self,
        id: SchemaId,
        subject: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Version>> {
        self.with_id_from(id, subject).take_while(move |version| *version.subject == *subject)
    }

    fn with_id_from<'a>(
        &'a self,
        id: SchemaId,
        subject: &str,
    ) -> impl Iterator<Item = &'a Arc<Version>> + use<'a> {
        let from_there = self.by_id.range((id, (subject.into(), i32::MIN))..);
        from_there.take_while(move |((own, _), _)| *own == id).map(|(_, version)| version)
    }

    /// The versions that refer to `key`, and are not deleted.
    pub(super) fn referrers(&self, key: VersionKey) -> impl Iterator<Item = &Arc<Version>> {
        let from_there = self.references.range((key.clone(), (Arc::from(""), i32::MIN))..);
        let of_key = from_there.take_while(move |(referred, _)| *referred == key);
        of_key.filter_map(|(_, referrer)| self.versions.get(referrer))
    }

    /// The settings in force for `subject`, or for those that have none of their own.
    pub(super) fn effective_config(&self, subject: Option<&str>) -> SubjectConfig {
        let configs = Vec::from_iter(scopes(subject).filter_map(|it| self.configs.get(&it)));
        let level = configs.iter().find_map(|config| config.compatibility_level);
        let normalize = configs.iter().find_map(|config| config.normalize);
        SubjectConfig { compatibility_level: Some(level.unwrap_or(Level::Backward)), normalize }
    }

    pub(super) fn effective_mode(&self, subject: Option<&str>) -> Mode {
        if subject.is_some() && self.modes.get(&None) == Some(&Mode::ReadOnlyOverride) {
            return Mode::ReadOnlyOverride;
        }
        scopes(subject).find_map(|scope| self.modes.get(&scope).copied()).unwrap_or_default()
    }
}

/// Where a subject's settings are looked for: at itself, at its context, and at the default.
fn scopes(subject: Option<&str>) -> impl Iterator<Item = Option<String>> {
    [subject, subject.map(context_of), None].into_iter().map(|scope| scope.map(str::to_owned))
}
