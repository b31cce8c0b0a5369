//! A row of the settings table, and the check of a value against it.

use super::ThrottledReplicas;
use super::table::{SETTINGS, all_settings};

/// The longest value that every version of DescribeConfigs can carry.
const MAX_VALUE_BYTES: usize = i16::MAX as usize;

/// The values that a setting accepts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Bool,
    /// A 16-bit number with this minimum.
    Short(i64),
    /// A 32-bit number with this minimum.
    Int(i64),
    /// A 64-bit number with this minimum.
    Long(i64),
    /// A 32-bit number with this minimum and maximum.
    Between(i64, i64),
    /// A compression level from 1 to this maximum, or -1 for the codec's own default.
    Level(i64),
    /// A fraction from 0 to 1.
    Ratio,
    Text,
    /// Text that is never shown.
    Password,
    OneOf(&'static [&'static str]),
    /// Comma-separated items, each of which must be one of these. An empty slice allows any item.
    List(&'static [&'static str]),
    /// `*`, or a list of `PARTITION:BROKER`.
    Replicas,
}

/// What klamm does with a value other than the default.
#[derive(Clone, Copy, Debug)]
pub(super) enum Effect {
    Honoured,
    /// It is accepted and kept, so that Kafka's files and applications work. It has no effect, for
    /// this reason.
    Inert(&'static str),
    /// It is always refused, for this reason.
    Fixed(&'static str),
    /// It is refused at the start, and honoured at run time.
    DynamicOnly,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Setting {
    /// The name in a broker's settings. For a topic setting, this gives the default for all topics.
    pub(super) broker: Option<&'static str>,
    /// The name in a topic's settings.
    pub(super) topic: Option<&'static str>,
    pub(super) kind: Kind,
    pub(super) default: Option<&'static str>,
    pub(super) effect: Effect,
    pub(super) help: &'static str,
}

/// A broker setting with a default.
pub(super) const fn broker(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    help: &'static str,
) -> Setting {
    Setting { default: Some(default), ..unset(name, kind, help) }
}

/// A broker setting without a default.
pub(super) const fn unset(name: &'static str, kind: Kind, help: &'static str) -> Setting {
    Setting { broker: Some(name), topic: None, kind, default: None, effect: Effect::Honoured, help }
}

/// A topic setting. `broker_name` is the broker setting that gives its default, or "" if none does.
pub(super) const fn topic(
    name: &'static str,
    broker_name: &'static str,
    kind: Kind,
    default: &'static str,
    help: &'static str,
) -> Setting {
    let broker_name = if broker_name.is_empty() { None } else { Some(broker_name) };
    Setting { topic: Some(name), broker: broker_name, ..broker(name, kind, default, help) }
}

impl Setting {
    pub(super) const fn without_default(self) -> Self {
        Self { default: None, ..self }
    }

    pub(super) const fn inert(self, reason: &'static str) -> Self {
        Self { effect: Effect::Inert(reason), ..self }
    }

    pub(super) const fn fixed(self, reason: &'static str) -> Self {
        Self { effect: Effect::Fixed(reason), ..self }
    }

    pub(super) const fn dynamic_only(self) -> Self {
        Self { effect: Effect::DynamicOnly, ..self }
    }

    /// The name in a broker's settings, or the topic's name for a setting that only topics have.
    pub(super) const fn name(&self) -> &'static str {
        match (self.broker, self.topic) {
            (Some(name), _) | (None, Some(name)) => name,
            (None, None) => panic!("every row has a name"),
        }
    }

    pub(super) fn of_broker(name: &str) -> Option<&'static Self> {
        all_settings().find(|setting| setting.broker == Some(name))
    }

    pub(super) fn of_topic(name: &str) -> Option<&'static Self> {
        SETTINGS.iter().find(|setting| setting.topic == Some(name))
    }

    fn parse(&self, text: &str) -> Result<String, String> {
        self.kind.parse(text.trim()).ok_or_else(|| format!("expected {}", self.kind.expected()))
    }

    /// Checks a value that is given at the start. Returns its canonical form, or what is wrong.
    pub(super) fn check(&self, text: &str) -> Result<String, String> {
        let value = self.parse(text)?;
        if self.default == Some(&value) {
            return Ok(value);
        }
        match self.effect {
            Effect::Honoured | Effect::Inert(_) => Ok(value),
            Effect::Fixed(reason) => Err(format!("{reason}; remove the setting")),
            Effect::DynamicOnly => Err("it can be set only at run time".to_owned()),
        }
    }

    /// Like `check`, for a value that is set at run time. The message is for the client.
    pub(super) fn check_change(&self, name: &str, text: &str) -> Result<String, String> {
        let shown = if matches!(self.kind, Kind::Password) { "[hidden]" } else { text };
        let invalid =
            |why: &str| format!("Invalid value {shown:.200} for configuration {name}: {why}");
        if text.len() > MAX_VALUE_BYTES {
            return Err(invalid("it is too long"));
        }
        let value = self.parse(text).map_err(|why| invalid(&why))?;
        if let Effect::Fixed(reason) = self.effect
            && self.default != Some(&value)
        {
            return Err(invalid(reason));
        }
        Ok(value)
    }

    /// The help text, with a note if klamm does not honour every value.
    pub(super) fn documentation(&self) -> String {
        match self.effect {
            Effect::Honoured | Effect::DynamicOnly => self.help.to_owned(),
            Effect::Inert(reason) => format!("{} It has no effect: {reason}.", self.help),
            Effect::Fixed(reason) => {
                format!("{} Only the default is accepted: {reason}.", self.help)
            }
        }
    }
}

impl Kind {
    /// The minimum and the maximum, if this is a kind of integer.
    pub(super) const fn bounds(self) -> Option<(i64, i64)> {
        match self {
            Self::Short(min) => Some((min, i16::MAX as i64)),
            Self::Int(min) => Some((min, i32::MAX as i64)),
            Self::Long(min) => Some((min, i64::MAX)),
            Self::Between(min, max) => Some((min, max)),
            Self::Level(max) => Some((-1, max)),
            _ => None,
        }
    }

    /// Returns the canonical form of `text`, if it is a value of this kind.
    fn parse(self, text: &str) -> Option<String> {
        let integer = || {
            let (min, max) = self.bounds()?;
            text.parse::<i64>().ok().filter(|number| (min..=max).contains(number))
        };
        match self {
            Self::Bool => {
                text.to_ascii_lowercase().parse::<bool>().ok().map(|flag| flag.to_string())
            }
            Self::Short(_) | Self::Int(_) | Self::Long(_) | Self::Between(..) => {
                Some(integer()?.to_string())
            }
            Self::Level(_) => Some(integer().filter(|&level| level != 0)?.to_string()),
            Self::Ratio => {
                text.parse().ok().filter(|n| (0.0..=1.0).contains(n)).map(|n: f64| format!("{n:?}"))
            }
            Self::Text | Self::Password => Some(text.to_owned()),
            Self::Replicas => ThrottledReplicas::from_text(text).and(Self::List(&[]).parse(text)),
            Self::OneOf(allowed) => allowed.contains(&text).then(|| text.to_owned()),
            Self::List(allowed) => {
                let items: Vec<_> = split_list(text).collect();
                (allowed.is_empty() || items.iter().all(|item| allowed.contains(item)))
                    .then(|| items.join(","))
            }
        }
    }

    /// Describes the accepted values, for error messages and the manual page.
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

/// Whether `name` is in `known`, where an entry that ends in a dot is a prefix.
pub(super) fn is_among(name: &str, known: &[&str]) -> bool {
    known.iter().any(|&it| name == it || (it.ends_with('.') && name.starts_with(it)))
}

pub(super) fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}
