//! Kafka's APIs: one table, and a thin file for each that converts, calls down and converts back.
//!
//! A handler has two stages. The first runs before the connection's next request is read, so
//! requests take effect in order. The second is the wait for the reply, and those overlap.

mod cluster;
mod config;
mod data;
mod group;
mod security;
mod topic;
mod txn;

mod admin_context;
mod api_error;
mod convert;
mod denied_replies;
mod dispatch;
mod endpoint;
mod errors;
mod features;
mod forward;
mod metrics;
mod peer;
mod reply;
mod request;
mod row;
mod services;
mod table;
mod throttle;
mod throttle_time;

pub(crate) use dispatch::{PendingReply, SaslRequest};
pub(crate) use endpoint::Endpoint;
pub(crate) use peer::{Peer, PeerRole};
pub(crate) use services::{Coordinators, Services};
pub(crate) use throttle::Throttle;
