//! The order of precedence among the places that can give a setting its value.
//!
//! As in Kafka, a topic's own value wins. Then come the dynamic value for this broker, the dynamic
//! default for all brokers, the static value that the broker was started with, and the default.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::Config;
use super::setting::Setting;
use super::table::LARGER_UNITS;

/// Dynamic settings, which were set at run time, by name. Each has passed its check.
pub(crate) type Overrides = BTreeMap<String, String>;

/// The dynamic broker settings that apply to one broker.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DynamicConfig {
    /// Set for this broker.
    pub(crate) own: Overrides,
    /// Set as the default for all brokers.
    pub(crate) shared: Overrides,
}

/// Kafka's `ConfigSource`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Topic,
    Group,
    Logger,
    Subscription,
    /// Set at run time for this broker.
    OneBroker,
    /// Set at run time for all brokers.
    AllBrokers,
    /// Given when the broker was started.
    Broker,
    Default,
}

/// The value that one source gives. DescribeConfigs calls it a synonym.
#[derive(Clone)]
pub(crate) struct Layer<'a> {
    pub(crate) name: Cow<'a, str>,
    pub(crate) text: Cow<'a, str>,
    pub(crate) source: Source,
    /// Set if `text` is in a larger unit than the setting, as `log.retention.hours` is.
    millis_per_unit: Option<i64>,
}

impl<'a> Layer<'a> {
    pub(super) fn new(
        name: impl Into<Cow<'a, str>>,
        text: Option<&'a String>,
        source: Source,
    ) -> Option<Self> {
        Some(Self { name: name.into(), text: text?.into(), source, millis_per_unit: None })
    }

    pub(super) fn by_default(name: &'static str, text: impl Into<Cow<'a, str>>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
            source: Source::Default,
            millis_per_unit: None,
        }
    }

    pub(super) fn renamed(self, name: &'static str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The value in the unit of the setting. -1 means "no limit" in every unit.
    pub(crate) fn value(&self) -> Cow<'a, str> {
        if let Some(millis_per_unit) = self.millis_per_unit
            && let Ok(units) = self.text.parse::<i64>()
        {
            return (units * millis_per_unit).max(-1).to_string().into();
        }
        self.text.clone()
    }
}

impl Config {
    /// The sources that give a broker setting a value, the winner first.
    pub(super) fn broker_layers<'a>(
        &'a self,
        setting: &'static Setting,
        dynamic: &'a DynamicConfig,
    ) -> impl Iterator<Item = Layer<'a>> {
        let name = setting.name();
        let given = [
            Layer::new(name, dynamic.own.get(name), Source::OneBroker),
            Layer::new(name, dynamic.shared.get(name), Source::AllBrokers),
            Layer::new(name, self.values.general.get(name), Source::Broker),
        ];
        let larger_units = LARGER_UNITS.iter().filter(move |row| row.in_millis == name);
        let in_larger_units = larger_units.filter_map(|row| {
            let layer = Layer::new(row.name, self.values.general.get(row.name), Source::Broker)?;
            Some(Layer { millis_per_unit: Some(row.millis_per_unit), ..layer })
        });
        let default = setting.default.map(|text| Layer::by_default(name, text));
        given.into_iter().flatten().chain(in_larger_units).chain(default)
    }

    /// The sources that give a topic setting a value, the winner first.
    pub(super) fn topic_layers<'a>(
        &'a self,
        setting: &'static Setting,
        overrides: &'a Overrides,
        dynamic: &'a DynamicConfig,
    ) -> impl Iterator<Item = Layer<'a>> {
        let own =
            setting.topic.and_then(|name| Layer::new(name, overrides.get(name), Source::Topic));
        own.into_iter().chain(self.broker_layers(setting, dynamic))
    }
}
