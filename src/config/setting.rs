//! What a row of the settings table is, and how values are checked against it and read.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ThrottledReplicas;
use super::table::{SETTINGS, all_settings};

/// The longest value that every version of DescribeConfigs can carry.
const MAX_VALUE_BYTES: usize = i16::MAX as usize;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Bool,
    /// A 16-bit number with this minimum.
    Short(i64),
    /// A 32-bit number with this minimum.
    Int(i64),
    /// A 64-bit number with this minimum.
    Long(i64),
    /// A 32-bit number from the first to the second.
    Between(i64, i64),
    /// -1 for a library's own default, or a level from 1 to this.
    Level(i64),
    /// A fraction from 0 to 1.
    Ratio,
    Text,
    /// Text that is never shown.
    Password,
    OneOf(&'static [&'static str]),
    /// Comma-separated items, from the given ones unless there are none.
    List(&'static [&'static str]),
    /// `*`, or a list of `PARTITION:BROKER`.
    Replicas,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Effect {
    Honoured,
    /// Like `Fixed`, except that it gets only a notice at the start, so that Kafka's files work.
    Inert(&'static str),
    /// Any value but the default is refused, for this reason.
    Fixed(&'static str),
    /// Any value but the default is refused at the start.
    AtRunTime,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Setting {
    /// The name in the broker's settings, where it gives the default for all topics.
    pub(super) broker: Option<&'static str>,
    /// The name in a topic's settings.
    pub(super) topic: Option<&'static str>,
    pub(super) kind: Kind,
    pub(super) default: Option<&'static str>,
    pub(super) effect: Effect,
    pub(super) help: &'static str,
}

impl Setting {
    pub(super) fn of_broker(name: &str) -> Option<&'static Self> {
        all_settings().find(|setting| setting.broker == Some(name))
    }

    pub(super) fn of_topic(name: &str) -> Option<&'static Self> {
        SETTINGS.iter().find(|setting| setting.topic == Some(name))
    }

    fn parse(&self, text: &str) -> Result<String, String> {
        self.kind.parse(text.trim()).ok_or_else(|| format!("expected {}", self.kind.expected()))
    }

    /// Returns `text` in its canonical form, or what is wrong with it.
    pub(super) fn check(&self, text: &str) -> Result<String, String> {
        let value = self.parse(text)?;
        match self.effect {
            _ if self.default == Some(&value) => Ok(value),
            Effect::Fixed(reason) => Err(reason.to_owned()),
            Effect::AtRunTime => Err("it can be set only at run time".to_owned()),
            _ => Ok(value),
        }
    }

    /// Like `check`, for a value that is set at run time. The message is for the client.
    pub(super) fn check_change(&self, name: &str, text: &str) -> Result<String, String> {
        let checked = match (self.parse(text), self.effect) {
            _ if text.len() > MAX_VALUE_BYTES => Err("it is too long".to_owned()),
            (Ok(value), Effect::Inert(reason) | Effect::Fixed(reason))
                if self.default != Some(&value) =>
            {
                Err(reason.to_owned())
            }
            (checked, _) => checked,
        };
        checked.map_err(|why| format!("Invalid value {text:.200} for configuration {name}: {why}"))
    }

    /// The help line, with whatever a user must know about the effect.
    pub(super) fn documentation(&self) -> String {
        match self.effect {
            Effect::Honoured | Effect::AtRunTime => self.help.to_owned(),
            Effect::Inert(reason) | Effect::Fixed(reason) => {
                format!("{} Only the default is accepted: {reason}.", self.help)
            }
        }
    }
}

impl Kind {
    fn parse(self, text: &str) -> Option<String> {
        let number = |min, max| {
            text.parse::<i64>().ok().filter(|n| (min..=max).contains(n)).map(|n| n.to_string())
        };
        match self {
            Self::Bool => {
                text.to_ascii_lowercase().parse::<bool>().ok().map(|flag| flag.to_string())
            }
            Self::Short(min) => number(min, i16::MAX.into()),
            Self::Int(min) => number(min, i32::MAX.into()),
            Self::Long(min) => number(min, i64::MAX),
            Self::Between(min, max) => number(min, max),
            Self::Level(max) => number(-1, -1).or(number(1, max)),
            Self::Ratio => {
                text.parse().ok().filter(|n| (0.0..=1.0).contains(n)).map(|n: f64| format!("{n:?}"))
            }
            Self::Text | Self::Password => Some(text.to_owned()),
            Self::Replicas => ThrottledReplicas::parse(text).and(Self::List(&[]).parse(text)),
            Self::OneOf(allowed) => allowed.contains(&text).then(|| text.to_owned()),
            Self::List(allowed) => {
                let items: Vec<_> = split_list(text).collect();
                (allowed.is_empty() || items.iter().all(|item| allowed.contains(item)))
                    .then(|| items.join(","))
            }
        }
    }

    pub(super) fn expected(self) -> String {
        match self {
            Self::Bool => "true or false".to_owned(),
            Self::Short(min) => format!("a 16-bit integer, at least {min}"),
            Self::Int(min) => format!("a 32-bit integer, at least {min}"),
            Self::Long(i64::MIN) => "an integer".to_owned(),
            Self::Long(min) => format!("an integer, at least {min}"),
            Self::Between(min, max) => format!("an integer from {min} to {max}"),
            Self::Level(max) => format!("-1, or an integer from 1 to {max}"),
            Self::Ratio => "a number from 0 to 1".to_owned(),
            Self::Text => "text".to_owned(),
            Self::Password => "secret text".to_owned(),
            Self::Replicas => "`*`, or a list of `PARTITION:BROKER`".to_owned(),
            Self::OneOf(allowed) => {
                let names =
                    allowed.iter().map(|&name| if name.is_empty() { "empty" } else { name });
                format!("one of {}", Vec::from_iter(names).join(", "))
            }
            Self::List([]) => "a comma-separated list".to_owned(),
            Self::List(allowed) => format!("a list of {}", allowed.join(", ")),
        }
    }
}

/// An entry of `known` that ends in a dot stands for all names that begin with it.
pub(super) fn is_among(name: &str, known: &[&str]) -> bool {
    known.iter().any(|&it| name == it || (it.ends_with('.') && name.starts_with(it)))
}

fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// The broker settings that the user gave, checked, by name.
#[derive(Default)]
pub(super) struct Values {
    pub(super) general: BTreeMap<&'static str, String>,
    /// Those for one listener, by their prefix and name.
    pub(super) scoped: BTreeMap<(String, &'static str), String>,
}

/// Some values are passwords.
impl std::fmt::Debug for Values {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.general.keys()).entries(self.scoped.keys()).finish()
    }
}

impl Values {
    /// What the user gave, or else the default.
    pub(super) fn get(&self, name: &str) -> Value<'_> {
        let setting = Setting::of_broker(name).expect("the settings table has this name");
        Value(self.general.get(name).map(String::as_str).or(setting.default).unwrap_or_default())
    }
}

/// A checked value. It is empty if a setting without a default is unset.
#[derive(Clone, Copy)]
pub(super) struct Value<'a>(pub(super) &'a str);

impl<'a> Value<'a> {
    pub(super) fn number<T: TryFrom<i64>>(self) -> T {
        let number = self.0.parse::<i64>().ok().and_then(|number| number.try_into().ok());
        number.expect("the row's range fits the type")
    }

    pub(super) fn millis(self) -> Duration {
        Duration::from_millis(self.number())
    }

    pub(super) fn flag(self) -> bool {
        self.0 == "true"
    }

    pub(super) fn text(self) -> Option<&'a str> {
        Some(self.0).filter(|text| !text.is_empty())
    }

    pub(super) fn list(self) -> impl Iterator<Item = &'a str> {
        split_list(self.0)
    }
}
