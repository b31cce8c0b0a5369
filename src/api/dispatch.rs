//! Takes a frame from a broker's listener to its handler: finds the API, checks the version, reads
//! the header, and applies quotas.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::{Buf, Bytes};
use futures_util::future::BoxFuture;
use kafka_protocol::messages::{ApiKey, RequestHeader};
use kafka_protocol::protocol::{Decodable, StrBytes};
use tokio::time::{Instant, timeout};

use super::activity::Work;
use super::cluster::api_versions;
use super::metrics::ApiMetrics;
use super::reply::Reply;
use super::request::{ReplyTo, Request};
use super::request_log::LoggedRequest;
use super::table::APIS;
use super::throttle::{ClientQuotas, QuotaStatus};
use super::{Peer, Services};
use crate::base::env::when_testing_without;
use crate::cluster::access::{Access, Quotas};
use crate::cluster::client::{Caller, NODE_CLIENT_ID};
use crate::protocol::extensions::PrivateApi;
use crate::protocol::wire::{self, Frame, OutFrame};

/// A broker that has just registered may call before its registration has reached this broker's
/// metadata. Its request waits this long for that.
const REGISTRATION_TIMEOUT: Duration = Duration::from_secs(1);

/// What a frame was, which a [`PendingReply`] answers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RequestKind {
    Kafka(ApiKey),
    /// A SASL message without a request header, as follows version 0 of SaslHandshake.
    RawSaslToken,
    /// One of klamm's own APIs.
    Private(PrivateApi),
}

impl fmt::Display for RequestKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kafka(api) => write!(f, "{api:?}"),
            Self::RawSaslToken => write!(f, "a SASL token"),
            Self::Private(api) => write!(f, "a {api:?} call"),
        }
    }
}

/// The second stage of a request: it has taken effect, and its reply is still to come.
pub(crate) struct PendingReply {
    /// Gives `None` for a request that gets no reply, which is a Produce with `acks=0`.
    pub(super) reply: BoxFuture<'static, anyhow::Result<Option<OutFrame>>>,
    pub(super) kind: RequestKind,
    pub(super) timing: Option<Timing>,
}

/// When a request arrived, and where it is counted.
pub(super) struct Timing {
    arrived: Instant,
    metrics: Arc<ApiMetrics>,
    /// `None` for the APIs that carry records, whose handlers count each topic themselves.
    peer: Option<Arc<Peer>>,
}

impl PendingReply {
    pub(crate) fn raw_sasl_token(token: &[u8]) -> Self {
        let frame = OutFrame::token(token);
        Self {
            reply: Box::pin(async { Ok(Some(frame)) }),
            kind: RequestKind::RawSaslToken,
            timing: None,
        }
    }

    pub(crate) fn is_produce(&self) -> bool {
        self.kind == RequestKind::Kafka(ApiKey::Produce)
    }

    /// Waits for the reply, and records the request in the metrics. An error closes the connection.
    pub(crate) async fn reply(self) -> anyhow::Result<Option<OutFrame>> {
        let reply = self.reply.await;
        if let Some(Timing { arrived, metrics, peer }) = self.timing {
            let error_code = match &reply {
                Ok(Some(frame)) => frame.error,
                _ => None,
            };
            metrics.record(arrived, error_code);
            if let Some(peer) = peer {
                peer.record([Work { has_failed: error_code.is_some(), ..Work::default() }]);
            }
        }
        reply.with_context(|| format!("cannot answer {}", self.kind))
    }
}

/// A SaslHandshake or SaslAuthenticate during a login, which `server::login` answers by itself.
pub(crate) struct SaslRequest {
    reply_to: ReplyTo,
    pub(crate) client_id: StrBytes,
}

impl SaslRequest {
    pub(crate) fn decode<T: Decodable>(mut bytes: Bytes) -> anyhow::Result<(Self, T)> {
        let (row, reply_to) = find_api(&bytes)?;
        let ReplyTo { api, version, .. } = reply_to;
        ensure!(
            APIS[row].versions.contains(&version),
            "version {version} of {api:?} is not supported"
        );
        let client_id = read_header(&mut bytes, reply_to)?.client_id.unwrap_or_default();
        let message = wire::decode_message(&mut bytes, version)?;
        Ok((Self { reply_to, client_id }, message))
    }

    pub(crate) fn version(&self) -> i16 {
        self.reply_to.version
    }

    pub(crate) fn reply(self, response: impl Reply) -> anyhow::Result<PendingReply> {
        self.reply_to.reply_later(async { response })
    }
}

/// Returns the index of the request's row in the API table, and how to address its reply.
pub(super) fn find_api(mut frame: &[u8]) -> anyhow::Result<(usize, ReplyTo)> {
    let key = frame.try_get_i16()?;
    let version = frame.try_get_i16()?;
    let correlation_id = frame.try_get_i32()?;
    let Some(row) = APIS.iter().position(|api| api.key as i16 == key) else {
        bail!("API {key} is not supported");
    };
    Ok((row, ReplyTo { api: APIS[row].key, version, correlation_id }))
}

pub(super) fn read_header(bytes: &mut Bytes, reply_to: ReplyTo) -> anyhow::Result<RequestHeader> {
    let version = reply_to.api.request_header_version(reply_to.version);
    wire::decode_message(bytes, version)
}

/// As in Kafka, only ApiVersions gets a reply in a version that the table lacks. A client could not
/// be sure to decode any other.
pub(super) fn refuse_version(reply_to: ReplyTo) -> anyhow::Result<PendingReply> {
    let ReplyTo { api, version, .. } = reply_to;
    ensure!(api == ApiKey::ApiVersions, "version {version} of {api:?} is not supported");
    api_versions::unsupported(reply_to)
}

/// Refuses a process that calls with a broker's id but is not the one registered under it, such as
/// a restored copy of that broker. If its fetches counted, the high watermark would pass records
/// that the real follower lacks.
async fn check_caller(services: &Services, caller: Caller) -> anyhow::Result<()> {
    when_testing_without!(RefuseStrangers, { return Ok(()) });
    if caller.is_registered_in(&services.controller_client.image()) {
        return Ok(());
    }
    let mut images = services.controller_client.watch_image();
    let registration = images.wait_for(|image| caller.is_registered_in(image));
    ensure!(
        timeout(REGISTRATION_TIMEOUT, registration).await.is_ok(),
        "it claims to come from broker {}, but another process is registered under that id; \
         a restored copy of this cluster may have been given the original's addresses",
        caller.broker
    );
    Ok(())
}

/// Runs the request's first stage, and returns the second. An error closes the connection.
pub(super) async fn dispatch(
    services: &Arc<Services>,
    quotas: &Quotas,
    peer: &Arc<Peer>,
    frame: Frame,
) -> anyhow::Result<PendingReply> {
    let arrived = Instant::now();
    let Frame { mut bytes, lease } = frame;
    let (row, reply_to) = find_api(&bytes)?;
    let api = &APIS[row];
    let version = reply_to.version;
    let frame_bytes = bytes.len();
    services.outdated_clients.check(peer, reply_to, &bytes)?;
    if !api.versions.contains(&version) {
        return refuse_version(reply_to);
    }

    let mut logged = None;
    let pending = async {
        let header = read_header(&mut bytes, reply_to)?;
        if let Some(caller) = Caller::of(&header) {
            check_caller(services, caller).await?;
        }
        let client_id = header.client_id.unwrap_or_default();
        logged = LoggedRequest::begin(peer, reply_to, &client_id, frame_bytes);
        let image = services.controller_client.image();
        if let Some(clients) = &services.clients
            && !(client_id.as_str() == NODE_CLIENT_ID
                && api.key != ApiKey::Produce
                && peer.is_node(&image))
        {
            clients.note_request(peer, &client_id);
        }
        let client_quotas = ClientQuotas::find(quotas, &image, peer, reply_to.api, &client_id);
        let quota = match &client_quotas {
            Some(client_quotas) => client_quotas.charge_request(peer, reply_to.api, frame_bytes),
            None => QuotaStatus::default(),
        };
        let access = Access::new(&peer.identity, (api.name, api.needs), || image);
        let request = Request { services, peer, reply_to, client_id, body: bytes, lease, quota };
        match client_quotas {
            None => (api.handle)(request, access).await,
            Some(client_quotas) => {
                client_quotas.measure(peer, reply_to, (api.handle)(request, access)).await
            }
        }
    };
    let pending =
        pending.await.with_context(|| format!("bad {:?} request of version {version}", api.key))?;
    let pending = match logged {
        Some(logged) => logged.log_after(pending),
        None => pending,
    };
    let has_records = matches!(api.key, ApiKey::Produce | ApiKey::Fetch | ApiKey::ShareFetch);
    let (metrics, peer) = (services.api_metrics[row].clone(), (!has_records).then(|| peer.clone()));
    Ok(PendingReply { timing: Some(Timing { arrived, metrics, peer }), ..pending })
}
