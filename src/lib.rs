//! klamm, a broker that speaks the Kafka protocol.
//!
//! [`TestCluster`] runs brokers inside a test, and [`run`] is the `klamm` command.
//! `docs/architecture.md` maps the code.

#![warn(missing_docs)]

mod access;
mod admin;
mod api;
mod auth;
mod backup;
mod batch;
mod cli;
mod client;
mod clock;
mod config;
mod console;
mod controller;
mod coordinator;
mod embed;
mod env;
#[cfg(test)]
mod fuzz;
mod group;
mod http;
mod link;
mod local;
mod log;
mod metadata;
mod metrics;
mod node;
mod partition;
mod quorum;
mod rescue;
mod scrape;
mod server;
#[cfg(test)]
mod sim;
mod store;
mod txn;
mod types;
mod wire;

pub use cli::run;
pub use embed::TestCluster;
