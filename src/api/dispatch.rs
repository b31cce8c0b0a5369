//! Takes a frame to its handler, and counts it.

use std::sync::Arc;

use anyhow::{Context, bail};
use bytes::Buf;
use futures_util::future::BoxFuture;
use kafka_protocol::messages::{ApiKey, RequestHeader};
use metrics::Histogram;
use tokio::time::Instant;

use super::request::{Envelope, Request};
use super::table::APIS;
use super::{Peer, Services, api_versions};
use crate::metrics::Metrics;
use crate::wire::{self, Frame, OutFrame};

/// A request that has taken effect, and whose reply is still to come.
pub(crate) struct Pending {
    /// Gives `None` for a request that gets no reply.
    pub(super) reply: BoxFuture<'static, anyhow::Result<Option<OutFrame>>>,
    pub(super) api: ApiKey,
    pub(super) timing: Option<(Instant, Histogram)>,
}

impl Pending {
    pub(crate) fn is_produce(&self) -> bool {
        self.api == ApiKey::Produce
    }

    pub(crate) async fn reply(self) -> anyhow::Result<Option<OutFrame>> {
        let reply = self.reply.await;
        if let Some((arrived, durations)) = self.timing {
            durations.record(arrived.elapsed());
        }
        reply.with_context(|| format!("cannot answer {:?}", self.api))
    }
}

/// A histogram for each row of the API table.
pub(super) fn request_timers(metrics: &Metrics) -> Vec<Histogram> {
    let help = "From a request's arrival until its reply is ready, long polls included.";
    let timer =
        |name: String| metrics.timer("klamm_request_duration_seconds", help, &[("api", &name)]);
    APIS.iter().map(|api| timer(format!("{:?}", api.key))).collect()
}

pub(super) async fn dispatch(
    services: &Arc<Services>,
    peer: &Arc<Peer>,
    frame: Frame,
) -> anyhow::Result<Pending> {
    let arrived = Instant::now();
    let Frame { mut bytes, lease } = frame;
    let mut prefix = &bytes[..];
    let (key, version, correlation_id) =
        (prefix.try_get_i16()?, prefix.try_get_i16()?, prefix.try_get_i32()?);
    let Some(row) = APIS.iter().position(|api| api.key as i16 == key) else {
        bail!("API {key} is not supported");
    };
    let api = &APIS[row];
    let envelope = Envelope { api: api.key, version, correlation_id };
    if !api.versions.contains(&version) {
        if api.key == ApiKey::ApiVersions {
            return api_versions::unsupported(envelope);
        }
        bail!("version {version} of {:?} is not supported", api.key);
    }

    let pending = async {
        let header: RequestHeader =
            wire::decode(&mut bytes, api.key.request_header_version(version), true)?;
        let client_id = header.client_id.unwrap_or_default();
        (api.handle)(Request { services, peer, envelope, client_id, body: bytes, lease }).await
    };
    let pending =
        pending.await.with_context(|| format!("bad {:?} request of version {version}", api.key))?;
    Ok(Pending { timing: Some((arrived, services.request_timers[row].clone())), ..pending })
}
