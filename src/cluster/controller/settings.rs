//! Changes the dynamic settings of topics, brokers, groups and client metrics subscriptions:
//! AlterConfigs and its incremental form.

use std::collections::BTreeSet;

use super::partitions::PartitionChange;
use super::{MetadataDelta, TopicError};
use crate::base::types::BrokerId;
use crate::cluster::metadata::{Image, Record};
use crate::config::{
    BalancerConfig, CORDONED, Config, DRAIN, Logger, LoggerLevels, Overrides, RequestedOverrides,
    SubscriptionError, check_broker_overrides, check_cordoned, check_overrides, check_subscription,
    edit_list, is_listener_security, is_logger_entry, is_tiered, listener_of,
    needs_all_group_kinds, stays_local, takes_dead_letters,
};

/// The controller acts on these, so they cannot differ by broker.
const CLUSTER_WIDE_ONLY: [&str; 2] = ["min.insync.replicas", "unclean.leader.election.enable"];
const MAX_GROUPS_WITH_SETTINGS: usize = 100_000;
/// Of a group that has settings, or of a subscription.
const MAX_NAME_BYTES: usize = 1024;
/// A broker tries every subscription on each request for client metrics.
const MAX_SUBSCRIPTIONS: usize = 100;

pub(crate) struct Edit {
    pub(crate) name: String,
    pub(crate) kind: EditKind,
    pub(crate) value: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EditKind {
    Set,
    Delete,
    /// Adds items to a list.
    Append,
    /// Removes items from a list.
    Subtract,
}

/// The changes to one topic, broker or group.
pub(crate) struct Edits {
    pub(crate) list: Vec<Edit>,
    /// Whether the settings that are not named go back to their defaults, as in AlterConfigs.
    pub(crate) resets_others: bool,
}

impl MetadataDelta {
    pub(crate) fn edit_topic(&mut self, name: &str, edits: Edits) -> Result<(), TopicError> {
        // As in Kafka, a bad value is reported before a missing topic.
        let topic = self.image.topic(name).cloned();
        let current = topic.as_ref().map(|topic| topic.overrides.clone()).unwrap_or_default();
        let overrides = self.check_topic_settings(apply_edits(&current, edits)?)?;
        let topic = topic.ok_or(TopicError::UnknownName)?;
        self.check_tiering(name, &current, &overrides)?;
        let mut names = overrides.keys().chain(current.keys());
        if topic.is_read_only()
            && names.any(|name| !stays_local(name) && overrides.get(name) != current.get(name))
        {
            return Err(TopicError::Mirrored);
        }
        if is_tiered(&current) && !is_tiered(&overrides) {
            self.push(Record::RemoveRemoteLogs(topic.id));
        }
        if overrides != current {
            self.push(Record::TopicSettings(topic.id, overrides));
            for (id, _) in topic.partitions_by_id() {
                self.change_partition(id, PartitionChange::Reevaluate);
            }
        }
        Ok(())
    }

    pub(super) fn check_topic_settings(
        &self,
        settings: RequestedOverrides,
    ) -> Result<Overrides, TopicError> {
        let overrides = check_overrides(settings).map_err(TopicError::Setting)?;
        if takes_dead_letters(&overrides) {
            self.check_all_nodes_know_it()?;
        }
        Ok(overrides)
    }

    /// An `owner` of `None` stands for the defaults of all brokers.
    pub(crate) fn edit_broker(
        &mut self,
        owner: Option<BrokerId>,
        edits: Edits,
    ) -> Result<(), TopicError> {
        let current = self.image.broker_settings.get(&owner).cloned().unwrap_or_default();
        let (loggers, current): (Overrides, Overrides) =
            current.into_iter().partition(|(name, _)| is_logger_entry(name));
        let mut settings = self.image.edited_broker_settings(owner, edits)?;
        for (name, value) in
            settings.iter().filter(|&(name, value)| current.get(name) != Some(value))
        {
            self.check_new_broker_setting(owner, name, value)?;
        }
        let mut cluster_wide_only = CLUSTER_WIDE_ONLY.into_iter().chain(BalancerConfig::NAMES);
        if owner.is_none() && settings.contains_key(DRAIN) {
            return Err(TopicError::Setting(format!("{DRAIN} is set for one broker at a time.")));
        }
        if owner.is_some()
            && let Some(name) = cluster_wide_only.find(|&name| settings.contains_key(name))
        {
            return Err(TopicError::Setting(format!(
                "{name} can be set for all brokers, but not for one."
            )));
        }
        if settings == current {
            return Ok(());
        }
        if owner.is_some_and(|id| !self.image.brokers.contains_key(&id)) && current.is_empty() {
            return Err(TopicError::Request("No broker with this id is registered."));
        }
        let was_closed = owner.is_some_and(|id| !self.takes_replicas(id));
        settings.extend(loggers);
        self.push(Record::BrokerSettings(owner, settings));
        if let Some(id) = owner
            && was_closed
            && self.takes_replicas(id)
        {
            self.grow_internal_topics(id);
        }
        self.reevaluate_partitions();
        Ok(())
    }

    /// Checks a setting that is being added or changed against what the brokers have registered.
    fn check_new_broker_setting(
        &self,
        owner: Option<BrokerId>,
        name: &str,
        value: &str,
    ) -> Result<(), TopicError> {
        let is_for_one_broker = name == CORDONED || is_listener_security(name);
        if is_for_one_broker || name.contains("max.connection") {
            self.check_all_nodes_know_it()?;
        }
        if is_for_one_broker && owner.is_none() {
            return Err(TopicError::BrokerSetting(format!(
                "{name} is set for one broker at a time."
            )));
        }
        if let Some(broker) = owner.filter(|_| name == CORDONED) {
            let checked = match self.disks.log_dirs(broker) {
                Some(dirs) => check_cordoned(value, dirs),
                None => check_cordoned(value, &[""; 0]).map_err(|_| {
                    "The broker has not reported its directories; try again once it runs."
                        .to_owned()
                }),
            };
            checked.map_err(TopicError::BrokerSetting)?;
        }
        let mut brokers =
            self.image.brokers.values().filter(|it| owner.is_none_or(|id| it.id == id));
        if let Some(listener) = listener_of(name)
            && !brokers.any(|broker| broker.endpoint(&listener).is_some())
        {
            return Err(TopicError::BrokerSetting(format!(
                "No listener for clients is named {listener:.200}."
            )));
        }
        Ok(())
    }

    /// Before metadata level 2, a broker would ignore cordons, limits on connections, security
    /// settings and log levels that were set at run time, and could not read a subscription. It has
    /// no share groups or Streams groups either.
    pub(super) fn check_all_nodes_know_it(&self) -> Result<(), TopicError> {
        if self.image.level < 2 {
            return Err(TopicError::Request("This can be set once every node has been upgraded."));
        }
        Ok(())
    }

    pub(crate) fn edit_loggers(
        &mut self,
        broker: BrokerId,
        edits: Edits,
    ) -> Result<(), TopicError> {
        if edits.resets_others {
            return Err(TopicError::Request("Log levels are set with IncrementalAlterConfigs."));
        }
        check_names_differ(&edits)?;
        self.check_all_nodes_know_it()?;
        let levels = self.image.logger_levels(broker);
        let mut levels = levels.ok_or(TopicError::Request(
            "No broker with this id is registered. Start a controller with --log-level instead.",
        ))?;
        for Edit { name, kind, value } in &edits.list {
            let level = match (kind, value) {
                (EditKind::Set, Some(level)) => Some(level.as_str()),
                (EditKind::Delete, _) => None,
                _ => return Err(TopicError::Request("A log level can only be set or deleted.")),
            };
            let logger = Logger::named(name).map_err(TopicError::Setting)?;
            if logger == Logger::ROOT && level.is_none() {
                return Err(TopicError::Request("The level of the root logger cannot be deleted."));
            }
            levels.set(logger, level).map_err(TopicError::Setting)?;
        }
        let current = self.image.broker_settings.get(&Some(broker)).cloned().unwrap_or_default();
        let mut settings = current.clone();
        settings.retain(|name, _| !is_logger_entry(name));
        settings.extend(levels.into_entries());
        if settings != current {
            self.push(Record::BrokerSettings(Some(broker), settings));
        }
        Ok(())
    }

    pub(crate) fn edit_group(
        &mut self,
        group: &str,
        edits: Edits,
        config: &Config,
    ) -> Result<(), TopicError> {
        if group.is_empty() || group.len() > MAX_NAME_BYTES {
            return Err(TopicError::Request(
                "A group with settings needs an id of 1 to 1,024 bytes.",
            ));
        }
        let current = self.image.group_settings.get(group).cloned().unwrap_or_default();
        let settings = config
            .check_group_overrides(apply_edits(&current, edits)?)
            .map_err(TopicError::Setting)?;
        if settings == current {
            return Ok(());
        }
        if needs_all_group_kinds(&settings) {
            self.check_all_nodes_know_it()?;
        }
        if current.is_empty() && self.image.group_settings.len() >= MAX_GROUPS_WITH_SETTINGS {
            return Err(TopicError::Request("Too many groups have settings of their own."));
        }
        self.push(Record::GroupSettings(group.to_owned(), settings));
        Ok(())
    }

    pub(crate) fn edit_subscription(&mut self, name: &str, edits: Edits) -> Result<(), TopicError> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(TopicError::Request("A subscription needs a name of 1 to 1,024 bytes."));
        }
        let current = self.image.subscriptions.get(name).cloned().unwrap_or_default();
        let settings =
            check_subscription(apply_edits(&current, edits)?).map_err(|error| match error {
                SubscriptionError::Request(message) => TopicError::BrokerSetting(message),
                SubscriptionError::Value(message) => TopicError::Setting(message),
            })?;
        if settings == current {
            return Ok(());
        }
        self.check_all_nodes_know_it()?;
        if current.is_empty() && self.image.subscriptions.len() >= MAX_SUBSCRIPTIONS {
            return Err(TopicError::Request("A cluster can have at most 100 subscriptions."));
        }
        self.push(Record::Subscription(name.to_owned(), settings));
        Ok(())
    }
}

impl Image {
    /// The dynamic settings of `owner` after `edits`, without the levels of its loggers.
    pub(crate) fn edited_broker_settings(
        &self,
        owner: Option<BrokerId>,
        edits: Edits,
    ) -> Result<Overrides, TopicError> {
        let mut current = self.broker_settings.get(&owner).cloned().unwrap_or_default();
        current.retain(|name, _| !is_logger_entry(name));
        check_broker_overrides(apply_edits(&current, edits)?).map_err(TopicError::BrokerSetting)
    }

    /// `None` if the broker is not registered.
    pub(crate) fn logger_levels(&self, broker: BrokerId) -> Option<LoggerLevels> {
        let epoch = self.brokers.get(&broker)?.epoch;
        Some(LoggerLevels::new(self.broker_settings.get(&Some(broker)), epoch))
    }
}

fn check_names_differ(edits: &Edits) -> Result<(), TopicError> {
    if BTreeSet::from_iter(edits.list.iter().map(|edit| &edit.name)).len() < edits.list.len() {
        return Err(TopicError::Request("The request names a setting more than once."));
    }
    Ok(())
}

fn apply_edits(current: &Overrides, edits: Edits) -> Result<RequestedOverrides, TopicError> {
    check_names_differ(&edits)?;
    let mut settings = if edits.resets_others { Overrides::new() } else { current.clone() };
    for Edit { name, kind, value } in edits.list {
        let old = settings.remove(&name);
        let new = match (kind, value) {
            (EditKind::Delete, _) => continue,
            (_, None) => return Err(TopicError::Request("A setting's value is null.")),
            (EditKind::Set, Some(value)) => value,
            (_, Some(items)) => edit_list(&name, old.as_deref(), &items, kind == EditKind::Append)
                .map_err(TopicError::Setting)?,
        };
        settings.insert(name, new);
    }
    Ok(settings.into_iter().map(|(name, value)| (name, Some(value))).collect())
}
