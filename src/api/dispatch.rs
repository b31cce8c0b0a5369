//! Takes a frame to its handler, and counts it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::{Buf, Bytes};
use futures_util::future::BoxFuture;
use kafka_protocol::messages::{ApiKey, RequestHeader};
use kafka_protocol::protocol::{Decodable, StrBytes};
use tokio::time::{Instant, timeout};

use super::cluster::api_versions;
use super::metrics::ApiMeter;
use super::reply::Reply;
use super::request::{Envelope, Request};
use super::table::APIS;
use super::throttle::Meters;
use super::{Peer, Services};
use crate::base::env::when_testing_without;
use crate::cluster::access::{Access, Quotas};
use crate::cluster::client::Caller;
use crate::protocol::wire::{self, Frame, OutFrame};

/// A broker that has just registered may call before this one has heard of that.
const REGISTRATION_ARRIVES_WITHIN: Duration = Duration::from_secs(1);

/// A request that has taken effect, and whose reply is still to come.
pub(crate) struct Pending {
    /// Gives `None` for a request that gets no reply.
    pub(super) reply: BoxFuture<'static, anyhow::Result<Option<OutFrame>>>,
    pub(super) api: ApiKey,
    pub(super) timing: Option<(Instant, Arc<ApiMeter>)>,
}

impl Pending {
    pub(crate) fn ready(frame: OutFrame) -> Self {
        Self {
            reply: Box::pin(async { Ok(Some(frame)) }),
            api: ApiKey::SaslAuthenticate,
            timing: None,
        }
    }

    pub(crate) fn is_produce(&self) -> bool {
        self.api == ApiKey::Produce
    }

    pub(crate) async fn reply(self) -> anyhow::Result<Option<OutFrame>> {
        let reply = self.reply.await;
        if let Some((arrived, meter)) = self.timing {
            meter.record(arrived, reply.as_ref().ok().and_then(|frame| frame.as_ref()?.error));
        }
        reply.with_context(|| format!("cannot answer {:?}", self.api))
    }
}

/// A request that the server answers by itself, because it is part of a login.
pub(crate) struct Call {
    envelope: Envelope,
    pub(crate) client_id: StrBytes,
}

impl Call {
    pub(crate) fn open<T: Decodable>(mut bytes: Bytes) -> anyhow::Result<(Self, T)> {
        let (row, envelope) = find(&bytes)?;
        let Envelope { api, version, .. } = envelope;
        ensure!(
            APIS[row].versions.contains(&version),
            "version {version} of {api:?} is not supported"
        );
        let client_id = read_header(&mut bytes, envelope)?.client_id.unwrap_or_default();
        let message = wire::decode(&mut bytes, version, envelope.is_flexible())?;
        Ok((Self { envelope, client_id }, message))
    }

    pub(crate) fn version(&self) -> i16 {
        self.envelope.version
    }

    pub(crate) fn reply(self, response: impl Reply) -> anyhow::Result<Pending> {
        self.envelope.reply_later(async { response })
    }
}

/// The request's row in the API table, and its envelope.
fn find(mut frame: &[u8]) -> anyhow::Result<(usize, Envelope)> {
    let (key, version, correlation_id) =
        (frame.try_get_i16()?, frame.try_get_i16()?, frame.try_get_i32()?);
    let Some(row) = APIS.iter().position(|api| api.key as i16 == key) else {
        bail!("API {key} is not supported");
    };
    Ok((row, Envelope { api: APIS[row].key, version, correlation_id }))
}

fn read_header(bytes: &mut Bytes, envelope: Envelope) -> anyhow::Result<RequestHeader> {
    // No version of it has a 32-bit count, so each can be read as a flexible one.
    let version = envelope.api.request_header_version(envelope.version);
    wire::decode(bytes, version, true)
}

/// Refuses a process that calls as one of the cluster's brokers, and is not the one that is
/// registered. Counting its fetches would commit records that the real follower lacks.
async fn check_caller(services: &Services, caller: Caller) -> anyhow::Result<()> {
    when_testing_without!(RefuseStrangers, { return Ok(()) });
    if caller.is_registered_in(&services.controller_client.image()) {
        return Ok(());
    }
    let mut images = services.controller_client.watch_image();
    let registration = images.wait_for(|image| caller.is_registered_in(image));
    ensure!(
        timeout(REGISTRATION_ARRIVES_WITHIN, registration).await.is_ok(),
        "it claims to come from broker {}, but another process is registered under that id; \
         a restored copy of this cluster may have been given the original's addresses",
        caller.broker
    );
    Ok(())
}

pub(super) async fn dispatch(
    services: &Arc<Services>,
    quotas: &Quotas,
    peer: &Arc<Peer>,
    frame: Frame,
) -> anyhow::Result<Pending> {
    let arrived = Instant::now();
    let Frame { mut bytes, lease } = frame;
    let (row, envelope) = find(&bytes)?;
    let (api, version, frame_bytes) = (&APIS[row], envelope.version, bytes.len());
    if !api.versions.contains(&version) {
        if api.key == ApiKey::ApiVersions {
            return api_versions::unsupported(envelope);
        }
        bail!("version {version} of {:?} is not supported", api.key);
    }

    let pending = async {
        let header = read_header(&mut bytes, envelope)?;
        if let Some(caller) = Caller::of(&header) {
            check_caller(services, caller).await?;
        }
        let client_id = header.client_id.unwrap_or_default();
        let image = services.controller_client.image();
        let meters = Meters::find(quotas, &image, peer, envelope.api, &client_id);
        let allowance =
            meters.as_ref().map(|it| it.begin(peer, envelope.api, frame_bytes)).unwrap_or_default();
        let access = Access::new(&peer.identity, (api.name, api.needs), || image);
        let request =
            Request { services, peer, envelope, client_id, body: bytes, lease, allowance };
        match meters {
            None => (api.handle)(request, access).await,
            Some(meters) => meters.measure(peer, envelope, (api.handle)(request, access)).await,
        }
    };
    let pending =
        pending.await.with_context(|| format!("bad {:?} request of version {version}", api.key))?;
    Ok(Pending { timing: Some((arrived, services.api_meters[row].clone())), ..pending })
}
