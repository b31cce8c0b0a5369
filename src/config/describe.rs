//! Reports settings: their current values for DescribeConfigs, and the manual page.

mod derived;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::cluster::default_min_isr;
use super::groups::group_settings;
use super::security::scoped;
use super::security::table::SECURITY;
use super::setting::{Kind, Setting};
use super::subscriptions::SUBSCRIPTION_SETTINGS;
use super::table::*;
use super::{Config, DynamicConfig, Layer, Overrides, Source, ThrottleSide};
use crate::base::types::Address;

const BROKER_ID: &str = "broker.id";

/// One entry of a DescribeConfigs response.
pub(crate) struct Described<'a> {
    pub(crate) name: Cow<'a, str>,
    pub(crate) kind: Kind,
    pub(crate) documentation: String,
    pub(crate) is_read_only: bool,
    /// Every source that gives a value. The first one applies.
    pub(crate) layers: Vec<Layer<'a>>,
}

impl Setting {
    fn describe<'a>(
        &self,
        name: impl Into<Cow<'a, str>>,
        layers: impl Iterator<Item = Layer<'a>>,
    ) -> Described<'a> {
        let mut layers: Vec<_> = layers.collect();
        if matches!(self.kind, Kind::Password) {
            for layer in &mut layers {
                layer.text = "".into();
            }
        }
        Described {
            name: name.into(),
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
            let described =
                setting.describe(setting.broker?, self.layers_in_effect(setting, dynamic));
            // Like Kafka, list a replication throttle only while it is set.
            let is_shown =
                !described.layers.is_empty() || !ThrottleSide::is_rate_setting(&described.name);
            is_shown.then_some(Described { is_read_only: !setting.is_dynamic(), ..described })
        };
        let mut settings: Vec<_> = all_settings().filter_map(describe).collect();
        let node_id = self.broker_layers(NODE_ID.setting(), dynamic).take(1);
        let alias = node_id.map(|layer| layer.renamed(BROKER_ID));
        settings
            .push(Described { is_read_only: true, ..NODE_ID.setting().describe(BROKER_ID, alias) });
        settings.extend(self.describe_listeners(dynamic));
        settings
    }

    /// The settings that were given with a listener's prefix, at the start or at run time.
    fn describe_listeners<'a>(&'a self, dynamic: &'a DynamicConfig) -> Vec<Described<'a>> {
        let at_start = self.values.scoped.keys();
        let at_start = at_start.map(|(scope, name)| format!("listener.name.{scope}.{name}"));
        let at_run_time = dynamic.own.keys().chain(dynamic.shared.keys()).cloned();
        let describe = |name: String| {
            let (scope, setting) = scoped(&name)?;
            let own = [
                (dynamic.own.get(&name), Source::OneBroker),
                (dynamic.shared.get(&name), Source::AllBrokers),
                (self.values.scoped.get(&(scope, setting.name())), Source::Broker),
            ];
            let own = own.map(|(text, source)| Layer::new(name.clone(), text, source));
            let layers = own.into_iter().flatten().chain(self.broker_layers(setting, dynamic));
            Some(Described {
                is_read_only: !setting.is_dynamic(),
                ..setting.describe(name, layers)
            })
        };
        BTreeSet::from_iter(at_start.chain(at_run_time)).into_iter().filter_map(describe).collect()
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
        let describe = |(name, setting): (&'static str, &'static Setting)| {
            let own = Layer::new(name, overrides.and_then(|all| all.get(name)), Source::Group);
            setting.describe(name, own.into_iter().chain(self.broker_layers(setting, dynamic)))
        };
        group_settings().map(describe).collect()
    }
}

pub(crate) fn describe_subscription(overrides: Option<&Overrides>) -> Vec<Described<'_>> {
    let describe = |setting: &'static Setting| {
        let name = setting.name();
        let own = Layer::new(name, overrides.and_then(|all| all.get(name)), Source::Subscription);
        let default = setting.default.map(|text| Layer::by_default(name, text));
        setting.describe(name, own.into_iter().chain(default))
    };
    SUBSCRIPTION_SETTINGS.iter().map(describe).collect()
}

/// Adds the default of `min.insync.replicas`, which the settings table cannot hold because it
/// depends on the replication factor.
pub(crate) fn fill_in_min_isr(settings: &mut [Described<'_>], replication_factor: usize) {
    let default = default_min_isr(replication_factor).to_string();
    if let Some(setting) = settings.iter_mut().find(|it| it.name == MIN_INSYNC_REPLICAS.name()) {
        setting.layers.push(Layer::by_default(MIN_INSYNC_REPLICAS.name(), default));
    }
}

/// Adds the defaults of a broker's settings that depend on its cluster. `replication_factor` is the
/// one that a new topic would get, and `endpoints` are the addresses that the broker has registered.
pub(crate) fn fill_in_cluster_defaults(
    settings: &mut [Described<'_>],
    replication_factor: usize,
    endpoints: &[(String, Address)],
) {
    fill_in_min_isr(settings, replication_factor);
    let min_isr = settings.iter().find(|it| it.name == MIN_INSYNC_REPLICAS.name());
    let min_isr = min_isr.and_then(|it| Some(it.layers.first()?.text.to_string()));
    let advertised = endpoints.iter().map(|(name, address)| format!("{name}://{address}"));
    for (name, default) in [
        (DEFAULT_REPLICATION_FACTOR.name(), replication_factor.to_string()),
        (TRANSACTION_STATE_LOG_MIN_ISR.name(), min_isr.clone().unwrap_or_default()),
        (SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR.name(), min_isr.unwrap_or_default()),
        (ADVERTISED_LISTENERS.name(), Vec::from_iter(advertised).join(",")),
    ] {
        if let Some(setting) = settings.iter_mut().find(|setting| setting.name == name) {
            setting.layers.push(Layer::by_default(name, default));
        }
    }
}

/// The manual's page of settings, which `klamm settings` prints.
pub(crate) fn manual() -> String {
    let code = |text: Option<&str>| {
        text.filter(|text| !text.is_empty()).map_or(String::new(), |text| format!("`{text}`"))
    };
    let row = |table: &mut String, names: String, setting: &Setting| {
        let default = code(setting.default);
        let values = setting.kind.expected();
        let help = setting.documentation();
        let _ = writeln!(table, "| {names} | {default} | {values} | {help} |");
    };
    let [mut brokers, mut topics, mut security, mut groups] = [const { String::new() }; 4];
    for setting in all_settings() {
        let (table, names) = match setting.topic {
            None if SECURITY.iter().any(|row| row.broker == setting.broker) => {
                (&mut security, code(setting.broker))
            }
            None => (&mut brokers, code(setting.broker)),
            Some(_) => (&mut topics, format!("{} | {}", code(setting.topic), code(setting.broker))),
        };
        row(table, names, setting);
    }
    for (name, setting) in BTreeMap::from_iter(group_settings()) {
        let broker_name = setting.broker.filter(|&own| own != name);
        row(&mut groups, format!("`{name}` | {}", code(broker_name)), setting);
    }
    format!(
        include_str!("manual.md"),
        brokers = brokers,
        security = security,
        topics = topics,
        groups = groups
    )
}
