//! The request log, which `kafka.request.logger` turns on at the level DEBUG.
//!
//! Invariant: a line holds only the header of a request and the outcome. Bodies are never logged,
//! since they carry records, passwords and tokens.

use std::sync::Arc;

use tokio::time::Instant;
use tracing::Level;

use super::request::ReplyTo;
use super::{Peer, PendingReply};
use crate::cluster::access::Identity;
use crate::config::Logger;

const MAX_NAME_BYTES: usize = 256;

/// A request that is to be logged once it has its reply.
pub(super) struct LoggedRequest {
    arrived: Instant,
    reply_to: ReplyTo,
    identity: Arc<Identity>,
    client_id: String,
    request_bytes: usize,
}

impl LoggedRequest {
    /// `None` while the log is off.
    pub(super) fn begin(
        peer: &Peer,
        reply_to: ReplyTo,
        client_id: &str,
        request_bytes: usize,
    ) -> Option<Box<Self>> {
        tracing::enabled!(target: Logger::REQUESTS, Level::DEBUG).then(|| {
            Box::new(Self {
                arrived: Instant::now(),
                reply_to,
                identity: peer.identity.clone(),
                client_id: shorten(client_id).to_owned(),
                request_bytes,
            })
        })
    }

    pub(super) fn log_after(self, pending: PendingReply) -> PendingReply {
        let reply = pending.reply;
        let logged = async move {
            let reply = reply.await;
            let error = reply.as_ref().ok().and_then(|frame| frame.as_ref()?.error);
            tracing::debug!(
                target: Logger::REQUESTS,
                api = ?self.reply_to.api,
                version = self.reply_to.version,
                correlation_id = self.reply_to.correlation_id,
                client_id = self.client_id,
                principal = shorten(self.identity.principal.as_str()),
                host = %self.identity.host,
                listener = &*self.identity.listener,
                request_bytes = self.request_bytes,
                error = error.map(tracing::field::debug),
                millis = self.arrived.elapsed().as_millis() as u64,
                "completed request"
            );
            reply
        };
        PendingReply { reply: Box::pin(logged), ..pending }
    }
}

fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_NAME_BYTES)]
}
