//! What a handler is given, and the ways in which it can reply.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ResponseHeader};
use kafka_protocol::protocol::{Decodable, StrBytes};

use super::dispatch::RequestKind;
use super::reply::Reply;
use super::throttle::QuotaStatus;
use super::{Peer, PendingReply, Services};
use crate::cluster::access::{CLUSTER, Denied, audit};
use crate::cluster::metadata::Operation::ClusterAction;
use crate::protocol::wire::{self, Lease, OutFrame, Records};

/// The result of a request's first stage. An error closes the connection.
pub(super) type HandlerResult = anyhow::Result<PendingReply>;

pub(super) struct Request<'a> {
    pub(super) services: &'a Arc<Services>,
    pub(super) peer: &'a Arc<Peer>,
    pub(super) reply_to: ReplyTo,
    pub(super) client_id: StrBytes,
    /// The part of the frame after the header.
    pub(super) body: Bytes,
    /// The frame's part of the memory budget. A handler that keeps any of the frame past its first
    /// stage must keep this too.
    pub(super) lease: Lease,
    pub(super) quota: QuotaStatus,
}

impl Request<'_> {
    pub(super) fn version(&self) -> i16 {
        self.reply_to.version
    }

    /// Returns a function that writes a change to the audit log. It is for changes that this broker
    /// makes itself, since the controller logs its own.
    pub(super) fn auditor(&self) -> impl Fn(std::fmt::Arguments<'_>) + use<> {
        let identity = self.peer.identity.clone();
        let api = self.reply_to.api;
        move |change| audit::change(&identity, &format!("{api:?}"), change)
    }

    /// Whether the caller is another broker or a controller.
    pub(super) fn is_from_node(&self) -> bool {
        self.peer.is_node(&self.services.controller_client.image())
    }

    /// Denies a call between brokers unless it comes from one. Unlike in Kafka, an ACL for
    /// ClusterAction counts only on the inter-broker listener.
    pub(super) fn check_node(&self) -> Result<(), Denied> {
        if self.is_from_node() {
            return Ok(());
        }
        let api = format!("{:?}", self.reply_to.api);
        audit::denied(&self.peer.identity, &api, ClusterAction, CLUSTER);
        Err(Denied(CLUSTER.0))
    }

    pub(super) fn decode<T: Decodable>(&mut self) -> anyhow::Result<T> {
        wire::decode_message(&mut self.body, self.reply_to.version)
    }

    /// Ends the first stage with a response that is ready.
    pub(super) fn reply<R: Reply>(self, response: R) -> HandlerResult {
        self.reply_to.reply_later(async { response })
    }

    /// Ends the first stage. `response` is the second.
    pub(super) fn reply_later(
        self,
        response: impl Future<Output: Reply> + Send + 'static,
    ) -> HandlerResult {
        self.reply_to.reply_later(response)
    }
}

/// The part of a request's header that decides how its reply is framed.
#[derive(Clone, Copy)]
pub(crate) struct ReplyTo {
    pub(super) api: ApiKey,
    pub(super) version: i16,
    pub(super) correlation_id: i32,
}

impl ReplyTo {
    /// Whether this version has varint lengths and tagged fields (KIP-482).
    pub(super) fn is_flexible(self) -> bool {
        self.api.request_header_version(self.version) >= 2
    }

    pub(super) fn reply_later(
        self,
        response: impl Future<Output: Reply> + Send + 'static,
    ) -> HandlerResult {
        self.pending(
            async move { self.frame(&response.await, Vec::new(), Lease::default()).map(Some) },
        )
    }

    /// For a second stage that builds its own frame, or sends none.
    pub(super) fn pending(
        self,
        reply: impl Future<Output = anyhow::Result<Option<OutFrame>>> + Send + 'static,
    ) -> HandlerResult {
        Ok(PendingReply {
            reply: Box::pin(reply),
            kind: RequestKind::Kafka(self.api),
            timing: None,
        })
    }

    /// Encodes a reply. Only a Fetch has `records`, and a `lease` for them.
    pub(super) fn frame(
        self,
        response: &impl Reply,
        records: Vec<Records>,
        lease: Lease,
    ) -> anyhow::Result<OutFrame> {
        let header = ResponseHeader::default().with_correlation_id(self.correlation_id);
        let header = (&header, self.api.response_header_version(self.version));
        let mut frame =
            OutFrame::encode(header, (response, self.version), self.is_flexible(), records, lease)?;
        frame.error = response.error(self);
        Ok(frame)
    }
}
