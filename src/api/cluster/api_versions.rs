//! ApiVersions. v3 adds the client's name and version (KIP-511), and features (KIP-584).

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use crate::api::request::{Envelope, Outcome, Request};
use crate::api::table::{APIS, Api};

/// Clients that see this feature at level 2 use the second transaction protocol (KIP-890).
const TRANSACTION_VERSION: (&str, i16) = ("transaction.version", 2);

pub(in crate::api) async fn handle(cx: Request<'_>, request: ApiVersionsRequest) -> Outcome {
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
    let mut response = response.with_api_keys(APIS.iter().map(listing).collect());
    if cx.version() >= 3 {
        let (name, level) = TRANSACTION_VERSION;
        let supported = SupportedFeatureKey::default().with_name(name.into());
        response.supported_features.push(supported.with_min_version(level).with_max_version(level));
        let finalized = FinalizedFeatureKey::default().with_name(name.into());
        let finalized = finalized.with_min_version_level(level).with_max_version_level(level);
        response.finalized_features.push(finalized);
        response.finalized_features_epoch = cx.services.partitions.view().image.version as i64;
    }
    cx.reply(response)
}

/// A client that is newer than we are gets a v0 reply, from which it learns what to ask instead.
pub(in crate::api) fn unsupported(envelope: Envelope) -> Outcome {
    let own = APIS.iter().filter(|api| api.key == envelope.api).map(listing).collect();
    let response = ApiVersionsResponse::default()
        .with_error_code(Code::UnsupportedVersion.code())
        .with_api_keys(own);
    Envelope { version: 0, ..envelope }.reply_later(async { response })
}

fn listing(api: &Api) -> ApiVersion {
    ApiVersion::default()
        .with_api_key(api.key as i16)
        .with_min_version(*api.versions.start())
        .with_max_version(*api.versions.end())
}
