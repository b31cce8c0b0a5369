//! ApiVersions. v3 adds the client's name and version (KIP-511), and features (KIP-584). With v5
//! a client says which cluster and node it meant to reach (KIP-1242).

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use crate::api::features::{FEATURES, Feature};
use crate::api::request::{HandlerResult, ReplyTo, Request};
use crate::api::table::{APIS, Api};
use crate::base::types::{BrokerId, ClusterId};

pub(in crate::api) async fn handle(cx: Request<'_>, request: ApiVersionsRequest) -> HandlerResult {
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
    let image = cx.services.partitions.view().image.clone();
    if let Err(code) = check_destination(&request, image.cluster, cx.services.config.node_id) {
        return cx.reply(response.with_error_code(code.code()));
    }
    let mut response = response.with_api_keys(APIS.iter().map(listing).collect());
    if cx.version() >= 3 {
        response.supported_features = FEATURES.iter().map(supported).collect();
        response.finalized_features = FEATURES.iter().map(finalized).collect();
        response.finalized_features_epoch = image.version as i64;
    }
    cx.reply(response)
}

/// A client whose metadata is stale may reach another broker at an address that it knows, and must
/// then start again from its bootstrap servers.
fn check_destination(
    request: &ApiVersionsRequest,
    cluster: Option<ClusterId>,
    node: BrokerId,
) -> Result<(), Code> {
    let is_our_cluster = |named: &str| cluster.is_some_and(|id| id.to_string() == named);
    match (&request.cluster_id, request.node_id) {
        (None, -1) => Ok(()),
        (None, _) | (_, -1) => Err(Code::InvalidRequest),
        (Some(named), id) if id == node.0 && is_our_cluster(named) => Ok(()),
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
