//! UpdateFeatures (KIP-584). v1 adds the type of upgrade, and v2 drops the result for each feature.
//!
//! No feature of klamm can change its level (see `features`). So a request succeeds if it asks for
//! the levels that are in force, and otherwise fails as a whole. Neither needs the controller.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::update_features_response::UpdatableFeatureResult;
use kafka_protocol::messages::{UpdateFeaturesRequest, UpdateFeaturesResponse};

use crate::api::convert::wire;
use crate::api::features::FEATURES;
use crate::api::local_context::LocalContext;
use crate::api::request::HandlerResult;

/// An upgrade, a safe downgrade and an unsafe one.
const UPGRADE_TYPES: RangeInclusive<i8> = 1..=3;

pub(in crate::api) fn respond(
    cx: LocalContext<'_>,
    request: UpdateFeaturesRequest,
) -> HandlerResult {
    let mut response = UpdateFeaturesResponse::default().with_error_message(None);
    // As in Kafka, if a feature is named twice, the last one counts.
    let updates =
        BTreeMap::from_iter(request.feature_updates.iter().map(|it| (it.feature.as_str(), it)));
    for (name, update) in updates {
        if let Err(reason) = check(update) {
            let level = update.max_version_level;
            response.error_code = Code::InvalidUpdateVersion.code();
            response.error_message = Some(wire(format_args!(
                "The update failed for all features since the following feature had an error: \
                 Invalid update version {level} for feature {name:.200}. {reason}"
            )));
            return cx.reply(response);
        }
    }
    if cx.version() < 2 {
        let result = |update: &FeatureUpdateKey| {
            UpdatableFeatureResult::default()
                .with_feature(wire(&update.feature))
                .with_error_message(None)
        };
        response.results = request.feature_updates.iter().map(result).collect();
    }
    cx.reply(response)
}

fn check(update: &FeatureUpdateKey) -> Result<(), String> {
    if !UPGRADE_TYPES.contains(&update.upgrade_type) {
        return Err("The upgrade type is unknown.".to_owned());
    }
    let feature = FEATURES.iter().find(|feature| feature.name == update.feature.as_str());
    match feature.map(|feature| feature.level) {
        Some(level) if level == update.max_version_level => Ok(()),
        Some(level @ 1..) => {
            Err(format!("klamm supports only version {level}, which is in force."))
        }
        _ => Err("klamm does not support this feature.".to_owned()),
    }
}
