//! What a handler is given, and the ways in which it can reply.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};
use tokio_util::sync::CancellationToken;

use super::overtaking::Refused;
use super::{Pending, Services};
use crate::batch::Batch;
use crate::metadata::{Broker, Image};
use crate::types::Address;
use crate::wire::{self, Lease, OutFrame};

/// An error closes the connection.
pub(super) type Outcome = anyhow::Result<Pending>;

/// One connection, as its handlers see it.
pub(crate) struct Peer {
    pub(crate) listener: Arc<str>,
    pub(crate) local: SocketAddr,
    pub(crate) remote: SocketAddr,
    /// Cancelled once no more requests can come.
    pub(crate) closed: CancellationToken,
    pub(crate) refused: Refused,
}

impl Peer {
    /// Where this client should connect to reach `broker`.
    pub(super) fn address_of(&self, image: &Image, broker: &Broker) -> Option<Address> {
        match broker.endpoint(&self.listener)? {
            // A lone broker may have many addresses, and this one is known to work.
            Address { host, port } if host.is_empty() && image.brokers.len() == 1 => {
                Some(Address { port: *port, ..self.local.into() })
            }
            _ => broker.address(&self.listener),
        }
    }
}

pub(super) struct Request<'a> {
    pub(super) services: &'a Arc<Services>,
    pub(super) peer: &'a Arc<Peer>,
    pub(super) envelope: Envelope,
    pub(super) client_id: StrBytes,
    /// The part of the frame after the header.
    pub(super) body: Bytes,
    /// Accounts for the frame. A handler that keeps the frame past its first stage keeps this too.
    pub(super) lease: Lease,
}

impl Request<'_> {
    pub(super) fn version(&self) -> i16 {
        self.envelope.version
    }

    pub(super) fn decode<T: Decodable>(&mut self) -> anyhow::Result<T> {
        wire::decode(&mut self.body, self.envelope.version, self.envelope.is_flexible())
    }

    pub(super) fn reply(self, response: impl Encodable + Send + 'static) -> Outcome {
        self.envelope.reply_later(async { response })
    }

    pub(super) fn reply_later(
        self,
        response: impl Future<Output: Encodable> + Send + 'static,
    ) -> Outcome {
        self.envelope.reply_later(response)
    }
}

/// What it takes to address a reply.
#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub(super) api: ApiKey,
    pub(super) version: i16,
    pub(super) correlation_id: i32,
}

impl Envelope {
    fn is_flexible(self) -> bool {
        self.api.request_header_version(self.version) >= 2
    }

    pub(super) fn reply_later(
        self,
        response: impl Future<Output: Encodable> + Send + 'static,
    ) -> Outcome {
        self.pending(
            async move { self.frame(&response.await, Vec::new(), Lease::default()).map(Some) },
        )
    }

    pub(super) fn pending(
        self,
        reply: impl Future<Output = anyhow::Result<Option<OutFrame>>> + Send + 'static,
    ) -> Outcome {
        Ok(Pending { reply: Box::pin(reply), api: self.api, timing: None })
    }

    pub(super) fn frame(
        self,
        response: &impl Encodable,
        records: Vec<Vec<Batch>>,
        lease: Lease,
    ) -> anyhow::Result<OutFrame> {
        let header = ResponseHeader::default().with_correlation_id(self.correlation_id);
        let header = (&header, self.api.response_header_version(self.version));
        OutFrame::encode(header, (response, self.version), self.is_flexible(), records, lease)
    }
}
