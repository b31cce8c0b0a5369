//! Reports settings: their current values for DescribeConfigs, and the manual page.

use std::fmt::Write;

use super::cluster::default_min_isr;
use super::groups::{GROUP_SETTINGS, GroupSetting};
use super::security::table::SECURITY;
use super::setting::{Kind, Setting};
use super::table::{MIN_INSYNC_REPLICAS, SETTINGS, all_settings};
use super::{Config, DynamicConfig, Layer, Overrides, Source, ThrottleSide};

/// One entry of a DescribeConfigs response.
pub(crate) struct Described<'a> {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) documentation: String,
    pub(crate) is_read_only: bool,
    /// Every source that gives a value. The first one applies.
    pub(crate) layers: Vec<Layer<'a>>,
}

impl Setting {
    fn describe<'a>(
        &self,
        name: &'static str,
        layers: impl Iterator<Item = Layer<'a>>,
    ) -> Described<'a> {
        let mut layers: Vec<_> = layers.collect();
        if matches!(self.kind, Kind::Password) {
            for layer in &mut layers {
                layer.text = "";
            }
        }
        Described {
            name,
            kind: self.kind,
            documentation: self.documentation(),
            is_read_only: false,
            layers,
        }
    }
}

impl Config {
    pub(crate) fn describe_broker<'a>(&'a self, dynamic: &'a DynamicConfig) -> Vec<Described<'a>> {
        let describe = |setting: &'static Setting| {
            let described = setting.describe(setting.broker?, self.broker_layers(setting, dynamic));
            // Like Kafka, list a replication throttle only while it is set.
            let is_shown =
                !described.layers.is_empty() || !ThrottleSide::is_rate_setting(described.name);
            is_shown.then_some(Described { is_read_only: !setting.is_dynamic(), ..described })
        };
        all_settings().filter_map(describe).collect()
    }

    pub(crate) fn describe_topic<'a>(
        &'a self,
        overrides: &'a Overrides,
        dynamic: &'a DynamicConfig,
    ) -> Vec<Described<'a>> {
        let describe = |setting: &'static Setting| {
            Some(setting.describe(setting.topic?, self.topic_layers(setting, overrides, dynamic)))
        };
        SETTINGS.iter().filter_map(describe).collect()
    }

    pub(crate) fn describe_group<'a>(
        &'a self,
        overrides: Option<&'a Overrides>,
        dynamic: &'a DynamicConfig,
    ) -> Vec<Described<'a>> {
        let describe = |&GroupSetting { name, default, .. }| {
            let setting = default.setting();
            let own = Layer::new(name, overrides.and_then(|all| all.get(name)), Source::Group);
            setting.describe(name, own.into_iter().chain(self.broker_layers(setting, dynamic)))
        };
        GROUP_SETTINGS.iter().map(describe).collect()
    }
}

/// Adds the default of `min.insync.replicas`, which the settings table cannot hold because it
/// depends on the replication factor.
pub(crate) fn fill_in_min_isr(settings: &mut [Described<'_>], replication_factor: usize) {
    let default = if default_min_isr(replication_factor) == 2 { "2" } else { "1" };
    let name = MIN_INSYNC_REPLICAS.name();
    if let Some(setting) = settings.iter_mut().find(|setting| setting.name == name) {
        setting.layers.push(Layer::by_default(name, default));
    }
}

/// The manual's page of settings, which `klamm settings` prints.
pub(crate) fn manual() -> String {
    let code = |text: Option<&str>| {
        text.filter(|text| !text.is_empty()).map_or(String::new(), |text| format!("`{text}`"))
    };
    let mut brokers = String::new();
    let mut topics = String::new();
    let mut security = String::new();
    for setting in all_settings() {
        let (table, names) = match setting.topic {
            None if SECURITY.iter().any(|row| row.broker == setting.broker) => {
                (&mut security, code(setting.broker))
            }
            None => (&mut brokers, code(setting.broker)),
            Some(_) => (&mut topics, format!("{} | {}", code(setting.topic), code(setting.broker))),
        };
        let default = code(setting.default);
        let values = setting.kind.expected();
        let help = setting.documentation();
        let _ = writeln!(table, "| {names} | {default} | {values} | {help} |");
    }
    format!(include_str!("manual.md"), brokers = brokers, security = security, topics = topics)
}
