//! ApiVersions. v3 adds the client's name and version (KIP-511), and features (KIP-584). With v5
//! a client says which cluster and node it meant to reach (KIP-1242).

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use crate::api::features::{FEATURES, Feature};
use crate::api::local_context::{Listener, LocalContext};
use crate::api::peer::Software;
use crate::api::request::{HandlerResult, ReplyTo};
use crate::api::table::{APIS, Api};

pub(in crate::api) fn respond(cx: LocalContext<'_>, request: ApiVersionsRequest) -> HandlerResult {
    let is_label = |text: &str| {
        let is_edge = |c: char| c.is_ascii_alphanumeric();
        text.starts_with(is_edge)
            && text.ends_with(is_edge)
            && text.chars().all(|c| is_edge(c) || "-.".contains(c))
    };
    let response = ApiVersionsResponse::default();
    if cx.version() >= 3
        && !(is_label(&request.client_software_name) && is_label(&request.client_software_version))
    {
        return cx.reply(response.with_error_code(Code::InvalidRequest.code()));
    }
    if let Err(code) = check_destination(&cx, &request) {
        return cx.reply(response.with_error_code(code.code()));
    }
    if let Listener::Broker(_, peer) = cx.listener
        && cx.version() >= 3
    {
        peer.software.get_or_init(|| Software {
            name: format!("{:.200}", request.client_software_name.as_str()),
            version: format!("{:.200}", request.client_software_version.as_str()),
        });
    }
    let is_broker = matches!(cx.listener, Listener::Broker(..));
    let served = APIS.iter().filter(|api| is_broker || api.is_on_controllers());
    let mut response = response.with_api_keys(served.map(listing).collect());
    if cx.version() >= 3 {
        let image = cx.image();
        let enabled = || FEATURES.iter().filter(|feature| feature.level > 0);
        response.supported_features = enabled().map(supported).collect();
        response.finalized_features =
            enabled().filter(|feature| feature.is_finalized(&image)).map(finalized).collect();
        response.finalized_features_epoch = image.version as i64;
    }
    cx.reply(response)
}

/// A client whose metadata is stale may reach another broker at an address that it knows, and must
/// then start again from its bootstrap servers. As in Kafka, a controller compares nothing.
fn check_destination(cx: &LocalContext<'_>, request: &ApiVersionsRequest) -> Result<(), Code> {
    let is_this_node = |cluster: &str, node| match cx.listener {
        Listener::Broker(services, _) => {
            services.config.node_id.0 == node
                && cx.image().cluster.is_some_and(|id| id.to_string() == cluster)
        }
        Listener::Controller(_) => true,
    };
    match (&request.cluster_id, request.node_id) {
        (None, -1) => Ok(()),
        (None, _) | (_, -1) => Err(Code::InvalidRequest),
        (Some(cluster), node) if is_this_node(cluster, node) => Ok(()),
        _ => Err(Code::RebootstrapRequired),
    }
}

/// Answers a version of ApiVersions that klamm lacks. The reply has version 0, which every client
/// can read, and lists the versions to try instead.
pub(in crate::api) fn unsupported(reply_to: ReplyTo) -> HandlerResult {
    let own = APIS.iter().filter(|api| api.key == reply_to.api).map(listing).collect();
    let response = ApiVersionsResponse::default()
        .with_error_code(Code::UnsupportedVersion.code())
        .with_api_keys(own);
    ReplyTo { version: 0, ..reply_to }.reply_later(async { response })
}

fn listing(api: &Api) -> ApiVersion {
    ApiVersion::default()
        .with_api_key(api.key as i16)
        .with_min_version(*api.versions.start())
        .with_max_version(*api.versions.end())
}

fn supported(feature: &Feature) -> SupportedFeatureKey {
    SupportedFeatureKey::default()
        .with_name(feature.name.into())
        .with_min_version(feature.level)
        .with_max_version(feature.level)
}

fn finalized(feature: &Feature) -> FinalizedFeatureKey {
    FinalizedFeatureKey::default()
        .with_name(feature.name.into())
        .with_min_version_level(feature.level)
        .with_max_version_level(feature.level)
}
