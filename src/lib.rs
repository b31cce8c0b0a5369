//! klamm, a broker that speaks the Kafka protocol.
//!
//! [`TestCluster`] runs brokers inside a test, and [`run`] is the `klamm` command.
//! `docs/architecture.md` maps the code.

#![warn(missing_docs)]

mod admin;
mod api;
mod base;
mod cli;
mod cluster;
mod config;
mod coordinator;
mod node;
mod partition;
mod protocol;
mod security;
mod server;
mod storage;
#[cfg(test)]
mod testing;

pub use cli::run;
pub use node::embed::TestCluster;
