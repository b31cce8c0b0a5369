//! The tagged field in a request's header that says which process of which broker is calling.
//!
//! A restored copy of a cluster has the original's cluster id, broker ids, keys and passwords. Only
//! the random incarnation id that each process registers tells the two apart, and so keeps the
//! copy's brokers from replicating with the original's.

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::RequestHeader;

use crate::base::types::BrokerId;
use crate::cluster::metadata::{Broker, Image};
use crate::protocol::extensions::CALLER_TAG;

#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub(crate) broker: BrokerId,
    epoch: u64,
    incarnation: u64,
}

impl Caller {
    pub(super) fn new(broker: &Broker) -> Self {
        Self { broker: broker.id, epoch: broker.epoch, incarnation: broker.incarnation }
    }

    /// `None` for the request of a client, or of a broker whose release is older than metadata
    /// level 2.
    pub(crate) fn of(header: &RequestHeader) -> Option<Self> {
        let mut field = &header.unknown_tagged_fields.get(&CALLER_TAG)?[..];
        Some(Self {
            broker: BrokerId(field.try_get_i32().ok()?),
            epoch: field.try_get_u64().ok()?,
            incarnation: field.try_get_u64().ok()?,
        })
    }

    pub(super) fn encode(self) -> Bytes {
        let mut field = Vec::new();
        field.put_i32(self.broker.0);
        field.put_u64(self.epoch);
        field.put_u64(self.incarnation);
        field.into()
    }

    pub(crate) fn is_registered_in(self, image: &Image) -> bool {
        image.brokers.get(&self.broker).is_some_and(|registered| {
            registered.epoch == self.epoch && registered.incarnation == self.incarnation
        })
    }
}
