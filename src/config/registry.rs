//! The settings of the schema registry: the broker's, and a topic's for validation.

use super::error::SettingError;
use super::table::*;
use super::values::Values;
use crate::base::types::Address;

#[derive(Debug)]
pub(crate) struct RegistryConfig {
    /// Whether the REST API is served. Validation reads the registry's topic in any case.
    pub(crate) is_enabled: bool,
    /// `schema.registry.listener`
    pub(crate) listener: Option<Address>,
    pub(crate) limits: RegistryLimits,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RegistryLimits {
    pub(crate) schema_bytes: usize,
    pub(crate) versions: usize,
    pub(crate) total_bytes: usize,
}

/// What a topic asks of its records' schemas.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SchemaRules {
    /// `None` for a part that is not validated.
    pub(crate) key: Option<SubjectStrategy>,
    pub(crate) value: Option<SubjectStrategy>,
    /// `schema.validation.mode=record`
    pub(crate) decodes: bool,
}

/// What a subject is named after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SubjectStrategy {
    Topic,
    Record,
    TopicAndRecord,
}

impl SubjectStrategy {
    pub(super) fn of_class(class: &str) -> Self {
        match class.rsplit('.').next() {
            Some("RecordNameStrategy") => Self::Record,
            Some("TopicRecordNameStrategy") => Self::TopicAndRecord,
            _ => Self::Topic,
        }
    }
}

impl RegistryConfig {
    /// A node that is only a controller has no registry, though its file may be the brokers'.
    pub(super) fn new(values: &Values, is_broker: bool) -> Result<Self, SettingError> {
        let bad = |why: String| SettingError::bad(SCHEMA_REGISTRY_LISTENER, why);
        let listener = values.get(SCHEMA_REGISTRY_LISTENER).map(|text| text.parse::<Address>());
        let listener = listener.transpose().map_err(|why| bad(why.to_string()))?;
        let is_enabled = values.get(SCHEMA_REGISTRY_ENABLE);
        if listener.is_some() && !is_enabled {
            return Err(bad(format!("{SCHEMA_REGISTRY_ENABLE} is false")));
        }
        Ok(Self {
            is_enabled: is_enabled && is_broker,
            listener: listener.filter(|_| is_broker),
            limits: RegistryLimits {
                schema_bytes: values.get(SCHEMA_REGISTRY_MAX_SCHEMA_BYTES),
                versions: values.get(SCHEMA_REGISTRY_MAX_VERSIONS),
                total_bytes: values.get(SCHEMA_REGISTRY_MAX_BYTES),
            },
        })
    }
}
