//! Where a setting's value comes from: the first of several places that gives one.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::Config;
use super::setting::{Setting, Value};
use super::table::COARSER;

/// Settings that were made at run time, by name. Each has passed its check.
pub(crate) type Overrides = BTreeMap<String, String>;

/// Those for one broker, and those for all.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DynamicConfig {
    pub(crate) own: Overrides,
    pub(crate) shared: Overrides,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Topic,
    Group,
    /// Set at run time for this broker, or for all.
    OneBroker,
    AllBrokers,
    Broker,
    Default,
}

/// One place that gives a value.
#[derive(Clone, Copy)]
pub(crate) struct Layer<'a> {
    pub(crate) name: &'static str,
    pub(crate) text: &'a str,
    pub(crate) source: Source,
    /// Above 1 where this place counts in a larger unit.
    unit: i64,
}

impl<'a> Layer<'a> {
    pub(super) fn new(
        name: &'static str,
        text: Option<&'a String>,
        source: Source,
    ) -> Option<Self> {
        Some(Self { name, text: text?, source, unit: 1 })
    }

    pub(super) fn by_default(name: &'static str, text: &'a str) -> Self {
        Self { name, text, source: Source::Default, unit: 1 }
    }

    pub(crate) fn value(&self) -> Cow<'a, str> {
        match self.unit {
            1 => self.text.into(),
            unit => (Value(self.text).number::<i64>() * unit).max(-1).to_string().into(),
        }
    }
}

impl Config {
    pub(super) fn broker_layers<'a>(
        &'a self,
        setting: &'static Setting,
        dynamic: &'a DynamicConfig,
    ) -> impl Iterator<Item = Layer<'a>> {
        let name = setting.broker.or(setting.topic).unwrap_or_default();
        let given = [
            Layer::new(name, dynamic.own.get(name), Source::OneBroker),
            Layer::new(name, dynamic.shared.get(name), Source::AllBrokers),
            Layer::new(name, self.values.general.get(name), Source::Broker),
        ];
        let coarser =
            COARSER.iter().filter(move |row| row.0 == name).filter_map(|&(_, name, unit)| {
                Some(Layer {
                    unit,
                    ..Layer::new(name, self.values.general.get(name), Source::Broker)?
                })
            });
        let default = setting.default.map(|text| Layer::by_default(name, text));
        given.into_iter().flatten().chain(coarser).chain(default)
    }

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
