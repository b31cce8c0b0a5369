//! GetTelemetrySubscriptions (KIP-714). A client that has no instance id yet gets one here.

use kafka_protocol::messages::{
    GetTelemetrySubscriptionsRequest, GetTelemetrySubscriptionsResponse,
};

use super::selection::Client;
use crate::api::convert::wire;
use crate::api::request::{HandlerResult, Request};
use crate::base::types::ClientInstanceId;
use crate::protocol::batch::Codec;

/// Kafka's order of preference. A client takes the first that it has.
const CODECS: [Codec; 4] = [Codec::Zstd, Codec::Lz4, Codec::Gzip, Codec::Snappy];

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    request: GetTelemetrySubscriptionsRequest,
) -> HandlerResult {
    let services = cx.services;
    let given = request.client_instance_id;
    let id = if given.is_nil() { services.env.random_id() } else { given };
    let client = Client::of(&cx, ClientInstanceId(id));
    let instances = &services.client_instances;
    let subscriptions = instances.subscriptions(&services.controller_client.image().subscriptions);
    let selection = client.select(&subscriptions.parsed);
    let interval = selection.interval;

    let response = GetTelemetrySubscriptionsResponse::default();
    let allowed = instances.pace(&client, &subscriptions, interval, |it| it.ask(interval));
    if let Err(code) = allowed {
        return cx.reply(response.with_error_code(code.code()));
    }
    let response = response
        .with_client_instance_id(id)
        .with_subscription_id(selection.subscription_id)
        .with_accepted_compression_types(CODECS.map(|codec| codec as i8).into())
        .with_push_interval_ms(interval.as_millis() as i32)
        .with_telemetry_max_bytes(services.config.max_telemetry_bytes as i32)
        // Kafka asks for deltas. Prometheus wants totals, which also outlast a lost push.
        .with_delta_temporality(false)
        .with_requested_metrics(selection.metrics.into_iter().map(wire).collect());
    cx.reply(response)
}
