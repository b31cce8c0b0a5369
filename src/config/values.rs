//! The broker settings that a node was started with, after each has passed its check.

use std::collections::BTreeMap;
use std::fmt;

use super::key::{Key, SettingType};

#[derive(Clone, Default)]
pub(super) struct Values {
    /// The settings without a listener's prefix, by name.
    pub(super) general: BTreeMap<&'static str, String>,
    /// The settings with a listener's prefix, by `listener` or `listener.mechanism`, and name.
    pub(super) scoped: BTreeMap<(String, &'static str), String>,
}

impl Values {
    /// The value that the user gave, or else the default.
    pub(super) fn get<T: SettingType>(&self, key: Key<T>) -> T {
        let given = self.general.get(key.name()).map(String::as_str);
        key.read(given.or(key.setting().default).unwrap_or_default())
    }

    pub(super) fn is_given<T>(&self, key: Key<T>) -> bool {
        self.general.contains_key(key.name())
    }
}

/// Shows only names, because some values are passwords.
impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.general.keys()).entries(self.scoped.keys()).finish()
    }
}
