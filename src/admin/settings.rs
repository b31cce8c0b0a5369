//! Reads and changes the settings of topics, groups, brokers, loggers and client metrics subscriptions.

use std::collections::BTreeMap;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{
    DescribeConfigsRequest, IncrementalAlterConfigsRequest, ListConfigResourcesRequest,
};
use kafka_protocol::protocol::Request;
use serde::Serialize;

use super::{Admin, Error, Result, check_code, only_result, wire};

// Kafka's codes for the type of a resource.
const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const BROKER_LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;
const GROUP: i8 = 32;
// The operations of IncrementalAlterConfigs.
const SET: i8 = 0;
const DELETE: i8 = 1;
// Where DescribeConfigs says that a value comes from.
const DYNAMIC_TOPIC_CONFIG: i8 = 1;
const DYNAMIC_BROKER_CONFIG: i8 = 2;
const DYNAMIC_DEFAULT_BROKER_CONFIG: i8 = 3;
const DEFAULT_CONFIG: i8 = 5;
const DYNAMIC_GROUP_CONFIG: i8 = 8;

/// New values by name. `None` resets a setting to its default.
pub(crate) type SettingChanges = BTreeMap<String, Option<String>>;

/// What has settings, beside topics and groups.
#[derive(Clone, Copy)]
pub(crate) enum Configurable<'a> {
    Broker(i32),
    /// The defaults that all brokers get at run time.
    AllBrokers,
    /// A broker's log levels.
    Loggers(i32),
    /// A client metrics subscription (KIP-714).
    Subscription(&'a str),
}

impl Configurable<'_> {
    /// The resource's type and name, and the broker that must be asked about it.
    fn resource(self) -> (i8, String, Option<i32>) {
        match self {
            Self::Broker(id) => (BROKER, id.to_string(), Some(id)),
            Self::AllBrokers => (BROKER, String::new(), None),
            Self::Loggers(id) => (BROKER_LOGGER, id.to_string(), Some(id)),
            Self::Subscription(name) => (CLIENT_METRICS, name.to_owned(), None),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Setting {
    pub(crate) name: String,
    /// `None` if it is unset or secret.
    pub(crate) value: Option<String>,
    /// `topic`, `group`, `broker` or `default`. Among a broker's own settings, `broker` is only for
    /// those that were set for it at run time, and there are also `cluster` and `file`.
    pub(crate) source: &'static str,
    pub(crate) help: Option<String>,
}

impl Setting {
    fn new(resource_type: i8, described: DescribeConfigsResourceResult) -> Self {
        Self {
            name: described.name.to_string(),
            value: described.value.map(|value| value.to_string()),
            source: match described.config_source {
                DYNAMIC_TOPIC_CONFIG => "topic",
                DYNAMIC_GROUP_CONFIG => "group",
                DEFAULT_CONFIG => "default",
                DYNAMIC_BROKER_CONFIG => "broker",
                DYNAMIC_DEFAULT_BROKER_CONFIG if resource_type == BROKER => "cluster",
                _ if resource_type == BROKER => "file",
                _ => "broker",
            },
            help: described.documentation.map(|help| help.to_string()),
        }
    }
}

fn resource(resource_type: i8, name: &str, key: Option<&str>) -> DescribeConfigsResource {
    DescribeConfigsResource::default()
        .with_resource_type(resource_type)
        .with_resource_name(wire(name))
        .with_configuration_keys(key.map(|key| vec![wire(key)]))
}

impl Admin {
    pub(crate) async fn topic_settings(&self, topic: &str) -> Result<Vec<Setting>> {
        self.retry(|| async {
            self.ask_for_topic(topic).await?;
            self.ask_for_settings(TOPIC, topic, None).await
        })
        .await
    }

    /// A group can have settings before it exists.
    pub(crate) async fn group_settings(&self, group: &str) -> Result<Vec<Setting>> {
        self.retry(|| self.ask_for_settings(GROUP, group, None)).await
    }

    pub(crate) async fn settings_of(&self, owner: Configurable<'_>) -> Result<Vec<Setting>> {
        let (resource_type, name, broker) = owner.resource();
        self.require_up(broker).await?;
        self.retry(|| self.ask_for_settings(resource_type, &name, broker)).await
    }

    /// Makes all of the changes or none. A broker tries its own new settings before they are stored.
    pub(crate) async fn change_settings_of(
        &self,
        owner: Configurable<'_>,
        changes: &SettingChanges,
    ) -> Result<()> {
        let (resource_type, name, broker) = owner.resource();
        self.require_up(broker).await?;
        self.retry(|| self.ask_to_change((resource_type, &name), changes, broker)).await
    }

    /// The names of the client metrics subscriptions.
    pub(crate) async fn subscriptions(&self) -> Result<Vec<String>> {
        let request =
            ListConfigResourcesRequest::default().with_resource_types(vec![CLIENT_METRICS]);
        self.retry_any(&request, |reply| {
            check_code(reply.error_code, None)?;
            Ok(reply.config_resources.iter().map(|it| it.resource_name.to_string()).collect())
        })
        .await
    }

    /// Fails at once for a broker that is down or unknown, where a call to it would be retried.
    pub(super) async fn require_up(&self, broker: Option<i32>) -> Result<()> {
        match broker {
            Some(id) if !self.retry(|| self.ask_for_brokers()).await?.contains(&id) => {
                Err(Error::NotFound(format!("broker {id} is down, or does not exist")))
            }
            _ => Ok(()),
        }
    }

    async fn call_one_or_any<Q: Request>(
        &self,
        broker: Option<i32>,
        request: &Q,
    ) -> Result<Q::Response> {
        match broker {
            Some(id) => self.call(id, request).await,
            None => self.call_any(request).await,
        }
    }

    async fn ask_for_settings(
        &self,
        resource_type: i8,
        name: &str,
        broker: Option<i32>,
    ) -> Result<Vec<Setting>> {
        let request = DescribeConfigsRequest::default()
            .with_resources(vec![resource(resource_type, name, None)])
            .with_include_documentation(true);
        let result = only_result(self.call_one_or_any(broker, &request).await?.results)?;
        check_code(result.error_code, result.error_message.as_ref())?;
        let mut settings: Vec<_> =
            result.configs.into_iter().map(|it| Setting::new(resource_type, it)).collect();
        settings.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(settings)
    }

    /// Makes all of the changes or none.
    pub(crate) async fn change_group_settings(
        &self,
        group: &str,
        changes: &SettingChanges,
    ) -> Result<()> {
        self.retry(|| self.ask_to_change((GROUP, group), changes, None)).await
    }

    /// Makes all of the changes or none.
    pub(crate) async fn change_topic_settings(
        &self,
        topic: &str,
        changes: &SettingChanges,
    ) -> Result<()> {
        self.retry(|| async {
            self.ask_for_topic(topic).await?;
            self.ask_to_change((TOPIC, topic), changes, None).await
        })
        .await
    }

    /// Unlike `change_settings_of`, this works while the broker is down.
    pub(super) async fn change_broker_setting(
        &self,
        broker: i32,
        name: &str,
        value: Option<String>,
    ) -> Result<()> {
        let broker = broker.to_string();
        let changes = BTreeMap::from([(name.to_owned(), value)]);
        self.retry(|| self.ask_to_change((BROKER, &broker), &changes, None)).await
    }

    async fn ask_to_change(
        &self,
        (resource_type, resource_name): (i8, &str),
        changes: &SettingChanges,
        broker: Option<i32>,
    ) -> Result<()> {
        let changes = changes.iter().map(|(name, value)| {
            AlterableConfig::default()
                .with_name(wire(name))
                .with_config_operation(if value.is_some() { SET } else { DELETE })
                .with_value(value.as_deref().map(wire))
        });
        let resource = AlterConfigsResource::default()
            .with_resource_type(resource_type)
            .with_resource_name(wire(resource_name))
            .with_configs(changes.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        let result = only_result(self.call_one_or_any(broker, &request).await?.responses)?;
        check_code(result.error_code, result.error_message.as_ref())
    }

    /// One numeric setting of each of the topics where the user may read it.
    pub(super) async fn ask_for_topic_numbers(
        &self,
        topics: &[&str],
        key: &str,
    ) -> Result<BTreeMap<String, u64>> {
        let values = self.ask_for_topic_values(topics, key).await?.into_iter();
        Ok(values.filter_map(|(topic, value)| Some((topic, value.parse().ok()?))).collect())
    }

    /// One setting of each of the topics where the user may read it.
    pub(super) async fn ask_for_topic_values(
        &self,
        topics: &[&str],
        key: &str,
    ) -> Result<BTreeMap<String, String>> {
        let resources = topics.iter().map(|topic| resource(TOPIC, topic, Some(key)));
        let request = DescribeConfigsRequest::default().with_resources(resources.collect());
        let results = self.call_any(&request).await?.results.into_iter();
        let values = results.filter_map(|it| {
            let value = it.configs.first()?.value.as_ref()?;
            Some((it.resource_name.to_string(), value.to_string()))
        });
        Ok(values.collect())
    }

    pub(super) async fn ask_for_broker_number(&self, broker: i32, key: &str) -> Option<u64> {
        let resources = vec![resource(BROKER, &broker.to_string(), Some(key))];
        let request = DescribeConfigsRequest::default().with_resources(resources);
        number(&self.call(broker, &request).await.ok()?.results.first()?.configs)
    }
}

fn number(settings: &[DescribeConfigsResourceResult]) -> Option<u64> {
    settings.first()?.value.as_ref()?.parse().ok()
}
