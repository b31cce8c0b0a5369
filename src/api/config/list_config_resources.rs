//! ListConfigResources (KIP-1142). v0 lists only client metrics subscriptions.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::list_config_resources_response::ConfigResource;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::describe_configs::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC};
use crate::api::convert::wire;
use crate::api::request::{HandlerResult, Request};

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    request: ListConfigResourcesRequest,
) -> HandlerResult {
    let image = &cx.services.partitions.view().image;
    let requested = if cx.version() == 0 { &[CLIENT_METRICS] } else { &request.resource_types[..] };
    let mut response = ListConfigResourcesResponse::default();
    if !requested
        .iter()
        .all(|kind| [TOPIC, BROKER, GROUP, BROKER_LOGGER, CLIENT_METRICS].contains(kind))
    {
        return cx.reply(response.with_error_code(Code::UnsupportedVersion.code()));
    }
    let mut list = |kind, names: &mut dyn Iterator<Item = String>| {
        if requested.is_empty() || requested.contains(&kind) {
            let resource = |name| {
                ConfigResource::default().with_resource_type(kind).with_resource_name(wire(name))
            };
            response.config_resources.extend(names.map(resource));
        }
    };
    list(GROUP, &mut image.group_settings.keys().cloned());
    list(CLIENT_METRICS, &mut image.subscriptions.keys().cloned());
    for kind in [BROKER_LOGGER, BROKER] {
        list(kind, &mut image.live_brokers().map(|broker| broker.id.to_string()));
    }
    list(TOPIC, &mut image.topics.values().map(|topic| topic.name.to_string()));
    cx.reply(response)
}
