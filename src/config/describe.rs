//! Reports settings: their current values for DescribeConfigs, and the manual page.

use std::fmt::Write;

use super::setting::{Kind, Setting};
use super::table::SETTINGS;
use super::{Config, Overrides};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Topic,
    /// Set at run time for this broker, or for all.
    OneBroker,
    AllBrokers,
    Broker,
    Default,
}

pub(crate) struct Described {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) documentation: String,
    /// Every place that gives a value, with its name there. The first one applies.
    pub(crate) layers: Vec<(&'static str, String, Source)>,
}

impl Config {
    /// `own` and `shared` are the settings made at run time.
    pub(crate) fn describe_broker(
        &self,
        own: &Overrides,
        shared: &Overrides,
    ) -> impl Iterator<Item = Described> {
        SETTINGS.iter().filter_map(move |setting| {
            let name = setting.broker?;
            let mut described = self.describe(setting, name, None);
            let dynamic = [(own, Source::OneBroker), (shared, Source::AllBrokers)];
            let dynamic = dynamic
                .into_iter()
                .filter_map(|(given, source)| Some((name, given.get(name)?.clone(), source)));
            described.layers.splice(..0, dynamic);
            Some(described)
        })
    }

    pub(crate) fn describe_topic(&self, overrides: &Overrides) -> impl Iterator<Item = Described> {
        SETTINGS.iter().filter_map(|setting| {
            let name = setting.topic?;
            Some(self.describe(setting, name, overrides.get(name)))
        })
    }

    fn describe(&self, setting: &Setting, name: &'static str, own: Option<&String>) -> Described {
        let broker_name = setting.broker.unwrap_or(name);
        let layers = [
            own.map(|value| (name, value.clone(), Source::Topic)),
            self.values.given(setting).map(|value| (broker_name, value.to_owned(), Source::Broker)),
            setting.default.map(|value| (broker_name, value.to_owned(), Source::Default)),
        ];
        let layers = layers.into_iter().flatten().collect();
        Described { name, kind: setting.kind, documentation: setting.documentation(), layers }
    }
}

/// The text of `docs/configuration.md`.
pub(crate) fn manual() -> String {
    let code = |text: Option<&str>| {
        text.filter(|text| !text.is_empty()).map_or(String::new(), |text| format!("`{text}`"))
    };
    let mut brokers = String::new();
    let mut topics = String::new();
    for setting in SETTINGS {
        let (table, names) = match setting.topic {
            None => (&mut brokers, code(setting.broker)),
            Some(_) => (&mut topics, format!("{} | {}", code(setting.topic), code(setting.broker))),
        };
        let (default, values, help) =
            (code(setting.default), setting.kind.expected(), setting.documentation());
        let _ = writeln!(table, "| {names} | {default} | {values} | {help} |");
    }
    format!(include_str!("manual.md"), brokers = brokers, topics = topics)
}
