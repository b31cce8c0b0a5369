//! What an operator asks of the balancer. Each call tries once.

use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{
    IncrementalAlterConfigsRequest, ListPartitionReassignmentsRequest, UnregisterBrokerRequest,
};
use prost::Message;

use super::{Client, text};
use crate::base::types::BrokerId;
use crate::cluster::controller::balance::Report;
use crate::config::DRAIN;
use crate::protocol::extensions::REPORT_TAG;

const BROKER_RESOURCE: i8 = 4;

impl Client {
    pub(in crate::testing::sim) async fn set_draining(&self, broker: BrokerId, drains: bool) {
        let setting = AlterableConfig::default()
            .with_name(text(DRAIN))
            .with_value(Some(text(&drains.to_string())));
        let resource = AlterConfigsResource::default()
            .with_resource_type(BROKER_RESOURCE)
            .with_resource_name(text(&broker.to_string()))
            .with_configs(vec![setting]);
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        self.ask(self.any_broker(), &request).await;
    }

    pub(in crate::testing::sim) async fn balance_report(&self) -> Option<Report> {
        let request = ListPartitionReassignmentsRequest::default()
            .with_unknown_tagged_field(REPORT_TAG, Default::default());
        let mut response = self.ask(self.any_broker(), &request).await?;
        Some(Report::decode(response.unknown_tagged_fields.remove(&REPORT_TAG)?).unwrap())
    }

    pub(in crate::testing::sim) async fn unregister(&self, broker: BrokerId) {
        let request = UnregisterBrokerRequest::default().with_broker_id(broker.0.into());
        self.ask(self.any_broker(), &request).await;
    }
}
