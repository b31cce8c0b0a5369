//! Describes the topics that a broker creates without being asked to.

use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::protocol::StrBytes;

use crate::base::internal_topics::{CoordinatorType, InternalTopic};
use crate::config::Config;

/// As a replication factor, this leaves the choice to the controller.
const CONTROLLERS_DEFAULT: i16 = -1;

pub(crate) fn default_replicas(config: &Config) -> i16 {
    config.cluster.given_replicas().unwrap_or(CONTROLLERS_DEFAULT)
}

pub(crate) fn creatable_topic(config: &Config, name: &str) -> CreatableTopic {
    let wire = |text: &str| StrBytes::from_string(text.to_owned());
    let topic = CreatableTopic::default().with_name(wire(name).into());
    let Some(internal) = InternalTopic::named(name) else {
        let topic = topic.with_num_partitions(config.default_partitions);
        return topic.with_replication_factor(default_replicas(config));
    };
    let (partitions, min_isr) = match internal.coordinator {
        CoordinatorType::Group => (config.offsets_partitions, None),
        CoordinatorType::Transaction => {
            (config.transactions.log_partitions, config.transactions.log_min_isr.as_deref())
        }
        CoordinatorType::Share => {
            (config.groups.share.state_partitions, config.groups.share.state_min_isr.as_deref())
        }
    };
    let mut settings = internal.settings.to_vec();
    if let Some(min_isr) = min_isr {
        settings.push(("min.insync.replicas", min_isr));
    }
    let settings = settings.into_iter().map(|(name, value)| {
        CreatableTopicConfig::default().with_name(wire(name)).with_value(Some(wire(value)))
    });
    let topic = topic.with_num_partitions(partitions).with_configs(settings.collect());
    topic.with_replication_factor(CONTROLLERS_DEFAULT)
}
