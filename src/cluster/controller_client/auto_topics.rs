//! Describes and creates the topics that a broker makes without being asked to.

use std::time::Duration;

use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::{ApiKey, CreateTopicsRequest, CreateTopicsResponse};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use super::ControllerClient;
use crate::base::internal_topics::{CoordinatorType, InternalTopic, SCHEMAS_TOPIC};
use crate::cluster::quorum::calls::{Forward, Sender};
use crate::config::Config;

/// As a replication factor, this leaves the choice to the controller.
const CONTROLLERS_DEFAULT: i16 = -1;
const CREATE_TOPICS_VERSION: i16 = 4;
/// An unclean election could lose a schema, whose id would then be given again.
const SCHEMAS_SETTINGS: [(&str, &str); 2] =
    [("cleanup.policy", "compact"), ("unclean.leader.election.enable", "false")];

pub(crate) fn default_replicas(config: &Config) -> i16 {
    config.cluster.given_replicas().unwrap_or(CONTROLLERS_DEFAULT)
}

pub(crate) fn creatable_topic(config: &Config, name: &str) -> CreatableTopic {
    let wire = |text: &str| StrBytes::from_string(text.to_owned());
    let topic = CreatableTopic::default().with_name(wire(name).into());
    let (partitions, settings) = match InternalTopic::named(name) {
        Some(internal) => layout_of(internal, config),
        None if name == SCHEMAS_TOPIC => (1, SCHEMAS_SETTINGS.to_vec()),
        None => {
            let topic = topic.with_num_partitions(config.default_partitions);
            return topic.with_replication_factor(default_replicas(config));
        }
    };
    let settings = settings.into_iter().map(|(name, value)| {
        CreatableTopicConfig::default().with_name(wire(name)).with_value(Some(wire(value)))
    });
    let topic = topic.with_num_partitions(partitions).with_configs(settings.collect());
    topic.with_replication_factor(CONTROLLERS_DEFAULT)
}

/// The number of partitions, and the settings.
fn layout_of<'a>(topic: &InternalTopic, config: &'a Config) -> (i32, Vec<(&'a str, &'a str)>) {
    let (partitions, min_isr) = match topic.coordinator {
        CoordinatorType::Group => (config.offsets_partitions, None),
        CoordinatorType::Transaction => {
            (config.transactions.log_partitions, config.transactions.log_min_isr.as_deref())
        }
        CoordinatorType::Share => {
            (config.groups.share.state_partitions, config.groups.share.state_min_isr.as_deref())
        }
    };
    let mut settings = topic.settings.to_vec();
    if let Some(min_isr) = min_isr {
        settings.push(("min.insync.replicas", min_isr));
    }
    (partitions, settings)
}

impl ControllerClient {
    /// Returns the controller's reply, and the version of the image that shows the topics. With a
    /// `sender`, that client's ACLs and mutation quota apply.
    pub(crate) async fn create_topics(
        &self,
        sender: Option<Sender>,
        topics: Vec<CreatableTopic>,
        timeout: Duration,
    ) -> anyhow::Result<(CreateTopicsResponse, u64)> {
        let mut body = Vec::new();
        CreateTopicsRequest::default()
            .with_topics(topics)
            .encode(&mut body, CREATE_TOPICS_VERSION)?;
        let (api_key, version) = (ApiKey::CreateTopics as i32, CREATE_TOPICS_VERSION.into());
        let request = Forward { api_key, version, body: body.into(), sender };
        let (mut reply, image_version) = self.forward(request, timeout).await?;
        Ok((CreateTopicsResponse::decode(&mut reply, CREATE_TOPICS_VERSION)?, image_version))
    }
}
