//! Tries out a change to this broker's TLS or SASL settings before the controller stores it. Only
//! this broker can see its files, and a stored setting that does not load would stop its next start.

use kafka_protocol::messages::ApiKey;

use super::describe_configs::BROKER;
use super::{alter_configs, incremental_alter_configs};
use crate::api::request::Request;
use crate::cluster::access::{Access, CLUSTER};
use crate::cluster::controller::TopicError;
use crate::cluster::metadata::Operation::AlterConfigs;
use crate::config::{Overrides, is_listener_security};
use crate::protocol::wire;

/// Passes any request that changes no such setting, and any that the controller will refuse anyway.
pub(in crate::api) async fn check(cx: &Request<'_>, access: &Access) -> Result<(), TopicError> {
    let Some(settings) = wanted_settings(cx, access) else { return Ok(()) };
    let checked = cx.services.listeners.check(&settings).await;
    checked.map_err(|error| TopicError::BrokerSetting(format!("{error:#}")))
}

/// The dynamic settings that this broker would have after the request.
fn wanted_settings(cx: &Request<'_>, access: &Access) -> Option<Overrides> {
    let (body, version) = (&mut cx.body.clone(), cx.version());
    let requested = match cx.reply_to.api {
        ApiKey::AlterConfigs => alter_configs::edits(&wire::decode_message(body, version).ok()?),
        ApiKey::IncrementalAlterConfigs => {
            incremental_alter_configs::edits(&wire::decode_message(body, version).ok()?)
        }
        _ => return None,
    };
    let own_id = cx.services.config.node_id;
    let (_, edits) = requested
        .into_iter()
        .find(|((kind, name), _)| *kind == BROKER && name.parse() == Ok(own_id.0))?;
    let edits = edits.ok()?;
    let is_concerned =
        edits.resets_others || edits.list.iter().any(|edit| is_listener_security(&edit.name));
    if !is_concerned || !access.allows(AlterConfigs, CLUSTER) {
        return None;
    }
    cx.services.controller_client.image().edited_broker_settings(Some(own_id), edits).ok()
}
