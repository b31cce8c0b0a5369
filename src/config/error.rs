//! The error of a check on settings.
//!
//! A check often spans several settings, and cannot tell which of them the user wrote. So its
//! message keeps the names of settings apart from the text around them. [`SettingError::locate`]
//! then says where the first of them was given: `bad setting listeners (server.properties line 2)`.

use std::collections::BTreeMap;
use std::fmt;

use super::key::Key;
use super::sources::Origin;

/// Builds a [`SettingError`] from pieces of text, keys and [`SettingName`]s.
macro_rules! setting_error {
    ($($part:expr),+ $(,)?) => {
        $crate::config::error::SettingError::default()$(.and($part))+
    };
}
pub(super) use setting_error;

#[derive(Debug, Default, thiserror::Error)]
pub(super) struct SettingError(Vec<Part>);

#[derive(Debug)]
pub(super) enum Part {
    Text(String),
    Setting(String),
}

/// The name of a setting that has no key: one with a listener's prefix, or one that klamm lacks.
pub(super) struct SettingName(pub(super) String);

impl SettingError {
    /// `bad setting NAME: WHY`.
    pub(super) fn bad(setting: impl Into<Part>, why: impl Into<Part>) -> Self {
        setting_error!("bad setting ", setting, ": ", why)
    }

    /// Appends to the message.
    pub(super) fn and(mut self, part: impl Into<Part>) -> Self {
        self.0.push(part.into());
        self
    }

    /// Puts `text` in front of the message.
    pub(super) fn after(mut self, text: String) -> Self {
        self.0.insert(0, Part::Text(text));
        self
    }

    /// Adds the origin of the first setting in the message that the user gave.
    pub(super) fn locate(mut self, origins: &BTreeMap<String, Origin>) -> Self {
        for (index, part) in self.0.iter().enumerate() {
            if let Part::Setting(name) = part
                && let Some(origin) = origins.get(name)
            {
                self.0.insert(index + 1, Part::Text(format!(" ({origin})")));
                break;
            }
        }
        self
    }
}

impl fmt::Display for SettingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Part::Text(text) | Part::Setting(text) in &self.0 {
            f.write_str(text)?;
        }
        Ok(())
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl<T> From<Key<T>> for Part {
    fn from(key: Key<T>) -> Self {
        Self::Setting(key.name().to_owned())
    }
}

impl From<SettingName> for Part {
    fn from(SettingName(name): SettingName) -> Self {
        Self::Setting(name)
    }
}
