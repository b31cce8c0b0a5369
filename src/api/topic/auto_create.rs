//! Creates topics that no CreateTopics request has asked for: those that a Metadata request names
//! under `auto.create.topics.enable`, a coordinator's internal topic at its first use, and the internal
//! topics of a Streams group.

use kafka_protocol::messages::CreateTopicsResponse;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use tokio::time::timeout;

use crate::api::services::{CONTROLLER_CALL_TIMEOUT, Services};
use crate::base::internal_topics::SHARE_STATE_TOPIC;
use crate::cluster::controller_client::creatable_topic;
use crate::cluster::quorum::calls::Sender;

impl Services {
    /// Creates topics with this broker's defaults. Returns the controller's reply, or an empty one
    /// if the call fails. With a `sender`, that client's ACLs and mutation quota apply.
    pub(super) async fn auto_create(
        &self,
        sender: Option<Sender>,
        names: Vec<&str>,
    ) -> CreateTopicsResponse {
        let has_all_group_kinds = self.controller_client.image().has_all_group_kinds();
        let names =
            names.into_iter().filter(|&name| has_all_group_kinds || name != SHARE_STATE_TOPIC);
        let topics = names.map(|name| creatable_topic(&self.config, name));
        self.create_topics(sender, topics.collect()).await
    }

    pub(in crate::api) async fn create_topics(
        &self,
        sender: Option<Sender>,
        topics: Vec<CreatableTopic>,
    ) -> CreateTopicsResponse {
        let created = self.controller_client.create_topics(sender, topics, CONTROLLER_CALL_TIMEOUT);
        let Ok((response, version)) = created.await else { return CreateTopicsResponse::default() };
        let _ = timeout(CONTROLLER_CALL_TIMEOUT, self.partitions.view_at(version)).await;
        response
    }

    /// Creates a coordinator's topic. It is still missing afterwards if no controller has answered.
    pub(in crate::api) async fn create_if_missing(&self, internal_topic: &str) {
        if self.partitions.view().image.topic(internal_topic).is_none() {
            self.auto_create(None, vec![internal_topic]).await;
        }
    }
}
