//! Typed keys: how code reads a setting.
//!
//! Each row of a settings table defines a constant such as `NODE_ID: Key<i32>`, and
//! `values.get(NODE_ID)` returns an `i32`. A misspelt key does not compile. Neither does a row
//! whose type cannot hold every value that the row accepts.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use super::setting::{Kind, Setting, split_list};
use super::{Overrides, Secret, ThrottledReplicas};

/// Defines a [`Key`] for each row, and a static list of all the rows in their order.
macro_rules! settings {
    (static $table:ident; $($key:ident: $type:ty = $row:expr;)*) => {
        $(pub(in crate::config) const $key: $crate::config::key::Key<$type> = {
            const ROW: $crate::config::setting::Setting = $row;
            $crate::config::key::Key::new(&ROW)
        };)*

        pub(in crate::config) static $table: &[$crate::config::setting::Setting] =
            &[$(*$key.setting()),*];
    };
}
pub(super) use settings;

/// A setting whose value is read as a `T`. It displays as the setting's name.
pub(super) struct Key<T> {
    setting: &'static Setting,
    value_type: PhantomData<fn() -> T>,
}

impl<T: SettingType> Key<T> {
    /// The tables call this in constants, so the assertion fails at compile time.
    pub(super) const fn new(setting: &'static Setting) -> Self {
        assert!(T::RANGE.covers(setting), "the key's type cannot hold every value of its row");
        Self { setting, value_type: PhantomData }
    }

    /// Converts text that has passed this setting's check. It is empty if the setting is unset.
    pub(super) fn read(self, checked: &str) -> T {
        T::parse(checked).expect("a checked value fits the type of its key")
    }

    /// The value in `settings`, or else the default.
    pub(super) fn read_in(self, settings: &Overrides) -> T {
        let own = settings.get(self.name()).map(String::as_str);
        self.read(own.or(self.setting.default).unwrap_or_default())
    }
}

impl<T> Key<T> {
    pub(super) const fn setting(self) -> &'static Setting {
        self.setting
    }

    /// The name in a broker's settings, or the topic's name for a setting that only topics have.
    pub(super) const fn name(self) -> &'static str {
        self.setting.name()
    }

    /// The name in a topic's settings.
    pub(super) const fn topic_name(self) -> &'static str {
        self.setting.topic.expect("topics have this setting")
    }
}

impl<T> Clone for Key<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Key<T> {}

impl<T> fmt::Display for Key<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A Rust type that a setting can be read as.
pub(super) trait SettingType: Sized {
    const RANGE: Range;

    fn parse(text: &str) -> Option<Self>;
}

/// The values that a [`SettingType`] can hold.
#[derive(Clone, Copy)]
pub(super) enum Range {
    Bool,
    Integer {
        min: i64,
        max: i64,
    },
    /// Also holds "unset", and any number below the minimum of the inner type.
    OptionalInteger {
        max: i64,
    },
    Ratio,
    Text,
    List,
    Replicas,
}

impl Range {
    const fn covers(self, setting: &Setting) -> bool {
        let has_default = setting.default.is_some();
        match (self, setting.kind, setting.kind.bounds()) {
            (Self::Integer { min, max }, _, Some((lowest, highest))) => {
                has_default && min <= lowest && highest <= max
            }
            (Self::OptionalInteger { max }, _, Some((_, highest))) => highest <= max,
            (Self::Bool, Kind::Bool, _) | (Self::Ratio, Kind::Ratio, _) => has_default,
            (Self::Text, Kind::Text | Kind::Password | Kind::OneOf(_), _)
            | (Self::List, Kind::List(_) | Kind::Password, _)
            | (Self::Replicas, Kind::Replicas, _) => true,
            _ => false,
        }
    }
}

/// Implements [`SettingType`] for types that `str::parse` can read.
macro_rules! parsed_from_str {
    ($($type:ty: $range:expr,)*) => {
        $(impl SettingType for $type {
            const RANGE: Range = $range;

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        })*
    };
}

parsed_from_str! {
    bool: Range::Bool,
    i16: Range::Integer { min: i16::MIN as i64, max: i16::MAX as i64 },
    i32: Range::Integer { min: i32::MIN as i64, max: i32::MAX as i64 },
    i64: Range::Integer { min: i64::MIN, max: i64::MAX },
    u64: Range::Integer { min: 0, max: i64::MAX },
    // klamm runs only on 64-bit machines.
    usize: Range::Integer { min: 0, max: i64::MAX },
    f64: Range::Ratio,
    String: Range::Text,
}

/// For settings in milliseconds.
impl SettingType for Duration {
    const RANGE: Range = u64::RANGE;

    fn parse(text: &str) -> Option<Self> {
        u64::parse(text).map(Self::from_millis)
    }
}

impl SettingType for Secret {
    const RANGE: Range = Range::Text;

    fn parse(text: &str) -> Option<Self> {
        Some(Self::new(text))
    }
}

impl SettingType for Vec<String> {
    const RANGE: Range = Range::List;

    fn parse(text: &str) -> Option<Self> {
        Some(split_list(text).map(str::to_owned).collect())
    }
}

impl SettingType for ThrottledReplicas {
    const RANGE: Range = Range::Replicas;

    fn parse(text: &str) -> Option<Self> {
        Self::from_text(text)
    }
}

/// `None` if the setting is unset or empty. An unsigned type or a `Duration` is also `None` for a
/// negative number, which is how Kafka writes "no limit".
impl<T: SettingType> SettingType for Option<T> {
    const RANGE: Range = match T::RANGE {
        Range::Integer { max, .. } => Range::OptionalInteger { max },
        other => other,
    };

    fn parse(text: &str) -> Option<Self> {
        Some(if text.is_empty() { None } else { T::parse(text) })
    }
}
