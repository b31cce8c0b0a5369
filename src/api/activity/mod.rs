//! `PrivateApi::Activity`: who uses this broker, and what is going wrong on it. Kafka has no API for
//! that. It is behind `klamm top`, `klamm transaction` and part of `klamm status`.
//!
//! Every call needs Describe on the cluster, which already shows the names of all topics and groups.

mod clients;
mod groups;
mod transactions;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use bytes::Bytes;
use kafka_protocol::ResponseError as Code;
use prost::Message;
use tokio::time::Instant;

use super::api_error::ApiError;
use super::errors::{HandlerError, KafkaError};
use super::{Peer, Services};
use crate::cluster::access::{Access, CLUSTER, Need};
use crate::cluster::metadata::Operation::Describe;
use crate::cluster::metadata::ResourceType;
use crate::partition::{TopicRef, View};
use crate::protocol::activity::{
    Call, ClientQuery, ClientUsage, DiskForecast, PartitionRate, Reply, Request,
};
pub(super) use clients::Work;
pub(crate) use clients::{Clients, Membership};

const NEEDS: &[Need] =
    &[(Describe, ResourceType::Cluster), (Describe, ResourceType::TransactionalId)];
/// A call is decoded before its sender's rights are known, so it must be small.
const MAX_CALL_BYTES: usize = 4 << 10;
/// The most rows in each list of a reply.
const MAX_ROWS: usize = 2000;
/// Each call may hold a copy of every committed offset.
pub(super) const MAX_CONCURRENT_CALLS: usize = 2;
const DISABLED: HandlerError = HandlerError(Code::InvalidConfig, "client.activity.enable is false");

/// An error closes the connection.
pub(super) async fn handle(services: &Services, peer: &Peer, body: Bytes) -> anyhow::Result<Reply> {
    ensure!(body.len() <= MAX_CALL_BYTES, "the call is larger than 4 KiB");
    let answer = answer(services, peer, Call::decode(body)?.request).await;
    Ok(answer.unwrap_or_else(|error| Reply {
        error_code: error.code().into(),
        error_message: error.to_string(),
        ..Reply::default()
    }))
}

async fn answer(
    services: &Services,
    peer: &Peer,
    request: Option<Request>,
) -> Result<Reply, ApiError> {
    let view = services.partitions.view();
    let access = Access::new(&peer.identity, ("Activity", NEEDS), || view.image.clone());
    access.check(Describe, CLUSTER)?;
    let _turn = services.activity_calls.acquire().await;
    let mut reply = Reply::default();
    match request.ok_or(HandlerError(Code::InvalidRequest, "the call is not understood"))? {
        Request::Clients(query) => reply.clients = busiest_clients(services, view, query).await?,
        Request::Connections(()) => {
            let (clients, broker) =
                (services.clients.clone().ok_or(DISABLED)?, services.config.node_id.0);
            reply.connections =
                services.env.side_job(move || clients.connections(broker, MAX_ROWS)).await;
        }
        Request::Transactions(()) => {
            reply.transactions = transactions::open(services, &access, Duration::ZERO).await;
        }
        Request::Symptoms(()) => {
            let patience = services.config.status_patience;
            reply.patience_ms = patience.as_millis() as u64;
            (reply.transactions, reply.groups, reply.partitions) = tokio::join!(
                transactions::open(services, &access, patience),
                groups::symptoms(services, patience),
                services.env.side_job(move || busiest_partitions(&view)),
            );
            let forecasts = services.partitions.disk_forecasts.time_until_full().into_iter();
            reply.forecasts.extend(
                forecasts
                    .map(|left| DiskForecast { seconds_until_full: left.map(|it| it.as_secs()) }),
            );
        }
    }
    Ok(reply)
}

async fn busiest_clients(
    services: &Services,
    view: Arc<View>,
    query: ClientQuery,
) -> Result<Vec<ClientUsage>, ApiError> {
    let (clients, by) = (services.clients.clone().ok_or(DISABLED)?, query.busiest_by());
    let topic =
        query.topic.map(|name| view.topic(&TopicRef::Name(name.into())).map(|topic| topic.id));
    let topic = topic.transpose()?;
    Ok(services.env.side_job(move || clients.busiest(&view.image, topic, by, MAX_ROWS)).await)
}

fn busiest_partitions(view: &View) -> Vec<PartitionRate> {
    let now = Instant::now();
    let rates = view
        .led_with_topics()
        .map(|(topic, index, partition)| (partition.bytes_per_second(now)[0], topic, index));
    let mut rates = Vec::from_iter(rates.filter(|&(rate, ..)| rate > 0));
    rates.sort_by_key(|&(rate, ..)| Reverse(rate));
    let busiest = rates.into_iter().take(MAX_ROWS);
    Vec::from_iter(busiest.map(|(produced_bytes_per_second, topic, partition)| PartitionRate {
        topic: topic.name.to_string(),
        partition,
        produced_bytes_per_second,
    }))
}
