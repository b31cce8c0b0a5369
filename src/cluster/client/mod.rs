//! The client for calls between nodes. The operators' tools use its connections too.
//!
//! | Part | Job |
//! |---|---|
//! | [`Connection`] | Makes calls in Kafka's framing |
//! | [`ConnectionPool`] | Keeps idle connections for the next call |
//! | [`BrokerClient`] | Makes single calls to other brokers, over one pool for each |
//! | [`connect_to_broker`] | Opens a connection of its own for a caller such as a replica fetcher |
//! | [`Caller`] | Tells the other broker which process is calling |
//! | [`secured`] | Adds TLS and SASL to every connection that a node opens |
//! | [`ClientConfig`] | Does the same for an operator's tool, with the user's credentials |
//!
//! Invariant: a connection is reused only after a complete response. After an error, or a call that
//! was dropped half way, it may still carry part of a frame, and must be closed.

mod broker_client;
mod caller;
mod client_config;
mod connection;
mod handshake;
mod pool;
mod secured;

pub(crate) use broker_client::{BrokerClient, connect_to_broker};
pub(crate) use caller::Caller;
pub(crate) use client_config::ClientConfig;
pub(crate) use connection::{Connection, MIRROR_CLIENT_ID, NODE_CLIENT_ID};
pub(crate) use pool::ConnectionPool;
pub(crate) use secured::secured;
