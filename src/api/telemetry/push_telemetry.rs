//! PushTelemetry (KIP-714).

use std::io::ErrorKind;

use bytes::Bytes;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{PushTelemetryRequest, PushTelemetryResponse};
use prost::Message;

use super::selection::Client;
use crate::api::request::{HandlerResult, Request};
use crate::base::types::ClientInstanceId;
use crate::protocol::batch::Codec;
use crate::protocol::otlp::MetricsData;

/// Kafka reserves the ids 0 and 1.
const FIRST_INSTANCE_ID: u128 = 2;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    request: PushTelemetryRequest,
) -> HandlerResult {
    let error_code = push(&cx, request).await.err().map_or(0, |code| code.code());
    cx.reply(PushTelemetryResponse::default().with_error_code(error_code))
}

async fn push(cx: &Request<'_>, request: PushTelemetryRequest) -> Result<(), Code> {
    if request.client_instance_id.as_u128() < FIRST_INSTANCE_ID {
        return Err(Code::InvalidRequest);
    }
    let services = cx.services;
    let client = Client::of(cx, ClientInstanceId(request.client_instance_id));
    let instances = &services.client_instances;
    let subscriptions = instances.subscriptions(&services.controller_client.image().subscriptions);
    let selection = client.select(&subscriptions.parsed);

    let codec = match Codec::from_id(request.compression_type as u8) {
        _ if request.subscription_id != selection.subscription_id => {
            Err(Code::UnknownSubscriptionId)
        }
        codec => codec.ok_or(Code::UnsupportedCompressionType),
    };
    instances.pace(&client, &subscriptions, selection.interval, |pace| {
        pace.push(selection.interval, request.terminating)?;
        pace.must_ask_again = codec.is_err();
        Ok(())
    })?;
    let codec = codec?;
    let max_bytes = services.config.max_telemetry_bytes;
    if request.metrics.len() > max_bytes {
        return Err(Code::TelemetryTooLarge);
    }
    // Only an operator's subscription lets a client add series to the scrape.
    if selection.metrics.is_empty() {
        return Ok(());
    }

    let _permit = instances.decoding.acquire().await;
    let decoded = services.env.side_job(move || decode(codec, &request.metrics, max_bytes));
    let (payload, point_count) = decoded.await?;
    instances.store(&client, payload, point_count);
    Ok(())
}

/// Returns the payload, decompressed and apart from the request's frame, and its number of points.
fn decode(codec: Codec, pushed: &[u8], max_bytes: usize) -> Result<(Bytes, usize), Code> {
    let mut payload = Vec::new();
    if !pushed.is_empty() {
        codec.expand(pushed, &mut payload, max_bytes + 1).map_err(|error| match error.kind() {
            ErrorKind::FileTooLarge => Code::TelemetryTooLarge,
            _ => Code::InvalidRecord,
        })?;
    }
    let metrics = MetricsData::decode(&payload[..]).map_err(|_| Code::InvalidRecord)?;
    Ok((payload.into_boxed_slice().into(), metrics.points().count()))
}
