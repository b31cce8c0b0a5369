//! Applies client quotas to a connection as Kafka does (KIP-219). A reply says how long the client
//! must wait, and for that long the connection is muted: no request is read from it.
//!
//! Invariant: a muted connection holds no memory of the budget, so it delays no other connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use kafka_protocol::messages::ApiKey;
use metrics::Histogram;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::request::{HandlerResult, ReplyTo};
use super::{Peer, PendingReply, throttle_time};
use crate::cluster::access::{Meter, Quotas};
use crate::cluster::client::NODE_CLIENT_ID;
use crate::cluster::metadata::{Image, QuotaType};

/// The quota state of one connection.
pub(crate) struct Throttle {
    /// The time for which connections were muted.
    waits: Histogram,
    muted_until: Mutex<Option<Instant>>,
    /// The part of those waits that has yet to be counted for the client.
    muted_micros: AtomicU64,
    /// The result of the last lookup, with the metadata version and the client id that it is for.
    cached_quotas: Mutex<Option<(u64, String, ClientQuotas)>>,
}

/// A client's `producer_byte_rate`, `consumer_byte_rate` and `request_percentage`.
#[derive(Clone)]
pub(super) struct ClientQuotas {
    produce: Option<Meter>,
    fetch: Option<Meter>,
    time: Option<Meter>,
}

/// What a handler must know of its caller's quotas.
#[derive(Clone, Copy, Default)]
pub(super) struct QuotaStatus {
    /// The throttle time of a Produce. Its handler must set the field, which lies at the end of the
    /// reply where `throttle_time` cannot find it.
    pub(super) throttle_ms: i32,
    /// The most that a Fetch may return. Small replies keep a throttled consumer's rate even.
    pub(super) fetch_bytes: Option<usize>,
    /// The consumer is over its quota, but this connection has never been muted. Its Fetch gets an
    /// empty reply, since it could otherwise escape the quota by reconnecting.
    pub(super) is_fetch_throttled: bool,
}

impl Throttle {
    pub(crate) fn new(waits: Histogram) -> Self {
        Self {
            waits,
            muted_until: Mutex::default(),
            muted_micros: AtomicU64::new(0),
            cached_quotas: Mutex::default(),
        }
    }

    /// For how long the connection has been muted since the last call.
    pub(super) fn take_muted_time(&self) -> Duration {
        Duration::from_micros(self.muted_micros.swap(0, Ordering::Relaxed))
    }

    pub(crate) async fn until_unmuted(&self) {
        let left = || self.muted_until.lock().filter(|&until| until > Instant::now());
        while let Some(until) = left() {
            sleep_until(until).await;
        }
    }

    /// Mutes the connection for `wait`, unless it is muted for longer already. Returns `wait` in
    /// milliseconds, for `throttle_time_ms`.
    pub(super) fn mute(&self, wait: Duration) -> i32 {
        if !wait.is_zero() {
            let mut until = self.muted_until.lock();
            let now = Instant::now();
            let left = until.map_or(Duration::ZERO, |until| until - now);
            if wait > left {
                self.waits.record(wait - left);
                self.muted_micros.fetch_add((wait - left).as_micros() as u64, Ordering::Relaxed);
                *until = Some(now + wait);
            }
        }
        wait.as_millis() as i32
    }
}

impl ClientQuotas {
    /// `None` if no quota applies to this request.
    pub(super) fn find(
        quotas: &Quotas,
        image: &Image,
        peer: &Peer,
        api: ApiKey,
        client: &str,
    ) -> Option<Self> {
        // Calls between nodes are exempt from quotas, but a Produce never is.
        let is_between_nodes =
            || api != ApiKey::Produce && client == NODE_CLIENT_ID && peer.is_node(image);
        if image.security.quotas.is_empty() || api == ApiKey::ApiVersions || is_between_nodes() {
            return None;
        }
        let mut cached_quotas = peer.throttle.cached_quotas.lock();
        if let Some((version, id, _)) = &*cached_quotas
            && (*version != image.version || id != client)
        {
            *cached_quotas = None;
        }
        let (.., client_quotas) = cached_quotas.get_or_insert_with(|| {
            let [produce, fetch, time] =
                [QuotaType::Produce, QuotaType::Fetch, QuotaType::RequestTime].map(|rate| {
                    quotas.of_client(image, rate, peer.identity.principal.name(), client)
                });
            (image.version, client.to_owned(), Self { produce, fetch, time })
        });
        let applies = client_quotas.time.is_some()
            || (api == ApiKey::Produce && client_quotas.produce.is_some())
            || (is_fetch(api) && client_quotas.fetch.is_some());
        applies.then(|| client_quotas.clone())
    }

    /// Charges a Produce for its bytes before the handler runs, and sizes the reply to a Fetch.
    pub(super) fn charge_request(
        &self,
        peer: &Peer,
        api: ApiKey,
        frame_bytes: usize,
    ) -> QuotaStatus {
        let mut quota = QuotaStatus::default();
        if api == ApiKey::Produce {
            let for_bytes = self.produce.as_ref().map(|meter| meter.charge(frame_bytes as f64));
            let wait = for_bytes.max(self.time.as_ref().map(Meter::debt));
            quota.throttle_ms = peer.throttle.mute(wait.unwrap_or_default());
        } else if is_fetch(api)
            && let Some(meter) = &self.fetch
        {
            quota.fetch_bytes = Some((meter.capacity() as usize).max(1));
            quota.is_fetch_throttled =
                peer.throttle.muted_until.lock().is_none() && !meter.debt().is_zero();
        }
        quota
    }

    /// Runs both stages of a request. Charges for their time and for the bytes of a Fetch's reply,
    /// and then writes the throttle time into the reply.
    pub(super) async fn measure(
        self,
        peer: &Arc<Peer>,
        reply_to: ReplyTo,
        first_stage: BoxFuture<'_, HandlerResult>,
    ) -> HandlerResult {
        let pending = timed(first_stage, self.time.as_ref()).await?;
        let peer = peer.clone();
        let reply = async move {
            let mut frame = timed(pending.reply, self.time.as_ref()).await?;
            if let Some(frame) = &mut frame
                && let Some(position) = throttle_time::position(reply_to)
            {
                let mut wait = self.time.as_ref().map(Meter::debt);
                if is_fetch(reply_to.api)
                    && let Some(fetch) = &self.fetch
                {
                    wait = wait.max(Some(fetch.charge(frame.size() as f64)));
                }
                frame.raise_i32_at(position, peer.throttle.mute(wait.unwrap_or_default()));
            } else if let Some(time) = &self.time {
                peer.throttle.mute(time.debt());
            }
            Ok(frame)
        };
        Ok(PendingReply { reply: Box::pin(reply), ..pending })
    }
}

/// Whether the reply counts towards `consumer_byte_rate`.
fn is_fetch(api: ApiKey) -> bool {
    matches!(api, ApiKey::Fetch | ApiKey::ShareFetch)
}

/// Charges `meter` for the time in which `work` runs on a thread, and not for the time that it
/// waits.
async fn timed<T>(mut work: BoxFuture<'_, T>, meter: Option<&Meter>) -> T {
    let Some(meter) = meter else { return work.await };
    std::future::poll_fn(|cx| {
        let began = Instant::now();
        let outcome = work.as_mut().poll(cx);
        meter.charge(began.elapsed().as_secs_f64());
        outcome
    })
    .await
}
